//! The listener that faces payers. It serves the page, and passes a link's own requests on. Nothing else gets through.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use tower_service::Service;

use super::payer::{MAX_BODY_BYTES, PREFIX, no_such_link};
use crate::api::access::header_text;
use crate::api::rates::Requests;
use crate::api::{Answer, Problem, confine};
use crate::config::api::ApiLimits;
use crate::console;

/// The page is among the console's files, and these are all that it loads.
const PAGE_FILES: [&str; 7] = [
    "payer/page.js",
    "payer/page.css",
    "payer/wallet.js",
    "lib/dom.js",
    "lib/money.js",
    "lib/networks.js",
    "styles/base.css",
];

/// `api` gives the router that is current, so that a standby passes an answer on to the leader.
pub fn link_router(limits: ApiLimits, api: impl Fn() -> Router + Clone + Send + Sync + 'static) -> Router {
    let pass_on = move |request| pass_on(api(), limits, request);
    let show = {
        let pass_on = pass_on.clone();
        // The page holds no data, so it is the same whether or not its link works.
        async move |request: Request| match header_text(request.headers(), "accept")
            .is_some_and(|kinds| kinds.contains("text/html"))
        {
            true => Ok(console::serve("payer/index.html", request.headers())),
            false => pass_on(request).await,
        }
    };
    let mut router = Router::new()
        .route("/r/{token}", get(show).post(pass_on.clone()))
        .route("/r/{token}/message", get(pass_on.clone()))
        .route("/r/{token}/lost-key", post(pass_on));
    for name in PAGE_FILES {
        router = router.route(&format!("/{name}"), get(async move |headers: HeaderMap| console::serve(name, &headers)));
    }
    router
        .fallback(async || no_such_link())
        .method_not_allowed_fallback(async || no_such_link())
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(Arc::new((Requests::new(limits.requests_per_second), limits)), count))
        .layer(middleware::map_response(keep_private))
}

async fn count(State(rate): State<Arc<(Requests, ApiLimits)>>, request: Request, next: Next) -> Answer<Response> {
    let (requests, limits) = &*rate;
    let refusal = || format!("there is a limit of {} requests a second", limits.requests_per_second);
    requests.count("").map_err(|wait| Problem::too_many(refusal(), wait))?;
    Ok(next.run(request).await)
}

/// A link is a secret, so no other site may learn it, and no cache may keep what it shows.
async fn keep_private(mut response: Response) -> Response {
    response.headers_mut().insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
    response.headers_mut().insert("x-robots-tag", HeaderValue::from_static("noindex"));
    confine(response).await
}

/// The request is made anew, so that none of its headers reaches the API.
async fn pass_on(mut api: Router, limits: ApiLimits, request: Request) -> Answer<Response> {
    let (head, body) = request.into_parts();
    let token = head.uri.path().split('/').nth(2).unwrap_or_default();
    if token.len() != 64 || !token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(no_such_link());
    }
    let body = match tokio::time::timeout(limits.client_timeout, axum::body::to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => {
            let detail = format!("the body is over the limit of {} KiB, or was cut short", MAX_BODY_BYTES >> 10);
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")),
    };
    let path = format!("{PREFIX}{}", head.uri.path_and_query().map_or("", |path| path.as_str()));
    let inner = Request::builder().method(head.method).uri(path).extension(limits).body(axum::body::Body::from(body));
    let Ok(response) = api.call(inner.map_err(|_| no_such_link())?).await;
    Ok(response)
}
