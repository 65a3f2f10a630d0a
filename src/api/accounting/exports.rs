use axum::extract::State;
use axum::response::Response;

use super::download::download;
use super::{named, start_job};
use crate::accounting::export::{self, ExportFormat, Selection};
use crate::api::lists::{Id, Params, bad_parameter};
use crate::api::{Answer, Shared};
use crate::store::accounting::Table;

/// Download a table, oldest row first. It also takes the filters of that table's list
#[utoipa::path(get, path = "/v1/exports/{kind}", params(
    ("kind" = Table, Path),
    ("format" = Option<ExportFormat>, Query, description = "By default csv"),
    ("since" = Option<String>, Query, description = "A time, or a date in `books.time_zone`"),
    ("until" = Option<String>, Query, description = "Likewise, and included"),
), responses((status = 200, description = "The file", content(("text/csv"), ("application/jsonl"), ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")))))]
pub async fn export(State(context): Shared, Id(kind): Id, params: Params) -> Answer<Response> {
    let table: Table = named(&kind)?;
    let mut selection = Selection::all_of(table);
    let filters = selection.filter_names();
    params.allow_only(&[&filters[..], &["format"]].concat())?;
    for name in filters {
        if let Some(value) = params.text(name)? {
            let narrowed = selection.narrow(name, &value, &context.config.books.time_zone);
            narrowed.map_err(bad_parameter)?;
        }
    }
    let format = params.read("format", str::parse)?.unwrap_or(ExportFormat::Csv);
    let (job, selection) = (start_job().await?, selection.consult(&context.customers, &context.store).await?);
    let (mut db, policy) = (context.store.reader().await?, context.config.policy);
    Ok(download((format!("{table}.{format}"), format.media_type()), &context.stopping, async move |out| {
        let _job = job;
        export::write(&mut db, &policy, selection, format, out).await.map(drop)
    }))
}
