//! Seven short scenes. Every status and alert that is printed is read back from the API.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, BASE, Hash, Month};
use settlewatch_files::report::wrapped;

use super::history::History;
use super::stage::{Stage, sign, wallet};
use crate::links::message::Answer;

const HOUR: Duration = Duration::from_secs(3_600);

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub async fn tell(stage: &mut Stage, history: History, month: Month) -> Result<()> {
    let shop = wallet("shop");
    say!("settlewatch is following a built-in Base chain for the shop at {shop}.");
    say!("It first reads the shop's past, from the start of {month}.");
    history.record(stage).await?;
    stage.wait_for("/v1/status", |status| (status["caught_up"] == true).then_some(status)).await?;

    say!("\n1. A clean refund. An agent pays 19.99 USDC, and gets it back.");
    let agent = paid_and_approved(stage, 1, "19.99").await?;
    stage.chain.send(shop, agent, "19.99")?;
    show_refund(stage, 1, "settled").await?;

    say!("\n2. A refund to a rotated wallet. The agent moves to a new wallet, and the shop refunds the old one.");
    let agent = paid_and_approved(stage, 2, "250").await?;
    let rotation = json!({"address": agent, "status": "rotated", "effective_at": stage.chain.now(), "successor": wallet("successor")});
    stage.post("/v1/wallets", rotation).await?;
    stage.chain.send(shop, agent, "250")?;
    show_refund(stage, 2, "stranded").await?;
    show_alert(stage, 2, "refund_stale_wallet").await?;

    say!("\n3. A refund that never arrives. It is approved, nobody sends it, and two days pass.");
    paid_and_approved(stage, 3, "42.50").await?;
    stage.chain.skip(49 * HOUR);
    show_refund(stage, 3, "overdue").await?;
    show_alert(stage, 3, "refund_missing").await?;

    say!("\n4. A double payment. A retry loop pays the same order twice.");
    let agent = paid(stage, 4, "5").await?;
    stage.chain.send(agent, shop, "5")?;
    stage.chain.skip(HOUR);
    show_alert(stage, 4, "payment_duplicate").await?;

    say!("\n5. A reorg. A refund settles, and then its block leaves the chain.");
    let agent = paid_and_approved(stage, 5, "75").await?;
    let block = stage.chain.send(shop, agent, "75")?;
    show_refund(stage, 5, "settled").await?;
    stage.chain.reorg_from(block);
    show_refund(stage, 5, "pending").await?;
    show_alert(stage, 5, "match_reorged").await?;

    say!("\n6. A rotation that nobody declared. An agent pays, sweeps its wallet, and carries on from a new one.");
    let (old, new) = (stage.chain.new_wallet("agent 6"), stage.chain.new_wallet("agent 7"));
    stage.chain.send(wallet("operator"), old, "200")?;
    paid_and_approved(stage, 6, "120").await?;
    stage.chain.send(old, new, "80")?;
    paid(stage, 7, "12").await?;
    let found = stage
        .wait_for(&format!("/v1/wallets/{old}"), |wallet| (wallet["verdict"] == "at_risk").then_some(wallet))
        .await?;
    say!(
        "   Its old wallet is {}. The probable successor is {}.",
        text(&found["verdict"]),
        text(&found["probable_successor"])
    );
    let check = stage.post("/v1/refunds/check", json!({"order_id": "order-6", "refund_id": "refund-6"})).await?;
    say!("   The shop asks before it sends refund-6, and is told \"{}\":", text(&check["verdict"]));
    for reason in check["reasons"].as_array().into_iter().flatten() {
        wrapped(text(&reason["message"]), 95).into_iter().for_each(|line| say!("     {line}"));
    }

    say!("\n7. The way out. The shop sends that agent a link, and pays where it says.");
    answered_link(stage, "refund-6", "agent 6", new).await?;
    let payout = paid_out(stage, "refund-6").await?;
    show_refund(stage, 6, "settled").await?;
    let payout = stage.wait_for(&payout, |payout| (payout["status"] == "paid").then_some(payout)).await?;
    say!("   {} is {}, with nothing posted by hand.", text(&payout["id"]), text(&payout["status"]));

    let alerts = stage.get("/v1/alerts").await?;
    say!("\nThat is the story. Open alerts: {}.", alerts["data"].as_array().map_or(0, Vec::len));
    Ok(())
}

pub fn invite(stage: &Stage, month: Month) {
    let api = &stage.api;
    say!("\nThe daemon is still serving. Try these, then press Ctrl-C:");
    say!("  open {api} in a browser; {month} is ready to be closed at {api}#/books/{month}");
    say!("  curl {api}v1/alerts");
    say!("  curl {api}v1/customers?sort=lost");
    say!("  curl {api}v1/match -d '{{\"refund_id\": \"refund-2\"}}'");
    say!("  curl {api}v1/refunds/check -d '{{\"order_id\": \"order-7\"}}'");
    say!("  curl {api}metrics");
    say!("  SETTLEWATCH_URL={api} settlewatch payout create --from {} --preview", wallet("shop"));
}

/// Returns the payer.
async fn paid(stage: &mut Stage, number: u8, amount: &str) -> Result<Address> {
    let (id, agent, shop) = (format!("order-{number}"), wallet(&format!("agent {number}")), wallet("shop"));
    stage
        .post(
            "/v1/orders",
            json!({"id": id, "payer": agent, "payee": shop, "amount": amount, "created_at": stage.chain.now()}),
        )
        .await?;
    stage.chain.send(agent, shop, amount)?;
    let order =
        stage.wait_for(&format!("/v1/orders/{id}"), |order| (order["status"] == "paid").then_some(order)).await?;
    say!(
        "   {id} is {}: {} USDC, by the rule \"{}\".",
        text(&order["status"]),
        text(&order["paid"]),
        text(&order["matches"][0]["rule"])
    );
    Ok(agent)
}

async fn paid_and_approved(stage: &mut Stage, number: u8, amount: &str) -> Result<Address> {
    let agent = paid(stage, number, amount).await?;
    let (id, order_id) = (format!("refund-{number}"), format!("order-{number}"));
    stage
        .post(
            "/v1/refunds",
            json!({"id": id, "order_id": order_id, "amount": amount, "approved_at": stage.chain.now()}),
        )
        .await?;
    Ok(agent)
}

/// The payer's side of a link: it reads the refund, and signs for a new address.
async fn answered_link(stage: &Stage, refund_id: &str, signer: &str, refund_to: Address) -> Result<()> {
    let link = stage.post(&format!("/v1/refunds/{refund_id}/link"), json!({})).await?;
    let (url, nonce, expires_at) = (text(&link["url"]), Hash([7; 32]), (crate::clock::now() + HOUR).whole_second());
    let link = serde_json::from_value(stage.get(url).await?["link"].take())?;
    let signature =
        sign(signer, Answer { wallet: wallet(signer), refund_to, link, nonce, expires_at }.signing_hash(&BASE))?;
    let answer = json!({"refund_to": refund_to, "nonce": nonce, "expires_at": expires_at, "signature": signature});
    say!("   The agent signs with its old key, and names {}.", text(&stage.post(url, answer).await?["destination"]));
    Ok(())
}

/// Makes a payout, and sends its lines, as the shop's wallet would. Returns the payout's path.
async fn paid_out(stage: &mut Stage, refund_id: &str) -> Result<String> {
    let request = json!({"from": wallet("shop"), "refund_ids": [refund_id]});
    let payout = stage.post("/v1/payouts", request).await?;
    ensure!(payout["status"] == "open", "the payout held its refund: {}", payout["held"]);
    for line in payout["lines"].as_array().into_iter().flatten() {
        let (to, amount) = (text(&line["destination"]), text(&line["amount"]));
        say!("   Payout {} has a line of {amount} USDC to {to}.", text(&payout["id"]));
        stage.chain.send(wallet("shop"), to.parse().map_err(anyhow::Error::msg)?, amount)?;
    }
    say!("   The shop's own wallet signs and sends it.");
    Ok(format!("/v1/payouts/{}", text(&payout["id"])))
}

async fn show_refund(stage: &Stage, number: u8, status: &str) -> Result<()> {
    let id = format!("refund-{number}");
    let is_there = |refund: Value| (refund["status"] == status && refund["history"] == "scanned").then_some(refund);
    let refund = stage.wait_for(&format!("/v1/refunds/{id}"), is_there).await?;
    let answer = stage.post("/v1/match", json!({"refund_id": id})).await?;
    let [status, received, loss, verdict] =
        [&refund["status"], &refund["received"], &refund["loss"], &answer["verdict"]].map(text);
    say!("   {id} is {status}: received {received}, lost {loss}. A case engine is told \"{verdict}\".");
    Ok(())
}

async fn show_alert(stage: &Stage, number: u8, kind: &str) -> Result<()> {
    let alert = stage
        .wait_for(&format!("/v1/alerts?kind={kind}&order_id=order-{number}"), |list| list["data"].get(0).cloned())
        .await?;
    say!("   {} {}", text(&alert["severity"]).to_uppercase(), text(&alert["kind"]));
    wrapped(text(&alert["message"]), 95).into_iter().for_each(|line| say!("     {line}"));
    Ok(())
}
