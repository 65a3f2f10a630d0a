//! Where the money stands, and how it moved by day.

use std::collections::BTreeMap;
use std::ops::Range;

use axum::Json;
use axum::extract::State;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use settlewatch_core::domain::{Asset, OrderStatus, RefundStatus, Timestamp, time_zone};
use utoipa::ToSchema;

use crate::api::lists::Params;
use crate::api::{Answer, Shared};
use crate::engine::totals::{REFUND_TIME_CLASSES, Standing, Tally};

const DEFAULT_DAYS: usize = 30;
const MAX_DAYS: usize = 366;

#[derive(Serialize, ToSchema)]
pub struct TotalsView {
    /// The token that the amounts are in.
    asset: Asset,
    /// Each token that has been paid or is owed.
    assets: Vec<Asset>,
    #[serde(flatten)]
    standing: Standing,
    /// How many have each status, in all tokens.
    orders: BTreeMap<OrderStatus, i64>,
    refunds: BTreeMap<RefundStatus, i64>,
    /// Oldest first, up to the day of the newest scanned block.
    days: Vec<DayTotals>,
    /// The refunds that settled on those days, by time from approval.
    time_to_refund: Vec<RefundTimeClass>,
}

/// Final transfers only.
#[derive(Serialize, ToSchema)]
struct DayTotals {
    date: String,
    payments: Tally,
    /// What refunds, declared or not, received.
    refunds: Tally,
}

#[derive(Serialize, ToSchema)]
struct RefundTimeClass {
    /// Null for the last class, which has no end.
    within_seconds: Option<u64>,
    count: i64,
}

/// The `count` days up to that of `last`, oldest first.
fn days_until(last: Timestamp, count: usize, zone: &TimeZone) -> Option<Vec<(Date, Range<Timestamp>)>> {
    let start = |date: Date| Timestamp::from_millis(zone.to_timestamp(date.into()).ok()?.as_millisecond());
    let today = zone.to_datetime(jiff::Timestamp::from_millisecond(last.millis()).ok()?).date();
    let days = today.series((-1).days()).take(count);
    let mut days: Vec<_> = days.map_while(|date| Some((date, start(date)?..start(date.tomorrow().ok()?)?))).collect();
    days.reverse();
    Some(days)
}

/// Money owed back, overdue and lost; records by status; and payments and refunds by day
#[utoipa::path(get, path = "/v1/totals", operation_id = "get_totals", params(("asset" = Option<String>, Query, description = "USDC by default"), ("days" = Option<usize>, Query, description = "From 1 to 366; 30 by default"), ("time_zone" = Option<String>, Query, description = "An IANA name; UTC by default")), responses((status = 200, body = TotalsView)))]
pub async fn totals(State(context): Shared, params: Params) -> Answer<Json<TotalsView>> {
    params.allow(&["asset", "days", "time_zone"])?;
    let asset = params.read("asset", |text| context.config.chain.network.asset(text))?.unwrap_or_default();
    let count = params.read("days", |text| {
        text.parse().ok().filter(|days| (1..=MAX_DAYS).contains(days)).ok_or(format!("must be from 1 to {MAX_DAYS}"))
    })?;
    let zone = params.read("time_zone", time_zone)?;
    let last = context.engine()?.status().borrow().scanned_at.unwrap_or_else(crate::clock::now);
    let days = days_until(last, count.unwrap_or(DEFAULT_DAYS), &zone.unwrap_or(TimeZone::UTC)).unwrap_or_default();

    let view = context.engine()?.view(|books| {
        let totals = &books.totals;
        let periods: Vec<_> =
            days.into_iter().map(|(date, time)| (date, totals.activity.during(asset, time))).collect();
        let class = |class| RefundTimeClass {
            within_seconds: REFUND_TIME_CLASSES.get(class).copied(),
            count: periods.iter().map(|(_, period)| period.refund_times[class]).sum(),
        };
        TotalsView {
            asset,
            assets: totals.standing.keys().copied().collect(),
            standing: totals.standing.get(&asset).copied().unwrap_or_default(),
            orders: totals.orders.clone(),
            refunds: totals.refunds.clone(),
            time_to_refund: (0..=REFUND_TIME_CLASSES.len()).map(class).collect(),
            days: (periods.iter())
                .map(|(date, sums)| DayTotals {
                    date: date.to_string(),
                    payments: sums.payments,
                    refunds: sums.refunds,
                })
                .collect(),
        }
    });
    Ok(Json(view.await?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_follow_the_zone_across_a_change_of_clocks() {
        let paris = TimeZone::get("Europe/Paris").unwrap();
        let days = days_until("2026-10-25T23:30:00Z".parse().unwrap(), 2, &paris).unwrap();
        let days: Vec<_> = days.iter().map(|(date, time)| format!("{date} {} {}", time.start, time.end)).collect();
        assert_eq!(
            days,
            [
                "2026-10-25 2026-10-24T22:00:00Z 2026-10-25T23:00:00Z",
                "2026-10-26 2026-10-25T23:00:00Z 2026-10-26T23:00:00Z"
            ]
        );
    }
}
