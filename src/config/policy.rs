//! The sections that decide what the books say: `[matching]`, `[wallets]`, `[refunds]`, `[x402]` and `[limits]`.

use anyhow::Result;

use super::section::Section;
use super::values::{flag, interval, side};
use crate::domain::{Amount, Side, duration};
use crate::matching::{DeliveryPolicy, Limits, Policy, RefundPolicy, WalletPolicy};

/// `adopt` is from `[watch]`, and `unmatched_min` from `[alerts]`.
pub fn read(root: &mut Section, adopt: Option<Side>, unmatched_min: Amount) -> Result<Policy> {
    let wallets = root.section("wallets", |wallets| {
        Ok(WalletPolicy {
            infer: wallets.value("infer", "true", flag)?,
            dormant_after: wallets.value("dormant_after", "14d", interval)?,
            watch_for: wallets.value("watch_for", "90d", duration)?,
        })
    })?;
    let refunds = root.section("refunds", |refunds| {
        Ok(RefundPolicy {
            minimum: refunds.value("minimum", "0.01", str::parse)?,
            batch_window: refunds.value("batch_window", "7d", duration)?,
            reserve_for: refunds.value("reserve_for", "15m", interval)?,
        })
    })?;
    let (delivery, limits) = (root.section("x402", read_delivery)?, root.section("limits", read_limits)?);
    root.section("matching", |matching| {
        Ok(Policy {
            payment_window: matching.value("payment_window", "24h", duration)?,
            refund_window: matching.value("refund_window", "48h", duration)?,
            refund_lookback: matching.value("refund_lookback", "7d", duration)?,
            late_window: matching.value("late_window", "30d", duration)?,
            skew: matching.value("skew", "5m", duration)?,
            grace: matching.value("grace", "10m", duration)?,
            deadline_notice: matching.value("deadline_notice", "24h", duration)?,
            oldest_first: matching.value("oldest_first", "false", flag)?,
            unmatched_min,
            adopt,
            wallets,
            refunds,
            delivery,
            limits,
        })
    })
}

fn read_delivery(x402: &mut Section) -> Result<DeliveryPolicy> {
    let refunded = x402.list("refund_undelivered", side)?;
    Ok(DeliveryPolicy {
        window: x402.value("delivery_window", "1h", duration)?,
        refunds_sales: refunded.contains(&Side::Sale),
        refunds_purchases: refunded.contains(&Side::Purchase),
        reviews_claims: x402.value("review_claims", "false", flag)?,
    })
}

fn read_limits(limits: &mut Section) -> Result<Limits> {
    Ok(Limits {
        per_payment: limits.optional("per_payment", str::parse)?,
        per_run: limits.optional("per_run", str::parse)?,
        per_day: limits.optional("per_day", str::parse)?,
        per_merchant: limits.optional("per_merchant", str::parse)?,
        new_merchant: limits.value("new_merchant", "false", flag)?,
        repeat_window: limits.optional("repeat_window", interval)?,
    })
}
