//! An order's story: its records and transfers as the books now stand, and what people and alerts did on the way.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::{Value, json};
use settlewatch_core::domain::{AlertView, Match, OrderView, RefundView, Timestamp, WriteOff};
use utoipa::ToSchema;

use crate::api::lists::Params;
use crate::api::{Answer, Problem, Shared};
use crate::store::{Event, Filter, Listing, Reader};

/// Of refunds, of alerts, of transfers, and of the events of each.
const MAX_OF_EACH: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct Timeline {
    order: OrderView,
    refunds: Vec<RefundView>,
    /// Open or resolved.
    alerts: Vec<AlertView>,
    /// Undone ones too.
    write_offs: Vec<WriteOff>,
    /// Oldest first.
    entries: Vec<TimelineEntry>,
    /// False if it has over 100 of any of these, or one of them over 100 events, so that some are left out.
    complete: bool,
}

#[derive(Serialize, ToSchema)]
struct TimelineEntry {
    timestamp: Timestamp,
    /// `order.created`, `payment.matched`, `refund.requested`, `refund.approved`, `refund.matched`, or an event's type.
    /// The list may grow.
    #[serde(rename = "type")]
    kind: String,
    refund_id: Option<String>,
    /// The match, or the event's data.
    #[schema(value_type = Object)]
    data: Value,
}

impl Timeline {
    fn add(&mut self, timestamp: Timestamp, kind: &str, refund_id: Option<&String>, data: Value) {
        self.entries.push(TimelineEntry { timestamp, kind: kind.to_owned(), refund_id: refund_id.cloned(), data });
    }

    fn add_matches(&mut self, kind: &str, refund_id: Option<&String>, matches: &[Match]) {
        self.complete &= matches.len() <= MAX_OF_EACH;
        matches.iter().take(MAX_OF_EACH).for_each(|part| self.add(part.timestamp, kind, refund_id, json!(part)));
    }

    fn add_books(&mut self) {
        let OrderView { order, book } = self.order.clone();
        self.add(order.created_at, "order.created", None, json!({}));
        self.add_matches("payment.matched", None, &book.matches);
        self.add_matches("refund.matched", None, &book.undeclared_refunds);
        for RefundView { refund, book } in self.refunds.clone() {
            for (at, kind) in [(refund.case.requested_at, "refund.requested"), (refund.approved_at, "refund.approved")]
            {
                at.inspect(|&at| self.add(at, kind, Some(&refund.id), json!({})));
            }
            self.add_matches("refund.matched", Some(&refund.id), &book.matches);
        }
    }

    /// Ids are the caller's own, so a refund of another order may share one with this order, and its events a subject.
    fn is_about_order(&self, kind: &str, data: &Value) -> bool {
        let is_ours = |id: &Value| self.refunds.iter().any(|view| *id == *view.refund.id);
        let order_id = if kind.starts_with("order.") { &data["id"] } else { &data["order_id"] };
        *order_id == *self.order.order.id || is_ours(&data["refund_id"]) || kind.starts_with("alert.")
    }

    async fn add_events(&mut self, reader: &mut Reader) -> anyhow::Result<()> {
        let transfers = self.entries.iter().filter_map(|entry| entry.data["transfer_id"].as_str().map(str::to_owned));
        let subjects: BTreeSet<String> = (transfers.take(MAX_OF_EACH))
            .chain(self.refunds.iter().map(|view| view.refund.id.clone()))
            .chain(self.alerts.iter().map(|view| view.alert.id.clone()))
            .chain([self.order.order.id.clone()])
            .collect();
        for subject in subjects {
            let filter = [Filter::on(&["subject"], Some(subject))];
            let page = reader.page::<Event>(Listing::Events, &filter, 0, MAX_OF_EACH).await?;
            self.complete &= page.next.is_none();
            for event in page.rows.into_iter().filter(|event| !repeats_the_books(&event.kind)) {
                let data: Value = serde_json::from_str(event.data.get())?;
                if self.is_about_order(&event.kind, &data) {
                    let refund_id = if event.kind.starts_with("refund.") { &data["id"] } else { &data["refund_id"] };
                    let refund_id = refund_id.as_str().map(str::to_owned);
                    self.add(event.timestamp, &event.kind, refund_id.as_ref(), data);
                }
            }
        }
        Ok(())
    }
}

fn repeats_the_books(kind: &str) -> bool {
    ["order.recorded", "order.changed", "refund.recorded", "refund.changed", "alert.updated"].contains(&kind)
}

/// An order with its refunds and alerts, and all that happened to them in order of time
#[utoipa::path(get, path = "/v1/timeline", operation_id = "get_timeline", params(("order_id" = String, Query)), responses((status = 200, body = Timeline)))]
pub async fn timeline(State(context): Shared, params: Params) -> Answer<Json<Timeline>> {
    params.allow(&["order_id"])?;
    let id = params.require("order_id", |id| Ok(id.to_owned()))?;
    let (mut reader, of_order) = (context.store.reader().await?, [Filter::on(&["order_id"], Some(&id))]);
    let (order, book) = reader.one(Listing::Orders, &id).await?.ok_or_else(|| Problem::not_found("order", &id))?;
    let refunds = reader.page(Listing::Refunds, &of_order, 0, MAX_OF_EACH).await?;
    let alerts = reader.page(Listing::Alerts, &of_order, 0, MAX_OF_EACH).await?;
    let write_offs = reader.page(Listing::WriteOffs, &of_order, 0, MAX_OF_EACH).await?;
    let mut timeline = Timeline {
        order: context.config.policy.order_view(order, book),
        refunds: refunds
            .rows
            .into_iter()
            .map(|(refund, book)| context.config.policy.refund_view(refund, book))
            .collect(),
        alerts: alerts.rows,
        write_offs: write_offs.rows,
        entries: Vec::new(),
        complete: [refunds.next, alerts.next, write_offs.next].iter().all(Option::is_none),
    };
    timeline.add_books();
    timeline.add_events(&mut reader).await?;
    // Blocks carry whole seconds, so within one the order of adding decides: an order comes before its payment.
    timeline.entries.sort_by_key(|entry| entry.timestamp.whole_second());
    Ok(Json(timeline))
}
