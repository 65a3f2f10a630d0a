use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use settlewatch_core::domain::{Fields, Month, who_decides};
use utoipa::ToSchema;

use super::download::download;
use super::{named, start_job};
use crate::accounting::apart;
use crate::accounting::journal::{Journal, JournalBy, JournalLayout};
use crate::accounting::months::{self, Bookkeeper, Waived};
use crate::accounting::report::MonthReport;
use crate::api::access::Caller;
use crate::api::body::Body;
use crate::api::lists::{Id, Params};
use crate::api::{Answer, Context, Problem, Shared};

impl Context {
    fn bookkeeper(&self, patience: Duration) -> Bookkeeper<'_> {
        Bookkeeper { config: &self.config, store: &self.store, pool: &self.pool, patience }
    }
}

/// A month's report: frozen if it is closed, and else as the books stand
#[utoipa::path(get, path = "/v1/months/{month}", params(("month" = Month, Path)), responses((status = 200, body = MonthReport)))]
pub async fn get_month(State(context): Shared, Id(month): Id) -> Answer<Json<MonthReport>> {
    let (month, job) = (named(&month)?, start_job().await?);
    let report = apart(async move || {
        let _job = job;
        context.bookkeeper(Duration::from_secs(30)).report(month).await
    });
    Ok(Json(report.await?))
}

#[derive(ToSchema)]
struct CloseMonth {
    /// By default the name of the key.
    #[schema(required = false)]
    who: String,
    /// Close it even if its `tie.status` is not `tied`.
    #[schema(required = false)]
    allow_untied: bool,
    /// Close it even if its report has an `earlier_open` month.
    #[schema(required = false)]
    skip_earlier: bool,
}

/// Freeze a month's report and journal, for good. It must be over, and the next after the last closed one
#[utoipa::path(post, path = "/v1/months/{month}/close", params(("month" = Month, Path)), request_body = CloseMonth, responses((status = 200, body = MonthReport)))]
pub async fn close_month(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(month): Id,
    body: Body,
) -> Answer<Json<MonthReport>> {
    let (month, fields) = (named(&month)?, body.object(&["who", "allow_untied", "skip_earlier"])?);
    let asked = CloseMonth {
        who: who_decides(&fields, key.as_deref())?,
        allow_untied: fields.flag("allow_untied")? == Some(true),
        skip_earlier: fields.flag("skip_earlier")? == Some(true),
    };
    let waived = Waived { tie: asked.allow_untied, earlier_months: asked.skip_earlier };
    let job = start_job().await?;
    let closed = apart(async move || {
        let _job = job;
        context.bookkeeper(Duration::from_secs(120)).close(month, asked.who, key, waived).await
    });
    closed.await?.map(Json).map_err(|why| Problem::new(StatusCode::CONFLICT, why))
}

/// Download a month's double-entry journal as CSV
#[utoipa::path(get, path = "/v1/journal", params(
    ("month" = Month, Query),
    ("layout" = Option<JournalLayout>, Query, description = "By default exact"),
    ("by" = Option<JournalBy>, Query, description = "By default entry"),
    ("asset" = Option<String>, Query, description = "By default USDC"),
), responses((status = 200, description = "The file", content(("text/csv")))))]
pub async fn get_journal(State(context): Shared, params: Params) -> Answer<Response> {
    params.allow(&["month", "layout", "by", "asset"])?;
    super::refuse_paging(&params)?;
    let month: Month = params.require("month", str::parse)?;
    let journal = Journal {
        layout: params.read("layout", str::parse)?.unwrap_or(JournalLayout::Exact),
        by: params.read("by", str::parse)?.unwrap_or(JournalBy::Entry),
        asset: params.read("asset", |text| context.config.chain.network.asset(text))?.unwrap_or_default(),
    };
    let (job, mut db, stopping) = (start_job().await?, context.store.reader().await?, context.stopping.clone());
    let name = format!("journal-{month}-{}-{}.csv", journal.asset, journal.layout);
    Ok(download((name, "text/csv; charset=utf-8"), &stopping, async move |out| {
        let _job = job;
        let entries = months::entries(&mut db, &context.config, month).await?;
        drop(db);
        journal.write(entries, &context.config.books, out).map(drop)
    }))
}
