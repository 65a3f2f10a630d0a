//! The JSON-RPC methods that settlewatch and other indexers call.

use alloy_primitives::hex;
use serde_json::{Value, json};

use super::chain::{Chain, Name, Party, SLOTS_PER_BLOCK, Transfer, slots_of};
use super::objects::{EVENTS, Event, USDC, quantity};

/// How far `safe` and `finalized` trail the head: two minutes.
const SAFE_LAG: u64 = 600;
/// A range may be of any length, but an answer may not.
const MOST_LOGS: usize = 50_000;
const BALANCE_OF: &str = "0x70a08231";

type Outcome<T> = Result<T, &'static str>;

/// One position of a filter, as a list. Empty means anything.
fn choices(position: &Value) -> Vec<&str> {
    let list = position.as_array().map_or(std::slice::from_ref(position), Vec::as_slice);
    list.iter().filter_map(Value::as_str).collect()
}

fn allows(position: &Value, text: &str) -> bool {
    let choices = choices(position);
    choices.is_empty() || choices.iter().any(|choice| choice.eq_ignore_ascii_case(text))
}

fn write_list<T>(items: impl IntoIterator<Item = T>, out: &mut String, write: impl Fn(T, &mut String)) {
    out.push('[');
    for (index, item) in items.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        write(item, out);
    }
    out.push(']');
}

impl Chain {
    pub fn answer(&self, request: &Value) -> String {
        let mut out = String::new();
        match request.as_array() {
            Some(calls) => write_list(calls, &mut out, |call, out| self.answer_call(call, out)),
            None => self.answer_call(request, &mut out),
        }
        out
    }

    fn answer_call(&self, call: &Value, out: &mut String) {
        out.push_str(&format!(r#"{{"jsonrpc":"2.0","id":{},"#, call["id"]));
        let written = match call["method"].as_str().unwrap_or_default() {
            "eth_getLogs" => self.logs(&call["params"][0]).map(|logs| {
                out.reserve(700 * logs.len());
                out.push_str(r#""result":"#);
                write_list(logs, out, |(transfer, event), out| transfer.write_log(event, out));
            }),
            method => self.result(method, &call["params"]).map(|result| out.push_str(&format!(r#""result":{result}"#))),
        };
        if let Err(message) = written {
            out.push_str(&format!(r#""error":{{"code":-32000,"message":"{message}"}}"#));
        }
        out.push('}');
    }

    fn result(&self, method: &str, params: &Value) -> Outcome<Value> {
        let transaction = || {
            let slot = Name::Transaction.number_in::<32>(params[0].as_str()?)?;
            (slot / SLOTS_PER_BLOCK <= self.head()).then(|| self.transfer_at(slot))?
        };
        Ok(match method {
            "eth_chainId" => json!("0x2105"),
            "eth_blockNumber" => json!(quantity(self.head())),
            "eth_getBlockByNumber" | "eth_getBlockByHash" => {
                self.number(&params[0]).map(|block| self.block(block, params[1] == true)).into()
            }
            "eth_getBlockReceipts" => {
                let receipts = |block| self.transfers_in(block).map(Transfer::receipt).collect::<Value>();
                self.number(&params[0]).map(receipts).into()
            }
            "eth_getTransactionReceipt" => transaction().map(Transfer::receipt).into(),
            "eth_getTransactionByHash" => transaction().map(Transfer::transaction).into(),
            "eth_getCode" => json!(if allows(&params[0], USDC) { "0xfe" } else { "0x" }),
            "eth_call" => {
                let block = self.number(&params[1]).ok_or("header not found")?;
                let holder = params[0]["data"].as_str().and_then(|data| Party::read(data.strip_prefix(BALANCE_OF)?));
                // Zero also says that nobody is blacklisted.
                let holder = holder.filter(|_| allows(&params[0]["to"], USDC));
                json!(format!("0x{:064x}", holder.map_or(0, |holder| self.balance(holder, block))))
            }
            _ => return Err("the method does not exist"),
        })
    }

    /// The block that a tag, number or hash names, if the chain has it yet.
    fn number(&self, name: &Value) -> Option<u64> {
        let number = match name.as_str().unwrap_or("latest") {
            "latest" => self.head(),
            "safe" | "finalized" => self.head() - SAFE_LAG,
            hash if hash.len() == 66 => Name::Block.number_in::<32>(hash)?,
            number => u64::from_str_radix(number.strip_prefix("0x")?, 16).ok()?,
        };
        (number <= self.head()).then_some(number)
    }

    fn logs(&self, filter: &Value) -> Outcome<Vec<(Transfer, Event)>> {
        let bound = |key| self.number(filter.get("blockHash").unwrap_or(&filter[key])).ok_or("unknown block");
        let (slots, topics) = (slots_of(bound("fromBlock")?, bound("toBlock")?), &filter["topics"]);
        let is_wanted = |event: &Event| allows(&filter["address"], USDC) && allows(&topics[0], event.signature());
        let events: Vec<Event> = EVENTS.into_iter().filter(is_wanted).collect();
        let (senders, receivers) = (choices(&topics[1]), choices(&topics[2]));
        let parties = |topics: &[&str]| topics.iter().filter_map(|topic| Party::read(topic)).collect::<Vec<_>>();

        let candidates: Box<dyn Iterator<Item = Transfer>> = match (senders.is_empty(), receivers.is_empty()) {
            _ if events.is_empty() => return Ok(Vec::new()),
            (false, _) => Box::new(parties(&senders).into_iter().flat_map(|from| self.sent_by(from, slots.clone()))),
            (_, false) => Box::new(parties(&receivers).into_iter().flat_map(|to| self.received_by(to, slots.clone()))),
            _ => Box::new(self.all_in(slots.clone())),
        };
        let receivers: Vec<[u8; 32]> = receivers.iter().filter_map(|topic| hex::decode_to_array(topic).ok()).collect();
        let mut logs: Vec<_> = (candidates.flat_map(|transfer| events.iter().map(move |&event| (transfer, event))))
            .filter(|&(transfer, event)| transfer.emits(event))
            .filter(|&(transfer, event)| receivers.is_empty() || receivers.contains(&transfer.topics(event)[1]))
            .take(MOST_LOGS + 1)
            .collect();
        logs.sort_unstable_by_key(|&(transfer, event)| (transfer.slot, event));
        if logs.len() > MOST_LOGS { Err("query returned more than 50000 results") } else { Ok(logs) }
    }
}
