//! Copies a whole database, from either kind to either kind, for `migrate` and `backup`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::schema::{self, Table};
use super::sql::{Connection, Dialect, Insert, Location, Row, Value, query};
use super::{Writer, cannot_open, existing};
use crate::config::Config;

/// Rows are passed on once they hold about this much.
const BATCH_BYTES: usize = 2 << 20;
const BYTES_FOR_A_VALUE: usize = 32;
/// The one table that is left empty: its rows belong to the processes that run on the source.
const LEASES: &str = "leases";

/// Each table's name, and how many rows it has.
pub type Counts = Vec<(String, i64)>;

/// Fills an empty database with all that the config's holds, or leaves it empty.
pub async fn migrate(config: &Config, target: &Location) -> Result<Counts> {
    let origin = existing(config).await?;
    let mut writer = Writer::open(config).await?;
    let mut source = writer.reader().await?;
    match source.dialect() {
        // Commands that need no daemon, such as `keys revoke`, must not write behind the copy either.
        Dialect::Sqlite => source.begin_writing().await?,
        Dialect::Postgres => source.begin_reading().await?,
    }
    let counts = match target.path() {
        Some(path) => new_file(path, async |draft| copy_to_file(&mut source, draft).await).await?,
        None => {
            let mut target = target.connect().await.map_err(|error| cannot_open(target, &error))?;
            copy(&mut source, &mut target).await?
        }
    };
    // The copy is whole, with the mark or without.
    _ = migration_mark(&origin).map(File::create);
    Ok(counts)
}

fn migration_mark(location: &Location) -> Option<PathBuf> {
    location.path().map(|path| path.with_added_extension("migrated"))
}

/// The default SQLite file outlives its migration, and a forgotten `--config` would then act on it unnoticed.
pub fn migration_warning(location: &Location) -> Option<String> {
    let mark = migration_mark(location).filter(|mark| mark.exists())?;
    Some(format!(
        "using {location}, which `migrate` has copied to another database; name that one in database.url and pass \
         --config, or delete {} to go on with this one",
        mark.display()
    ))
}

/// Writes one moment of the database to a new SQLite file. It changes nothing, not even an older schema.
pub async fn backup(config: &Config, path: &Path) -> Result<Counts> {
    let location = existing(config).await?;
    let open = async {
        let mut source = location.connect().await?;
        schema::version(&mut source).await.map(|version| (source, version))
    };
    let (mut source, version) = open.await.map_err(|error| cannot_open(&location, &error))?;
    let write = async |draft: &Path| {
        if source.dialect() == Dialect::Postgres {
            source.begin_reading().await?;
            return copy_to_file(&mut source, draft).await;
        }
        query("VACUUM INTO $1").bind(draft.to_str().context("its name is not UTF-8")?).execute(&mut source).await?;
        let mut written = Location::draft(draft).connect().await?;
        let counts = count(&mut written, &lasting_tables(version).await?).await;
        written.close().await;
        counts
    };
    let counts = new_file(path, write).await;
    source.close().await;
    counts
}

/// The file gets its name only once it is whole and on disk.
async fn new_file(path: &Path, write: impl AsyncFnOnce(&Path) -> Result<Counts>) -> Result<Counts> {
    let whole = async {
        let path = std::path::absolute(path)?;
        ensure!(!path.exists(), "it exists; choose another name");
        // SQLite would take another database's log for this one's.
        let log = path.with_file_name(format!("{}-wal", path.file_name().unwrap_or_default().display()));
        ensure!(!log.exists(), "{} is left from another database; move it away", log.display());
        let folder = path.parent().filter(|folder| folder.is_dir()).context("there is no such folder")?;
        let draft = tempfile::Builder::new().prefix(".settlewatch-").suffix(".partial").tempfile_in(folder)?;
        let counts = write(draft.path()).await?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(&path)?;
        if cfg!(unix) {
            File::open(folder)?.sync_all()?;
        }
        Ok(counts)
    };
    whole.await.map_err(|error: anyhow::Error| anyhow!("cannot write {}: {}", path.display(), error.root_cause()))
}

async fn copy_to_file(source: &mut Connection, draft: &Path) -> Result<Counts> {
    let mut target = Location::draft(draft).connect().await?;
    let counts = copy(source, &mut target).await;
    target.close().await;
    counts
}

/// `source` is in a transaction. The target's tables are made in the transaction that fills them.
async fn copy(source: &mut Connection, target: &mut Connection) -> Result<Counts> {
    let version = schema::version(source).await?;
    let tables = lasting_tables(version).await?;
    target.begin_in_turn("schema").await?;
    // Each side waits for as long as the other needs.
    for db in [&mut *source, &mut *target] {
        if db.dialect() == Dialect::Postgres {
            db.script("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0").await?;
        }
    }
    let present = schema::table_names(target).await?;
    ensure!(present.is_empty(), "the target is not empty: it has {} tables; give an empty database", present.len());
    schema::migrate(target, 0, version).await?;
    for table in &tables {
        let copied = copy_table(table, source, target).await;
        copied.map_err(|error| anyhow!("the table {} was not copied: {}", table.name, error.root_cause()))?;
    }
    let counts = count(source, &tables).await?;
    for ((name, expected), (_, found)) in counts.iter().zip(count(target, &tables).await?) {
        ensure!(*expected == found, "the table {name} has {expected} rows, and its copy had {found}");
    }
    if target.dialect() == Dialect::Postgres {
        target
            .script(format!("ANALYZE {}", Vec::from_iter(tables.iter().map(|table| &*table.name)).join(", ")))
            .await?;
    }
    target.commit().await?;
    Ok(counts)
}

async fn lasting_tables(version: usize) -> Result<Vec<Table>> {
    Ok(schema::tables(version).await?.into_iter().filter(|table| table.name != LEASES).collect())
}

async fn copy_table(table: &Table, source: &mut Connection, target: &mut Connection) -> Result<()> {
    let columns = Vec::from_iter(table.columns.iter().map(|column| &*column.name)).join(", ");
    let insert = |rows| vec![Insert { into: format!("{} ({columns})", table.name), ending: String::new(), rows }];
    let mut rows = source.rows(query(format!("SELECT {columns} FROM {}", table.name)))?;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.next().await? {
        let values = values(table, &row)?;
        let text_bytes = |value: &Value| if let Value::Text(Some(text)) = value { text.len() } else { 0 };
        bytes += values.iter().map(|value| BYTES_FOR_A_VALUE + text_bytes(value)).sum::<usize>();
        batch.push(values);
        if bytes >= BATCH_BYTES {
            target.insert(insert(std::mem::take(&mut batch))).await?;
            bytes = 0;
        }
    }
    target.insert(insert(batch)).await
}

fn values(table: &Table, row: &Row) -> Result<Vec<Value>> {
    let value = |(index, column): (usize, &schema::Column)| match &*column.kind {
        "TEXT" => row.text(index).map(Value::from),
        "BLOB" => row.bytes(index).map(Value::from),
        _ => row.integer(index).map(Value::from),
    };
    table.columns.iter().enumerate().map(value).collect()
}

async fn count(db: &mut Connection, tables: &[Table]) -> Result<Counts> {
    let mut counts = Vec::new();
    for Table { name, .. } in tables {
        counts.push((name.clone(), query(format!("SELECT COUNT(*) FROM {name}")).fetch_one(&mut *db).await?));
    }
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use settlewatch_testkit::Scratch;

    use super::*;
    use crate::store::{Store, exists, location};
    use crate::testing::TestDatabase;

    /// Gives every table of the schema a row, whose like values satisfy the foreign keys.
    async fn filled() -> Scratch {
        let database = Scratch::new();
        let mut db = Store::open(&database.config("")).await.unwrap().pool.get().await.unwrap();
        for table in lasting_tables(schema::NEWEST).await.unwrap() {
            let value = |column: &schema::Column| match &*column.kind {
                "TEXT" => Value::from("é\""),
                "BLOB" => Value::from(vec![0_u8, 0x5c, 0xff]),
                "BIGINT" if column.name != "event_seq" => Value::from(9_007_199_254_740_993),
                _ => Value::from(7),
            };
            let rows = vec![table.columns.iter().map(value).collect()];
            db.insert(vec![Insert { into: table.name, ending: String::new(), rows }]).await.unwrap();
        }
        for place in 0..7 {
            let insert = query("INSERT INTO pieces VALUES ('several batches', $1, $2)");
            insert.bind(place).bind("x".repeat(BATCH_BYTES / 3)).execute(&mut db).await.unwrap();
        }
        database
    }

    async fn contents(location: &Location) -> Vec<(String, Vec<Value>)> {
        let (mut db, mut all) = (location.connect().await.unwrap(), Vec::new());
        let tables = schema::tables(schema::NEWEST).await.unwrap();
        for name in schema::table_names(&mut db).await.unwrap().into_iter().filter(|name| name != LEASES) {
            let table = tables.iter().find(|table| table.name == name).expect(&name);
            let rows: Vec<Row> = query(format!("SELECT * FROM {name}")).fetch_all(&mut db).await.unwrap();
            all.extend(rows.iter().map(|row| (name.clone(), values(table, row).unwrap())));
        }
        all.sort();
        all
    }

    #[tokio::test]
    async fn every_value_of_every_table_survives_a_backup_and_its_restore() {
        let (original, restored, folder) = (filled().await, Scratch::new(), tempfile::tempdir().unwrap());
        let file = folder.path().join("a 100% ?backup.db");
        let counts = backup(&original.config(""), &file).await.unwrap();
        assert!(counts.len() > 30 && counts.iter().all(|(_, rows)| *rows > 0), "{counts:?}");

        let plain_name = folder.path().join("backup.db");
        std::fs::rename(file, &plain_name).unwrap();
        let of_backup = crate::testing::config(&format!("database.url = 'sqlite://{}'", plain_name.display()));
        let target = location(&restored.config("")).unwrap();
        migrate(&of_backup, &target).await.unwrap();
        assert!(contents(&target).await == contents(&location(&original.config("")).unwrap()).await);
    }

    #[tokio::test]
    async fn a_copy_that_fails_halfway_leaves_the_target_empty() {
        let (source, target) = (filled().await, Scratch::new());
        let mut db = location(&source.config("")).unwrap().connect().await.unwrap();
        db.script("DROP TABLE months").await.unwrap();
        let target = location(&target.config("")).unwrap();
        let refusal = migrate(&source.config(""), &target).await.unwrap_err().to_string();
        assert!(refusal.contains("the table months was not copied"), "{refusal}");
        assert!(!exists(&target).await.unwrap());
        if let Some(file) = target.path() {
            assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 0);
        }
    }
}
