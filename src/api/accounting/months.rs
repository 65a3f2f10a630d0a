use std::io::Write;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use settlewatch_core::domain::{Fields, Month, who_decides};
use utoipa::ToSchema;

use super::download::download;
use super::{named, start_job};
use crate::accounting::journal::{Journal, JournalBy, JournalLayout, Written};
use crate::accounting::months::{Bookkeeper, StaysOpen, Waived};
use crate::accounting::report::MonthReport;
use crate::accounting::{apart, apart_while_awaited};
use crate::api::access::Caller;
use crate::api::body::Body;
use crate::api::lists::{Id, Params};
use crate::api::versions::{IfMatch, Tagged};
use crate::api::{Answer, Context, Problem, Shared};

impl Context {
    fn bookkeeper(&self, patience: Duration) -> Bookkeeper<'_> {
        Bookkeeper { config: &self.config, store: &self.store, pool: &self.pool, patience }
    }
}

/// A month's report: frozen if it is closed, and else as the books stand
#[utoipa::path(get, path = "/v1/months/{month}", params(("month" = Month, Path)), responses((status = 200, body = MonthReport)))]
pub async fn get_month(State(context): Shared, Id(month): Id) -> Answer<Tagged<MonthReport>> {
    let (month, job) = (named(&month)?, start_job().await?);
    let report = apart_while_awaited(async move || {
        let _job = job;
        context.bookkeeper(Duration::from_secs(30)).report(month).await
    });
    Ok(report.await.map(|report| Tagged(report.version(), report))?)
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
#[utoipa::path(post, path = "/v1/months/{month}/close", params(("month" = Month, Path), ("If-Match" = Option<String>, Header, description = "The `ETag` of its report. The answer is 412 if that has changed")), request_body = CloseMonth, responses((status = 200, body = MonthReport)))]
pub async fn close_month(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(month): Id,
    headers: HeaderMap,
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
        let was_seen = |version: &str| IfMatch::of(&headers).is_none_or(|seen| seen.admits(version));
        context.bookkeeper(Duration::from_secs(120)).close(month, asked.who, key, waived, was_seen).await
    });
    closed.await?.map(Json).map_err(|why| {
        let status =
            if matches!(why, StaysOpen::Changed(_)) { StatusCode::PRECONDITION_FAILED } else { StatusCode::CONFLICT };
        Problem::new(status, why.to_string())
    })
}

/// Download a month's double-entry journal as CSV
#[utoipa::path(get, path = "/v1/journal", params(
    ("month" = Month, Query),
    ("layout" = Option<JournalLayout>, Query, description = "By default exact"),
    ("by" = Option<JournalBy>, Query, description = "By default entry"),
    ("asset" = Option<String>, Query, description = "By default USDC"),
    ("preview" = Option<bool>, Query, description = "Give its length and its warnings instead"),
), responses((status = 200, description = "The file", content(("text/csv"), (Written = "application/json")))))]
pub async fn get_journal(State(context): Shared, params: Params) -> Answer<Response> {
    params.allow_only(&["month", "layout", "by", "asset", "preview"])?;
    let month: Month = params.require("month", str::parse)?;
    let journal = Journal {
        layout: params.read("layout", str::parse)?.unwrap_or(JournalLayout::Exact),
        by: params.read("by", str::parse)?.unwrap_or(JournalBy::Entry),
        asset: params.read("asset", |text| context.config.chain.network.asset(text))?.unwrap_or_default(),
    };
    let (is_preview, job, shared) = (params.is_preview()?, start_job().await?, context.clone());
    let read =
        apart_while_awaited(async move || Ok((shared.bookkeeper(Duration::from_secs(30)).entries(month).await?, job)));
    let ((entries, job), stopping) = (read.await?, context.stopping.clone());
    let write = move |out: &mut dyn Write| {
        let _job = job;
        journal.write(entries, &context.config.books, out)
    };
    if is_preview {
        return Ok(Json(apart(async move || write(&mut std::io::sink())).await?).into_response());
    }
    let name = format!("journal-{month}-{}-{}.csv", journal.asset, journal.layout);
    Ok(download((name, "text/csv; charset=utf-8"), &stopping, async move |mut out| write(&mut out).map(drop)))
}
