use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Subcommand;
use futures_util::future::join_all;
use settlewatch_core::domain::quote;

use crate::config::Config;
use crate::config::destinations::Destination;
use crate::notify;

#[derive(Subcommand)]
pub enum Alerts {
    /// Send a test through each channel, whatever its routes. It pages whoever is on call. Exits 1 if one fails
    Test {
        /// A TOML file; config.example.toml explains every key
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Only this channel, such as "slack 1" or the name that the config gives it
        #[arg(long, value_name = "NAME")]
        channel: Option<String>,
    },
}

impl Alerts {
    pub async fn run(self) -> Result<bool> {
        let Self::Test { config, channel: wanted } = self;
        let settings = Config::load(config.as_deref())?.alerts;
        if settings.channels.is_empty() {
            bail!("there is no channel; add one, such as [[alerts.slack]], and name the file with --config");
        }
        let channels: Vec<_> = settings
            .channels
            .iter()
            .filter(|channel| wanted.as_ref().is_none_or(|name| *name == channel.name))
            .collect();
        if let Some(name) = wanted.filter(|_| channels.is_empty()) {
            let names: Vec<_> = settings.channels.iter().map(|channel| channel.name.as_str()).collect();
            bail!("--channel: {} is not one of {}", quote(&name), names.join(", "));
        }
        let outcomes = join_all(channels.iter().map(|channel| notify::send_test(channel, &settings))).await;
        for (channel, outcome) in channels.iter().zip(&outcomes) {
            match (outcome, &channel.destination) {
                (Ok(()), Destination::PagerDuty(_)) => {
                    say!("ok    {}: accepted; resolve it in PagerDuty", channel.name)
                }
                (Ok(()), _) => say!("ok    {}: accepted", channel.name),
                (Err(cause), _) => say!("FIX   {}: {cause}", channel.name),
            }
        }
        Ok(outcomes.iter().all(Result::is_ok))
    }
}
