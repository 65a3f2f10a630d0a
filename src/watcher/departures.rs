//! The last proof before "send": by balances at the head, nothing has left that is not on record.

use std::collections::BTreeMap;

use anyhow::Result;
use settlewatch_chain::{Agreement, Comparison, Fault, Holding, LATE_LOG_BLOCKS, Priority, RECENT_BLOCKS, Watched};
use settlewatch_core::domain::{Address, Asset, Scope};
use tokio::sync::Mutex;

use super::audits::{FEW_ADDRESSES, ours};
use super::{Basis, Watcher};
use crate::engine::State;

/// Where a node lacks the state at the payment, the comparison starts at the first of these depths that it has.
/// A node that is no archive keeps 128 blocks.
const SHALLOWER_STARTS: [u64; 3] = [RECENT_BLOCKS, LATE_LOG_BLOCKS, 100];

/// Each holding's last agreement, with its epoch, so that a check compares only the blocks since the one before.
#[derive(Default)]
pub struct Departures(Mutex<BTreeMap<Holding, (u64, Agreement)>>);

enum Outcome {
    Agrees(Agreement),
    Disagrees,
    Unavailable,
}

const UNREAD: &str = "No balance could be read at the head, so a refund that has just left may be unknown. Ask again once a node answers.";

/// The wallets whose balances can show a transfer that an equal inflow hides from our own sums.
pub(super) enum Witness {
    Destination(Address),
    /// For many destinations at once, whose balances would be too dear to read.
    Senders,
}

impl Watcher {
    /// Stores any transfer that the balances show up. Returns why there is no proof, if there is none. `own` are the
    /// likeliest senders, and `paid_block` is that of the first payment to be refunded.
    pub(super) async fn doubt_about_departures(
        &self,
        (own, asset): (&[Address], Asset),
        paid_block: Option<u64>,
        witness: Witness,
    ) -> Result<Option<String>> {
        // Any address of ours may have sent the refund.
        let senders = |state: &State| match Vec::from_iter(ours(state, None).take(FEW_ADDRESSES + 1)) {
            few if few.len() <= FEW_ADDRESSES => few,
            _ => {
                let read = own.iter().filter_map(|address| Some((*address, state.watches.coverage.get(address)?)));
                let whole = read.filter(|(_, read)| read.scope == Scope::All);
                whole.map(|(address, read)| (address, read.after_block)).take(FEW_ADDRESSES).collect()
            }
        };
        let unread = || Some(UNREAD.to_owned());
        let mut agreements = self.departures.0.lock().await;
        let Some((basis, senders)) = self.plan(senders).await? else { return Ok(unread()) };
        agreements.retain(|_, (epoch, _)| *epoch == basis.epoch);
        let before_payment = paid_block.map_or(0, |block| block.saturating_sub(1));
        let proof = async {
            for &(address, read_after) in &senders {
                let holding = (address, asset);
                let after = read_after.max(before_payment);
                let earlier = agreements.get(&holding).map(|(_, earlier)| earlier);
                match self.compare_since(basis, holding, after.min(basis.proven.number), earlier).await? {
                    Outcome::Agrees(agreement) => _ = agreements.insert(holding, (basis.epoch, agreement)),
                    Outcome::Unavailable => return Ok(unread()),
                    Outcome::Disagrees => {
                        return Ok(Some(format!(
                            "The transfers on record do not add up to the {asset} balance of {address}, so this refund \
                             may have been sent already. Look in an explorer, or ask again in a minute.",
                        )));
                    }
                }
            }
            drop(agreements);
            let watched: Watched = senders.iter().map(|&(address, _)| (address, Scope::Outgoing)).collect();
            let witnesses = match witness {
                Witness::Destination(to) => Vec::from_iter((!watched.contains_key(&to)).then_some(to)),
                Witness::Senders => senders.iter().map(|&(address, _)| address).collect(),
            };
            for address in witnesses {
                if !self.look_for_late_logs(basis, &watched, (address, asset), before_payment).await? {
                    return Ok(Some(format!(
                        "The {asset} balance of {address} has just changed, and no node shows yet why. It may be this \
                         refund. Ask again in a minute.",
                    )));
                }
            }
            anyhow::Ok(None)
        };
        match proof.await {
            Err(error) if error.is::<Fault>() => Ok(unread()),
            doubt => doubt,
        }
    }

    /// Compares from `after` if that can be done, and otherwise from as far back as a node has state.
    async fn compare_since(
        &self,
        basis: Basis,
        holding: Holding,
        after: u64,
        earlier: Option<&Agreement>,
    ) -> Result<Outcome> {
        if let Some(earlier) = earlier.filter(|earlier| earlier.after <= after) {
            match self.compare_from(basis, holding, earlier.through, Some(earlier)).await? {
                Outcome::Agrees(agreement) if agreement.after <= after => return Ok(Outcome::Agrees(agreement)),
                // What is off may lie before this order's payment.
                Outcome::Agrees(_) | Outcome::Disagrees | Outcome::Unavailable => {}
            }
        }
        let shallower = SHALLOWER_STARTS.map(|depth| (basis.proven.number.saturating_sub(depth).max(after), None));
        let carried_on = earlier.map(|earlier| (earlier.through, Some(earlier)));
        for (start, earlier) in [(after, None)].into_iter().chain(carried_on).chain(shallower) {
            match self.compare_from(basis, holding, start, earlier).await? {
                Outcome::Unavailable => {}
                outcome => return Ok(outcome),
            }
        }
        Ok(Outcome::Unavailable)
    }

    async fn compare_from(
        &self,
        basis: Basis,
        holding: Holding,
        after: u64,
        earlier: Option<&Agreement>,
    ) -> Result<Outcome> {
        let Some(recorded) = self.auditable_transfers(basis, holding.0, after).await? else {
            return Ok(Outcome::Unavailable);
        };
        let (last, witness) = (basis.proven.number, basis.proven);
        let comparison = Comparison { holdings: &[holding], after, last, earlier, witness, recorded: &recorded };
        let (repairs, agreement) = match self.pool.compare(Priority::Head, &comparison).await {
            Err(Fault::NoState | Fault::Pruned) => return Ok(Outcome::Unavailable),
            compared => compared?,
        };
        self.repair(basis, repairs).await?;
        Ok(agreement.map_or(Outcome::Disagrees, Outcome::Agrees))
    }
}
