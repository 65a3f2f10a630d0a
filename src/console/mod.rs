//! Serves the console: the files beside this one, which `build.rs` lists. They hold no data, so they need no key.

use std::sync::LazyLock;

use alloy_primitives::{hex, keccak256};
use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/console_files.rs"));

/// One tag for all files, so that a browser never mixes two versions.
static ETAG: LazyLock<String> = LazyLock::new(|| {
    let all: String = FILES.iter().map(|(_, content)| *content).collect();
    format!("\"{}\"", hex::encode(&keccak256(all)[..8]))
});

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = get(async |headers: HeaderMap| serve("index.html", &headers));
    let file = get(async |uri: axum::http::Uri, headers: HeaderMap| {
        serve(uri.path().trim_start_matches("/console/"), &headers)
    });
    Router::new().route("/", page).route("/console/{*file}", file)
}

pub fn serve(name: &str, headers: &HeaderMap) -> Response {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let caching = [(header::ETAG, ETAG.as_str()), (header::CACHE_CONTROL, "no-cache")];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|tag| tag == ETAG.as_str()) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    (caching, [(header::CONTENT_TYPE, kind)], *content).into_response()
}

#[cfg(test)]
mod tests {
    use settlewatch_core::domain::AlertKind;

    #[test]
    fn every_kind_of_alert_has_a_title_and_so_a_place_in_the_queues_filter() {
        let words = include_str!("lib/words.js");
        for kind in AlertKind::ALL {
            assert!(words.contains(&format!("\n  {kind}: \"")), "{kind}");
        }
    }
}
