//! The event log, by page or as server-sent events.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::lists::{List, MAX_LIMIT, Params};
use super::{Answer, Shared};
use crate::accounting::span;
use crate::store::events::EventFilter;
use crate::store::{Event, Listing};

/// The event log, oldest first. With `Accept: text/event-stream` it streams, takes no filter, and resumes from `Last-Event-ID`
#[utoipa::path(get, path = "/v1/events", operation_id = "list_events", params(
    ("after" = Option<i64>, Query, description = "The id of the last event already seen"),
    ("subject" = Option<String>, Query, description = "The id of a record, a transfer, an alert or an import"),
    ("type" = Option<String>, Query, description = "Such as `order.amended`, or `order` for all of an order's types"),
    ("actor" = Option<String>, Query, description = "A key's name, or `system`"),
    ("since" = Option<String>, Query, description = "A time, or a date in `books.time_zone`"),
    ("until" = Option<String>, Query, description = "Likewise, and included"),
    ("sort" = Option<String>, Query, description = "`newest` puts the newest first"),
), responses((status = 200, content((List<Event> = "application/json"), (String = "text/event-stream")))))]
pub async fn list(State(context): Shared, headers: HeaderMap, params: Params) -> Answer<Response> {
    params.allow(&["after", "subject", "type", "actor", "since", "until", "sort"])?;
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let resumed = header("last-event-id").and_then(|id| id.parse().ok());
    let after = resumed.or(params.position("cursor")?).or(params.position("after")?);
    if !header(header::ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/event-stream")) {
        let span = |name| params.read(name, |text| span(text, &context.config.books.time_zone));
        let newest = |text: &str| (text == "newest").then_some(()).ok_or("must be newest".to_owned());
        let filter = EventFilter {
            subject: params.text("subject")?,
            kind: params.text("type")?,
            actor: params.text("actor")?,
            since: span("since")?.map(|span| span.start),
            before: span("until")?.map(|span| span.end),
            is_newest_first: params.read("sort", newest)?.is_some(),
        };
        let page = context.store.reader().await?.events(&filter, after, params.limit()?).await?;
        return Ok(List::<Event>::of(page, |event| event).into_response());
    }

    params.allow(&["after"])?;
    let (stopping, commits) = (context.stopping.clone().cancelled_owned(), context.engine()?.status());
    let pages = stream::try_unfold(after.unwrap_or(0), move |after| {
        let (context, headers, mut commits) = (context.clone(), headers.clone(), commits.clone());
        async move {
            commits.wait_for(|status| status.last_event > after).await?;
            // A stream ends with its key.
            if context.gate.identify(&headers).await.is_err() {
                return Ok(None);
            }
            let events: Vec<Event> =
                context.store.reader().await?.page(Listing::Events, &[], after, MAX_LIMIT).await?.rows;
            let last = events.last().map(|event| event.id);
            let messages = events.into_iter().map(|event| {
                Ok(sse::Event::default().id(event.id.to_string()).event(&event.kind).json_data(&event)?)
            });
            anyhow::Ok(last.map(|last| (stream::iter(messages.collect::<Vec<anyhow::Result<_>>>()), last)))
        }
    });
    Ok(Sse::new(pages.try_flatten().take_until(stopping)).keep_alive(KeepAlive::default()).into_response())
}
