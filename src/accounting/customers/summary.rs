//! Sums the ledger over a period, and picks and sorts the customers.

use std::cmp::Ordering;
use std::ops::Range;

use alloy_primitives::hex;
use foldhash::HashSet;
use serde::Serialize;
use settlewatch_core::domain::{Address, Asset, CustomerId, Grouping, Net, Timestamp, is_returning};
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use super::Ledger;
use super::figures::{Figure, Kind};

named_enum! {
    /// The largest or newest comes first, but ids go up.
    #[derive(Default)]
    CustomerSort {
        #[default]
        Paid = "paid",
        Refunded = "refunded",
        Owed = "owed",
        Lost = "lost",
        Payments = "payments",
        LastPaid = "last_paid",
        Id = "id",
    }
}

pub struct CustomerQuery {
    pub by: Grouping,
    pub asset: Asset,
    pub period: Range<Timestamp>,
    pub sort: CustomerSort,
    /// Part of a name or a label, the start of an address, or whole addresses with commas between them.
    pub text: Option<String>,
    pub only_returning: bool,
    /// Only those who last paid before this time, and are not among these wallets.
    pub quiet: Option<(Timestamp, HashSet<Address>)>,
}

impl Default for CustomerQuery {
    fn default() -> Self {
        let (by, asset, sort, text, only_returning, quiet) = Default::default();
        Self { by, asset, period: Timestamp::MIN..Timestamp::MAX, sort, text, only_returning, quiet }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct CustomerSums {
    pub payments: u64,
    /// By final payments in the period.
    pub paid: Net,
    /// Received in the period, with or without a refund on record, or settled by other means.
    pub refunded: Net,
    /// At the period's end.
    pub owed: Net,
    /// Stranded or misdirected in the period, whether or not it has been written off.
    pub lost: Net,
    /// In the period.
    pub first_paid_at: Option<Timestamp>,
    pub last_paid_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct Customer {
    /// The name that you gave, or else the customer's first wallet, or else `unknown`.
    #[schema(value_type = String)]
    pub id: CustomerId,
    /// That of the wallet, where the id is one.
    pub label: Option<String>,
    pub asset: Asset,
    #[serde(flatten)]
    pub sums: CustomerSums,
}

/// Of all pages.
#[derive(Default, Serialize, ToSchema)]
pub struct CustomersTotal {
    pub count: usize,
    /// How many paid again after a day or more.
    pub returning: usize,
    #[serde(flatten)]
    pub sums: CustomerSums,
}

impl CustomerSums {
    fn note_payment_at(&mut self, time: Timestamp) {
        self.first_paid_at = Some(self.first_paid_at.map_or(time, |first| first.min(time)));
        self.last_paid_at = self.last_paid_at.max(Some(time));
    }

    fn add(&mut self, Figure { at, kind, amount, .. }: Figure, period: &Range<Timestamp>) {
        match kind {
            Kind::Owed if at < period.end => self.owed += amount,
            Kind::Owed => {}
            _ if !period.contains(&at) => {}
            Kind::Refunded => self.refunded += amount,
            Kind::Lost => self.lost += amount,
            Kind::Paid => {
                self.payments += 1;
                self.paid += amount;
                self.note_payment_at(at);
            }
        }
    }

    fn has_returned(&self) -> bool {
        self.first_paid_at.zip(self.last_paid_at).is_some_and(|(first, last)| is_returning(first, last))
    }

    fn compare(&self, other: &Self, sort: CustomerSort) -> Ordering {
        match sort {
            CustomerSort::Paid => self.paid.cmp(&other.paid),
            CustomerSort::Refunded => self.refunded.cmp(&other.refunded),
            CustomerSort::Owed => self.owed.cmp(&other.owed),
            CustomerSort::Lost => self.lost.cmp(&other.lost),
            CustomerSort::Payments => self.payments.cmp(&other.payments),
            CustomerSort::LastPaid => self.last_paid_at.cmp(&other.last_paid_at),
            CustomerSort::Id => Ordering::Equal,
        }
    }
}

impl CustomersTotal {
    fn add(&mut self, one: &CustomerSums) {
        self.count += 1;
        self.returning += usize::from(one.has_returned());
        self.sums.payments += one.payments;
        self.sums.paid += one.paid;
        self.sums.refunded += one.refunded;
        self.sums.owed += one.owed;
        self.sums.lost += one.lost;
        [one.first_paid_at, one.last_paid_at].into_iter().flatten().for_each(|time| self.sums.note_payment_at(time));
    }
}

impl Ledger {
    fn row(&self, id: &CustomerId, asset: Asset, sums: CustomerSums) -> Customer {
        Customer { id: id.clone(), label: self.roster.label(id).map(str::to_owned), asset, sums }
    }

    fn finder(&self, text: &str, by: Grouping) -> impl Fn(&CustomerId) -> bool {
        // A wrong checksum is no reason to find nothing.
        let text = text.trim().to_lowercase();
        let whole = HashSet::from_iter(text.split(',').map(|part| self.resolve(part.trim(), by)));
        move |id| {
            let has_text = |name: &str| name.to_lowercase().contains(&text);
            whole.contains(id)
                || self.roster.label(id).is_some_and(has_text)
                || match id {
                    CustomerId::Named(name) => has_text(name),
                    CustomerId::Wallet(address) => {
                        text.strip_prefix("0x").is_some_and(|start| hex::encode(address.0).starts_with(start))
                    }
                    CustomerId::Unknown => false,
                }
        }
    }

    /// The customers at these places of the sorted list. One with nothing in the period is listed only if a text finds it.
    pub fn list(&self, query: &CustomerQuery, places: Range<usize>) -> (Vec<Customer>, CustomersTotal) {
        let mut all: Vec<Option<CustomerSums>> = vec![None; self.roster.customers.len()];
        self.each_figure(query.by, |place, figure| {
            if figure.asset == query.asset {
                all[place].get_or_insert_default().add(figure, &query.period);
            }
        });
        let finder = query.text.as_ref().map(|text| self.finder(text, query.by));
        let is_picked = |&(id, sums): &(&CustomerId, &CustomerSums)| {
            let is_quiet = |(since, active): &(Timestamp, HashSet<Address>)| {
                matches!(id, CustomerId::Wallet(address) if !active.contains(address))
                    && sums.last_paid_at.is_some_and(|last| last < *since)
            };
            finder.as_ref().map_or(*sums != CustomerSums::default(), |finds| finds(id))
                && (!query.only_returning || sums.has_returned())
                && query.quiet.as_ref().is_none_or(is_quiet)
        };
        let rows = self.roster.customers.iter().zip(&all).filter_map(|(id, sums)| Some((id, sums.as_ref()?)));
        let (mut rows, mut total) = (Vec::from_iter(rows.filter(is_picked)), CustomersTotal::default());
        rows.iter().for_each(|(_, sums)| total.add(sums));

        let order = |a: &(&CustomerId, &CustomerSums), b: &(&CustomerId, &CustomerSums)| {
            b.1.compare(a.1, query.sort).then_with(|| a.0.cmp(b.0))
        };
        if places.end < rows.len() {
            rows.select_nth_unstable_by(places.end, order);
            rows.truncate(places.end);
        }
        rows.sort_unstable_by(order);
        (rows.into_iter().skip(places.start).map(|(id, &sums)| self.row(id, query.asset, sums)).collect(), total)
    }

    /// With the other tokens in which it has any figure.
    pub fn customer(&self, id: &CustomerId, query: &CustomerQuery) -> (Customer, Vec<Asset>) {
        let (own, mut sums, mut assets) = (self.roster.place_of(id), CustomerSums::default(), Vec::new());
        self.each_figure(query.by, |place, figure| match figure.asset {
            _ if Some(place) != own => {}
            asset if asset == query.asset => sums.add(figure, &query.period),
            other if !assets.contains(&other) => assets.push(other),
            _ => {}
        });
        assets.sort_unstable();
        (self.row(id, query.asset, sums), assets)
    }
}
