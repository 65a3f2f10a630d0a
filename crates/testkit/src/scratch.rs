//! An empty database for one test.

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

/// Holds a PostgreSQL server's URL, to run the tests there and not on SQLite.
const SERVER_VARIABLE: &str = "TEST_POSTGRES_URL";

/// A schema on the tests' server if there is one, and else a file. Deleted when dropped.
pub struct Scratch {
    pub url: String,
    place: Place,
}

enum Place {
    Folder { _kept: TempDir },
    Schema { server: String, name: String },
}

impl Scratch {
    #[expect(clippy::new_without_default, reason = "it makes a database, which no default should")]
    pub fn new() -> Self {
        std::env::var(SERVER_VARIABLE).ok().filter(|url| !url.is_empty()).map_or_else(Self::file, |url| Self::on(&url))
    }

    pub fn file() -> Self {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}", folder.path().join("settlewatch.db").display());
        Self { url, place: Place::Folder { _kept: folder } }
    }

    pub fn on(server: &str) -> Self {
        // Not from the generator that the simulation seeds.
        let name = format!("test_{:016x}", getrandom::u64().unwrap());
        execute(server, format!("CREATE SCHEMA {name}")).expect("the tests' server takes a new schema");
        let url = format!("{server}{}options=-csearch_path%3D{name}", if server.contains('?') { '&' } else { '?' });
        Self { url, place: Place::Schema { server: server.to_owned(), name } }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.place, Place::Schema { .. })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Place::Schema { server, name } = &self.place {
            // A test may have stopped its server, or left a transaction open.
            _ = execute(server, format!("SET lock_timeout = '1s'; DROP SCHEMA {name} CASCADE"));
        }
    }
}

/// On a thread of its own, since the caller may be inside a runtime.
fn execute(server: &str, sql: String) -> sqlx::Result<()> {
    let work = async {
        let mut connection = PgConnection::connect(server).await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
        connection.close().await
    };
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}
