use anyhow::{Result, anyhow};
use clap::Args;
use foldhash::HashMap;
use settlewatch_chain::{AuditRequest, Fault, Pool, Priority};
use settlewatch_core::domain::{Address, Scope, Transfer};

use super::{Settings, installation};
use crate::config::Config;
use crate::engine::{differences, is_matched_under};
use crate::store::Snapshot;

const MAX_SHOWN: usize = 100;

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
        let mut reader = store.reader().await?;
        let snapshot = reader.snapshot(config.chain.start_block).await?;
        drop(reader);

        let mut found = Vec::new();
        let balances = if self.offline {
            "No balance was compared.".to_owned()
        } else {
            compare_balances(&config, &snapshot, &mut found).await?
        };
        let counts = format!(
            "{} orders, {} refunds and {} transfers",
            snapshot.orders.len(),
            snapshot.refunds.len(),
            snapshot.transfers.len()
        );
        let is_current = is_matched_under(&snapshot, &config);
        found.extend(differences(snapshot, &config));

        found.iter().take(MAX_SHOWN).for_each(|line| say!("{line}"));
        say!("Rebuilt the books of {counts}. {balances}");
        match found.len() {
            0 => say!("No differences."),
            count if !is_current => say!(
                "Differences: {count}. The books are not yet matched under these settings: run the daemon with them until it has caught up."
            ),
            count => say!("Differences: {count}. `settlewatch rescan` mends transfers, and matches every book again."),
        }
        Ok(found.is_empty())
    }
}

/// Adds what differs to `found`, and returns a sentence on what was compared.
async fn compare_balances(config: &Config, snapshot: &Snapshot, found: &mut Vec<String>) -> Result<String> {
    let Some(position) = snapshot.position else { return Ok("No block has been read yet.".to_owned()) };
    let mut transfers_of: HashMap<Address, Vec<&Transfer>> = HashMap::default();
    for transfer in &snapshot.transfers {
        [transfer.from, transfer.to].into_iter().for_each(|side| transfers_of.entry(side).or_default().push(transfer));
    }
    let pool = Pool::new(&config.chain)?;
    let (mut compared, mut without_state) = (0, 0);
    for (&address, coverage) in snapshot.evidence.coverage.iter().filter(|(_, coverage)| coverage.scope == Scope::All) {
        for &(asset, _) in config.chain.network.tokens {
            let recorded = transfers_of.get(&address).into_iter().flatten().map(|&transfer| transfer.clone()).collect();
            let request = AuditRequest {
                address,
                asset,
                points: vec![(coverage.after_block, None)],
                witness: position.proven,
                recorded,
            };
            let audit = match pool
                .attempt(Priority::Background, &request, |session, request| Box::pin(session.audit(request)))
                .await
            {
                Err(Fault::NoState | Fault::Pruned) => {
                    without_state += 1;
                    continue;
                }
                audit => audit.map_err(|fault| anyhow!("the node {fault}; --offline verifies the books alone"))?,
            };
            compared += 1;
            found.extend(
                audit.repairs.gone.iter().map(|id| format!("transfer {id}: is on record, but not on the chain")),
            );
            found.extend(audit.repairs.transfers.iter().map(|transfer| {
                let block = transfer.block_number.unwrap_or(0);
                format!(
                    "transaction {} in block {block}: its {} {} is not on record",
                    transfer.tx_hash, transfer.amount, transfer.asset
                )
            }));
            if !audit.is_explained {
                found.push(format!("{address}: the transfers on record do not add up to its {asset} balance"));
            }
        }
    }
    let skipped =
        if without_state > 0 { format!(" No node has the old state for {without_state} more.") } else { String::new() };
    Ok(format!("Compared {compared} balances at block {}.{skipped}", position.proven.number))
}
