//! The HTTP API. `docs/api.md` and `/openapi.json` describe it.

mod access;
mod accounting;
mod alerts;
mod body;
mod cases;
mod corrections;
mod customers;
mod deliveries;
mod events;
#[cfg(test)]
mod fuzz;
mod invitation;
mod keyring;
mod links;
mod lists;
mod matches;
mod nodes;
mod openapi;
mod overview;
mod payouts;
mod problem;
mod queue;
mod rates;
mod records;
mod rulings;
mod sending;
mod server;
mod service;
mod sessions;
mod signatures;
mod standby;
mod submission;
mod sweeps;
mod transfers;
mod versions;
mod wallets;
mod x402;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, MatchedPath, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use settlewatch_chain::Pool;
use tokio_util::sync::CancellationToken;

use crate::accounting::customers::Customers;
use crate::config::Config;
use crate::engine::{Engine, Settings};
use crate::metrics::METRICS;
use crate::store::Store;
use crate::watcher::Watcher;
pub use access::Gate;
pub use invitation::INVITATION_LIFETIME;
pub use links::link_router;
use problem::Problem;
pub use server::serve;
pub use standby::{Leadership, Seat};

pub struct Context {
    /// `None` on a standby.
    pub leader: Option<Watcher>,
    pub store: Store,
    pub pool: Arc<Pool>,
    pub config: Config,
    pub settings: Settings,
    pub gate: Arc<Gate>,
    pub customers: Arc<Customers>,
    /// Cancelled when the daemon stops, or stops leading.
    pub stopping: CancellationToken,
}

impl Context {
    /// On a standby, the error has the request passed on to the leader.
    fn watcher(&self) -> Answer<&Watcher> {
        self.leader.as_ref().ok_or_else(Problem::for_the_leader)
    }

    fn engine(&self) -> Answer<&Engine> {
        Ok(&self.watcher()?.engine)
    }
}

type Shared = axum::extract::State<Arc<Context>>;
type Routes = Router<Arc<Context>>;
type Answer<T> = Result<T, Problem>;

pub fn router(context: Context) -> Router {
    let gate = context.gate.clone();
    complete(routes(context), gate)
}

fn routes(context: Context) -> Router<Arc<Gate>> {
    let (gate, context) = (context.gate.clone(), Arc::new(context));
    // Outside `vouch`, since a scrape during which the lease lapses must get a standby's metrics, not an error.
    let metrics = Router::new()
        .route("/metrics", get(service::metrics))
        .route_layer(middleware::from_fn_with_state(gate.clone(), access::admit));
    let routes = Router::new()
        .route("/v1/orders", post(records::post_orders).get(records::list_orders))
        .route("/v1/orders/{id}", get(records::get_order).patch(corrections::patch_order))
        .route("/v1/refunds", post(records::post_refunds).get(records::list_refunds))
        .route("/v1/refunds/{id}", get(records::get_refund).patch(corrections::patch_refund))
        .route("/v1/match", post(matches::ask))
        .route("/v1/decisions", post(transfers::decide).get(transfers::list_decisions))
        .route("/v1/transfers", get(transfers::list))
        .route("/v1/transfers/{id}", get(transfers::get))
        .route("/v1/alerts", get(alerts::list))
        .route("/v1/alerts/{id}", get(alerts::get))
        .route("/v1/alerts/{id}/ack", post(alerts::acknowledge))
        .route("/v1/alerts/{id}/resolve", post(alerts::resolve))
        .route("/v1/alerts/{id}/reopen", post(alerts::reopen))
        .route("/v1/events", get(events::list))
        .route("/v1/status", get(service::status))
        .route("/v1/nodes", get(nodes::get_nodes))
        .merge(wallets::routes())
        .merge(customers::routes())
        .merge(rulings::routes())
        .merge(x402::routes())
        .merge(cases::routes())
        .merge(sending::routes())
        .merge(payouts::routes())
        .merge(links::routes())
        .merge(sweeps::routes())
        .merge(queue::routes())
        .merge(deliveries::routes())
        .merge(accounting::routes())
        .merge(overview::routes())
        // Every route above this line needs the role that `access::role_needed` gives it.
        .route_layer(middleware::from_fn_with_state(gate.clone(), access::admit))
        .merge(cases::signed_routes())
        .merge(links::payer::routes())
        .route_layer(middleware::from_fn_with_state(context.clone(), standby::vouch))
        .merge(metrics)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"));
    routes.with_state(context)
}

/// Adds the routes that need no engine, and what all routes share.
fn complete(routes: Router<Arc<Gate>>, gate: Arc<Gate>) -> Router {
    let limits = gate.config.api.limits;
    routes
        .merge(sessions::routes())
        .merge(crate::console::routes())
        .route("/healthz", get(service::health))
        .route("/readyz", get(service::readiness))
        .route("/openapi.json", get(async move || Json(openapi::document(limits.max_batch))))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(limits.max_body_bytes()))
        .layer(middleware::from_fn(measure))
        .layer(middleware::map_response(confine))
        .with_state(gate)
}

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Tells a browser to run nothing but the console's own files, and to keep no copy of the books.
async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn measure(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let timer = METRICS.api_duration.with_label_values(&[&route]).start_timer();
    let response = next.run(request).await;
    timer.observe_duration();
    METRICS.api_requests.with_label_values(&[&route, response.status().as_str()]).inc();
    response
}
