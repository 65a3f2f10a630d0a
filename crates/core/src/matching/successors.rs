//! What cannot be a wallet's successor, and what only looks as if it were.

use foldhash::HashMap;

use super::Parties;
use crate::domain::{Address, FieldError, Wallet};

/// The place and the fault of each of these new records whose successor makes no sense. `known` must know them all.
pub fn faults(known: &Parties, wallets: &[Wallet]) -> Vec<(usize, FieldError)> {
    let is_new = |wallet: &Wallet| wallet.successor.is_some() && wallet.successor != known.successor(wallet.address);
    if !wallets.iter().any(is_new) {
        return Vec::new();
    }
    let mut after = known.clone();
    after.extend([], [], wallets.iter().cloned());
    // Each wallet is walked once, and remembers the walk that met it, so that a long chain costs no more than its length.
    let mut met = HashMap::default();
    let mut fault = |place: usize, wallet: Address, successor: Address| {
        let mut next = Some(wallet);
        while let Some(address) = next.filter(|address| !met.contains_key(address)) {
            met.insert(address, place);
            next = after.successor(address);
        }
        if successor.is_burn() {
            Some("is an address that nobody holds")
        } else if after.is_ours(successor) && !after.is_ours(wallet) && known.is_ours(successor) {
            Some("is an address of ours, so a refund sent there would not go back")
        } else if next.is_some_and(|again| met[&again] == place) {
            Some("leads in a circle: it was itself replaced by this wallet, or by one before it")
        } else {
            None
        }
    };
    let named = wallets.iter().enumerate().filter(|(_, wallet)| is_new(wallet));
    let faults = named.filter_map(|(place, wallet)| Some((place, fault(place, wallet.address, wallet.successor?)?)));
    faults.map(|(place, cause)| (place, FieldError::new("successor", cause))).collect()
}

/// A warning, if an address that is named in place of another has the digits of it that wallets show.
pub fn lookalike(named: Address, known: Address) -> Option<String> {
    (named != known && named.shown_digits() == known.shown_digits()).then(|| {
        format!("{named} is a lookalike of {known}: only its first and last digits are the same. Thieves plant such addresses.")
    })
}
