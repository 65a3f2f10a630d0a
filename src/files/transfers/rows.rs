//! Transfers that come one to a row: in settlewatch's own columns, or in an explorer's.

use super::claims::Claims;
use super::has_failed;
use crate::domain::{Address, Asset, FieldError, Fields, Movement, Network, Transfer, quote, required};
use crate::files::Row;
use crate::files::columns::{Origin, same_name};

const MAX_TOKENS_IN_NOTE: usize = 3;

/// `None` if the row moves no money in a followed token.
pub(super) fn read(
    row: &Row,
    network: &Network,
    claims: &mut Claims,
    passed_over: &mut PassedOver,
) -> Result<Option<Transfer>, FieldError> {
    let token_field = if row.origin() == Origin::Own { "asset" } else { "contract" };
    let Some(asset) = followed_asset(row, network)? else {
        // Anyone can put any token in a wallet, so nothing else in its row may stop the run.
        if let Ok(Some(tx_hash)) = row.parsed("tx_hash") {
            claims.seen_at(tx_hash, row.time("timestamp").unwrap_or(None), has_failed(row).unwrap_or(false));
        }
        passed_over.other_token(&row.text(token_field)?.unwrap_or_default());
        return Ok(None);
    };
    let tx_hash = required("tx_hash", |name| row.parsed(name))?;
    let timestamp = required("timestamp", |name| row.time(name))?;
    let failed = has_failed(row)?;
    claims.seen_at(tx_hash, Some(timestamp), failed);
    if failed {
        passed_over.failed_rows += 1;
        return Ok(None);
    }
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
    Ok(movement.moves_money().then_some(transfer))
}

fn followed_asset(row: &Row, network: &Network) -> Result<Option<Asset>, FieldError> {
    if row.origin() != Origin::Own {
        return Ok(network.asset_at(required("contract", |name| row.parsed(name))?));
    }
    // A mistyped address or symbol is an error, not another token.
    let asset = row.read("asset", |text| match network.asset(text) {
        Ok(asset) => Ok(Some(asset)),
        Err(_) if text.starts_with("0x") => text.parse::<Address>().map(|_| None),
        Err(cause) if network.tokens.iter().any(|(asset, _)| same_name(asset.name(), text)) => Err(cause),
        Err(_) => Ok(None),
    })?;
    Ok(asset.unwrap_or(Some(Asset::Usdc)))
}

/// The rows of one file that do not count.
#[derive(Default)]
pub(super) struct PassedOver {
    failed_rows: usize,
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
        notes
    }
}
