//! Wallets that come from users.

use settlewatch_core::domain::{Nominator, Purpose, Timestamp, Wallet, WalletStatus};
use settlewatch_core::matching::Parties;

use super::links::Key;
use super::state::State;

impl State {
    /// Its roles are whole. Of other wallets it has those of open work, and those that have been recalled.
    pub fn parties(&self) -> &Parties {
        &self.parties
    }

    /// Returns the wallets as stored.
    pub fn set_wallets(&mut self, wallets: Vec<Wallet>, now: Timestamp) -> Vec<Wallet> {
        self.recall_wallets(wallets.iter().flat_map(|wallet| wallet.successor.into_iter().chain([wallet.address])));
        wallets.into_iter().map(|wallet| self.set_wallet(wallet, now)).collect()
    }

    fn set_wallet(&mut self, mut wallet: Wallet, now: Timestamp) -> Wallet {
        let (address, before) = (wallet.address, self.parties.wallet(wallet.address));
        if wallet.lacks_effective_at() {
            // A retry, or a move from rotated to retired, must not make a stale wallet live for the time between.
            let first = before.filter(|before| before.status != WalletStatus::Active);
            wallet.effective_at = first.and_then(|before| before.effective_at).or(Some(now));
        }
        if before == Some(&wallet) {
            return wallet;
        }
        let labelled =
            Wallet { label: wallet.label.clone(), ..before.cloned().unwrap_or_else(|| Wallet::bare(address)) };
        self.writes.wallet(&wallet);
        self.file_wallet(address);
        self.nominate(Nominator::Wallet(address), Purpose::Successor, wallet.successor);
        let mut were_ours = self.parties.lineage(address);
        were_ours.retain(|kin| self.parties.is_ours(*kin));
        let changed = self.parties.set_wallet(wallet.clone());
        if labelled == wallet {
            return wallet;
        }
        changed.iter().for_each(|&kin| self.stir(kin));
        self.watches.review.extend(changed);
        // It may have no facts of its own, yet it decides where its predecessors' refunds may go.
        self.archive.turn.stirred.extend(self.graph.reach(Key::party(address), |node| node.predecessors().iter()));
        // Refunds that name it as their sender are not linked to it, yet must now ask to keep it watched.
        if were_ours.iter().any(|&kin| !self.parties.is_ours(kin)) {
            self.review_all();
        }
        wallet
    }
}
