//! Reads back all facts and books, for the engine's start and for `verify`.

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;

use super::sql::{Json, query};
use super::{Connection, Position, Reader, Ruling, Stored, Writer, decode, setting};
use crate::chain::Anchor;
use crate::domain::{
    Address, AlertView, ChannelBlock, Classes, Classification, Nomination, Order, OrderBook, Refund, RefundBook,
    Subject, Transfer, Wallet, WriteOff,
};
use crate::matching::check::Reservation;
use crate::matching::{AllFacts, Evidence, Parties, WriteOffs};

pub struct Snapshot {
    pub position: Option<Position>,
    pub escrow_cursor: Option<Anchor>,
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
    pub reservations: foldhash::HashMap<String, Vec<Reservation>>,
    /// Those whose condition holds, with their place in lists.
    pub alerts: Vec<(Subject, i64, AlertView)>,
    /// Those whose condition has ended, and that have an owner or notes.
    pub ended_alerts: Vec<(i64, AlertView)>,
    pub last_event: i64,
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

    /// The status columns that lists filter by: orders', then refunds', as the snapshot orders them.
    pub async fn status_columns(&mut self) -> Result<[Vec<String>; 2]> {
        Ok([
            query("SELECT status FROM orders ORDER BY seq").fetch_all(&mut self.0).await?,
            query("SELECT status FROM refunds ORDER BY seq").fetch_all(&mut self.0).await?,
        ])
    }

    /// The addresses that the daemon was last told to watch, by its config and its flags.
    pub async fn watch_list(&mut self) -> Result<Vec<Address>> {
        setting(&mut self.0, "watch").await?.as_deref().map_or(Ok(Vec::new()), decode)
    }

    pub async fn position(&mut self) -> Result<Option<Position>> {
        position(&mut self.0).await
    }
}

async fn position(connection: &mut Connection) -> Result<Option<Position>> {
    setting(connection, "position").await?.as_deref().map(decode).transpose()
}

async fn read(db: &mut Connection, start_block: Option<u64>) -> Result<Snapshot> {
    let position = position(db).await?;
    let finality = position.and_then(|position| position.finality);
    let reach = super::settings::reach(db).await?.map(|reach| reach.start_block);
    let mut evidence = Evidence {
        is_complete: false,
        clock: finality.map(|(_, time)| time),
        final_block: finality.map(|(block, _)| block),
        start_block: start_block.into_iter().chain(reach).min().or(position.map(|position| position.first_block)),
        coverage: keyed(db, "SELECT address, record FROM watches").await?,
        escrows: keyed(db, "SELECT address, record FROM escrow_watches").await?,
        channels: Default::default(),
        receipts: keyed(db, "SELECT tx_hash, record FROM receipts").await?,
        checked_blocks: keyed(db, "SELECT hash, record FROM checked_blocks").await?,
        proofs: keyed(db, "SELECT refund_id, record FROM proofs").await?,
        wallets: keyed(db, "SELECT address, record FROM observations").await?,
        observed: setting(db, "observed").await?.as_deref().map(decode).transpose()?,
    };
    for block in values::<ChannelBlock>(db, "SELECT record FROM channel_blocks").await? {
        evidence.channels.entry(block.channel).or_default().insert(block.number, block);
    }
    let alerts: Vec<(String, i64, String)> =
        query("SELECT subject, seq, record FROM alerts WHERE subject IS NOT NULL ORDER BY seq")
            .fetch_all(&mut *db)
            .await?;
    let ended = "SELECT seq, record FROM alerts WHERE subject IS NULL AND (owner IS NOT NULL OR note_count > 0)";
    let ended: Vec<(i64, String)> = query(ended).fetch_all(&mut *db).await?;
    Ok(Snapshot {
        position,
        escrow_cursor: setting(db, "escrow").await?.as_deref().map(decode).transpose()?,
        orders: records(db, "SELECT seq, record, first_record, book FROM orders ORDER BY seq").await?,
        refunds: records(db, "SELECT seq, record, first_record, book FROM refunds ORDER BY seq").await?,
        wallets: values(db, "SELECT record FROM wallets ORDER BY seq").await?,
        rulings: values(db, "SELECT record FROM decisions ORDER BY seq").await?,
        write_offs: values(db, "SELECT record FROM write_offs ORDER BY seq").await?,
        classifications: values(db, "SELECT record FROM classifications ORDER BY seq").await?,
        transfers: values(db, "SELECT record FROM transfers ORDER BY seq").await?,
        evidence,
        nominations: values(db, "SELECT record FROM nominations ORDER BY seq").await?,
        reservations: keyed(db, "SELECT order_id, record FROM reservations").await?,
        alerts: alerts
            .iter()
            .map(|(subject, seq, view)| Ok((decode(subject)?, *seq, decode(view)?)))
            .collect::<Result<_>>()?,
        ended_alerts: ended.iter().map(|(seq, view)| Ok((*seq, decode(view)?))).collect::<Result<_>>()?,
        last_event: query("SELECT COALESCE(MAX(seq), 0) FROM events").fetch_one(db).await?,
    })
}

async fn values<T: DeserializeOwned>(db: &mut Connection, sql: &'static str) -> Result<Vec<T>> {
    query(sql).records(db).await
}

async fn keyed<K: std::str::FromStr, V: DeserializeOwned, C: Default + Extend<(K, V)> + IntoIterator<Item = (K, V)>>(
    db: &mut Connection,
    sql: &'static str,
) -> Result<C> {
    let mut all = C::default();
    let keep = |(key, Json(value)): (String, Json<V>)| {
        all.extend([(key.parse().map_err(|_| anyhow!("the database holds a damaged key"))?, value)]);
        Ok(())
    };
    query(sql).each(db, keep).await?;
    Ok(all)
}

async fn records<R: DeserializeOwned, B: DeserializeOwned>(
    db: &mut Connection,
    sql: &'static str,
) -> Result<Vec<Stored<R, B>>> {
    let mut records = Vec::new();
    let keep = |(seq, Json(record), first, Json(book)): (i64, Json<R>, Option<Json<Box<R>>>, Json<B>)| {
        ensure!(
            usize::try_from(seq) == Ok(records.len() + 1),
            "the database lacks the record numbered {}",
            records.len() + 1
        );
        records.push(Stored { record, first_record: first.map(|Json(first)| first), book: Some(book) });
        Ok(())
    };
    query(sql).each(db, keep).await?;
    Ok(records)
}
