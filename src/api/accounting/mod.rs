//! Imports, exports, monthly reports and the journal.

mod download;
mod exports;
mod imports;
mod months;

use std::str::FromStr;

use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Answer, Problem, Routes};
use crate::accounting::export::ExportFormat;
use crate::accounting::journal::{JournalBy, JournalLayout};
use crate::store::accounting::Table;
use crate::store::import_log::ImportKind;

/// Each of these jobs holds a thread, and one of the store's few connections.
const MAX_JOBS: usize = 4;
static JOBS: Semaphore = Semaphore::const_new(MAX_JOBS);

#[derive(utoipa::OpenApi)]
#[openapi(
    paths(
        imports::import,
        imports::list,
        imports::undo,
        exports::export,
        months::get_month,
        months::close_month,
        months::get_journal
    ),
    components(schemas(ImportKind, ExportFormat, Table, JournalLayout, JournalBy))
)]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new()
        .route("/v1/imports/{kind}", post(imports::import))
        .route("/v1/imports", get(imports::list))
        .route("/v1/imports/{id}/undo", post(imports::undo))
        .route("/v1/exports/{kind}", get(exports::export))
        .route("/v1/months/{month}", get(months::get_month))
        .route("/v1/months/{month}/close", post(months::close_month))
        .route("/v1/journal", get(months::get_journal))
}

async fn start_job() -> Answer<SemaphorePermit<'static>> {
    let turn = tokio::time::timeout(std::time::Duration::from_secs(5), JOBS.acquire()).await;
    turn.ok().and_then(Result::ok).ok_or_else(|| {
        let detail =
            format!("{MAX_JOBS} imports, exports or reports are under way, which is the limit; try again soon");
        Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
    })
}

/// The part of a path that names a kind or a month.
fn named<T: FromStr<Err = String>>(text: &str) -> Answer<T> {
    text.parse().map_err(|cause: String| Problem::new(StatusCode::NOT_FOUND, cause))
}
