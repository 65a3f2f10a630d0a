//! Compares a package's transfers with what a node shows.

use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::{Result, anyhow, ensure};
use settlewatch_chain::{Anchor, Fault, Pool, Priority};
use settlewatch_core::domain::Transfer;

use super::figures::Figures;
use super::{Findings, escrow};

pub async fn check(figures: &Figures, pool: &Pool, findings: &mut Findings) -> Result<()> {
    let unanswered = |fault: Fault| anyhow!("the node {fault}, so nothing is confirmed");
    let tips = pool.attempt(Priority::Background, &(), |session, ()| {
        Box::pin(async move {
            let latest = session.latest().await?.anchor;
            Ok((latest, session.tips(latest, Some("safe")).await?.tagged))
        })
    });
    let (latest, safe) = tips.await.map_err(unanswered)?;
    let newest = figures.transfers.iter().filter_map(|cited| cited.transfer.block_number).max().unwrap_or(0);
    ensure!(newest <= latest.number, "the node is at block {}, and the package names block {newest}", latest.number);

    let mut transactions = BTreeMap::new();
    for (index, stated) in figures.transfers.iter().map(|cited| &cited.transfer).enumerate() {
        let hash = stated.tx_hash;
        let found = match transactions.entry(hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let asked =
                    pool.attempt(Priority::Background, &(), |session, ()| Box::pin(session.transaction(hash, latest)));
                place.insert(asked.await.map_err(unanswered)?)
            }
        };
        let mut faults = match found {
            Some((_, transfers)) => differences(stated, transfers),
            None => vec![format!(": the node knows no transaction {hash}")],
        };
        if let (Some(leg), Some(number), Some(hash), true) =
            (&stated.escrow, stated.block_number, stated.block_hash, faults.is_empty())
        {
            let block = Anchor { number, hash, time: stated.timestamp };
            let input = (stated.clone(), leg.clone());
            let asked = pool.attempt(Priority::Background, &input, |session, (transfer, leg)| {
                Box::pin(escrow::is_leg(session, transfer, leg, block))
            });
            if !asked.await.map_err(unanswered)? {
                faults.push(".escrow: is not what the contract's events say".into());
            }
        }
        if faults.is_empty() {
            findings.confirmed.push(in_words(stated));
            if stated.block_number > safe.map(|safe| safe.number) {
                findings.only_our_word.push(format!("That {hash} will stay: the node does not call its block safe."));
            }
        }
        findings.faults.extend(faults.into_iter().map(|fault| format!("transfers[{index}]{fault}")));
    }
    Ok(())
}

/// Each starts with the field at fault, if one is. Log indexes are left out, since nodes differ on them.
fn differences(stated: &Transfer, in_transaction: &[Transfer]) -> Vec<String> {
    let Some(real) = in_transaction.iter().find(|real| real.id == stated.id) else {
        return vec![format!(": transaction {} holds no such transfer", stated.tx_hash)];
    };
    let facts = |transfer: &Transfer| {
        let Transfer { amount, asset, from, to, block_number, block_hash, timestamp, nonce, .. } = *transfer;
        let or_null = |fact: Option<String>| fact.unwrap_or_else(|| "null".into());
        [
            ("amount", amount.to_string()),
            ("asset", asset.to_string()),
            ("from", from.to_string()),
            ("to", to.to_string()),
            ("block_number", or_null(block_number.map(|number| number.to_string()))),
            ("block_hash", or_null(block_hash.map(|hash| hash.to_string()))),
            ("timestamp", timestamp.to_string()),
            // The issuer does not always read it.
            ("nonce", or_null(stated.nonce.and(nonce).map(|nonce| nonce.to_string()))),
        ]
    };
    (facts(stated).into_iter().zip(facts(real)).filter(|(stated, real)| stated != real))
        .map(|((field, stated), (_, real))| format!(".{field}: is {stated}, but the chain says {real}"))
        .collect()
}

fn in_words(transfer: &Transfer) -> String {
    let Transfer { amount, asset, from, to, timestamp, tx_hash, block_number, .. } = transfer;
    let (amount, block) = (amount.grouped(), block_number.unwrap_or(0));
    let step = transfer.escrow_step().map_or(String::new(), |step| format!(", the escrow's {step},"));
    format!(
        "{amount} {asset}{step} went from {from} to {to} at {timestamp}, in transaction {tx_hash} of block {block}."
    )
}
