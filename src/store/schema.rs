//! Makes the tables, and brings older ones up to date.

use anyhow::{Context, Result, ensure};

use super::settings::{set, setting};
use super::sql::{Connection, Dialect, query};

/// A database's version is how many of these it has had.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/0001_schema.sql")];
pub const VERSION: &str = "schema_version";

/// The migrations are written once, and differ only in this.
fn translate(migration: &str, dialect: Dialect) -> String {
    match dialect {
        // Only under this name is the key the row's own number, which spares an index.
        Dialect::Sqlite => migration.replace(" BIGINT PRIMARY KEY", " INTEGER PRIMARY KEY"),
        // Ids and ranks sort by their bytes, whatever the server's language.
        Dialect::Postgres => migration.replace(" TEXT", " TEXT COLLATE \"C\"").replace(" WITHOUT ROWID", ""),
    }
}

/// Zero if it has no tables of ours. One from a newer release is refused.
pub async fn version(db: &mut Connection) -> Result<usize> {
    let settings = query(match db.dialect() {
        Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = 'settings'",
        Dialect::Postgres => "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'settings'",
    });
    if !settings.exists(&mut *db).await? {
        return Ok(0);
    }
    let version = setting(db, VERSION).await.ok().flatten().and_then(|version| version.parse().ok());
    let version = version.context("it holds tables that are not settlewatch's; give it a database of its own")?;
    ensure!(version <= MIGRATIONS.len(), "it was written by a newer settlewatch; upgrade this one");
    Ok(version)
}

pub async fn bring_up_to_date(db: &mut Connection) -> Result<()> {
    if version(db).await? < MIGRATIONS.len() {
        db.begin_in_turn("schema").await?;
        migrate(db).await?;
        db.commit().await?;
    }
    Ok(())
}

/// Runs within a transaction.
pub async fn migrate(db: &mut Connection) -> Result<()> {
    if db.dialect() == Dialect::Postgres {
        let encoding: String = query("SELECT current_setting('server_encoding')").fetch_one(&mut *db).await?;
        ensure!(encoding == "UTF8", "its encoding is {encoding}; make it with ENCODING 'UTF8'");
    }
    for migration in &MIGRATIONS[version(db).await?..] {
        db.script(translate(migration, db.dialect())).await?;
    }
    set(db, VERSION, &MIGRATIONS.len()).await
}
