use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use clap::ValueEnum;
use serde::Serialize;
use settlewatch_core::domain::time_zone;
use settlewatch_files::Reader;
use utoipa::ToSchema;

use super::{named, start_job};
use crate::accounting::apart;
use crate::accounting::import::{self, ImportKind, Summary};
use crate::api::access::Caller;
use crate::api::body::Body;
use crate::api::lists::{Id, Params};
use crate::api::{Answer, Problem, Shared};

/// An error that also lists the bad rows.
#[derive(Serialize, ToSchema)]
struct RefusedImport {
    #[serde(flatten)]
    problem: Problem,
    #[serde(flatten)]
    summary: Summary,
}

fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| {
        let names =
            T::value_variants().iter().filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()));
        format!("must be {}", names.collect::<Vec<_>>().join(" or "))
    })
}

/// Store a file of records, all or nothing. The body is the file: CSV, JSON, JSON Lines or xlsx
#[utoipa::path(post, path = "/v1/imports/{kind}", params(
    ("kind" = ImportKind, Path),
    ("preview" = Option<bool>, Query, description = "Store nothing, and answer 200 even with bad rows"),
    ("date_order" = Option<String>, Query, description = "`dmy` or `mdy`, where the file does not settle it"),
    ("decimal_mark" = Option<String>, Query, description = "`point` or `comma`, likewise"),
    ("time_zone" = Option<String>, Query, description = "Of times with no offset; by default UTC"),
), request_body(content(("application/octet-stream"))), responses(
    (status = 200, body = Summary),
    (status = 422, description = "It has bad rows, and nothing was stored", body = RefusedImport, content_type = "application/problem+json"),
))]
pub async fn import(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(kind): Id,
    params: Params,
    body: Body,
) -> Answer<Response> {
    let kind: ImportKind = named(&kind)?;
    params.allow(&["preview", "date_order", "decimal_mark", "time_zone"])?;
    super::refuse_paging(&params)?;
    let is_preview = params.read("preview", |text| text.parse().map_err(|_| "must be true or false".to_owned()))?;
    let files = Reader::new(
        context.config.chain.network,
        params.read("date_order", choice)?,
        params.read("decimal_mark", choice)?,
        params.read("time_zone", time_zone)?,
    );
    let (job, mut db) = (start_job().await?, context.store.reader().await?);
    let checked = apart(async move || {
        let _job = job;
        import::check(&mut db, &files, kind, body.into_bytes()).await
    });
    let (mut summary, batch) = checked.await?;
    match batch {
        _ if is_preview == Some(true) => {}
        Some(batch) => {
            let refused = |cause| Problem::new(StatusCode::CONFLICT, format!("nothing was stored: {cause}"));
            batch.store(context.engine()?, key).await?.map_err(refused)?;
            summary.stored = true;
        }
        None => {
            let status = StatusCode::UNPROCESSABLE_ENTITY;
            let problem = Problem::new(status, format!("nothing was stored; bad rows: {}", summary.bad_rows.len()));
            let refused = Json(RefusedImport { problem, summary });
            return Ok((status, [(header::CONTENT_TYPE, "application/problem+json")], refused).into_response());
        }
    }
    Ok(Json(summary).into_response())
}
