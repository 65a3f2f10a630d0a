//! A buyer's question before it signs: would this payment be over a cap?

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{
    Address, AlertKind, Amount, Asset, Call, FieldError, Fields, Group, Network, Order, Record, Timestamp, money,
    positive_amount, quote, required,
};
use crate::matching::{Limits, Sum};

#[derive(ToSchema)]
pub struct LimitsQuestion {
    payer: Option<Address>,
    pub payee: Address,
    /// In whole tokens.
    amount: Amount,
    /// A symbol or a token address.
    #[schema(value_type = Option<String>)]
    asset: Asset,
    agent: Option<String>,
    run_id: Option<String>,
    pub resource: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct LimitsAnswer {
    /// False if the payment would be over a cap. `new_merchant` and `resource_paid_twice` only warn.
    allowed: bool,
    reasons: Vec<LimitsReason>,
}

#[derive(Serialize, ToSchema)]
pub struct LimitsReason {
    /// The alert that the payment would raise.
    code: AlertKind,
    message: String,
}

impl Record for LimitsQuestion {
    const FIELDS: &[&str] = &["payer", "payee", "amount", "asset", "agent", "run_id", "resource"];
    const REQUIRED: &[&str] = &["payee", "amount"];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        let Call { agent, run_id, resource, .. } = Call::read_request(fields)?;
        Ok(Self {
            payer: fields.parsed("payer")?,
            payee: required("payee", |name| fields.parsed(name))?,
            amount: positive_amount(fields)?,
            asset: fields.read("asset", |text| network.asset(text))?.unwrap_or_default(),
            agent,
            run_id,
            resource,
        })
    }
}

impl LimitsQuestion {
    /// The groups whose totals the answer needs.
    pub fn groups(&self, now: Timestamp) -> [Group; 4] {
        let (today, run) = (now.start_of_utc_day(), self.run_id.clone().unwrap_or_default());
        [Group::Run(run), Group::Day(today), Group::MerchantDay(self.payee, today), Group::Merchant(self.payee)]
    }

    /// `sums` has those of `groups` that are not empty. `recent` has the merchant's orders of the repeat window, newest first.
    pub fn answer(
        &self,
        sums: &BTreeMap<Group, Sum>,
        recent: &[Order],
        limits: &Limits,
        now: Timestamp,
    ) -> LimitsAnswer {
        let (today, payee) = (now.start_of_utc_day(), self.payee);
        let run = self.run_id.clone().unwrap_or_default();
        let caps = [
            (AlertKind::PaymentOverCap, limits.per_payment, None, "one payment".to_owned()),
            (
                AlertKind::RunOverCap,
                self.run_id.as_ref().and(limits.per_run),
                Some(Group::Run(run.clone())),
                format!("run {}", quote(&run)),
            ),
            (AlertKind::DayOverCap, limits.per_day, Some(Group::Day(today)), "today".to_owned()),
            (
                AlertKind::MerchantOverCap,
                limits.per_merchant,
                Some(Group::MerchantDay(payee, today)),
                format!("{payee} today"),
            ),
        ];
        let over_cap = |(code, cap, group, what): (_, Option<Amount>, Option<Group>, String)| {
            let spent = group.and_then(|group| sums.get(&group)).map(Sum::total).unwrap_or_default();
            let cap = cap.filter(|&cap| spent + self.amount > cap)?;
            let message = format!(
                "{} is more than the {} left of the cap of {} for {what}.",
                money(self.amount, self.asset),
                (cap - spent).grouped(),
                cap.grouped(),
            );
            Some(LimitsReason { code, message })
        };
        let mut reasons: Vec<_> = caps.into_iter().filter_map(over_cap).collect();
        let allowed = reasons.is_empty();

        if limits.new_merchant && !sums.contains_key(&Group::Merchant(payee)) {
            let message = format!("Nothing has been bought from {payee} before.");
            reasons.push(LimitsReason { code: AlertKind::NewMerchant, message });
        }
        if let Some(order) = recent.iter().find(|order| self.repeats(order)) {
            let message = format!("Order {} was signed for the same resource just before.", order.id);
            reasons.push(LimitsReason { code: AlertKind::ResourcePaidTwice, message });
        }
        LimitsAnswer { allowed, reasons }
    }

    fn repeats(&self, order: &Order) -> bool {
        let is_same =
            |call: &Call| (&call.resource, &call.agent, &call.run_id) == (&self.resource, &self.agent, &self.run_id);
        self.resource.is_some()
            && self.payer.is_none_or(|payer| order.payer == Some(payer))
            && order.call.as_deref().is_some_and(is_same)
    }
}
