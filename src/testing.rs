//! Settings and databases for the unit tests.

use settlewatch_testkit::Scratch;

use crate::config::Config;
use crate::store::Writer;

pub fn config(toml: &str) -> Config {
    Config::parse(toml, []).unwrap()
}

pub trait TestDatabase {
    /// A config that names this database.
    fn config(&self, toml: &str) -> Config;

    /// For a test that needs no other connection, which lets SQLite stay in memory.
    async fn sole_writer(&self, config: &Config) -> Writer;
}

impl TestDatabase for Scratch {
    fn config(&self, toml: &str) -> Config {
        Config::parse(toml, [("SETTLEWATCH__DATABASE__URL".to_owned(), self.url.clone())]).unwrap()
    }

    async fn sole_writer(&self, config: &Config) -> Writer {
        if self.is_postgres() { Writer::open(config).await } else { Writer::in_memory(config).await }.unwrap()
    }
}
