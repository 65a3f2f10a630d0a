//! Reads back all facts and books, for `verify` and for a reading that ends with its command.

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;

use super::sql::{Json, Parsed, Query, query};
use super::{Connection, Position, Reader, Review, Ruling, Stored, Writer, settings};
use crate::chain::Anchor;
use crate::domain::{
    Address, AlertView, ChannelBlock, Classes, Classification, Nomination, Order, OrderBook, Refund, RefundBook,
    Subject, Transfer, Wallet, WriteOff,
};
use crate::matching::{AllFacts, Evidence, Parties, WriteOffs};

/// `seq`, `record`, `first_record` and `book`.
pub(super) type BookedRow<R, B> = (i64, Json<R>, Option<Json<Box<R>>>, Json<B>);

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

    /// The status columns that lists filter by: orders', then refunds', as the snapshot orders them.
    pub async fn status_columns(&mut self) -> Result<[Vec<String>; 2]> {
        Ok([
            query("SELECT status FROM orders ORDER BY seq").fetch_all(&mut self.0).await?,
            query("SELECT status FROM refunds ORDER BY seq").fetch_all(&mut self.0).await?,
        ])
    }

    /// The addresses that the daemon was last told to watch, by its config and its flags.
    pub async fn watch_list(&mut self) -> Result<Vec<Address>> {
        Ok(settings::get(&mut self.0, "watch").await?.unwrap_or_default())
    }

    pub async fn position(&mut self) -> Result<Option<Position>> {
        position(&mut self.0).await
    }
}

async fn position(connection: &mut Connection) -> Result<Option<Position>> {
    settings::get(connection, "position").await
}

/// What is never at rest, and so is read whole by a start too.
pub struct Common {
    pub position: Option<Position>,
    /// The block that the settings ask to have explained from.
    pub chosen_start: Option<u64>,
    pub review: Option<Review>,
    /// Without its receipts, checked blocks, proofs and clearances.
    pub evidence: Evidence,
    pub write_offs: Vec<WriteOff>,
    pub classifications: Vec<Classification>,
}

pub(super) async fn common(db: &mut Connection, start_block: Option<u64>) -> Result<Common> {
    let position = position(db).await?;
    let finality = position.and_then(|position| position.finality);
    let reach = settings::reach(db).await?.map(|reach| reach.start_block);
    let chosen_start = start_block.into_iter().chain(reach).min();
    let mut evidence = Evidence {
        clock: finality.map(|(_, time)| time),
        final_block: finality.map(|(block, _)| block),
        start_block: chosen_start.or(position.map(|position| position.first_block)),
        coverage: keyed(db, "SELECT address, record FROM watches").await?,
        escrows: keyed(db, "SELECT address, record FROM escrow_watches").await?,
        wallets: keyed(db, "SELECT address, record FROM observations").await?,
        observed: settings::get(db, "observed").await?,
        ..Evidence::default()
    };
    for block in values::<ChannelBlock>(db, "SELECT record FROM channel_blocks").await? {
        evidence.channels.entry(block.channel).or_default().insert(block.number, block);
    }
    Ok(Common {
        position,
        chosen_start,
        review: settings::get(db, "review").await?,
        evidence,
        write_offs: values(db, "SELECT record FROM write_offs ORDER BY seq").await?,
        classifications: values(db, "SELECT record FROM classifications ORDER BY seq").await?,
    })
}

async fn read(db: &mut Connection, start_block: Option<u64>) -> Result<Snapshot> {
    let Common { position, chosen_start, review, mut evidence, write_offs, classifications } =
        common(db, start_block).await?;
    evidence.receipts = keyed(db, "SELECT tx_hash, record FROM receipts").await?;
    evidence.checked_blocks = keyed(db, "SELECT hash, CAST(number AS TEXT) FROM checked_blocks").await?;
    evidence.proofs = keyed(db, "SELECT refund_id, record FROM proofs").await?;
    let cleared = query("SELECT transfer_id FROM clearances").fetch_all(&mut *db).await?;
    evidence.cleared = cleared.into_iter().map(|Parsed(id)| id).collect();
    Ok(Snapshot {
        position,
        chosen_start,
        review,
        orders: records(db, "SELECT seq, record, first_record, book FROM orders ORDER BY seq").await?,
        refunds: records(db, "SELECT seq, record, first_record, book FROM refunds ORDER BY seq").await?,
        wallets: values(db, "SELECT record FROM wallets ORDER BY seq").await?,
        rulings: values(db, "SELECT record FROM decisions ORDER BY seq").await?,
        write_offs,
        classifications,
        transfers: values(db, "SELECT record FROM transfers ORDER BY seq").await?,
        evidence,
        nominations: values(db, "SELECT record FROM nominations ORDER BY seq").await?,
        alerts: alerts(db, query("SELECT subject, seq, record FROM alerts WHERE subject IS NOT NULL")).await?,
    })
}

/// Oldest first.
pub(super) async fn alerts(db: &mut Connection, select: Query) -> Result<Vec<(Subject, i64, AlertView)>> {
    let mut rows: Vec<(Json<Subject>, i64, Json<AlertView>)> = select.fetch_all(db).await?;
    rows.sort_unstable_by_key(|(_, seq, _)| *seq);
    Ok(rows.into_iter().map(|(Json(subject), seq, Json(view))| (subject, seq, view)).collect())
}

pub(super) async fn values<T: DeserializeOwned>(db: &mut Connection, sql: &'static str) -> Result<Vec<T>> {
    query(sql).records(db).await
}

pub(super) async fn keyed<
    K: std::str::FromStr,
    V: DeserializeOwned,
    C: Default + Extend<(K, V)> + IntoIterator<Item = (K, V)>,
>(
    db: &mut Connection,
    sql: &'static str,
) -> Result<C> {
    let mut all = C::default();
    let keep = |(Parsed(key), Json(value)): (Parsed<K>, Json<V>)| {
        all.extend([(key, value)]);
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
    let keep = |(seq, Json(record), first, Json(book)): BookedRow<R, B>| {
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
