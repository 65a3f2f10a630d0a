//! `payout`, `link` and `sweep`. A running daemon carries them out.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, Asset, duration, money, quote};
use settlewatch_files::report::wrapped;

use super::Settings;
use super::client::{Api, say_entry, step, text};
use crate::links::LONGEST_LIFETIME;
use crate::payouts::files::FileFormat;
use crate::payouts::{CANCEL_WARNING, HeldRefund, LineStatus, Payout, PayoutStatus, PayoutSummary};
use crate::watcher::sweeps::OldWallet;

/// Of the refunds that are held for one reason. `--json` has them all.
const MOST_HELD_SHOWN: usize = 10;

#[derive(Args)]
pub struct Payouts {
    #[command(subcommand)]
    action: Action,
    /// Print the API's answer
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Check open refunds, and reserve those that pass. Exits 1 if none does
    Create {
        /// The wallet that will send it
        #[arg(long, value_name = "ADDRESS")]
        from: Address,
        /// The refunds to pay [default: every open one]
        refund_ids: Vec<String>,
        /// The token [default: USDC, or that of the named refunds]
        #[arg(long)]
        asset: Option<Asset>,
        /// Show what it would pay and hold, and reserve nothing
        #[arg(long)]
        preview: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// List payouts, newest first
    List(Settings),
    /// Show a payout's lines, and the refunds that it held
    Show {
        id: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Print the file to sign
    File {
        id: String,
        #[arg(long, value_name = "safe|csv|calls", default_value_t)]
        format: FileFormat,
        /// Which file, of a payout that takes several
        #[arg(long)]
        part: Option<usize>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Free the refunds that it has not sent
    Cancel {
        id: String,
        /// The reason, for the audit log
        #[arg(long)]
        why: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Args)]
pub struct Link {
    refund_id: String,
    /// How long it works [default: 14d]
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "revoke")]
    expires_in: Option<Duration>,
    /// End every link of the refund instead
    #[arg(long)]
    revoke: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
pub struct Sweep {
    /// Print the file that empties this wallet, in place of the list
    address: Option<Address>,
    /// The wallet of ours that gets the money [default: its successor]
    #[arg(long, value_name = "ADDRESS", requires = "address")]
    to: Option<Address>,
    #[arg(long, value_name = "safe|csv|calls", default_value_t, requires = "address")]
    format: FileFormat,
    #[command(flatten)]
    settings: Settings,
}

async fn print_file(api: &Api, path: &str) -> Result<()> {
    say!("{}", api.call(Method::GET, path, None).await?.text().await?.trim_end());
    Ok(())
}

fn headline(summary: &PayoutSummary) -> String {
    let PayoutSummary { from, line_count, refund_count, held_count, .. } = summary;
    let name =
        if summary.id.is_empty() { "A preview".to_owned() } else { format!("{} is {}", summary.id, summary.status) };
    let amount = money(summary.amount, summary.asset);
    format!("{name}: {amount} from {from}. Transfers: {line_count}. Refunds: {refund_count}. Held: {held_count}.")
}

fn describe(Payout { summary, contents, .. }: &Payout) {
    say!("{}", headline(summary));
    for line in &contents.lines {
        let part = if summary.parts > 1 { format!("part {}  ", line.part) } else { String::new() };
        let ids = Vec::from_iter(line.refund_ids.iter().map(|id| id.escape_debug().to_string())).join(", ");
        say!("  {part}{} {:>16}  {:<10}  {ids}", line.destination, line.amount.grouped(), line.status);
        line.reasons.iter().flat_map(|reason| wrapped(&reason.message, 95)).for_each(|words| say!("    {words}"));
    }
    let mut by_reason: BTreeMap<&str, Vec<&HeldRefund>> = BTreeMap::new();
    for (held, reason) in contents.held.iter().filter_map(|held| Some((held, held.reasons.first()?))) {
        by_reason.entry(&reason.code).or_default().push(held);
    }
    for (code, all) in by_reason {
        say!("Held for {code}: {}", all.len());
        for held in all.iter().take(MOST_HELD_SHOWN) {
            let why = Vec::from_iter(held.reasons.iter().map(|reason| &*reason.message)).join(" ");
            say_entry(&format!("{}, {}", quote(&held.refund_id), money(held.amount, held.asset)), &why);
        }
        if all.len() > MOST_HELD_SHOWN {
            say!("  --json lists the rest.");
        }
    }
    if !contents.held.is_empty() {
        say!("To ask a payer where a held refund should go: settlewatch link REFUND_ID");
    }
    if contents.lines.iter().any(|line| line.status == LineStatus::Outdated) {
        say!("Do not sign it while a line is outdated. Remove the cause, or cancel the payout and make a new one.");
    } else if matches!(summary.status, PayoutStatus::Open | PayoutStatus::PartlyPaid) && !summary.id.is_empty() {
        let part = if summary.parts > 1 {
            format!(" --part N, for each N from 1 to {}", summary.parts)
        } else {
            String::new()
        };
        say!("The file to sign: settlewatch payout file {}{part}", summary.id);
    }
}

impl Payouts {
    /// Returns false for a new payout that has no lines.
    pub async fn run(self) -> Result<bool> {
        let show = |payout: &Payout| if self.json { say!("{:#}", json!(payout)) } else { describe(payout) };
        match self.action {
            Action::Create { from, refund_ids, asset, preview, settings } => {
                let body =
                    json!({"from": from, "asset": asset, "refund_ids": Some(refund_ids).filter(|ids| !ids.is_empty())});
                let path = format!("/v1/payouts?preview={preview}");
                let payout: Payout = Api::of_running(&settings).await?.post(&path, &body).await?;
                show(&payout);
                return Ok(payout.summary.status != PayoutStatus::Empty);
            }
            Action::List(settings) => {
                match Api::of_running(&settings).await?.list::<PayoutSummary>("/v1/payouts").await? {
                    all if self.json => say!("{:#}", json!(all)),
                    all if all.is_empty() => say!("There are no payouts."),
                    all => all.iter().for_each(|one| say!("{}  {}", one.created_at.minute(), headline(one))),
                }
            }
            Action::Show { id, settings } => {
                show(&Api::of_running(&settings).await?.get(&format!("/v1/payouts/{}", step(&id))).await?)
            }
            Action::File { id, format, part, settings } => {
                let part = part.map(|part| part.to_string()).unwrap_or_default();
                let path = format!("/v1/payouts/{}/file?format={format}&part={part}", step(&id));
                print_file(&Api::of_running(&settings).await?, &path).await?;
            }
            Action::Cancel { id, why, settings } => {
                let path = format!("/v1/payouts/{}/cancel", step(&id));
                let payout: Payout = Api::of_running(&settings).await?.post(&path, &json!({"why": why})).await?;
                if self.json {
                    show(&payout)
                } else {
                    say!("{}", headline(&payout.summary))
                }
                eprintln!("warning: {CANCEL_WARNING}");
            }
        }
        Ok(true)
    }
}

impl Link {
    pub async fn run(self) -> Result<()> {
        let (api, path) =
            (Api::of_running(&self.settings).await?, format!("/v1/refunds/{}/link", step(&self.refund_id)));
        if self.revoke {
            say!("Links revoked: {}.", api.call(Method::DELETE, &path, None).await?.json::<Value>().await?["revoked"]);
        } else {
            ensure!(self.expires_in <= Some(LONGEST_LIFETIME), "--expires-in: a link works for 90 days at most");
            let expires_at = self.expires_in.map(|lifetime| crate::clock::now() + lifetime);
            say!("{}", text(&api.post::<Value>(&path, &json!({"expires_at": expires_at})).await?["url"]));
        }
        Ok(())
    }
}

impl Sweep {
    pub async fn run(self) -> Result<()> {
        let api = Api::of_running(&self.settings).await?;
        if let Some(address) = self.address {
            let to = self.to.map(|to| to.to_string()).unwrap_or_default();
            return print_file(&api, &format!("/v1/sweeps/{address}/file?format={}&to={to}", self.format)).await;
        }
        let wallets = api.list::<OldWallet>("/v1/sweeps").await?;
        if wallets.is_empty() {
            say!("No old wallet of ours holds any money.");
        }
        for OldWallet { address, label, status, stale_since, balances, .. } in wallets {
            let label = label.map(|label| format!(" {}", quote(&label))).unwrap_or_default();
            let held = Vec::from_iter(balances.iter().map(|held| money(held.amount, held.asset))).join(" and ");
            say!("{address}{label}, {status} on {}, holds {held}.", stale_since.date());
        }
        Ok(())
    }
}
