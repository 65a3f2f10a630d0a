//! Compares the change in a balance with the transfers on record, and finds what accounts for any difference.

use std::collections::BTreeMap;

use foldhash::HashSet;
use settlewatch_core::domain::{Address, Amount, Asset, Scope, Transfer, TransferId};

use super::transfers::{RangeRequest, Source};
use super::{Anchor, Fault, Found, Holding, Method, Session, Watched};

/// After this many calls an audit gives back what it has found, and calls the rest unexplained.
const MAX_CALLS: usize = 2_000;

pub struct AuditRequest {
    pub address: Address,
    pub asset: Asset,
    /// Blocks at whose end to compare, rising, each with its balance if that is known.
    pub points: Vec<(u64, Option<Amount>)>,
    /// The last point.
    pub witness: Anchor,
    pub recorded: Vec<Transfer>,
}

pub struct Audit {
    /// Transfers that the record lacks or has wrong, and those that it should not have.
    pub repairs: Found,
    pub closing_balance: Amount,
    /// Whether, with the repairs, the transfers add up to the balances.
    pub is_explained: bool,
}

/// The blocks after `start`, up to `end`, with a holding's balances there.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub holding: Holding,
    pub start: (u64, Amount),
    pub end: (u64, Amount),
}

/// The transfers on record, as an audit corrects them.
pub(super) struct Record<'r> {
    recorded: &'r [Transfer],
    transfers: BTreeMap<(u64, TransferId), Transfer>,
}

fn place(transfer: &Transfer) -> (u64, TransferId) {
    (transfer.block_number.unwrap_or(0), transfer.id)
}

impl<'r> Record<'r> {
    pub fn new(recorded: &'r [Transfer]) -> Self {
        Self { recorded, transfers: recorded.iter().map(|transfer| (place(transfer), transfer.clone())).collect() }
    }

    fn within(&self, span: Span) -> impl Iterator<Item = &Transfer> {
        (self
            .transfers
            .range((span.start.0 + 1, TransferId::MIN)..)
            .take_while(move |((block, _), _)| *block <= span.end.0))
        .map(|(_, transfer)| transfer)
    }

    pub fn explains(&self, span: Span) -> bool {
        let (address, asset) = span.holding;
        let sum = |side: fn(&Transfer) -> Address| -> Amount {
            let moved = self.within(span).filter(|transfer| transfer.asset == asset && side(transfer) == address);
            moved.map(|transfer| transfer.amount).sum()
        };
        span.start.1 + sum(|transfer| transfer.to) == span.end.1 + sum(|transfer| transfer.from)
    }

    fn correct(&mut self, found: Found) {
        let replaced: HashSet<TransferId> = found.transfers.iter().map(|new| new.id).chain(found.gone).collect();
        self.transfers.retain(|(_, id), _| !replaced.contains(id));
        self.transfers.extend(found.transfers.into_iter().map(|new| (place(&new), new)));
    }

    /// The difference from what was on record. One correction may have undone another on the way.
    pub fn repairs(self) -> Found {
        let mut before: BTreeMap<_, _> = self.recorded.iter().map(|old| (old.id, (place(old), old.amount))).collect();
        let is_new = |now: &Transfer| before.remove(&now.id) != Some((place(now), now.amount));
        let transfers = self.transfers.into_values().filter(is_new).collect();
        Found { transfers, gone: before.into_keys().collect(), ..Found::default() }
    }
}

impl Session<'_> {
    pub async fn audit(&self, request: &AuditRequest) -> Result<Audit, Fault> {
        let &AuditRequest { address, asset, witness, .. } = request;
        let mut balances = Vec::new();
        for (block, known) in request.points.iter().copied().chain([(witness.number, None)]) {
            let balance = if let Some(balance) = known { balance } else { self.balance(asset, address, block).await? };
            balances.push((block, balance));
        }
        let spans = (balances.windows(2).filter(|pair| pair[0].0 < pair[1].0)).map(|pair| Span {
            holding: (address, asset),
            start: pair[0],
            end: pair[1],
        });
        let mut record = Record::new(&request.recorded);
        let is_explained = self.explain(&mut record, spans.collect(), witness).await?;
        Ok(Audit { repairs: record.repairs(), closing_balance: balances[balances.len() - 1].1, is_explained })
    }

    /// Corrects the record until it accounts for each span, if it can. A span that is off is read again from logs,
    /// and halved by balances down to single blocks, whose receipts no index can hide.
    pub(super) async fn explain(
        &self,
        record: &mut Record<'_>,
        spans: Vec<Span>,
        witness: Anchor,
    ) -> Result<bool, Fault> {
        let serves_logs = self.node.refusal(Method::Logs).is_none();
        let mut spans: Vec<(Span, bool)> = spans.into_iter().map(|span| (span, !serves_logs)).collect();
        let mut is_explained = true;
        while let Some((span, was_read_again)) = spans.pop() {
            if record.explains(span) {
                continue;
            }
            let (address, asset) = span.holding;
            let watched: Watched = [(address, Scope::All)].into_iter().collect();
            let blocks = span.end.0 - span.start.0;
            let is_worth_reading = !was_read_again && blocks <= self.blocks_per_query(&watched);
            let middle = match span.start.0.midpoint(span.end.0) {
                _ if self.calls_made() > MAX_CALLS => None,
                middle if blocks > 1 && !is_worth_reading => match self.balance(asset, address, middle).await {
                    Err(Fault::NoState | Fault::Pruned) => None,
                    balance => Some((middle, balance?)),
                },
                _ => None,
            };
            // Without old state, a long span could only be scanned, which on a narrow node takes hours.
            let is_beyond_reach = blocks / self.blocks_per_query(&watched) > MAX_CALLS as u64;
            if let Some(middle) = middle {
                spans.extend(
                    [Span { end: middle, ..span }, Span { start: middle, ..span }].map(|half| (half, was_read_again)),
                );
            } else if (was_read_again && blocks > 1) || is_beyond_reach || self.calls_made() > MAX_CALLS {
                is_explained = false;
            } else {
                let source = if was_read_again { Source::Receipts } else { Source::Logs };
                let known: Vec<Transfer> = record.within(span).cloned().collect();
                let (first, last, witnesses) = (span.start.0 + 1, span.end.0, &[witness]);
                let request = RangeRequest {
                    watched: &watched,
                    first,
                    last,
                    witnesses,
                    at_hand: &[],
                    source,
                    known: &known,
                    most_logs: usize::MAX,
                };
                match self.transfers(&request).await {
                    Ok(found) => record.correct(found),
                    Err(Fault::Pruned | Fault::Unserved(_) | Fault::Refused(_) | Fault::Unbelievable(_)) => {}
                    Err(fault) => return Err(fault),
                }
                match was_read_again {
                    true => is_explained &= record.explains(span),
                    false => spans.push((span, true)),
                }
            }
        }
        Ok(is_explained)
    }
}
