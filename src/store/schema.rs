//! Makes the tables, and brings older ones up to date.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::settings::{set, setting};
use super::sql::{Connection, Dialect, Location, query};

/// A database's version is how many of these it has had.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/0001_schema.sql")];
pub const NEWEST: usize = MIGRATIONS.len();
pub const VERSION: &str = "schema_version";

pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    /// Otherwise it is an integer.
    pub is_text: bool,
}

/// The migrations are written once, and differ only in this.
fn translate(migration: &str, dialect: Dialect) -> String {
    match dialect {
        // Only under this name is the key the row's own number, which spares an index.
        Dialect::Sqlite => migration.replace(" BIGINT PRIMARY KEY", " INTEGER PRIMARY KEY"),
        // Ids and ranks sort by their bytes, whatever the server's language.
        Dialect::Postgres => migration.replace(" TEXT", " TEXT COLLATE \"C\"").replace(" WITHOUT ROWID", ""),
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
    migrate(&mut model, 0..version).await?;
    for name in table_names(&mut model).await? {
        let select = query("SELECT name, type FROM pragma_table_info($1) ORDER BY cid").bind(&name);
        let column = |(name, kind): (String, String)| Column { name, is_text: kind == "TEXT" };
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
    if version(db).await? < NEWEST {
        db.begin_in_turn("schema").await?;
        // Another process may have had its turn first.
        let version = version(db).await?;
        migrate(db, version..NEWEST).await?;
        set(db, VERSION, &NEWEST).await?;
        db.commit().await?;
    }
    Ok(())
}

/// From one version to another, within a transaction.
pub async fn migrate(db: &mut Connection, versions: Range<usize>) -> Result<()> {
    if db.dialect() == Dialect::Postgres {
        let encoding: String = query("SELECT current_setting('server_encoding')").fetch_one(&mut *db).await?;
        ensure!(encoding == "UTF8", "its encoding is {encoding}; make it with ENCODING 'UTF8'");
    }
    for migration in &MIGRATIONS[versions] {
        db.script(translate(migration, db.dialect())).await?;
    }
    Ok(())
}
