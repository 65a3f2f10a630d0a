//! All that is known of one wallet, for a person to read.

use foldhash::HashSet;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, Amount, Asset, Hash, History, Match, Nomination, Nominator, Timestamp, Wallet,
};
use settlewatch_core::health::{Signal, WalletVerdict};
use settlewatch_core::matching::Need;
use utoipa::ToSchema;

use super::State;
use super::links::{Fact, Key, transfer_links};

const MAX_STRANDED_LISTED: usize = 100;
/// Wallets judged for one page of a filtered list.
const MAX_EXAMINED: usize = 20_000;
/// Closed books only tell when a wallet that is not observed last paid, which is not worth a longer wait.
const MAX_RECALLED: usize = 2_000;

#[derive(Serialize, ToSchema)]
pub struct WalletStanding {
    pub verdict: WalletVerdict,
    /// The verdict is what you declared, whatever the signals say.
    pub declared: bool,
    pub signals: Vec<Signal>,
    /// Shown only. Nothing sent there counts until it is recorded as the `successor`.
    pub probable_successor: Option<Address>,
    /// How much of the wallet's activity has been read.
    pub scan: History,
    pub last_sent_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct Payer {
    pub address: Address,
    pub label: Option<String>,
    pub first_paid_at: Timestamp,
    #[serde(flatten)]
    pub standing: WalletStanding,
}

/// Refunded money that sits at the wallet, stranded or at risk.
#[derive(Serialize, ToSchema)]
pub struct Stranded {
    pub order_id: String,
    pub refund_id: Option<String>,
    pub tx_hash: Hash,
    pub timestamp: Timestamp,
    pub amount: Amount,
    pub asset: Asset,
    /// Whether the wallet has sent any USDC since. Null if it is not being observed.
    pub moved_since: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct WalletReport {
    #[serde(flatten)]
    pub wallet: Wallet,
    #[serde(flatten)]
    pub standing: WalletStanding,
    /// Its declared predecessors, itself, then its successors.
    pub lineage: Vec<Address>,
    /// The address that it has signed for, to which its refunds now go.
    pub refund_to: Option<Address>,
    /// The addresses named in its place, with their proofs and approvals.
    pub named: Vec<Nomination>,
    /// The newest 100.
    pub stranded: Vec<Stranded>,
}

impl State {
    fn standing(&self, address: Address, is_node_up: bool) -> (WalletStanding, Vec<Need>) {
        let (observation, now) = (self.evidence.wallets.get(&address), self.present());
        let paid_at = observation.map(|known| known.paid.map_or(known.since, |paid| paid.time));
        let last_seen = || {
            self.graph
                .facts_at(Key::party(address))
                .iter()
                .filter_map(|&fact| self.stock.transfer(fact).filter(|transfer| transfer.from == address))
                .max_by_key(|transfer| transfer.timestamp)
        };
        let paid_at = paid_at.or_else(|| last_seen().map(|transfer| transfer.timestamp)).unwrap_or(now);
        let health = self.examiner().now(address, paid_at, now.max(crate::clock::now()));
        let is_outdated = health.verdict == WalletVerdict::Active
            && !health.is_declared
            && !(is_node_up && self.is_observation_current());
        let standing = WalletStanding {
            verdict: if is_outdated { WalletVerdict::Unknown } else { health.verdict },
            declared: health.is_declared,
            signals: health.signals,
            probable_successor: health.probable_successor,
            scan: health.history,
            last_sent_at: observation.and_then(|known| known.activity.last_send()).map(|send| send.at.time),
        };
        (standing, health.needs)
    }

    /// Refunded money that went to the address, with its order and, if that is recorded, its refund.
    pub(super) fn refunded_to(&self, address: Address) -> impl Iterator<Item = (&String, Option<&String>, &Match)> {
        let recorded = self.stock.refunds.all().flat_map(|(_, entry)| {
            let parts = entry.book.iter().flat_map(|book| &book.matches);
            parts.map(|part| (&entry.record.order_id, Some(&entry.record.id), part))
        });
        let facts = self.keys_of_orders_paid_by(address).into_iter().flat_map(|key| self.graph.facts_at(key));
        let mut orders: Vec<u64> =
            facts.filter_map(|fact| if let Fact::Order(index) = fact { Some(*index) } else { None }).collect();
        orders.sort_unstable();
        orders.dedup();
        let undeclared = orders.into_iter().map(|index| &self.stock.orders[index]).flat_map(|entry| {
            entry.book.iter().flat_map(|book| &book.undeclared_refunds).map(|part| (&entry.record.id, None, part))
        });
        recorded.chain(undeclared).filter(move |(.., part)| part.to == address)
    }

    /// An order that names no payer is found through the transfer that paid it.
    fn keys_of_orders_paid_by(&self, address: Address) -> HashSet<Key> {
        let mut keys = HashSet::default();
        for kin in self.lineage(address) {
            let transfers = self.graph.facts_at(Key::party(kin)).iter().filter_map(|&fact| self.stock.transfer(fact));
            let sent = transfers.filter(|transfer| transfer.payer() == kin).flat_map(|sent| {
                let later = if sent.is_passed_on() { self.graph.facts_at(Key::transaction(sent.tx_hash)) } else { &[] };
                later.iter().filter_map(|&leg| self.stock.transfer(leg)).chain([sent])
            });
            let links = sent.flat_map(transfer_links);
            keys.extend(links.map(|link| link.key).filter(|&key| self.graph.awaits_a_payer(key)));
            keys.insert(Key::party(kin));
        }
        keys
    }

    fn stranded_at(&self, address: Address) -> Vec<Stranded> {
        let activity = self.evidence.wallets.get(&address).map(|known| &known.activity);
        let stuck = self.refunded_to(address).filter(|(.., part)| part.is_stuck());
        let mut stranded = Vec::from_iter(stuck.map(
            |(order_id, refund_id, &Match { transfer_id, tx_hash, timestamp, amount, asset, .. })| {
                let block = self.stock.transfers.get(transfer_id).and_then(|transfer| transfer.block_number);
                let moved_since = activity.map(|activity| activity.last_send().map(|send| send.at.block) > block);
                Stranded {
                    order_id: order_id.clone(),
                    refund_id: refund_id.cloned(),
                    tx_hash,
                    timestamp,
                    amount,
                    asset,
                    moved_since,
                }
            },
        ));
        stranded.sort_by_cached_key(|money| (std::cmp::Reverse(money.timestamp), money.refund_id.clone()));
        stranded.truncate(MAX_STRANDED_LISTED);
        stranded
    }

    fn lineage(&self, address: Address) -> Vec<Address> {
        let mut lineage = self.parties.lineage(address).to_vec();
        while let Some(earlier) = self.parties.predecessor(lineage[0]).filter(|earlier| !lineage.contains(earlier)) {
            lineage.insert(0, earlier);
        }
        lineage
    }

    /// Returns whether a fact at rest names the address.
    fn recall_party(&mut self, address: Address) -> bool {
        let key = Key::party(address);
        self.ask([key]);
        let dossier = self.graph.nodes[&key].dossier.as_ref();
        let is_named = dossier.is_some_and(|dossier| dossier.addresses.contains(&address));
        if dossier.is_some_and(|dossier| dossier.count <= MAX_RECALLED) {
            self.wake([key]);
        }
        is_named
    }

    /// What must be read for a verdict. `None` for an address that nothing on record names.
    pub fn wallet_needs(&mut self, address: Address) -> Option<Vec<Need>> {
        let is_at_rest = self.recall_party(address);
        let is_named = |fact: &Fact| match *fact {
            Fact::Order(index) => {
                let order = &self.stock.orders[index].record;
                [order.payer, order.refund_to].contains(&Some(address))
            }
            Fact::Refund(index) => self.stock.refunds[index].record.destination == Some(address),
            Fact::Transfer(index) => self
                .stock
                .transfers
                .current(index)
                .is_some_and(|transfer| [transfer.from, transfer.to].contains(&address)),
            Fact::Ruling(_) => false,
        };
        let is_known = is_at_rest
            || self.evidence.wallets.contains_key(&address)
            || self.parties.wallet(address).is_some()
            || self.parties.predecessor(address).is_some()
            || self.graph.facts_at(Key::party(address)).iter().any(is_named);
        // No refund goes to the address that is paid, and its transfers are many.
        let is_till = self.parties.is_ours(address) && self.parties.is_payee(address);
        is_known.then(|| if is_till { Vec::new() } else { self.standing(address, true).1 })
    }

    pub fn wallet_report(&mut self, address: Address, is_node_up: bool) -> WalletReport {
        self.recall_party(address);
        WalletReport {
            wallet: self.parties.wallet(address).cloned().unwrap_or_else(|| Wallet::bare(address)),
            standing: self.standing(address, is_node_up).0,
            lineage: self.lineage(address),
            refund_to: self.parties.refund_address(address),
            named: self.parties.nominations.of(&Nominator::Wallet(address)).to_vec(),
            stranded: self.stranded_at(address),
        }
    }

    /// Observed payers in the order of their addresses, and where the next page starts.
    pub fn payers(
        &mut self,
        verdict: Option<WalletVerdict>,
        from: Option<Address>,
        limit: usize,
        is_node_up: bool,
    ) -> (Vec<Payer>, Option<Address>) {
        let (mut payers, from) = (Vec::new(), from.unwrap_or(Address([0; 20])));
        let paid = self.evidence.wallets.range(from..).take(MAX_EXAMINED).filter(|(_, known)| known.paid.is_some());
        let most = if verdict.is_some() { MAX_EXAMINED } else { limit };
        self.recall_wallets(Vec::from_iter(paid.map(|(&address, _)| address).take(most)));
        for (examined, (&address, known)) in self.evidence.wallets.range(from..).enumerate() {
            if payers.len() == limit || examined == MAX_EXAMINED {
                return (payers, Some(address));
            }
            let Some(paid) = known.paid else { continue };
            let (standing, _) = self.standing(address, is_node_up);
            if verdict.is_none_or(|wanted| wanted == standing.verdict) {
                let label = self.parties.wallet(address).and_then(|wallet| wallet.label.clone());
                payers.push(Payer { address, label, first_paid_at: paid.time, standing });
            }
        }
        (payers, None)
    }
}
