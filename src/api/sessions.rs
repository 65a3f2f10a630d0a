//! Signing in to the console, and out.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use utoipa::ToSchema;

use super::access::{Gate, Gated, SESSION_COOKIE, Visitor, bearer_token, header_text};
use super::{Answer, Problem};
use crate::store::keys::{KeyRole, SESSION_LIFETIME};

#[derive(utoipa::OpenApi)]
#[openapi(paths(current_session, sign_in, sign_out))]
pub struct Api;

/// These check their callers themselves, since every role may use them.
pub fn routes() -> Router<Arc<Gate>> {
    Router::new().route("/v1/session", get(current_session).post(sign_in).delete(sign_out))
}

#[derive(Serialize, ToSchema)]
struct Session {
    /// The key's name. Null in the demo.
    name: Option<String>,
    role: KeyRole,
    /// With the cookie, each request that is not a GET must carry this as `X-CSRF-Token`.
    csrf_token: Option<String>,
    chain_id: u64,
}

impl Session {
    fn of(visitor: Visitor, gate: &Gate) -> Json<Self> {
        let (role, csrf_token) = (visitor.role(), visitor.csrf_token());
        let chain_id = gate.config.chain.network.chain_id;
        Json(Self { name: visitor.key.map(|key| key.name), role, csrf_token, chain_id })
    }
}

fn cookie(headers: &HeaderMap, value: &str, lifetime: Duration) -> [(HeaderName, String); 1] {
    // The daemon speaks plain HTTP, so only the browser knows whether a proxy has added TLS.
    let secure =
        if header_text(headers, "origin").is_some_and(|origin| origin.starts_with("https:")) { "; Secure" } else { "" };
    let age = lifetime.as_secs();
    [(header::SET_COOKIE, format!("{SESSION_COOKIE}={value}; Max-Age={age}; HttpOnly; SameSite=Strict{secure}"))]
}

/// Who the caller is, and their role
#[utoipa::path(get, path = "/v1/session", responses((status = 200, body = Session)))]
async fn current_session(State(gate): Gated, headers: HeaderMap) -> Answer<Json<Session>> {
    Ok(Session::of(gate.let_in(&headers).await?, &gate))
}

/// Trade the bearer key, or the code of a sign-in link, for a session cookie, which lasts 12 hours or until the key is revoked
#[utoipa::path(post, path = "/v1/session", responses((status = 201, body = Session)))]
async fn sign_in(
    State(gate): Gated,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> Answer<impl IntoResponse> {
    let unknown = || {
        Problem::new(
            StatusCode::UNAUTHORIZED,
            "that key is not known; it may have been revoked, or be a link that has been used",
        )
    };
    // A form on another site cannot send this header, so it can neither sign anyone in nor use up their attempts.
    let token = bearer_token(&headers).ok_or_else(unknown)?;
    (gate.sign_ins.begin(peer.ip(), gate.config.api.limits.failed_sign_ins_per_minute))
        .map_err(|wait| Problem::too_many(format!("too many wrong keys; wait {} s", wait.as_secs() + 1), wait))?;
    let invited = gate.invitation.redeem(token, Instant::now());
    let token = invited.as_deref().unwrap_or(token);
    let key = gate.keyring.key_of(token).await?.ok_or_else(unknown)?;
    gate.sign_ins.succeeded(peer.ip());
    gate.count_request(Some(&key))?;
    let session = gate.store.open_session(token).await?;
    let cookie = cookie(&headers, &session, SESSION_LIFETIME);
    let visitor = Visitor { key: Some(key), session: Some(session) };
    Ok((StatusCode::CREATED, cookie, Session::of(visitor, &gate)))
}

/// End the session
#[utoipa::path(delete, path = "/v1/session", responses((status = 204)))]
async fn sign_out(State(gate): Gated, headers: HeaderMap) -> Answer<impl IntoResponse> {
    let visitor = gate.let_in(&headers).await?;
    visitor.check_csrf(&headers)?;
    if let Some(session) = &visitor.session {
        gate.store.end_session(session).await?;
    }
    Ok((StatusCode::NO_CONTENT, cookie(&headers, "", Duration::ZERO)))
}
