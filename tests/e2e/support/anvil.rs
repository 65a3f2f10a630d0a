//! A real EVM node.

use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::http;
use super::process::Process;
use super::records::{HOUR, hex, quantity};
use super::runtime::eventually;

/// What EIP-7825 allows one transaction.
const MAX_GAS: u64 = 1 << 24;

pub struct Anvil {
    pub address: String,
    _process: Process,
    _old_states: TempDir,
}

/// A path among the npm packages that the tests use.
pub fn tool(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools/node_modules").join(path);
    assert!(path.exists(), "{} is missing: run scripts/test, or `npm ci` in tests/tools", path.display());
    path
}

/// The native program, since killing npm's wrapper would leave it running.
fn program() -> PathBuf {
    let os = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    tool(&format!("@foundry-rs/anvil-{os}-{arch}/bin/anvil"))
}

impl Anvil {
    /// Each transaction gets a block, a second after the last. `safe` trails by two blocks.
    pub fn start() -> Self {
        // Tests skip days ahead, and should not overtake the wall clock.
        let genesis = jiff::Timestamp::now().as_second() as u64 - 30 * 24 * HOUR;
        let old_states = TempDir::new().unwrap();
        let mut process = Process::spawn(
            Command::new(program())
                .args(["--host", "127.0.0.1", "--port", "0", "--chain-id", "8453", "--network", "optimism"])
                .args(["--slots-in-an-epoch", "2", "--timestamp", &genesis.to_string()])
                .arg("--cache-path")
                .arg(old_states.path()),
        );
        let anvil =
            Self { address: process.address_after("Listening on "), _process: process, _old_states: old_states };
        anvil.call("anvil_setBlockTimestampInterval", json!([1]));
        anvil
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let mut answer = http::send(http::request(Method::POST, &self.url()).json(&request)).success();
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    /// Mines a transaction that must succeed, and returns its receipt.
    #[track_caller]
    pub fn transact(&self, from: [u8; 20], to: [u8; 20], input: &[u8]) -> Value {
        let transaction = json!({"from": hex(from), "to": hex(to), "data": hex(input), "gas": format!("{MAX_GAS:#x}")});
        self.receipt(&self.call("eth_sendTransaction", json!([transaction])))
    }

    /// Waits for a transaction that must succeed.
    #[track_caller]
    pub fn receipt(&self, hash: &Value) -> Value {
        let receipt = eventually("a receipt", || {
            Some(self.call("eth_getTransactionReceipt", json!([hash]))).filter(Value::is_object).ok_or(hash.to_string())
        });
        assert_eq!(receipt["status"], "0x1", "{receipt}");
        receipt
    }

    pub fn head(&self) -> u64 {
        quantity(&self.call("eth_blockNumber", json!([])))
    }

    /// The head's time, in seconds.
    pub fn now(&self) -> u64 {
        quantity(&self.call("eth_getBlockByNumber", json!(["latest", false]))["timestamp"])
    }

    /// Mines one block, `seconds` later.
    pub fn pass(&self, seconds: u64) {
        self.call("evm_mine", json!([self.now() + seconds]));
    }

    /// Mines until the present head is `safe`, and returns its number.
    pub fn confirm(&self) -> u64 {
        let block = self.head();
        self.call("anvil_mine", json!([3]));
        block
    }

    /// Replaces every block from `block` on with an empty one.
    pub fn reorg_from(&self, block: u64) {
        self.call("anvil_reorg", json!([self.head() - block + 1, []]));
    }
}
