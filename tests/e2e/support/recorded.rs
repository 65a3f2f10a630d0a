//! A node that serves recorded Base receipts and headers word for word, and makes up the blocks between.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use settlewatch_devchain::{Chain, Event, Tx};

use super::records::{bytes, hex, quantity};
use super::runtime::Server;

/// The recordings date from when Base made a block every two seconds.
const GENESIS_SECONDS: u64 = 1_686_789_347;

pub struct RecordedNode {
    pub server: Server,
    pub first_recorded_block: u64,
    pub head: u64,
}

/// The built-in chain finds what a request asks for; the recordings then take the place of its answers.
struct Recordings {
    chain: Chain,
    receipts: HashMap<Value, Value>,
    headers: HashMap<Value, Value>,
    real_hashes: HashMap<Value, Value>,
    made_up_hashes: HashMap<Value, Value>,
}

impl RecordedNode {
    /// Serves the files in `folder` on a chain that ends just after `until_ms`.
    pub fn start(folder: &Path, until_ms: u64) -> Self {
        let lines = |name| -> Vec<Value> {
            let text = std::fs::read_to_string(folder.join(name)).unwrap();
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
        };
        let receipts: Vec<_> = lines("receipts.jsonl").iter_mut().map(|answer| answer["result"].take()).collect();
        let headers = lines("headers.jsonl");

        let head = (until_ms / 1000 - GENESIS_SECONDS) / 2 + 1;
        let mut chain = Chain::new(0, GENESIS_SECONDS * 1000);
        chain.mine_to(head, (GENESIS_SECONDS + 2 * head) * 1000);
        let mut real_hashes = HashMap::<Value, Value>::new();
        for receipt in receipts.iter().filter(|receipt| quantity(&receipt["blockNumber"]) <= head) {
            let block = quantity(&receipt["blockNumber"]);
            chain.place(block, transaction(receipt));
            let earlier = real_hashes.insert(hex(chain.hash(block)).into(), receipt["blockHash"].clone());
            assert_eq!(earlier, None, "logs are found by their place in the block, so a block takes one receipt");
        }
        for header in &headers {
            real_hashes.insert(hex(chain.hash(quantity(&header["number"]) - 1)).into(), header["parentHash"].clone());
        }

        let first_recorded_block = chain.transactions().next().unwrap().0;
        let by = |field: &str, items: Vec<Value>| items.into_iter().map(|item| (item[field].clone(), item)).collect();
        let recordings = Arc::new(Recordings {
            chain,
            receipts: by("transactionHash", receipts),
            headers: by("number", headers),
            made_up_hashes: real_hashes.iter().map(|(made_up, real)| (real.clone(), made_up.clone())).collect(),
            real_hashes,
        });
        let server =
            Server::spawn(|listener| settlewatch_devchain::serve(listener, move |request| recordings.answer(request)));
        Self { server, first_recorded_block, head }
    }
}

fn transaction(receipt: &Value) -> Tx {
    let event = |log: &Value| Event {
        address: bytes(&log["address"]),
        topics: log["topics"].as_array().unwrap().iter().map(bytes).collect(),
        data: alloy_primitives::hex::decode(log["data"].as_str().unwrap()).unwrap(),
    };
    Tx {
        hash: bytes(&receipt["transactionHash"]),
        reverted: receipt["status"] != "0x1",
        logs: receipt["logs"].as_array().unwrap().iter().map(event).collect(),
    }
}

impl Recordings {
    fn answer(&self, request: &Value) -> Value {
        let mut request = request.clone();
        substitute(&mut request, &|part| self.made_up_hashes.get(part));
        let mut answer = self.chain.answer(&request);
        substitute(&mut answer, &|part| self.recording_of(part));
        answer
    }

    fn recording_of(&self, part: &Value) -> Option<&Value> {
        if part.is_string() {
            return self.real_hashes.get(part);
        }
        if let Some(number) = part.get("number") {
            return self.headers.get(number);
        }
        let receipt = &self.receipts[part.get("transactionHash")?];
        Some(part.get("logIndex").map_or(receipt, |index| &receipt["logs"][quantity(index) as usize]))
    }
}

/// Replaces the outermost parts of `value` for which there is a replacement.
fn substitute<'a>(value: &mut Value, replacement: &impl Fn(&Value) -> Option<&'a Value>) {
    match (replacement(value), value) {
        (Some(new), value) => *value = new.clone(),
        (None, Value::Array(items)) => items.iter_mut().for_each(|item| substitute(item, replacement)),
        (None, Value::Object(fields)) => fields.values_mut().for_each(|field| substitute(field, replacement)),
        (None, _) => {}
    }
}
