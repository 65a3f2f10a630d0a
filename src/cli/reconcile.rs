use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use settlewatch_core::domain::{
    Address, Amount, Directory, History, Order, Receipt, Refund, Report, Severity, Side, Timestamp, Wallet,
};
use settlewatch_core::matching::{self, AllFacts, Evidence, Parties};
use settlewatch_files::report::{self, Format};
use settlewatch_files::{Reader, TransferFiles};

use super::Settings;
use super::conventions::Conventions;
use crate::config::Config;
use crate::config::values::side;
use crate::watcher::read_once;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["transfers", "rpc_urls"]))]
pub struct Reconcile {
    /// Orders, as CSV, xlsx, JSON or JSON Lines, or Stripe's or Shopify's export
    #[arg(long, value_name = "FILE")]
    orders: Option<PathBuf>,
    /// Refunds, likewise
    #[arg(long, value_name = "FILE")]
    refunds: Option<PathBuf>,
    /// Wallets, likewise
    #[arg(long, value_name = "FILE")]
    wallets: Option<PathBuf>,
    /// Transfers, a node's logs or receipts, or an export of an explorer, Dune, BigQuery or Safe
    #[arg(long, value_name = "FILE", num_args = 1..)]
    transfers: Vec<PathBuf>,
    /// An address of ours, in addition to watch.addresses. May be repeated
    #[arg(long, value_name = "ADDRESS")]
    watch: Vec<Address>,
    /// Make an order of each payment of the watched addresses that no record takes. It needs no --orders
    #[arg(long, value_name = "sales|purchases", value_parser = side)]
    adopt: Option<Side>,
    #[command(flatten)]
    settings: Settings,
    /// An RFC 3339 time, a date (its end, in UTC) or "now" [default: the newest transfer plus matching.grace, or the node's final block]
    #[arg(long, value_name = "TIME", value_parser = as_of)]
    as_of: Option<Timestamp>,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Exit 1 if an alert of this severity or worse is open: info, warning or critical
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    /// Take a token in Safe's export for what its symbol says, though a forged token can bear any symbol
    #[arg(long)]
    trust_symbols: bool,
    #[command(flatten)]
    conventions: Conventions,
}

fn as_of(text: &str) -> Result<Timestamp, String> {
    match text {
        "now" => Ok(crate::clock::now().whole_second()),
        _ => text.parse().or_else(|cause| format!("{text}T23:59:59Z").parse().map_err(|_| cause)),
    }
}

fn notes_on_dates(report: &Report) -> Vec<String> {
    let dates = report
        .orders
        .iter()
        .map(|view| view.order.created_at)
        .chain(report.refunds.iter().map(|view| view.refund.dated_at()));
    let later = dates.filter(|&date| date > report.as_of).count();
    let notes = [
        (later > 0)
            .then(|| format!("Records dated after that time are still listed, and counted in the totals: {later}.")),
        (report.as_of > crate::clock::now() + std::time::Duration::from_secs(86_400))
            .then(|| "That time is in the future; check the dates.".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}

struct Records {
    orders: Vec<Order>,
    refunds: Vec<Refund>,
    wallets: Vec<Wallet>,
}

impl Reconcile {
    pub async fn run(self) -> Result<bool> {
        let mut config = self.settings.load()?;
        config.watch.extend(&self.watch);
        config.policy.adopt = self.adopt.or(config.policy.adopt);
        ensure!(self.adopt.is_none() || !config.watch.is_empty(), "--adopt needs your address: give it with --watch");
        ensure!(
            self.orders.is_some() || (config.policy.adopt.is_some() && !self.transfers.is_empty()),
            "give your orders with --orders FILE; or, to make orders from the payments themselves, give --transfers FILE \
             --watch YOUR_ADDRESS --adopt sales"
        );
        let mut reader = self.conventions.reader(&config, self.trust_symbols)?;
        let (records, files) = self.conventions.read(&mut reader, |reader| self.read(reader))?;

        let (directory, dormant_after) = (Directory::new(&records.wallets), config.policy.wallets.dormant_after);
        let customers = report::CustomerSettings { directory, dormant_after };
        let mut report = match files {
            Some(files) => self.against_files(&config, records, files)?,
            None => self.against_node(&config, records).await?,
        };
        report.notes.extend(notes_on_dates(&report).into_iter().chain(reader.into_notes()));
        if matches!(self.format, Format::Csv) {
            report.notes.iter().for_each(|note| eprintln!("note: {note}"));
        }
        let is_well = self.fail_on.is_none_or(|least| report.alerts.iter().all(|alert| alert.severity < least));
        let written = report::write(&report, &customers, self.format, &mut std::io::stdout().lock());
        // The process is about to end, which frees a large report far sooner than its destructors would.
        std::mem::forget(report);
        match written {
            // The reader has all that it wanted, as with `| head`.
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(is_well),
        }
    }

    fn read(&self, reader: &mut Reader) -> Result<(Records, Option<TransferFiles>)> {
        let orders = self.orders.as_ref().map(|path| reader.orders(path)).transpose()?.unwrap_or_default();
        let refunds = self.refunds.as_ref().map(|path| reader.refunds(path, &orders)).transpose()?.unwrap_or_default();
        let wallets = self.wallets.as_ref().map(|path| reader.wallets(path)).transpose()?.unwrap_or_default();
        let claims =
            orders.iter().filter_map(|order| order.tx_hash).chain(refunds.iter().filter_map(|refund| refund.tx_hash));
        let files = (!self.transfers.is_empty()).then(|| reader.transfers(&self.transfers, &claims.collect()));
        Ok((Records { orders, refunds, wallets }, files.transpose()?))
    }

    fn against_files(
        &self,
        config: &Config,
        Records { orders, refunds, wallets }: Records,
        mut files: TransferFiles,
    ) -> Result<Report> {
        let mut notes =
            vec!["Every transfer in the files counts as final, and the files as the whole history.".to_owned()];
        let as_of = match (self.as_of, files.newest) {
            (Some(as_of), _) => as_of,
            (None, Some(newest)) => {
                notes.push("The books are as of just after the newest transfer; --as-of sets another time.".to_owned());
                newest + config.policy.grace
            }
            (None, None) => bail!(
                "the transfer files hold no transfer of a followed token; check the export's address and dates, or, if \
                 nothing has moved, give the time of the books with --as-of"
            ),
        };
        let count = files.transfers.len();
        files.transfers.retain(|transfer| transfer.timestamp <= as_of);
        if files.transfers.len() < count {
            notes.push(format!("Transfers after {} were ignored: {}.", as_of.minute(), count - files.transfers.len()));
        }

        let receipts = files.claimed.iter().filter(|claimed| claimed.timestamp <= Some(as_of)).map(|claimed| {
            let timestamp = claimed.timestamp.unwrap_or(as_of);
            (claimed.tx_hash, Receipt::Mined { block_number: None, timestamp, reverted: claimed.reverted })
        });
        let (clock, start_block) = (Some(as_of), config.chain.start_block);
        let evidence =
            Evidence { is_complete: true, clock, start_block, receipts: receipts.collect(), ..Evidence::default() };
        let parties = Parties::new(&config.watch, wallets, &orders, &refunds);
        let is_absent = |address: &&Address| files.transfers.iter().all(|one| ![one.from, one.to].contains(address));
        notes.extend(
            self.watch
                .iter()
                .filter(is_absent)
                .map(|address| format!("No transfer in the files is from or to {address}.")),
        );
        let mut facts = AllFacts {
            orders,
            refunds,
            transfers: files.transfers,
            decisions: Vec::new(),
            write_offs: Default::default(),
            classes: Default::default(),
            parties,
            evidence,
        };
        // The daemon tells a tiny payment from a poisoner's dust by its signature, which an export does not show.
        let (mut policy, least) = (config.policy, config.policy.unmatched_min);
        if policy.adopt == Some(Side::Sale) {
            policy.unmatched_min = Amount::ZERO;
        }
        facts.adopt(&policy);
        let is_tiny = |order: &&Order| order.adopted && order.side == Side::Sale && order.amount < least;
        if let count @ 1.. = facts.orders.iter().filter(is_tiny).count() {
            notes.push(format!(
                "Payments below {least} are counted as sales, though some may be dust that nobody ordered: {count}."
            ));
        }
        Ok(Report { notes, ..matching::reconcile(facts, &policy) })
    }

    async fn against_node(&self, config: &Config, Records { orders, refunds, wallets }: Records) -> Result<Report> {
        let snapshot = read_once(config, orders, refunds, wallets, self.as_of).await?;
        let (first, last) = (snapshot.evidence.start_block.unwrap_or(0), snapshot.evidence.final_block.unwrap_or(0));
        let mut facts = snapshot.into_facts(&config.watch);
        // A file does not say when it named an address, and the time of this run says nothing of that.
        facts.parties.nominations = Default::default();
        let mut report = matching::reconcile(facts, &config.policy);
        report.notes.push(format!(
            "The books end at block {last}, which is final. Money with no record is reported from block {first}."
        ));
        let histories = report
            .orders
            .iter()
            .map(|view| view.book.history)
            .chain(report.refunds.iter().map(|view| view.book.history));
        let unknown = histories.filter(|history| *history != History::Scanned).count();
        if unknown > 0 {
            report.notes.push(format!(
                "No node serves the history of {unknown} records, so none of them is called unpaid or missing."
            ));
        }
        Ok(report)
    }
}
