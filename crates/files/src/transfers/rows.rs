//! Transfers that come one to a row: in settlewatch's own columns, or in an explorer's.

use settlewatch_core::domain::{
    Address, Asset, FieldError, Fields, Movement, Network, Timestamp, Transfer, quote, required,
};

use super::claims::Claims;
use super::status::{Status, denies_success};
use crate::Row;
use crate::columns::{Origin, same_name};
use crate::times::Moment;
use crate::token_columns::TokenColumns;

const MAX_TOKENS_IN_NOTE: usize = 3;

pub(super) struct Sighted {
    pub transfer: Transfer,
    pub time_is_scheduled: bool,
}

/// `None` if the row moves no money in a followed token.
pub(super) fn read(
    row: &Row,
    network: &Network,
    claims: &mut Claims,
    passed_over: &mut PassedOver,
    token_columns: &mut TokenColumns,
) -> Result<Option<Sighted>, FieldError> {
    let token_field = if row.origin() == Origin::Own { "asset" } else { "contract" };
    let Some(asset) = followed_asset(row, network)? else {
        // Anyone can put any token in a wallet, so nothing else in its row may stop the run.
        answer_claim(row, Status::of(row).unwrap_or(Status::Succeeded), network, claims);
        passed_over.other_token(&row.text(token_field)?.unwrap_or_default());
        return Ok(None);
    };
    let status = Status::of(row)?;
    if status != Status::Succeeded {
        answer_claim(row, status, network, claims);
        passed_over.failed_rows += usize::from(status == Status::Failed);
        passed_over.unmined_rows += usize::from(status == Status::Unmined);
        return Ok(None);
    }
    if row.cells.statuses().next().is_none() {
        row.check_no_stray_status(denies_success)?;
    }
    if row.text(token_field)?.is_none() {
        token_columns.check(row, asset, network, "rename that to asset")?;
    }
    let tx_hash = required("tx_hash", |name| row.parsed(name))?;
    let (timestamp, time_is_scheduled) = time_of(row, network)?;
    claims.seen_at(tx_hash, Some(timestamp), false);
    let movement = Movement {
        tx_hash,
        asset,
        from: required("from", |name| row.parsed(name))?,
        to: required("to", |name| row.parsed(name))?,
        amount: required("amount", |name| row.amount(name))?,
    };
    row.check_currency(asset)?;
    let transfer = Transfer {
        log_index: row.count("log_index")?,
        block_number: row.count("block_number")?,
        nonce: row.parsed("nonce")?,
        ..movement.at(0, timestamp)
    };
    Ok(movement.moves_money().then_some(Sighted { transfer, time_is_scheduled }))
}

/// For a row that moves nothing, which may well lack its hash or its time.
fn answer_claim(row: &Row, status: Status, network: &Network, claims: &mut Claims) {
    if status != Status::Unmined
        && let Ok(Some(tx_hash)) = row.parsed("tx_hash")
    {
        let timestamp = time_of(row, network).map(|(time, _)| time).ok().or_else(|| row.time("timestamp").ok()?);
        claims.seen_at(tx_hash, timestamp, status == Status::Failed);
    }
}

/// The time, and whether the block schedule gave it. Midnight would put a payment before its order.
fn time_of(row: &Row, network: &Network) -> Result<(Timestamp, bool), FieldError> {
    let day = match required("timestamp", |name| row.moment(name))? {
        Moment::At(time) => return Ok((time, false)),
        Moment::During(day) => day,
    };
    let remedy = match row.count("block_number")?.map(|block| (block, network.scheduled_time(block))) {
        Some((_, Some(time))) if day.contains(&time) => return Ok((time, true)),
        Some((block, Some(time))) => {
            format!("block {block} is of another day, {}; give the time, or check --time-zone", time.minute())
        }
        Some((block, None)) => format!("block {block} is beyond any block of the chain; give the time"),
        None => "matching needs to know what came first; give the time, or a block_number".to_owned(),
    };
    let date = quote(&row.text("timestamp")?.unwrap_or_default());
    Err(FieldError::new("timestamp", format!("{date} is a date with no time, and {remedy}")))
}

fn followed_asset(row: &Row, network: &Network) -> Result<Option<Asset>, FieldError> {
    if row.origin() != Origin::Own {
        return Ok(network.asset_at(required("contract", |name| row.parsed(name))?));
    }
    // A mistyped address or symbol is an error, not another token.
    let asset = row.read("asset", |text| match network.asset(text) {
        Ok(asset) => Ok(Some(asset)),
        Err(_) if text.starts_with("0x") => text.parse::<Address>().map(|_| None),
        Err(_) if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Err(format!(
            "{} is not plain ASCII, so it may be a followed token in other letters; retype it, or give its address",
            quote(text)
        )),
        Err(cause) if network.tokens.iter().any(|(asset, _)| same_name(asset.name(), text)) => Err(cause),
        Err(_) => Ok(None),
    })?;
    Ok(asset.unwrap_or(Some(Asset::Usdc)))
}

/// The rows of one file that do not count.
#[derive(Default)]
pub(super) struct PassedOver {
    failed_rows: usize,
    unmined_rows: usize,
    other_token_rows: usize,
    other_tokens: Vec<String>,
}

impl PassedOver {
    fn other_token(&mut self, name: &str) {
        self.other_token_rows += 1;
        if self.other_tokens.len() < MAX_TOKENS_IN_NOTE && !self.other_tokens.contains(&quote(name)) {
            self.other_tokens.push(quote(name));
        }
    }

    pub fn into_notes(self, network: &Network) -> Vec<String> {
        let mut notes = Vec::new();
        if self.other_token_rows > 0 {
            let (chain, rows, tokens) = (network.name, self.other_token_rows, self.other_tokens.join(", "));
            notes
                .push(format!("rows ignored because their token is not followed on {chain}: {rows}, such as {tokens}"));
        }
        if self.failed_rows > 0 {
            notes.push(format!("rows ignored because their transaction failed: {}", self.failed_rows));
        }
        if self.unmined_rows > 0 {
            notes.push(format!(
                "rows ignored because their transaction is pending or was given up: {}",
                self.unmined_rows
            ));
        }
        notes
    }
}
