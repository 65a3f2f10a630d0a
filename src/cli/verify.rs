use std::collections::BTreeMap;
use std::hash::BuildHasher;

use anyhow::{Result, anyhow};
use clap::Args;
use foldhash::{HashMap, HashSet};
use settlewatch_chain::{AuditRequest, Fault, Pool, Priority};
use settlewatch_core::domain::{Net, Scope, Timestamp, Transfer};

use super::{Settings, installation};
use crate::config::Config;
use crate::engine::{differences, differences_by_page, is_indexed, is_matched_under};
use crate::store::Reader;

const MAX_SHOWN: usize = 100;
/// Books of up to this many records and transfers are rebuilt in one piece, which rests on no index.
const MOST_FACTS_AT_ONCE: u64 = 50_000;

#[derive(Default)]
struct Differences {
    shown: Vec<String>,
    digests: HashSet<u64>,
}

impl Differences {
    fn add(&mut self, line: String) {
        if self.digests.insert(self.digests.hasher().hash_one(&line)) && self.shown.len() < MAX_SHOWN {
            self.shown.push(line);
        }
    }
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    settings: Settings,
    /// Ask no node, and so compare no balances
    #[arg(long)]
    offline: bool,
}

impl Verify {
    pub async fn run(self) -> Result<bool> {
        let (config, store) = installation::open(&self.settings).await?;
        let (mut db, mut found) = (store.reader().await?, Differences::default());
        let balances = if self.offline {
            "No balance was compared.".to_owned()
        } else {
            compare_balances(&config, &mut db, &mut found).await?
        };
        let [orders, refunds, transfers] = db.counts().await?;
        let counts = format!("{orders} orders, {refunds} refunds and {transfers} transfers");
        let is_current = is_matched_under(&mut db, &config).await?;
        if orders + refunds + transfers > MOST_FACTS_AT_ONCE && is_indexed(&mut db).await? {
            differences_by_page(db, &config, &mut |line| found.add(line)).await?;
        } else {
            differences(db.snapshot(config.chain.start_block).await?, &config)
                .into_iter()
                .for_each(|line| found.add(line));
        }

        found.shown.iter().for_each(|line| say!("{line}"));
        say!("Rebuilt the books of {counts}. {balances}");
        match found.digests.len() {
            0 => say!("No differences."),
            count if !is_current => say!(
                "Differences: {count}. The books are not yet matched under these settings: run the daemon with them until it has caught up."
            ),
            count => say!("Differences: {count}. `settlewatch rescan` mends transfers, and matches every book again."),
        }
        Ok(found.digests.is_empty())
    }
}

/// Adds what differs to `found`, and returns a sentence on what was compared.
async fn compare_balances(config: &Config, db: &mut Reader, found: &mut Differences) -> Result<String> {
    let Some(position) = db.position().await? else { return Ok("No block has been read yet.".to_owned()) };
    let whole = db.coverage().await?.into_iter().filter(|(_, read)| read.scope == Scope::All);
    let blocks =
        HashMap::from_iter(whole.map(|(address, read)| (address, read.after_block + 1..=position.proven.number)));
    let (pool, moved) = (Pool::new(&config.chain)?, db.net_transfers(&blocks, Timestamp::MIN..Timestamp::MAX).await?);
    let (mut compared, mut without_state) = (0, 0);
    for (address, after) in BTreeMap::from_iter(blocks.iter().map(|(&address, read)| (address, read.start() - 1))) {
        for &(asset, _) in config.chain.network.tokens {
            let balance = |block| {
                pool.attempt(Priority::Background, &(), move |session, ()| {
                    Box::pin(session.balance(asset, address, block))
                })
            };
            let failed = |fault| anyhow!("the node {fault}; --offline verifies the books alone");
            let (opening, closing) = match tokio::try_join!(balance(after), balance(position.proven.number)) {
                Err(Fault::NoState | Fault::Pruned) => {
                    without_state += 1;
                    continue;
                }
                balances => balances.map_err(failed)?,
            };
            compared += 1;
            if Net::from(opening) + moved.get(&(address, asset)).copied().unwrap_or_default() == closing.into() {
                continue;
            }
            // Only a balance that is off needs its transfers in memory.
            let (points, recorded) = (vec![(after, Some(opening))], db.transfers_of(address, after, usize::MAX).await?);
            let request = AuditRequest { address, asset, points, witness: position.proven, recorded };
            let audit =
                pool.attempt(Priority::Background, &request, |session, request| Box::pin(session.audit(request)));
            let audit = audit.await.map_err(failed)?;
            audit
                .repairs
                .gone
                .iter()
                .for_each(|id| found.add(format!("transfer {id}: is on record, but not on the chain")));
            for Transfer { tx_hash, block_number, amount, asset, .. } in audit.repairs.transfers {
                let block = block_number.unwrap_or(0);
                found.add(format!("transaction {tx_hash} in block {block}: its {amount} {asset} is not on record"));
            }
            if !audit.is_explained {
                found.add(format!("{address}: the transfers on record do not add up to its {asset} balance"));
            }
        }
    }
    let skipped =
        if without_state > 0 { format!(" No node has the old state for {without_state} more.") } else { String::new() };
    Ok(format!("Compared {compared} balances at block {}.{skipped}", position.proven.number))
}
