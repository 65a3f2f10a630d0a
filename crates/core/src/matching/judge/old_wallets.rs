//! Money that reached a wallet of ours which is no longer in use, and how alerts speak of such wallets.

use super::verdict::{About, Findings, Verdict};
use crate::domain::{Address, AlertKind, History, Severity, Subject, money, quote};
use crate::matching::Parties;
use crate::matching::working_set::WorkingSet;

impl Parties {
    /// A wallet of ours goes by its label, which is how its owner knows it.
    pub(in crate::matching) fn name(&self, address: Address) -> String {
        match self.wallet(address).and_then(|wallet| wallet.label.as_deref()) {
            _ if !self.is_ours(address) => address.to_string(),
            Some(label) => format!("our wallet {} ({address})", quote(label)),
            None => format!("our wallet {address}"),
        }
    }

    /// Its name, and since when it is stale. `None` if it has no end declared.
    pub(super) fn stale_wallet_in_words(&self, address: Address) -> Option<String> {
        let (since, why) = self.wallet(address)?.stale_from()?;
        let state = if why == "expired" { "whose key expired" } else { &format!("which was {why}") };
        Some(format!("{}, {state} on {}", self.name(address), since.minute()))
    }

    pub(super) fn how_to_recover(&self, ours: Address) -> String {
        let live =
            self.live_successor(ours).map_or("a wallet of ours that is in use".to_owned(), |live| self.name(live));
        format!("Find its key, and sweep the money to {live}")
    }
}

/// Money that no record has, from anyone, for as long as it has not been swept.
pub fn unswept(work: &WorkingSet<'_>, findings: &mut Findings) {
    let mut own = Findings::new();
    for (&position, &amount) in work.at_old_wallets.iter().filter(|(_, amount)| !amount.is_zero()) {
        let (transfer, mut verdict) = (work.transfers[position], Verdict::new(work, About::Transfer(position, None)));
        let Some(place) = work.parties.stale_wallet_in_words(transfer.to) else { continue };
        let history = verdict.follow_stranded(position);
        if verdict.grace_is_over(position) {
            let message = format!(
                "{} from {} reached {place}. {}, and tell the sender to use that one.",
                money(amount, transfer.asset),
                work.parties.name(transfer.from),
                work.parties.how_to_recover(transfer.to),
            );
            verdict.alert((AlertKind::StaleWalletReceived, Severity::Warning), amount, Some(position), message);
        }
        verdict.close(if work.is_untraced(position) { History::Scanning } else { history }, &mut own);
    }
    // A subject has one finding, and an ambiguous or unexplained transfer may have one already.
    let mut own = foldhash::HashMap::<Subject, _>::from_iter(own);
    for (subject, finding) in findings.iter_mut() {
        own.remove(subject).into_iter().for_each(|other| finding.absorb(other));
    }
    findings.extend(own);
}
