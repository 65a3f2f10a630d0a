//! An instance that does not lead answers what the database alone can, and passes the rest on to the one that does.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use futures_util::future::join;
use futures_util::{StreamExt, stream};
use settlewatch_chain::http_client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tower_service::Service;
use url::Url;

use super::problem::ForTheLeader;
use super::{Answer, Context, Gate, Problem, Shared, complete, routes};
use crate::store::lease::{LEASE_LIFETIME, Lease};

/// Marks a request that has been passed on, which never is again.
pub const FORWARDED: &str = "x-settlewatch-forwarded";
const TIME_FOR_AN_ELECTION: Duration = LEASE_LIFETIME.saturating_add(Duration::from_secs(3));
/// In bytes. A longer one is passed on without being kept.
const LONGEST_QUESTION: u64 = 64 * 1_024;
/// A machine that has died refuses no connection, so only this shows that a request never reached it.
const TIME_TO_CONNECT: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub enum Seat {
    #[default]
    Vacant,
    Here(Router, Lease),
    /// A term, and its leader's URL.
    Elsewhere(i64, Url),
}

/// Who leads, as far as this instance knows.
#[derive(Clone)]
pub struct Leadership {
    seat: watch::Sender<Seat>,
    client: reqwest::Client,
    stopping: CancellationToken,
}

impl Leadership {
    pub fn new(gate: &Gate, stopping: CancellationToken) -> anyhow::Result<Self> {
        // The leader hangs up on an idle connection, and a request must not be on its way just then.
        let idle = gate.config.api.limits.client_timeout / 2;
        let client = http_client::builder().no_proxy().no_gzip();
        let client = client.connect_timeout(TIME_TO_CONNECT).pool_idle_timeout(idle).build()?;
        Ok(Self { seat: watch::Sender::default(), client, stopping })
    }

    pub fn set(&self, seat: Seat) {
        self.seat.send_replace(seat);
    }

    /// Gives the router for each request: the term's while this instance leads, and otherwise a standby's.
    pub fn routers(&self, context: Context) -> impl Fn() -> Router + Clone + Send + Sync + use<> {
        let (gate, this) = (context.gate.clone(), self.clone());
        let relay = middleware::from_fn_with_state((self.clone(), gate.clone()), answer_or_relay);
        let standby = complete(routes(context).layer(relay), gate);
        move || this.own_router().unwrap_or_else(|| standby.clone())
    }

    fn own_router(&self) -> Option<Router> {
        match &*self.seat.borrow() {
            Seat::Here(router, lease) if lease.is_sure() => Some(router.clone()),
            _ => None,
        }
    }

    async fn relay(&self, gate: &Gate, head: Parts, body: Unsent) -> Answer<Response> {
        // The leader checks the caller too, but may trust loopback where this instance does not.
        if head.uri.path() != "/v1/stripe" && !head.uri.path().starts_with(super::links::payer::PREFIX) {
            gate.identify(&head.headers).await?;
        }
        let deadline = Instant::now() + TIME_FOR_AN_ELECTION;
        while Instant::now() < deadline && body.is_whole() && !self.stopping.is_cancelled() {
            if let Some(mut router) = self.own_router() {
                let Ok(response) = router.call(Request::from_parts(head, body.take())).await;
                return Ok(response);
            }
            let seat = self.seat.borrow().clone();
            if let (Seat::Elsewhere(term, mut url), false) = (seat, head.headers.contains_key(FORWARDED)) {
                url.set_path(head.uri.path());
                url.set_query(head.uri.query());
                let mut headers = end_to_end(head.headers.clone());
                headers.insert(FORWARDED, HeaderValue::from_static("1"));
                let request = self.client.request(head.method.clone(), url).headers(headers).body(body.lend());
                // A paused leader takes connections and never answers, so the wait ends with its term. But a write may
                // go to the next leader only if its connection failed, so that is given the time to show.
                let given_up = join(end_of(term, self.seat.subscribe()), sleep(2 * TIME_TO_CONNECT));
                let outcome = tokio::select! {
                    biased;
                    sent = request.send() => sent.map_err(|error| error.is_connect()),
                    _ = given_up => Err(false),
                };
                match outcome {
                    Ok(response) => return Ok(self.stream(response, term)),
                    Err(never_arrived) if never_arrived || body.kept.is_some() => {}
                    Err(_) => break,
                }
            }
            sleep(PAUSE_BETWEEN_TRIES).await;
        }
        Err(no_leader())
    }

    /// A body that outlasts its term ends in an error, so that a part of a download never passes for all of it.
    fn stream(&self, response: reqwest::Response, term: i64) -> Response {
        let (mut head, body) = axum::http::Response::from(response).into_parts();
        head.headers = end_to_end(head.headers);
        let is_endless = head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
        let stopping = if is_endless { self.stopping.clone() } else { CancellationToken::new() };
        let start = (Body::new(body).into_data_stream(), Box::pin(end_of(term, self.seat.subscribe())));
        let chunks = stream::try_unfold(start, async |(mut chunks, mut ended)| {
            tokio::select! {
                biased;
                chunk = chunks.next() => Ok(chunk.transpose()?.map(|chunk| (chunk, (chunks, ended)))),
                () = &mut ended => Err(axum::Error::new("the leader has changed")),
            }
        });
        Response::from_parts(head, Body::from_stream(chunks.take_until(stopping.cancelled_owned())))
    }
}

/// A request that changes nothing is tried here first.
async fn answer_or_relay(
    State((leadership, gate)): State<(Leadership, Arc<Gate>)>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let (head, body) = request.into_parts();
    let is_short = body.size_hint().upper().is_some_and(|bytes| bytes <= LONGEST_QUESTION);
    if !(is_short && (head.method.is_safe() || head.uri.path() == "/v1/match")) {
        return leadership.relay(&gate, head, Unsent::new(body)).await;
    }
    let body = super::body::Body::from_request(Request::from_parts(head.clone(), body), &()).await?.into_bytes();
    let response = next.run(Request::from_parts(head.clone(), body.clone().into())).await;
    match response.extensions().get() {
        Some(ForTheLeader) => {
            leadership.relay(&gate, head, Unsent { kept: Some(body.into()), ..Unsent::new(Body::empty()) }).await
        }
        None => Ok(response),
    }
}

async fn end_of(term: i64, mut seat: watch::Receiver<Seat>) {
    _ = seat.wait_for(|seat| !matches!(seat, Seat::Elsewhere(current, _) if *current == term)).await;
}

fn no_leader() -> Problem {
    let detail = "no leader answered, as happens while the lead changes hands; it is safe to send this again";
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

/// Drops the headers that concern one connection only.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in ["connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect"] {
        headers.remove(name);
    }
    headers
}

/// A request's body, which stays whole for another try until a leader starts to read it.
#[derive(Clone)]
struct Unsent {
    body: Arc<Mutex<Option<Body>>>,
    is_empty: bool,
    /// The whole body of a request that changes nothing, and so may be sent again and again.
    kept: Option<Bytes>,
}

impl Unsent {
    fn new(body: Body) -> Self {
        Self { is_empty: body.is_end_stream(), body: Arc::new(Mutex::new(Some(body))), kept: None }
    }

    fn is_whole(&self) -> bool {
        self.body.lock().is_ok_and(|body| body.is_some())
    }

    fn take(&self) -> Body {
        if let Some(kept) = &self.kept {
            return kept.clone().into();
        }
        let body = self.body.lock().unwrap_or_else(PoisonError::into_inner).take();
        body.unwrap_or_else(|| Body::from_stream(stream::iter([Err::<&[u8], _>("the body has been sent")])))
    }

    fn lend(&self) -> reqwest::Body {
        if self.is_empty {
            return self.kept.clone().unwrap_or_default().into();
        }
        let this = self.clone();
        let chunks = stream::once(async move { this.take().into_data_stream() }).flatten();
        reqwest::Body::wrap(Shareable(Mutex::new(Body::from_stream(chunks))))
    }
}

/// reqwest wants a body that is `Sync`.
struct Shareable(Mutex<Body>);

impl HttpBody for Shareable {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<hyper::body::Frame<Self::Data>, Self::Error>>> {
        std::pin::Pin::new(self.get_mut().0.get_mut().unwrap_or_else(PoisonError::into_inner)).poll_frame(context)
    }
}

/// An answer counts only if the lease outlasted its making: after that, the books may have moved on elsewhere.
pub async fn vouch(State(context): Shared, request: Request, next: Next) -> Answer<Response> {
    let response = next.run(request).await;
    if context.leader.as_ref().is_none_or(|leader| leader.engine.lease().is_sure()) {
        Ok(response)
    } else {
        Err(no_leader())
    }
}
