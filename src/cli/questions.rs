//! `check-refund`, `release` and `wallet`. A running daemon answers them; with none, this process does.

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, Amount, History, quote};
use settlewatch_core::health::backtest::ComebackRate;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest, CheckVerdict};

use super::client::{Api, say_entry, text};
use super::{Settings, installation};
use crate::checks::holds::{Release, ReleasedHold};
use crate::engine::Refusal;
use crate::watcher::Watcher;

#[derive(Args)]
pub struct CheckRefund {
    /// The order to refund
    order_id: String,
    /// In whole tokens [default: what is left of the refund, or of the payment]
    #[arg(long)]
    amount: Option<Amount>,
    /// Where it would go [default: where it is owed]
    #[arg(long, value_name = "ADDRESS")]
    destination: Option<Address>,
    /// The recorded refund that is about to be sent
    #[arg(long, value_name = "ID")]
    refund_id: Option<String>,
    /// With "send", reserve the amount so that no other caller is told to send it
    #[arg(long)]
    reserve: bool,
    /// Print the API's answer
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
pub struct ReleaseHold {
    /// As `check-refund --reserve` printed it
    #[arg(value_parser = reservation_id)]
    reservation_id: String,
    #[command(flatten)]
    settings: Settings,
}

fn reservation_id(text: &str) -> Result<String, &'static str> {
    let is_id = text.strip_prefix("rs_").is_some_and(|number| number.parse::<u64>().is_ok());
    is_id.then(|| text.to_owned()).ok_or("must be the id of a reservation, such as rs_12")
}

#[derive(Args)]
pub struct ShowWallet {
    address: Address,
    /// Print the API's answer
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

enum Source {
    Daemon(Api),
    Here(Watcher),
}

async fn source(settings: &Settings) -> Result<Source> {
    let (config, store) = installation::open(settings).await?;
    let Some(watcher) = installation::take_over(&config).await? else {
        return Api::of(&config, &store).await.map(Source::Daemon);
    };
    watcher.catch_up().await?;
    Ok(Source::Here(watcher))
}

impl CheckRefund {
    pub async fn run(self) -> Result<bool> {
        let Self { order_id, amount, destination, refund_id, reserve, json, settings } = self;
        anyhow::ensure!(amount.is_none_or(|amount| !amount.is_zero()), "--amount: must be more than zero");
        let request = CheckRequest { order_id, amount, destination, refund_id, reserve };
        let answer: CheckAnswer = match source(&settings).await? {
            Source::Daemon(api) => api.post("/v1/refunds/check", &request).await?,
            Source::Here(watcher) => {
                // The first asking starts any scan, and no daemon will finish it later.
                _ = watcher.check_refund(CheckRequest { reserve: false, ..request.clone() }, None).await?;
                watcher.catch_up().await?;
                watcher.check_refund(request.clone(), None).await?.map_err(|refusal| match refusal {
                    Refusal::NotFound => anyhow!("no order has the id {}", quote(&request.order_id)),
                    refusal => refusal.into(),
                })?
            }
        };
        if json {
            say!("{:#}", json!(answer));
        } else {
            let destination = answer.destination.map(|address| format!(" to {address}")).unwrap_or_default();
            say!("{}: {} {}{destination}", answer.verdict, answer.amount.grouped(), answer.asset);
            answer.reasons.iter().for_each(|reason| say_entry(&reason.code, &reason.message));
            if let Some((until, id)) = answer.reserved_until.zip(answer.reservation_id) {
                say!("  Reserved until {}, as {id}.", until.minute());
            }
        }
        Ok(answer.verdict == CheckVerdict::Send)
    }
}

impl ReleaseHold {
    pub async fn run(self) -> Result<()> {
        let (id, (config, store)) = (self.reservation_id, installation::open(&self.settings).await?);
        let released: Vec<ReleasedHold> = match installation::take_over_books(&config).await? {
            None => {
                let (api, path) = (Api::of(&config, &store).await?, format!("/v1/reservations/{id}/release"));
                serde_json::from_value(api.post::<Value>(&path, &json!({})).await?["released"].take())?
            }
            Some(engine) => (engine.run(None, Release(id.clone())).await?)
                .map_err(|_| anyhow!("no reservation that is in force has the id {}", quote(&id)))?,
        };
        released.iter().for_each(|hold| say!("Released {} of order {}.", hold.amount.grouped(), quote(&hold.order_id)));
        Ok(())
    }
}

impl ShowWallet {
    pub async fn run(self) -> Result<()> {
        let wallet = match source(&self.settings).await? {
            Source::Daemon(api) => api.get(&format!("/v1/wallets/{}", self.address)).await?,
            Source::Here(watcher) => {
                watcher.wallet_report(self.address).await?;
                watcher.catch_up().await?;
                json!(
                    watcher
                        .wallet_report(self.address)
                        .await?
                        .with_context(|| format!("no record or transfer names {}", self.address))?
                )
            }
        };
        if self.json {
            say!("{wallet:#}")
        } else {
            describe(&wallet)
        }
        Ok(())
    }
}

fn describe(wallet: &Value) {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let basis = match text(&wallet["scan"]).parse() {
        _ if wallet["declared"] == true => format!(", declared {}", text(&wallet["status"])),
        Ok(History::Scanning) => "; its history is being read".to_owned(),
        Ok(History::Unknown) => "; no node serves all of its history".to_owned(),
        _ => String::new(),
    };
    say!("{} is {}{basis}.", text(&wallet["address"]), text(&wallet["verdict"]));
    for signal in list(&wallet["signals"]) {
        say_entry(text(&signal["code"]), text(&signal["message"]));
        list(&signal["transactions"]).iter().for_each(|hash| say!("    {}", text(hash)));
    }
    if let Ok(rate) = serde_json::from_value::<ComebackRate>(wallet["comeback_rate"].clone()) {
        let ComebackRate { signal, quiet_days, wallets, came_back, within_days, as_of } = rate;
        let signal = signal.map(|code| format!(" with {code}")).unwrap_or_default();
        let message = format!(
            "Of {wallets} wallets{signal} that had been quiet for {quiet_days} d, {came_back} sent again within \
             {within_days} d, as of {}.",
            as_of.date()
        );
        say_entry(&format!("{}% came back", rate.percent()), &message);
    }
    for (field, title) in [
        ("last_sent_at", "Last sent"),
        ("probable_successor", "Probable successor, not confirmed"),
        ("refund_to", "Refund address, signed for"),
    ] {
        wallet[field].as_str().inspect(|value| say!("{title}: {value}"));
    }
    if let lineage @ [_, _, ..] = &list(&wallet["lineage"])[..] {
        say!("Lineage: {}", lineage.iter().map(text).collect::<Vec<_>>().join(" → "));
    }
    for money in list(&wallet["stranded"]) {
        let moved = match money["moved_since"].as_bool() {
            Some(true) => "The wallet has sent USDC since.",
            Some(false) => "It has not moved.",
            None => "",
        };
        let [amount, asset, order, time] =
            ["amount", "asset", "order_id", "timestamp"].map(|field| text(&money[field]));
        say!("Stranded: {amount} {asset} of order {}, on {time}. {moved}", quote(order));
    }
}
