//! Who may call: the bearer of a key, or with no key made, this machine alone.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use url::Url;

use super::{Answer, Problem, Shared};
use crate::http_client::is_loopback;

/// The name of the key that a request came with.
#[derive(Clone)]
pub struct Caller(pub Option<String>);

pub async fn admit(State(context): Shared, mut request: Request, next: Next) -> Answer<Response> {
    let headers = request.headers();
    let token = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let key = match token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, token)) => context.store.key_name(token.trim()).await?,
        None => None,
    };
    if key.is_none() {
        if !context.is_loopback || context.store.has_keys().await? {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "send a valid key as \"Authorization: Bearer …\""));
        }
        check_origin(headers)?;
    }
    request.extensions_mut().insert(Caller(key));
    Ok(next.run(request).await)
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Keeps out web pages in a browser on this machine, which can reach loopback by a form or a rebound name.
fn check_origin(headers: &HeaderMap) -> Answer<()> {
    let forbidden = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    let Some(own) =
        text(headers, header::HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok()).filter(is_loopback)
    else {
        return forbidden("with no key made, the Host header must name loopback");
    };
    match text(headers, header::ORIGIN) {
        Some(origin) if !Url::parse(origin).is_ok_and(|origin| origin.origin() == own.origin()) => {
            forbidden("with no key made, requests from another Origin are refused")
        }
        _ => Ok(()),
    }
}
