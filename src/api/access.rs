//! Who may call what: the bearer of a key, a session that a key opened, or in the demo, this machine.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use settlewatch_chain::http_client::is_loopback;
use subtle::ConstantTimeEq;
use url::Url;

use super::invitation::Invitation;
use super::keyring::Keyring;
use super::links::payer::REQUESTS_PER_SECOND_OF_A_LINK;
use super::rates::{Requests, SignIns};
use super::submission::takes_submission;
use super::{Answer, Problem};
use crate::config::Config;
use crate::store::Store;
use crate::store::keys::{Key, KeyRole, digest};

pub const SESSION_COOKIE: &str = "settlewatch_session";
const CSRF_HEADER: &str = "x-csrf-token";

/// The name of the key that a request came with.
#[derive(Clone)]
pub struct Caller(pub Option<String>);

/// A caller who has been let in.
pub struct Visitor {
    /// `None` in the demo.
    pub key: Option<Key>,
    /// The session's token, if that is what they showed.
    pub session: Option<String>,
}

impl Visitor {
    pub fn role(&self) -> KeyRole {
        self.key.as_ref().map_or(KeyRole::Admin, |key| key.role)
    }

    /// Another site can make a browser send the cookie, but can neither read this nor work it out.
    pub fn csrf_token(&self) -> Option<String> {
        self.session.as_ref().map(|session| digest(&format!("csrf {session}")))
    }

    pub fn check_csrf(&self, headers: &HeaderMap) -> Answer<()> {
        let shown = header_text(headers, CSRF_HEADER).unwrap_or_default();
        match self.csrf_token() {
            Some(token) if token.as_bytes().ct_ne(shown.as_bytes()).into() => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "a session's changes need its X-CSRF-Token header; reload the page",
            )),
            _ => Ok(()),
        }
    }
}

/// The least role for a route. A write that is not named here needs an operator.
pub fn role_needed(method: &Method, route: &str) -> KeyRole {
    let steps: Vec<&str> =
        route.split('/').skip(2).map(|step| if step.starts_with('{') { "*" } else { step }).collect();
    let records = |name: &str| ["orders", "refunds", "wallets"].contains(&name);
    match (method.as_str(), &steps[..]) {
        (_, ["keys", ..]) => KeyRole::Admin,
        ("GET" | "HEAD", _) | ("POST", ["match"]) => KeyRole::Viewer,
        (_, ["months", "*", "close"]) => KeyRole::Admin,
        ("POST", [name]) | ("PATCH", [name, "*"]) if records(name) => KeyRole::Ingest,
        (_, ["refunds" | "limits", "check"] | ["refunds", "*", "settlements" | "link"] | ["wallets", "*", "proof"]) => {
            KeyRole::Ingest
        }
        (_, ["imports", "*"] | ["x402", ..] | ["reservations", "*", "release"]) => KeyRole::Ingest,
        _ => KeyRole::Operator,
    }
}

pub async fn admit(State(gate): Gated, route: MatchedPath, mut request: Request, next: Next) -> Answer<Response> {
    let visitor = match gate.let_in(request.headers()).await {
        // Metrics are needed most while the keys cannot be read, and they name nobody.
        Err(problem)
            if route.as_str() == "/metrics" && problem.is_outage() && gate.last_admitted(request.headers()) =>
        {
            return Ok(next.run(request).await);
        }
        visitor => visitor?,
    };
    if !request.method().is_safe() {
        visitor.check_csrf(request.headers())?;
    }
    let (role, needed) = (visitor.role(), role_needed(request.method(), route.as_str()));
    if role < needed {
        let detail = format!("this needs a key with the role {needed}, and this key's role is {role}");
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    refuse_unheeded(&request, route.as_str())?;
    request.extensions_mut().insert(role);
    request.extensions_mut().insert(Caller(visitor.key.map(|key| key.name)));
    Ok(next.run(request).await)
}

/// A route that cannot preview a change, or hold it to a tag, must not simply make it.
fn refuse_unheeded(request: &Request, route: &str) -> Answer<()> {
    if request.method().is_safe() || takes_submission(request.method(), route) {
        return Ok(());
    }
    let mut names = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let detail = if !["/v1/imports/{kind}", "/v1/payouts"].contains(&route) && names.any(|(name, _)| name == "preview")
    {
        "this route has no preview"
    } else if route != "/v1/months/{month}/close" && request.headers().contains_key(header::IF_MATCH) {
        "this route takes no If-Match"
    } else {
        return Ok(());
    };
    Err(Problem::new(StatusCode::BAD_REQUEST, detail))
}

/// What an instance knows of its callers, whether or not it leads.
pub struct Gate {
    pub(super) store: Store,
    pub(super) config: Config,
    pub(super) sign_ins: SignIns,
    pub(super) keyring: Keyring,
    pub(super) invitation: Invitation,
    requests: Requests,
    /// By each link's digest.
    pub(super) links: Requests,
}

pub type Gated = State<Arc<Gate>>;

impl Gate {
    pub fn new(config: &Config, store: &Store) -> Arc<Self> {
        let (store, config, keyring) = (store.clone(), config.clone(), Keyring::new(store.clone()));
        let ((sign_ins, invitation), requests) =
            (Default::default(), Requests::new(config.api.limits.requests_per_second));
        let links = Requests::new(REQUESTS_PER_SECOND_OF_A_LINK);
        Arc::new(Self { store, config, keyring, sign_ins, invitation, requests, links })
    }

    /// A code that signs in once with this key. `None` if the key is not known.
    pub async fn invite(&self, token: String) -> anyhow::Result<Option<String>> {
        self.keyring.key_of(&token).await?.map(|_| self.invitation.open(token, Instant::now())).transpose()
    }

    /// Identifies the caller, and counts the request against their key's rate.
    pub(super) async fn let_in(&self, headers: &HeaderMap) -> Answer<Visitor> {
        let visitor = self.identify(headers).await?;
        self.count_request(visitor.key.as_ref())?;
        Ok(visitor)
    }

    pub(super) fn count_request(&self, key: Option<&Key>) -> Answer<()> {
        let rate = self.config.api.limits.requests_per_second;
        (self.requests.count(key.map_or("", |key| &key.name)))
            .map_err(|wait| Problem::too_many(format!("a key has a limit of {rate} requests a second"), wait))
    }

    fn last_admitted(&self, headers: &HeaderMap) -> bool {
        bearer_token(headers).is_some_and(|token| self.keyring.last_had(token))
    }

    pub(super) async fn identify(&self, headers: &HeaderMap) -> Answer<Visitor> {
        let (key, session) = match (bearer_token(headers), session_token(headers)) {
            (Some(token), _) => (self.keyring.key_of(token).await?, None),
            (None, Some(session)) => (self.store.key_of_session(session).await?, Some(session.to_owned())),
            (None, None) => (None, None),
        };
        if key.is_some() {
            return Ok(Visitor { key, session });
        }
        if !self.config.is_open {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "send a valid key as \"Authorization: Bearer …\""));
        }
        check_origin(headers)?;
        Ok(Visitor { key: None, session: None })
    }
}

pub fn header_text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Read as bytes, since another program's cookie on the same host may hold any.
fn session_token(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|&b| b == b';'));
    (cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('=')))
        .find_map(|(name, value)| (name == SESSION_COOKIE).then_some(value))
}

/// Keeps out web pages in a browser on this machine, which can reach loopback by a form or a rebound name.
fn check_origin(headers: &HeaderMap) -> Answer<()> {
    let forbidden = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    let Some(own) =
        header_text(headers, "host").and_then(|host| Url::parse(&format!("http://{host}")).ok()).filter(is_loopback)
    else {
        return forbidden("in the demo, the Host header must name loopback");
    };
    match header_text(headers, "origin") {
        Some(origin) if !Url::parse(origin).is_ok_and(|origin| origin.origin() == own.origin()) => {
            forbidden("in the demo, requests from another Origin are refused")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_route_needs_its_role_and_an_unknown_write_an_operator() {
        for (request, role) in [
            ("GET /metrics", "viewer"),
            ("GET /v1/exports/{kind}", "viewer"),
            ("POST /v1/match", "viewer"),
            ("POST /v1/orders", "ingest"),
            ("PATCH /v1/wallets/{address}", "ingest"),
            ("POST /v1/refunds/check", "ingest"),
            ("POST /v1/reservations/{id}/release", "ingest"),
            ("POST /v1/refunds/{id}/settlements", "ingest"),
            ("POST /v1/wallets/{id}/proof", "ingest"),
            ("POST /v1/imports/{kind}", "ingest"),
            ("POST /v1/x402", "ingest"),
            ("DELETE /v1/refunds/{id}/link", "ingest"),
            ("POST /v1/refunds/{id}/deny-address", "operator"),
            ("POST /v1/payouts", "operator"),
            ("DELETE /v1/orders/{id}", "operator"),
            ("POST /v1/orders/{id}/anything", "operator"),
            ("POST /v1/imports/{id}/undo", "operator"),
            ("POST /v1/decisions", "operator"),
            ("POST /v1/approvals", "operator"),
            ("POST /v1/months/{month}/close", "admin"),
            ("GET /v1/keys", "admin"),
        ] {
            let (method, route) = request.split_once(' ').unwrap();
            assert_eq!(role_needed(&method.parse().unwrap(), route).name(), role, "{request}");
        }
    }
}
