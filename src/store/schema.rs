//! Makes the tables, and brings older ones up to date.

use anyhow::{Context, Result, ensure};

use super::settings::{set, setting};
use super::sql::{Connection, Dialect, Location, query};
use super::{lease, upgrade};

/// A database's version is its storage format.
pub const NEWEST: usize = 2;
pub const VERSION: &str = "schema_version";

pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    /// As SQLite's schema declares it, such as `TEXT` or `BLOB`.
    pub kind: String,
}

/// The first migration was written once for both databases, which differ only in this.
fn format_1(dialect: Dialect) -> String {
    let migration = include_str!("../../migrations/0001_schema.sql");
    match dialect {
        // Only under this name is the key the row's own number, which spares an index.
        Dialect::Sqlite => migration.replace(" BIGINT PRIMARY KEY", " INTEGER PRIMARY KEY"),
        // Ids and ranks sort by their bytes, whatever the server's language.
        Dialect::Postgres => migration.replace(" TEXT", " TEXT COLLATE \"C\"").replace(" WITHOUT ROWID", ""),
    }
}

fn format_2(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Sqlite => include_str!("../../migrations/0002_typed_rows/sqlite.sql"),
        Dialect::Postgres => include_str!("../../migrations/0002_typed_rows/postgres.sql"),
    }
}

/// Ours or not. SQLite gives them in the order in which they were made.
pub async fn table_names(db: &mut Connection) -> Result<Vec<String>> {
    let select = query(match db.dialect() {
        Dialect::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid",
        Dialect::Postgres => "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()",
    });
    select.fetch_all(db).await
}

/// What the migrations up to a version make, each table after those that it refers to.
pub async fn tables(version: usize) -> Result<Vec<Table>> {
    let (mut model, mut tables) = (Location::Memory.connect().await?, Vec::new());
    migrate(&mut model, 0, version).await?;
    for name in table_names(&mut model).await? {
        let select = query("SELECT name, type FROM pragma_table_info($1) ORDER BY cid").bind(&name);
        let column = |(name, kind): (String, String)| Column { name, kind };
        tables.push(Table { name, columns: select.fetch_all(&mut model).await?.into_iter().map(column).collect() });
    }
    Ok(tables)
}

/// Zero if it has no tables of ours. One from a newer release is refused.
pub async fn version(db: &mut Connection) -> Result<usize> {
    if !table_names(db).await?.iter().any(|name| name == "settings") {
        return Ok(0);
    }
    let version = setting(db, VERSION).await?.and_then(|version| version.parse().ok());
    let version = version.context("it holds tables that are not settlewatch's; give it a database of its own")?;
    ensure!(version <= NEWEST, "it was written by a newer settlewatch; upgrade this one");
    Ok(version)
}

pub async fn bring_up_to_date(db: &mut Connection) -> Result<()> {
    match version(db).await? {
        NEWEST => return Ok(()),
        0 => {}
        old => tracing::warn!("the database has format {old}, and must be upgraded to {NEWEST} before it can be used"),
    }
    db.begin_long_turn("schema").await?;
    // Another process may have had its turn first.
    let found = version(db).await?;
    let is_upgrade = (1..NEWEST).contains(&found);
    if is_upgrade {
        lease::await_no_leader(db).await?;
    }
    migrate(db, found, NEWEST).await?;
    set(db, VERSION, &NEWEST).await?;
    db.commit().await?;
    if is_upgrade {
        // If this fails, as it may on a full disk, SQLite keeps the old tables' pages for later rows. Its working
        // copy is as large as the data, so that must not be kept in memory.
        if db.dialect() == Dialect::Sqlite {
            _ = db.script("PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").await;
            db.script("PRAGMA temp_store = MEMORY").await?;
        }
        tracing::warn!("the database has been upgraded");
    }
    Ok(())
}

/// From one version to another, within a transaction.
pub async fn migrate(db: &mut Connection, from: usize, to: usize) -> Result<()> {
    if db.dialect() == Dialect::Postgres {
        let encoding: String = query("SELECT current_setting('server_encoding')").fetch_one(&mut *db).await?;
        ensure!(encoding == "UTF8", "its encoding is {encoding}; make it with ENCODING 'UTF8'");
    }
    if (from..to).contains(&0) {
        db.script(format_1(db.dialect())).await?;
    }
    if (from..to).contains(&1) {
        db.script(format_2(db.dialect())).await?;
        Box::pin(upgrade::from_format_1(db)).await?;
    }
    Ok(())
}
