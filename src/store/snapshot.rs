//! Reads back all facts and books, for `verify` and for a reading that ends with its command.

use anyhow::{Result, ensure};
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{
    Address, AlertView, Classes, Classification, Nomination, Order, OrderBook, Refund, RefundBook, Subject, Transfer,
    Wallet, WriteOff,
};
use settlewatch_core::matching::{AllFacts, Evidence, Parties, WriteOffs};

use super::common::{Common, alerts, common, keyed, position, values};
use super::format::books::{self, Booked};
use super::format::transfers;
use super::sql::{Parsed, query};
use super::{Connection, Position, Reader, Review, Ruling, Stored, Writer, settings};

pub struct Snapshot {
    pub position: Option<Position>,
    pub chosen_start: Option<u64>,
    pub review: Option<Review>,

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
        let mut parties = Parties::new(watched, self.wallets, &orders);
        self.nominations.into_iter().for_each(|nomination| parties.nominations.insert(nomination));
        AllFacts {
            parties,
            orders,
            refunds: self.refunds.into_iter().map(|refund| refund.record).collect(),
            transfers: self.transfers,
            decisions: self.rulings.into_iter().map(|ruling| ruling.decision).collect(),
            write_offs: WriteOffs::new(self.write_offs),
            classes: Classes::new(self.classifications),
            evidence: self.evidence,
        }
    }
}

impl Writer {
    pub async fn snapshot(&mut self, start_block: Option<u64>) -> Result<Snapshot> {
        let mut db = self.connection().await?;
        db.begin_reading().await?;
        let snapshot = read(&mut db, start_block).await?;
        db.commit().await.map(|()| snapshot)
    }

    /// Oldest first.
    pub async fn anchors(&mut self) -> Result<Vec<Anchor>> {
        values(&mut *self.connection().await?, "SELECT record FROM anchors ORDER BY number").await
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
    let Common { position, chosen_start, review, mut evidence, write_offs, classifications } =
        common(db, start_block).await?;
    evidence.receipts = keyed(db, "SELECT tx_hash, record FROM receipts").await?;
    evidence.checked_blocks = keyed(db, "SELECT hash, CAST(number AS TEXT) FROM checked_blocks").await?;
    evidence.proofs = keyed(db, "SELECT refund_id, record FROM proofs").await?;
    let cleared = query("SELECT transfer_id FROM clearances").fetch_all(&mut *db).await?;
    evidence.cleared = cleared.into_iter().map(|Parsed(id)| id).collect();
    let transfers = transfers::load(db, query("SELECT * FROM transfers ORDER BY seq")).await?;
    Ok(Snapshot {
        position,
        chosen_start,
        review,
        orders: records(db).await?,
        refunds: records(db).await?,
        wallets: values(db, "SELECT record FROM wallets ORDER BY seq").await?,
        rulings: values(db, "SELECT record FROM decisions ORDER BY seq").await?,
        write_offs,
        classifications,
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
