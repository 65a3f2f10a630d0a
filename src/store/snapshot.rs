//! Reads back all facts and books, for `verify` and for a reading that ends with its command.

use anyhow::{Result, ensure};
use settlewatch_core::domain::{
    Address, AlertView, ChannelBlock, Classes, Classification, Nomination, Order, OrderBook, Refund, RefundBook,
    Subject, Transfer, Wallet, WriteOff,
};
use settlewatch_core::matching::{AllFacts, Evidence, Parties, WriteOffs};

use super::common::{alerts, keyed, position, values};
use super::format::books::{self, Booked};
use super::format::transfers;
use super::observations;
use super::sql::{Parsed, query};
use super::{Connection, Position, Reader, Ruling, Stored, settings};

pub struct Snapshot {
    pub orders: Vec<Stored<Order, OrderBook>>,
    pub refunds: Vec<Stored<Refund, RefundBook>>,
    pub wallets: Vec<Wallet>,
    pub rulings: Vec<Ruling>,
    pub write_offs: Vec<WriteOff>,
    pub classifications: Vec<Classification>,
    pub transfers: Vec<Transfer>,
    pub evidence: Evidence,
    /// Oldest first.
    pub nominations: Vec<Nomination>,

    /// Those whose condition holds, with their place in lists.
    pub alerts: Vec<(Subject, i64, AlertView)>,
}

impl Snapshot {
    /// The facts alone, without the books that were made of them.
    pub fn into_facts(self, watched: &[Address]) -> AllFacts {
        let orders: Vec<Order> = self.orders.into_iter().map(|order| order.record).collect();
        let refunds: Vec<Refund> = self.refunds.into_iter().map(|refund| refund.record).collect();
        let mut parties = Parties::new(watched, self.wallets, &orders, &refunds);
        self.nominations.into_iter().for_each(|nomination| parties.nominations.insert(nomination));
        AllFacts {
            parties,
            orders,
            refunds,
            transfers: self.transfers,
            decisions: self.rulings.into_iter().map(|ruling| ruling.decision).collect(),
            write_offs: WriteOffs::new(self.write_offs),
            classes: Classes::new(self.classifications),
            evidence: self.evidence,
        }
    }
}

impl Reader {
    pub async fn snapshot(&mut self, start_block: Option<u64>) -> Result<Snapshot> {
        read(&mut self.0, start_block).await
    }

    /// The addresses that the daemon was last told to watch, by its config and its flags.
    pub async fn watch_list(&mut self) -> Result<Vec<Address>> {
        Ok(settings::get(&mut self.0, "watch").await?.unwrap_or_default())
    }

    pub async fn position(&mut self) -> Result<Option<Position>> {
        position(&mut self.0).await
    }
}

async fn read(db: &mut Connection, start_block: Option<u64>) -> Result<Snapshot> {
    let (position, chosen_start) = (position(db).await?, db.chosen_start(start_block).await?);
    let finality = position.and_then(|position| position.finality);
    let mut evidence = Evidence {
        clock: finality.map(|(_, time)| time),
        final_block: finality.map(|(block, _)| block),
        start_block: chosen_start.or(position.map(|position| position.first_block)),
        coverage: keyed(db, "SELECT address, record FROM watches").await?,
        escrows: db.all_escrow_coverage().await?.into_iter().collect(),
        wallets: observations::pairs(query(observations::SELECT).fetch_all(&mut *db).await?).into_iter().collect(),
        observed: settings::get(db, "observed").await?,
        ..Evidence::default()
    };
    for block in values::<ChannelBlock>(db, "SELECT record FROM channel_blocks").await? {
        evidence.channels.entry(block.channel).or_default().insert(block.number, block);
    }
    evidence.receipts = keyed(db, "SELECT tx_hash, record FROM receipts").await?;
    evidence.checked_blocks = keyed(db, "SELECT hash, CAST(number AS TEXT) FROM checked_blocks").await?;
    evidence.proofs = keyed(db, "SELECT refund_id, record FROM proofs").await?;
    let cleared = query("SELECT transfer_id FROM clearances").fetch_all(&mut *db).await?;
    evidence.cleared = cleared.into_iter().map(|Parsed(id)| id).collect();
    let transfers = transfers::load(db, query("SELECT * FROM transfers ORDER BY seq")).await?;
    Ok(Snapshot {
        orders: records(db).await?,
        refunds: records(db).await?,
        wallets: values(db, "SELECT record FROM wallets ORDER BY seq").await?,
        rulings: values(db, "SELECT record FROM decisions ORDER BY seq").await?,
        write_offs: values(db, "SELECT record FROM write_offs ORDER BY seq").await?,
        classifications: values(db, "SELECT record FROM classifications ORDER BY seq").await?,
        transfers: transfers.into_iter().map(|(_, transfer)| transfer).collect(),
        evidence,
        nominations: values(db, "SELECT record FROM nominations ORDER BY seq").await?,
        alerts: alerts(db, query("SELECT subject, seq, record FROM alerts WHERE subject IS NOT NULL")).await?,
    })
}

async fn records<R: Booked>(db: &mut Connection) -> Result<Vec<Stored<R, R::Book>>> {
    let found = books::load::<R>(db, query(format!("SELECT * FROM {}", R::TABLE))).await?;
    let in_turn = |((seq, stored), expected)| {
        ensure!(seq == expected, "the database lacks the record numbered {expected}");
        Ok(stored)
    };
    found.into_iter().zip(1_u64..).map(in_turn).collect()
}
