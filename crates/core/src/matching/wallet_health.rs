//! A wallet's verdict: what was declared of it, else what was observed, as far as that has been read.

use serde::{Deserialize, Serialize};

use super::{Coverage, Evidence, Need, Parties, Policy};
use crate::domain::{Address, Asset, ConfirmedBy, History, Nominator, Scope, Timestamp};
use crate::health::{self, Inquiry, Moment, Signal, SignalCode, Surroundings, WalletActivity, WalletVerdict};

/// A wallet that is being observed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub coverage: Coverage,
    /// The wallet's activity must be read from this time on.
    pub since: Timestamp,
    /// From then on it is kept only while some refund rests on it.
    pub keep_until: Timestamp,
    /// Its first payment of an order.
    pub paid: Option<Moment>,
    /// At this block, no node would show its state.
    #[serde(rename = "look_failed_at")]
    pub snapshot_failed_at: Option<u64>,
    /// Nothing needs it and following it would be dear, so none of its transfers are known.
    #[serde(default)]
    pub is_paused: bool,
    #[serde(rename = "life")]
    pub activity: WalletActivity,
}

impl Observation {
    /// Whether a snapshot has been taken, or tried in vain, at this block or a later one.
    pub fn has_tried_snapshot_from(&self, block: u64) -> bool {
        let has_balance = self.activity.balance_block().is_some() || self.activity.is_hot_wallet();
        let last_seen = self.activity.snapshot.filter(|_| has_balance && self.activity.send_to_read().is_none());
        !self.is_paused && last_seen.map(|snapshot| snapshot.at.block).max(self.snapshot_failed_at) >= Some(block)
    }

    /// Whether its new transfers are read. A hot wallet's verdict is final, and its transfers are many.
    pub fn is_followed(&self) -> bool {
        !self.is_paused && !self.activity.is_hot_wallet()
    }

    /// No reorg above this block takes back anything that is known of the wallet.
    pub fn newest_block(&self) -> u64 {
        self.activity.newest_block().max(self.coverage.after_block).max(self.snapshot_failed_at.unwrap_or(0))
    }

    /// A hot wallet's verdict is final, so none of its many transfers need be read.
    pub fn history(&self, since: Timestamp) -> History {
        match self.activity.is_hot_wallet() {
            true => History::Scanned,
            false => Coverage::history(Some(&self.coverage).filter(|_| !self.is_paused), Scope::All, since),
        }
    }
}

#[derive(Debug)]
pub struct WalletHealth {
    pub verdict: WalletVerdict,
    /// The verdict was declared, not inferred.
    pub is_declared: bool,
    pub signals: Vec<Signal>,
    pub probable_successor: Option<Address>,
    /// Its last send, unless that swept it: emptying a wallet is how it is given up.
    pub last_alive_at: Option<Timestamp>,
    pub history: History,
    pub needs: Vec<Need>,
}

impl WalletHealth {
    fn plain(verdict: WalletVerdict, history: History) -> Self {
        Self {
            verdict,
            is_declared: false,
            signals: Vec::new(),
            probable_successor: None,
            last_alive_at: None,
            history,
            needs: Vec::new(),
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.verdict, WalletVerdict::AtRisk | WalletVerdict::Stale)
    }

    /// Nothing speaks against it, but no node would show its state or its past.
    pub fn is_unreadable(&self) -> bool {
        self.verdict == WalletVerdict::Unknown && self.history != History::Scanning
    }

    pub fn has(&self, code: SignalCode) -> bool {
        self.signals.iter().any(|signal| signal.code == code)
    }

    /// The signals, as sentences.
    pub fn reasons(&self) -> String {
        self.signals.iter().map(|signal| signal.message.as_str()).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Clone, Copy)]
pub struct Examiner<'a> {
    pub parties: &'a Parties,
    pub evidence: &'a Evidence,
    pub policy: &'a Policy,
    /// A proof or an approval stands behind the address that is asked about.
    is_confirmed: bool,
    /// The token whose blacklist counts.
    asset: Asset,
}

impl Surroundings for Examiner<'_> {
    fn is_payee(&self, address: Address) -> bool {
        self.parties.is_payee(address)
    }

    fn activity(&self, address: Address) -> Option<&WalletActivity> {
        self.evidence.wallets.get(&address).map(|observation| &observation.activity)
    }
}

impl<'a> Examiner<'a> {
    pub fn new(parties: &'a Parties, evidence: &'a Evidence, policy: &'a Policy) -> Self {
        Self { parties, evidence, policy, is_confirmed: false, asset: Asset::Usdc }
    }

    pub fn paid_in(self, asset: Asset) -> Self {
        Self { asset, ..self }
    }

    pub fn confirmed(self, is_confirmed: bool) -> Self {
        Self { is_confirmed, ..self }
    }

    fn is_vouched_for(&self, address: Address) -> bool {
        let named = self.parties.nominations.of(&Nominator::Wallet(address));
        let has_signed = named.iter().filter_map(|one| one.confirmed.as_ref()).any(|how| how.by == ConfirmedBy::Proof);
        self.is_confirmed || has_signed || self.parties.is_ours(address)
    }

    /// Until when its owner's signature that they still hold it outweighs what was inferred before. A signature after
    /// money has arrived settles that for good.
    fn is_held_until(&self, address: Address, activity: &WalletActivity, arrival: Option<Moment>) -> Option<Timestamp> {
        let own = self.parties.nominations.find(&Nominator::Wallet(address), address)?;
        let signed_at = own.confirmed.as_ref().filter(|how| how.by == ConfirmedBy::Proof).map(|_| own.named_at)?;
        if arrival.is_some_and(|at| at.time <= signed_at) {
            return Some(Timestamp::MAX);
        }
        let changes = activity.control_changes.iter().map(|change| change.by);
        let is_outdated = changes.chain(activity.last_send().map(|send| send.at)).any(|at| at.time > signed_at);
        (!is_outdated).then(|| signed_at + self.policy.wallets.dormant_after)
    }

    /// Whether you have declared it active, and may: for a contract that takes a proof or an approval too.
    fn is_declared_active(&self, address: Address) -> bool {
        self.parties.is_declared_active(address)
            && (!self.activity(address).is_some_and(WalletActivity::is_mere_contract) || self.is_vouched_for(address))
    }

    /// Whether its state was seen at this time or later.
    pub fn has_snapshot_since(&self, address: Address, time: Timestamp) -> bool {
        self.activity(address).and_then(|activity| activity.snapshot).is_some_and(|snapshot| snapshot.at.time >= time)
    }

    /// Files are not whole histories, so nothing is inferred from them.
    pub fn infers(&self) -> bool {
        self.policy.wallets.infer && !self.evidence.is_complete
    }

    /// How the wallet stands by the latest observation. It is stale if it is declared so by `time`.
    pub fn now(&self, address: Address, paid_at: Timestamp, time: Timestamp) -> WalletHealth {
        let mut health = self.infer(address, paid_at, None);
        if self.parties.is_stale(address, time) {
            (health.verdict, health.is_declared) = (WalletVerdict::Stale, true);
        } else if self.is_declared_active(address) {
            (health.verdict, health.is_declared) = (WalletVerdict::Active, true);
        }
        health
    }

    /// A wallet that is declared stale strands money, whatever is observed of it.
    pub fn infers_arrival(&self, address: Address, at: Timestamp) -> bool {
        self.infers() && !self.parties.is_stale(address, at)
    }

    /// How the wallet stood when money reached it. `None` where inference has no say.
    pub fn on_arrival(&self, address: Address, paid_at: Timestamp, at: Moment) -> Option<WalletHealth> {
        if !self.infers_arrival(address, at.time) {
            return None;
        }
        let is_declared = self.is_declared_active(address);
        // Of a wallet that is declared active only its state matters, so none of its past is asked for.
        let mut health = self.infer(address, if is_declared { at.time } else { paid_at }, Some(at));
        let known = self.evidence.wallets.get(&address);
        if health.has(SignalCode::Blacklisted) {
            return Some(health);
        }
        if is_declared && known.is_some_and(|known| known.has_tried_snapshot_from(at.block)) {
            let needs = vec![Need::Wallet { address, since: at.time }];
            return Some(WalletHealth {
                is_declared,
                needs,
                ..WalletHealth::plain(WalletVerdict::Active, History::Scanned)
            });
        }
        // A contract that forwards money sends all the time, so that shows nobody to be there.
        let is_no_wallet = health.has(SignalCode::NotAWallet) || health.has(SignalCode::UnknownContract);
        let has_sent_since = known
            .filter(|known| known.snapshot_failed_at.is_none())
            .and_then(|known| known.activity.last_send())
            .is_some_and(|send| send.at.block > at.block);
        if has_sent_since && health.history != History::Scanning && !is_no_wallet {
            health.verdict = WalletVerdict::Active;
        }
        Some(health)
    }

    fn infer(&self, address: Address, paid_at: Timestamp, arrival: Option<Moment>) -> WalletHealth {
        if !self.infers() {
            return WalletHealth::plain(WalletVerdict::Unknown, History::Scanned);
        }
        let mut health = WalletHealth::plain(WalletVerdict::Unknown, History::Scanning);
        health.needs.push(Need::Wallet { address, since: paid_at });
        let (observation, block) = (self.evidence.wallets.get(&address), arrival.map_or(0, |at| at.block));
        let observed = self.evidence.observed.filter(|observed| observed.block >= block);
        let Some((observation, observed)) =
            observation.filter(|known| known.has_tried_snapshot_from(block)).zip(observed)
        else {
            health.needs.push(Need::Snapshot { address, block });
            return health;
        };
        health.history = observation.history(paid_at);
        let found = health::assess(&Inquiry {
            activity: &observation.activity,
            at: arrival.unwrap_or(observed),
            is_vouched_for: self.is_vouched_for(address),
            asset: self.asset,
            paid_at,
            dormant_after: self.policy.wallets.dormant_after,
            surroundings: self,
        });
        if health.history == History::Scanned {
            health.history = found.needs_since.map_or(History::Scanned, |since| observation.history(since));
            let further = found.needs_since.map(|since| (address, since)).into_iter().chain(found.heir);
            health.needs.extend(further.map(|(address, since)| Need::Wallet { address, since }));
        }
        health.needs.extend(found.changes_at.filter(|_| arrival.is_none()).map(Need::Observed));
        let is_whole = health.history == History::Scanned && observation.snapshot_failed_at.is_none();
        let held_until = (self.is_held_until(address, &observation.activity, arrival))
            .filter(|&until| found.verdict == WalletVerdict::AtRisk && until > arrival.unwrap_or(observed).time);
        health.needs.extend(held_until.filter(|_| arrival.is_none()).map(Need::Observed));
        health.verdict = match found.verdict {
            WalletVerdict::Stale => WalletVerdict::Stale,
            WalletVerdict::AtRisk if held_until.is_some() => {
                if is_whole {
                    WalletVerdict::Active
                } else {
                    WalletVerdict::Unknown
                }
            }
            WalletVerdict::AtRisk if health.history != History::Scanning => WalletVerdict::AtRisk,
            WalletVerdict::Active if is_whole => WalletVerdict::Active,
            _ => WalletVerdict::Unknown,
        };
        health.last_alive_at =
            observation.activity.last_send().filter(|_| found.heir.is_none()).map(|send| send.at.time);
        WalletHealth { signals: found.signals, probable_successor: found.probable_successor, ..health }
    }
}
