//! The exception queue.

mod classifications;
mod handling;
mod lists;
mod write_offs;

use axum::routing::{get, post};

use super::Routes;
pub(super) use handling::handle_one;
pub(super) use lists::{FILTERS, alert_filter};

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    handling::assign,
    handling::note,
    handling::snooze,
    handling::bulk,
    lists::groups,
    lists::owners,
    lists::unexplained,
    lists::candidates,
    write_offs::create,
    write_offs::list,
    write_offs::undo,
    classifications::create,
    classifications::list,
    classifications::undo,
))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new()
        .route("/v1/alerts/{id}/assign", post(handling::assign))
        .route("/v1/alerts/{id}/note", post(handling::note))
        .route("/v1/alerts/{id}/snooze", post(handling::snooze))
        .route("/v1/alerts/bulk", post(handling::bulk))
        .route("/v1/queue", get(lists::groups))
        .route("/v1/queue/owners", get(lists::owners))
        .route("/v1/unexplained", get(lists::unexplained))
        .route("/v1/transfers/{id}/candidates", get(lists::candidates))
        .route("/v1/write-offs", post(write_offs::create).get(write_offs::list))
        .route("/v1/write-offs/{id}/undo", post(write_offs::undo))
        .route("/v1/classifications", post(classifications::create).get(classifications::list))
        .route("/v1/classifications/{id}/undo", post(classifications::undo))
}
