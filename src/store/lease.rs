//! Who may write, among several processes on PostgreSQL. A lease is a row with a term, which lasts by the database's
//! clock. Its holder renews it, and checks the term inside each of its write transactions.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Store;
use super::sql::{Connection, Dialect, Json, Pool, Query, query};
use crate::logging;

pub const LEASE_LIFETIME: Duration = Duration::from_secs(5);
/// The holder stops relying on it this much earlier, since clocks run at different rates.
const MARGIN: Duration = Duration::from_millis(500);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const RENEWAL_PATIENCE: Duration = Duration::from_secs(3);
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);

const LEADER: &str = "leader";
const NOW_MS: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// With the term, it names the advisory lock that marks the holder's transactions.
const LOCK_CLASS: &str = "hashtext(current_schema() || ' lease ' || $1)";

/// What the leader tells the other instances.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// `None` while it loads the books, and where a command holds the lease.
    pub url: Option<String>,
    pub caught_up: bool,
}

#[derive(Clone, PartialEq)]
pub struct Leader {
    pub term: i64,
    pub notice: Notice,
}

/// The default never ends. It serves on SQLite, where a lock file keeps others off.
#[derive(Clone, Default)]
pub struct Lease(Option<Arc<Held>>);

/// Dropping it releases the lease.
struct Held {
    grant: Arc<Grant>,
    keeper: Option<JoinHandle<()>>,
}

struct Grant {
    name: String,
    term: i64,
    /// Tells this grant from one of the same term, which a database restored from a backup can give.
    holder: String,
    /// By two clocks: the first stands still while a machine sleeps, and the second can be set back.
    renewed: watch::Sender<(Instant, SystemTime)>,
    notice: watch::Sender<Notice>,
    ended: CancellationToken,
    /// Once the database has been told, too.
    released: CancellationToken,
}

fn now() -> (Instant, SystemTime) {
    (Instant::now(), SystemTime::now())
}

/// An upgrade must not change the tables under a leader of an older release. One that has just died is waited out.
pub(super) async fn await_no_leader(db: &mut Connection) -> Result<()> {
    let (started, select) = (Instant::now(), format!("SELECT 1 FROM leases WHERE name = $1 AND expires_ms > {NOW_MS}"));
    while db.dialect() == Dialect::Postgres && query(&select).bind(LEADER).exists(&mut *db).await? {
        ensure!(
            started.elapsed() < LEASE_LIFETIME + RENEWAL_INTERVAL,
            "an older settlewatch is running on it; stop every older instance, so that this one can upgrade it"
        );
        sleep(RETRY_INTERVAL).await;
    }
    Ok(())
}

impl Lease {
    /// `None` while another process has it.
    pub(super) async fn to_lead(pool: &Pool) -> Result<Option<Self>> {
        let Some(grant) = Grant::take(pool, LEADER).await? else { return Ok(None) };
        // With a thread and a connection of its own, since a busy leader must not pass for a dead one.
        let (kept, pool) = (grant.clone(), Pool::empty(pool.location().clone(), 1));
        let keep = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(kept.keep(pool)),
            Err(error) => kept.abandon(&error),
        };
        let keeper = std::thread::Builder::new().name("lease".into()).spawn(keep)?;
        Ok(Some(Self(Some(Arc::new(Held { grant, keeper: Some(keeper) })))))
    }

    fn grant(&self) -> Option<&Grant> {
        self.0.as_ref().map(|held| &*held.grant)
    }

    /// Whether nobody else can have it yet. Out of touch with the database it turns false, and may turn true again.
    pub fn is_sure(&self) -> bool {
        self.grant().is_none_or(|grant| {
            let (steady, wall) = *grant.renewed.borrow();
            let age = steady.elapsed().max(wall.elapsed().unwrap_or_default());
            age < LEASE_LIFETIME - MARGIN && !grant.ended.is_cancelled()
        })
    }

    /// Ends once another process is known to have taken it.
    pub async fn lost(&self) {
        match self.grant() {
            Some(grant) => grant.ended.cancelled().await,
            None => std::future::pending().await,
        }
    }

    pub fn announce(&self, notice: Notice) {
        if let Some(grant) = self.grant() {
            // A new URL goes out at once, and the rest with the next renewal.
            grant.notice.send_if_modified(|old| std::mem::replace(old, notice.clone()).url != notice.url);
        }
    }

    /// Lets another process take it at once.
    pub async fn release(&self) {
        if let Some(grant) = self.grant() {
            grant.ended.cancel();
            grant.released.cancelled().await;
        }
    }

    /// Runs in a transaction before it writes. It marks before it checks, and a successor raises the term before it
    /// looks for marks, so either the check fails or `evict` ends the transaction.
    pub(super) async fn fence(&self, db: &mut Connection) -> Result<()> {
        let Some(Grant { name, term, holder, ended, .. }) = self.grant() else { return Ok(()) };
        let mark = query(format!("SELECT pg_advisory_xact_lock_shared({LOCK_CLASS}, $2::bigint::int)"));
        mark.bind(name).bind(*term).execute(&mut *db).await?;
        let check = query("SELECT 1 FROM leases WHERE name = $1 AND holder = $2");
        if !check.bind(name).bind(holder).exists(db).await? {
            ended.cancel();
            bail!("another instance has taken over");
        }
        Ok(())
    }

    /// Ends every transaction that is still open under this term or an earlier one, such as a paused leader's.
    pub(super) async fn evict(&self, db: &mut Connection) -> Result<()> {
        let Some(Grant { name, term, .. }) = self.grant() else { return Ok(()) };
        let terminate = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks
             WHERE locktype = 'advisory' AND objsubid = 2 AND classid = {LOCK_CLASS}::oid AND objid::bigint <= $2
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        );
        let started = Instant::now();
        while query(&terminate).bind(name).bind(*term).execute(&mut *db).await? > 0 {
            ensure!(started.elapsed() < LEASE_LIFETIME, "an earlier leader's transaction does not end");
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.grant.ended.cancel();
        // A command is about to exit, and the next must not find the lease taken.
        _ = self.keeper.take().map(JoinHandle::join);
    }
}

impl Grant {
    async fn take(pool: &Pool, name: &str) -> Result<Option<Arc<Self>>> {
        let holder = getrandom::u64().map_err(|error| anyhow!("the system gave no random numbers: {error}"))?;
        let (holder, asked) = (format!("{holder:016x}"), now());
        let take = query(format!(
            "INSERT INTO leases AS old (name, term, holder, expires_ms, notice) SELECT $1, 1, $2, {NOW_MS} + $3, $4
             WHERE NOT EXISTS (SELECT 1 FROM leases WHERE name = $1 AND expires_ms > {NOW_MS})
             ON CONFLICT (name) DO UPDATE SET term = old.term + 1, holder = $2, expires_ms = excluded.expires_ms, notice = $4
             WHERE old.expires_ms <= {NOW_MS} RETURNING term"
        ));
        let take = take.bind(name).bind(&holder).bind(LEASE_LIFETIME.as_millis() as i64);
        // All rows, so that the commit is awaited.
        let terms: Vec<i64> = take.bind(serde_json::to_string(&Notice::default())?).fetch_all(pool).await?;
        Ok(terms.first().map(|&term| {
            Arc::new(Self {
                name: name.to_owned(),
                term,
                holder,
                renewed: watch::Sender::new(asked),
                notice: watch::Sender::default(),
                ended: CancellationToken::new(),
                released: CancellationToken::new(),
            })
        }))
    }

    /// Renews it until it ends, and then releases it.
    async fn keep(self: Arc<Self>, pool: Pool) {
        let _released = self.released.clone().drop_guard();
        let _ended = self.ended.clone().drop_guard();
        self.ended.run_until_cancelled(self.renew_until_lost(&pool)).await;
        self.ended.cancel();
        // With no holder, a renewal or a write that is still on its way fails.
        let release = query("UPDATE leases SET expires_ms = 0, holder = '' WHERE name = $1 AND holder = $2");
        _ = timeout(RELEASE_PATIENCE, release.bind(&self.name).bind(&self.holder).execute(&pool)).await;
    }

    fn abandon(&self, error: &std::io::Error) {
        tracing::error!("the lease cannot be kept: {error}");
        self.ended.cancel();
        self.released.cancel();
    }

    async fn renew_until_lost(&self, pool: &Pool) {
        let (mut notices, mut has_failed) = (self.notice.subscribe(), false);
        loop {
            let (asked, notice) = (now(), notices.borrow_and_update().clone());
            match self.renew(pool, &notice).await {
                Ok(false) => return,
                Ok(true) => {
                    self.renewed.send_replace(asked);
                    if std::mem::take(&mut has_failed) && self.name == LEADER {
                        tracing::info!("the database answers again, and this instance still leads");
                    }
                    _ = timeout(RENEWAL_INTERVAL, notices.changed()).await;
                }
                Err(error) => {
                    logging::failure("a lease cannot be renewed for now", &error);
                    has_failed = true;
                    sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }

    /// One that has run out is renewed too, if nobody has taken it: nothing has then been written by another.
    async fn renew(&self, pool: &Pool, notice: &Notice) -> Result<bool> {
        let renew =
            query(format!("UPDATE leases SET expires_ms = {NOW_MS} + $3, notice = $4 WHERE name = $1 AND holder = $2"));
        let renew = renew.bind(&self.name).bind(&self.holder).bind(LEASE_LIFETIME.as_millis() as i64);
        let renewed = timeout(RENEWAL_PATIENCE, renew.bind(serde_json::to_string(notice)?).execute(pool)).await;
        Ok(renewed.context("the database does not answer")?? == 1)
    }
}

impl Store {
    /// Whether several instances can use it.
    pub fn is_shared(&self) -> bool {
        self.pool.location().is_server()
    }

    /// `None` while the lease is free, and always on SQLite.
    pub async fn leader(&self) -> Result<Option<Leader>> {
        if !self.is_shared() {
            return Ok(None);
        }
        let select = query(format!("SELECT term, notice FROM leases WHERE name = $1 AND expires_ms > {NOW_MS}"));
        let row = select.bind(LEADER).fetch_optional(&self.pool).await?;
        Ok(row.map(|(term, Json(notice))| Leader { term, notice }))
    }

    /// For what the leader writes beside the books.
    pub(super) async fn write_under(&self, lease: &Lease, statement: Query) -> Result<()> {
        let mut transaction = self.pool.get().await?;
        transaction.begin_in_turn("leader").await?;
        lease.fence(&mut transaction).await?;
        statement.execute(&mut transaction).await?;
        transaction.commit().await
    }

    /// The right to fill and send one channel's queue. `None` while another instance has it.
    pub async fn lease_channel(&self, endpoint: &str) -> Result<Option<Lease>> {
        if !self.is_shared() {
            return Ok(Some(Lease::default()));
        }
        let Some(grant) = Grant::take(&self.pool, &format!("channel {endpoint}")).await? else { return Ok(None) };
        tokio::spawn(grant.clone().keep(self.pool.clone()));
        let lease = Lease(Some(Arc::new(Held { grant, keeper: None })));
        lease.evict(&mut *self.pool.get().await?).await?;
        Ok(Some(lease))
    }
}
