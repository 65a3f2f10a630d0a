//! Running totals of the simple payments that are final, by quarter hour, so that they can be summed in any time zone.
//!
//! Each payment is counted three times: among all, under its payer and under its payee. One whose order names its
//! customer is counted twice more.

use std::ops::Range;

use alloy_primitives::keccak256;
use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Address, Amount, Asset, CustomerId, Order, OrderBook, Side, Timestamp};

use crate::store::Reader;
use crate::store::sql::{Insert, Parsed, Query, Row, Value, query};

const QUARTER_MS: i64 = 15 * 60_000;
const QUARTERS_IN_A_DAY: i64 = 96;
const SUMMED: [&str; 5] = ["payments", "amount", "tax", "fees", "digest"];
const KEY: &str = "role, day, party, quarter, is_purchase, asset";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PaymentRole {
    All = 0,
    Payer = 1,
    Payee = 2,
    /// The order names its customer, whose [`name_key`] is the party.
    Named = 3,
    /// The same payments, under the wallet whose customer would otherwise have them.
    NamedAway = 4,
}

/// Stands for a customer's name where the totals want an address.
pub fn name_key(customer: &CustomerId) -> Address {
    Address(alloy_primitives::Address::from_word(keccak256(customer.to_string())).into_array())
}

/// Some payments of one side and asset.
#[derive(Clone, Copy)]
pub struct PaymentTotal {
    /// The start of the first quarter hour that has any of them.
    pub at: Timestamp,
    pub party: Address,
    pub side: Side,
    pub asset: Asset,
    pub count: u64,
    pub amount: Amount,
    pub tax: Amount,
    pub fees: Amount,
    /// It changes if any of their journal entries does.
    pub digest: u64,
}

/// What a commit adds to the totals.
#[derive(Default)]
pub struct PaymentChanges(HashMap<(PaymentRole, i64, Address, Side, Asset), [i64; 5]>);

impl PaymentChanges {
    /// `step` is 1 to count the order's payment, and -1 to take it out.
    pub fn shift(&mut self, order: &Order, book: Option<&OrderBook>, step: i64) {
        let Some(paid) = book.and_then(|book| book.simple_payment(order)).filter(|paid| paid.is_final) else { return };
        let [tax, fees] = order.invoice.as_ref().map(|invoice| [invoice.tax, invoice.fees]).unwrap_or_default();
        let [amount, tax, fees] = [Some(paid.amount), tax, fees].map(|sum| sum.unwrap_or_default().units() as i64);
        let hash = keccak256(
            [
                &paid.transfer_id.0[..],
                &tax.to_be_bytes(),
                &fees.to_be_bytes(),
                &amount.to_be_bytes(),
                order.id.as_bytes(),
            ]
            .concat(),
        );
        let digest = hash[..4].iter().fold(0, |digest, &byte| digest << 8 | i64::from(byte));
        let always =
            [(PaymentRole::All, Address([0; 20])), (PaymentRole::Payer, paid.from), (PaymentRole::Payee, paid.to)];
        let across = if order.side == Side::Sale { paid.from } else { paid.to };
        let named = |name: &str| [(PaymentRole::Named, name_key(&name.into())), (PaymentRole::NamedAway, across)];
        for (role, party) in always.into_iter().chain(order.customer.as_deref().into_iter().flat_map(named)) {
            let sums =
                self.0.entry((role, paid.timestamp.millis() / QUARTER_MS, party, order.side, paid.asset)).or_default();
            sums.iter_mut().zip([1, amount, tax, fees, digest]).for_each(|(sum, more)| *sum += step * more);
        }
    }
}

impl Reader {
    pub async fn add_payments(&mut self, PaymentChanges(changes): PaymentChanges) -> Result<()> {
        let mut rows = Vec::new();
        for ((role, quarter, party, side, asset), sums) in changes.into_iter().filter(|(_, sums)| *sums != [0; 5]) {
            let key = [(role as i64).into(), (quarter / QUARTERS_IN_A_DAY).into(), party.into(), quarter.into()];
            let kind = [i64::from(side == Side::Purchase).into(), asset.name().into()];
            rows.push(Vec::from_iter(key.into_iter().chain(kind).chain(sums.map(Value::from))));
        }
        rows.sort_unstable();
        let added = SUMMED.map(|column| format!("{column} = payment_totals.{column} + excluded.{column}")).join(", ");
        let (into, ending) = (
            format!("payment_totals ({KEY}, {})", SUMMED.join(", ")),
            format!("ON CONFLICT ({KEY}) DO UPDATE SET {added}"),
        );
        self.0.insert(Vec::from_iter((!rows.is_empty()).then_some(Insert { into, ending, rows }))).await
    }

    /// One total for each quarter hour, side and asset, of all parties together.
    pub async fn payments_by_time(&mut self, period: Range<Timestamp>) -> Result<Vec<PaymentTotal>> {
        let select = self.select_totals(PaymentRole::All, period).await?;
        self.totals(select, "quarter, ").await
    }

    /// One total for each of these parties, or of all that there are, by side and asset.
    pub async fn payments_by_party(
        &mut self,
        role: PaymentRole,
        parties: Option<&[Address]>,
        period: Range<Timestamp>,
    ) -> Result<Vec<PaymentTotal>> {
        let mut select = self.select_totals(role, period).await?;
        if let Some(parties) = parties {
            select.push(" AND party").push_among(Value::byte_strings(parties.iter().map(|party| party.0)));
        }
        self.totals(select, "").await
    }

    /// The period must start and end on quarter hours. Its days are listed, so that a party takes one search for each.
    async fn select_totals(&mut self, role: PaymentRole, period: Range<Timestamp>) -> Result<Query> {
        let [first, last] = [period.start.millis(), period.end.millis() - 1].map(|time| time.div_euclid(QUARTER_MS));
        let ends =
            ["MIN", "MAX"].map(|end| format!("COALESCE((SELECT {end}(day) FROM payment_totals WHERE role = 0), 0)"));
        let (oldest, newest): (i64, i64) = query(format!("SELECT {}", ends.join(", "))).fetch_one(&mut self.0).await?;
        let days = Vec::from_iter(oldest.max(first / QUARTERS_IN_A_DAY)..=newest.min(last / QUARTERS_IN_A_DAY));
        let sums = SUMMED.map(|column| format!("CAST(SUM({column}) AS BIGINT)")).join(", ");
        let select = query(format!(
            "SELECT MIN(quarter) * {QUARTER_MS}, party, is_purchase, asset, {sums} FROM payment_totals \
             WHERE role = $1 AND payments > 0 AND quarter BETWEEN $2 AND $3 AND day"
        ));
        Ok(select.bind(role as i64).bind(first).bind(last).among(days))
    }

    async fn totals(&mut self, mut select: Query, grouping: &str) -> Result<Vec<PaymentTotal>> {
        select.push(format_args!(" GROUP BY {grouping}party, is_purchase, asset"));
        let total = |row: Row| {
            let sum = |index: usize| anyhow::Ok(row.get::<i64>(4 + index)?.unsigned_abs());
            let amount = |index| anyhow::Ok(Amount::from_units(sum(index)?.into()).unwrap_or_default());
            let (side, Parsed(asset)) = (if row.get::<i64>(2)? > 0 { Side::Purchase } else { Side::Sale }, row.get(3)?);
            let (count, digest) = (sum(0)?, sum(4)?);
            Ok(PaymentTotal {
                at: row.get(0)?,
                party: row.get(1)?,
                side,
                asset,
                count,
                amount: amount(1)?,
                tax: amount(2)?,
                fees: amount(3)?,
                digest,
            })
        };
        select.fetch_all(&mut self.0).await?.into_iter().map(total).collect()
    }
}
