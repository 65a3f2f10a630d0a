//! The record of each import, and its undoing.

use anyhow::Result;
use settlewatch_core::domain::{Handling, Order, Refund, Wallet, quote};

use super::records::{amend_order, amend_refund};
use super::wallets::{SetWallets, remove_wallets};
use crate::engine::{Change, Command, Refusal};
use crate::store::import_log::{ImportKind, ImportState, LoggedImport, StoredImport};
use crate::store::{Event, FactSeqs, Listing, Remarks};

/// The request itself undoes this many rows, and its preview shows them.
const FIRST_ROWS: usize = 200;
/// Each later commit undoes this many. Another writer waits for the commit under way, and for its own.
const ROWS_AT_ONCE: usize = 50;

/// Records an import that has made these rows. Returns its id.
pub async fn log(
    change: &mut Change<'_>,
    kind: ImportKind,
    file: Option<String>,
    made: Handling,
    mut seqs: Vec<u64>,
) -> Result<String> {
    seqs.sort_unstable();
    let rows = seqs.chunk_by(|seq, next| seq + 1 == *next).map(|run| (run[0], run[run.len() - 1])).collect();
    let seq = change.db().await?.last_import().await? + 1;
    let (id, records, state) = (format!("imp_{seq}"), seqs.len() as u64, ImportState::Stored);
    let import = StoredImport { id: id.clone(), kind, file, records, state, made, undone: None };
    change.writes().import(Some("import.recorded"), &LoggedImport { seq, import, rows });
    Ok(id)
}

/// Commits to undoing the import of this id, and undoes its first rows. Later commits do the rest, and none can refuse.
pub struct UndoImport(pub String, pub Handling);

impl Command for UndoImport {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let db = change.db().await?;
        let mut logged: LoggedImport = db.one(Listing::Imports, &self.0).await?.ok_or(Refusal::NotFound)?;
        if logged.import.state != ImportState::Stored {
            return Ok(());
        }
        if logged.import.kind == ImportKind::Orders
            && let Some((refund, order)) = db.refund_among(&logged.rows).await?
        {
            let (refund, order) = (quote(&refund), quote(&order));
            let cause = format!(
                "the import's order {order} has the refund {refund}; first cancel that refund, or undo its import"
            );
            return Err(Refusal::conflict("id", cause));
        }
        check_later_imports(change, &logged).await?;
        (logged.import.state, logged.import.undone) = (ImportState::Undoing, Some(self.1.clone()));
        change.writes().import(Some("import.undone"), &logged);
        change.state.undoing.push(self.0.clone());
        undo_rows(change, logged, FIRST_ROWS).await
    }
}

async fn check_later_imports(change: &mut Change<'_>, logged: &LoggedImport) -> Result<()> {
    for later in change.db().await?.imports_after(logged).await?.into_iter().rev() {
        let name = later.import.file.as_deref().map_or(later.import.id.clone(), quote);
        if logged.import.kind != ImportKind::Wallets {
            change.warn(format!(
                "Rows that a later file, such as {name}, only repeated are cancelled too. Import that file again afterwards."
            ));
            break;
        }
        // Undoing the later one would otherwise bring this one's values back.
        if change.db().await?.share_a_wallet(logged, &later).await? {
            return Err(Refusal::conflict(
                "id",
                format!("the later import {name} has changed some of the same wallets; undo that one first"),
            ));
        }
    }
    Ok(())
}

/// Goes on with the oldest undoing, in the name of whoever asked for it. Returns whether there was one.
pub async fn undo_next_rows(change: &mut Change<'_>) -> Result<bool> {
    let Some(id) = change.state.undoing.first().cloned() else { return Ok(false) };
    let logged: LoggedImport = change.db().await?.one(Listing::Imports, &id).await?.ok_or(Refusal::NotFound)?;
    let Handling { who, key, why, .. } = logged.import.undone.clone().unwrap_or_else(|| logged.import.made.clone());
    let (who, cause) = (who.filter(|who| Some(who) != key.as_ref()), Some("import.undone".to_owned()));
    change.writes().set_actor(key);
    change.set_remarks(Some(Remarks { who, why, cause, changes: None }));
    undo_rows(change, logged, ROWS_AT_ONCE).await?;
    change.match_changes().await?;
    change.writes().set_actor(None);
    change.set_remarks(None);
    Ok(true)
}

async fn undo_rows(change: &mut Change<'_>, mut logged: LoggedImport, most: usize) -> Result<()> {
    let seqs = logged.take_rows(most);
    match logged.import.kind {
        ImportKind::Orders => {
            for stored in change.db().await?.facts(&FactSeqs { orders: seqs, ..FactSeqs::default() }).await?.orders {
                let undone = Order { cancelled: true, undone: true, ..stored.1.record.clone() };
                amend_order(change, stored, undone).await?;
            }
        }
        ImportKind::Refunds => {
            for stored in change.db().await?.facts(&FactSeqs { refunds: seqs, ..FactSeqs::default() }).await?.refunds {
                let undone = Refund { cancelled: true, undone: true, ..stored.1.record.clone() };
                amend_refund(change, stored, undone).await?;
            }
        }
        ImportKind::Wallets => restore_wallets(change, &seqs).await?,
    }
    if logged.rows.is_empty() {
        logged.import.state = ImportState::Undone;
        change.state.undoing.retain(|id| *id != logged.import.id);
    }
    let (state, writes) = change.state_and_writes();
    writes.setting("undoing", &state.undoing);
    writes.import(None, &logged);
    Ok(())
}

/// Puts back what these consecutive events replaced. A wallet that someone has changed since is left as they made it.
async fn restore_wallets(change: &mut Change<'_>, events: &[u64]) -> Result<()> {
    let after = events.first().map_or(0, |first| first.cast_signed() - 1);
    let (mut earlier, mut added) = (Vec::new(), Vec::new());
    let events = change.db().await?.page::<Event>(Listing::Events, &[], after, events.len()).await?.rows;
    let versions = events.iter().map(Event::versions::<Wallet>).collect::<Result<Vec<_>>>()?;
    let parties = change.parties(versions.iter().map(|(_, imported)| imported.address)).await?;
    let (kept, changed): (Vec<_>, Vec<_>) =
        versions.into_iter().partition(|(_, imported)| parties.wallet(imported.address) == Some(imported));
    for (_, wallet) in changed {
        change.warn(format!("The wallet {} has been changed since, and stays as it is.", wallet.address));
    }
    for (before, imported) in kept {
        match before {
            Some(before) => earlier.push(before),
            None => added.push(imported),
        }
    }
    SetWallets { wallets: earlier, now: crate::clock::now() }.run(change).await?;
    remove_wallets(change, added).await
}
