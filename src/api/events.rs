//! The event log, by page or as server-sent events.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::lists::{List, MAX_LIMIT, Params};
use super::{Answer, Shared};
use crate::store::{Event, Listing};

/// The event log, oldest first. With `Accept: text/event-stream` it streams, and resumes from `Last-Event-ID`
#[utoipa::path(get, path = "/v1/events", operation_id = "list_events", params(("after" = Option<i64>, Query, description = "The id of the last event already seen"), ("subject" = Option<String>, Query, description = "Only the events of the record, transfer or alert with this id. Not for a stream")), responses((status = 200, content((List<Event> = "application/json"), (String = "text/event-stream")))))]
pub async fn list(State(context): Shared, headers: HeaderMap, params: Params) -> Answer<Response> {
    params.allow(&["after", "subject"])?;
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let resumed = header("last-event-id").and_then(|id| id.parse().ok());
    let after = resumed.or(params.position("cursor")?).or(params.position("after")?).unwrap_or(0);
    if !header(header::ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/event-stream")) {
        let subject = [params.filter::<String>(&["subject"])?];
        let page = context.store.reader().await?.page(Listing::Events, &subject, after, params.limit()?).await?;
        return Ok(List::<Event>::of(page, |event| event).into_response());
    }

    params.allow(&["after"])?;
    let (stopping, commits) = (context.stopping.clone().cancelled_owned(), context.engine()?.status());
    let pages = stream::try_unfold(after, move |after| {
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
