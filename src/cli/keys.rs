use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use crate::config::Config;
use crate::store::Store;
use crate::store::keys::{KEYS_KEPT_FOR, KeyRole};

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    action: Action,
    /// The daemon's TOML file
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Print a new token, once
    Create {
        name: String,
        /// viewer reads; ingest also posts records; operator also decides; admin also closes months
        #[arg(long, default_value = "admin", ignore_case = true)]
        role: KeyRole,
    },
    /// Show when each key was made, its role and its name
    List,
    /// End a key and its console sessions at once
    Revoke { name: String },
}

impl Keys {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(self.config.as_deref())?;
        match self.action {
            Action::Create { name, role } => {
                let is_plain = (1..=64).contains(&name.chars().count()) && !name.chars().any(char::is_control);
                ensure!(is_plain, "a key's name has 1 to 64 characters, and no control character");
                say!("{}", Store::open_or_announce(&config).await?.create_key(&name, role).await?);
            }
            Action::List => {
                for key in Store::open_existing(&config).await?.keys().await? {
                    say!("{}  {:8}  {}", key.created_at.minute(), key.role, key.name);
                }
            }
            Action::Revoke { name } => {
                let store = Store::open_existing(&config).await?;
                store.revoke_key(&name).await?;
                wait_for_daemons().await;
                if !store.has_keys().await? {
                    eprintln!(
                        "That was the last key. The API refuses everyone until you create another, or `run` starts again."
                    );
                }
            }
        }
        Ok(())
    }
}

/// Once the command has returned, no instance admits anyone by an older copy of the keys.
async fn wait_for_daemons() {
    tokio::time::sleep(KEYS_KEPT_FOR).await;
}
