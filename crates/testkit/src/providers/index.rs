//! An address's transfers, as Alchemy's Transfers API and an Etherscan-style `tokentx` list them.

use std::collections::HashMap;

use alloy_primitives::{Address, U256, hex, keccak256};
use serde_json::{Value, json};

use super::{Backend, number};

const LARGEST_PAGE: usize = 1_000;

struct Row {
    block: u64,
    tx_hash: String,
    token: Address,
    from: Address,
    to: Address,
    units: U256,
}

/// In chain order, or the reverse.
fn rows(backend: Backend<'_>, first: u64, last: u64, is_descending: bool) -> Vec<Row> {
    let signature = keccak256("Transfer(address,address,uint256)").0;
    let blocks = first..=last.min(backend.indexed);
    let mut rows = Vec::new();
    for (block, tx) in backend.chain.transactions().filter(|(block, tx)| blocks.contains(block) && !tx.reverted) {
        for event in tx.logs.iter().filter(|event| event.topics.len() == 3 && event.topics[0] == signature) {
            let [from, to] = [1, 2].map(|topic| Address::from_word(event.topics[topic].into()));
            let (tx_hash, units) = (hex::encode_prefixed(tx.hash), U256::from_be_slice(&event.data));
            rows.push(Row { block, tx_hash, token: event.address.into(), from, to, units });
        }
    }
    if is_descending {
        rows.reverse();
    }
    rows
}

fn lower_case(address: Address) -> String {
    hex::encode_prefixed(address)
}

pub fn asset_transfers(backend: Backend<'_>, filter: &Value) -> Value {
    assert_eq!(filter["category"], json!(["erc20"]), "a category is required");
    let is = |wanted: &Value, address: Address| wanted.as_str().is_none_or(|text| text.parse() == Ok(address));
    let (first, last) = (number(&filter["fromBlock"]).unwrap_or(0), number(&filter["toBlock"]).unwrap_or(u64::MAX));
    let mut rows = rows(backend, first, last, filter["order"] == "desc");
    rows.retain(|row| {
        is(&filter["fromAddress"], row.from)
            && is(&filter["toAddress"], row.to)
            && filter["contractAddresses"]
                .as_array()
                .is_none_or(|tokens| tokens.iter().any(|token| is(token, row.token)))
            && !row.units.is_zero()
    });
    let most = number(&filter["maxCount"]).map_or(LARGEST_PAGE, |most| LARGEST_PAGE.min(most as usize));
    let transfers = rows.iter().take(most).map(|row| {
        json!({
            "blockNum": format!("{:#x}", row.block), "hash": row.tx_hash, "category": "erc20",
            "from": lower_case(row.from), "to": lower_case(row.to), "value": row.units.saturating_to::<u64>() as f64 / 1e6,
            "rawContract": {"value": format!("{:#x}", row.units), "address": lower_case(row.token), "decimal": "0x6"},
        })
    });
    let mut page = json!({"transfers": Value::from_iter(transfers)});
    if rows.len() > most {
        page["pageKey"] = json!("00000000-0000-4000-8000-000000000000");
    }
    page
}

pub fn tokentx(backend: Backend<'_>, query: &HashMap<String, String>) -> Value {
    let get = |name: &str| query.get(name).map(String::as_str);
    let failure = |cause: &str| json!({"status": "0", "message": "NOTOK", "result": cause});
    let Some(address) = get("address").and_then(|text| text.parse::<Address>().ok()) else {
        return failure("Error! Invalid address format");
    };
    match (get("module"), get("action"), get("chainid"), get("apikey")) {
        (_, _, _, None | Some("wrong")) => return failure("Invalid API Key"),
        (Some("account"), Some("tokentx"), Some("8453"), _) => {}
        _ => return failure("Error! Missing Or invalid Action name"),
    }
    let count = |name, default| get(name).and_then(|text| text.parse().ok()).unwrap_or(default);
    let mut rows = rows(backend, count("startblock", 0), count("endblock", u64::MAX), get("sort") != Some("asc"));
    let token = get("contractaddress").and_then(|text| text.parse::<Address>().ok());
    rows.retain(|row| [row.from, row.to].contains(&address) && token.is_none_or(|token| token == row.token));
    let listed = rows.iter().take(LARGEST_PAGE.min(count("offset", u64::MAX) as usize)).map(|row| {
        json!({
            "blockNumber": row.block.to_string(), "hash": row.tx_hash, "contractAddress": lower_case(row.token),
            "from": lower_case(row.from), "to": lower_case(row.to), "value": row.units.to_string(),
            "timeStamp": (backend.chain.time_ms(row.block) / 1000).to_string(), "tokenDecimal": "6",
        })
    });
    match rows.is_empty() {
        true => json!({"status": "0", "message": "No token transfers found", "result": []}),
        false => json!({"status": "1", "message": "OK", "result": Value::from_iter(listed)}),
    }
}
