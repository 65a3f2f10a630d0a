//! Logs, receipts, transactions and blocks, as Base's nodes write them.

use alloy_primitives::{Bloom, BloomInput, hex};
use serde_json::{Value, json};

use super::chain::{Chain, Name, Party, SLOTS_PER_BLOCK, Transfer, milliseconds_of};

pub(super) const USDC: &str = "0x833589fcd6edb6e08f4c7c32d4f71b54bda02913";
const TRANSFER: &str = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
const AUTHORIZATION_USED: &str = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5";
const FACILITATOR: Party = Party(1 << 45);
const GAS: u64 = 86_000;

/// A transaction's two logs, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    AuthorizationUsed,
    Transfer,
}

pub const EVENTS: [Event; 2] = [Event::AuthorizationUsed, Event::Transfer];

impl Event {
    pub fn signature(self) -> &'static str {
        match self {
            Self::AuthorizationUsed => AUTHORIZATION_USED,
            Self::Transfer => TRANSFER,
        }
    }
}

pub fn quantity(number: u64) -> String {
    format!("{number:#x}")
}

fn hash(name: Name, number: u64) -> String {
    hex::encode_prefixed(name.of::<32>(number))
}

fn word(bytes: &[u8]) -> [u8; 32] {
    let mut word = [0; 32];
    word[32 - bytes.len()..].copy_from_slice(bytes);
    word
}

fn bloom(transfers: impl Iterator<Item = Transfer>) -> String {
    let mut bloom = Bloom::ZERO;
    for transfer in transfers {
        for event in transfer.events() {
            for constant in [USDC, event.signature()] {
                bloom.accrue(BloomInput::Raw(&hex::decode(constant).expect("it is hex")));
            }
            transfer.topics(event).iter().for_each(|topic| bloom.accrue(BloomInput::Raw(topic)));
        }
    }
    hex::encode_prefixed(bloom)
}

impl Transfer {
    pub fn block(self) -> u64 {
        self.slot / SLOTS_PER_BLOCK
    }

    fn index(self) -> u64 {
        self.slot % SLOTS_PER_BLOCK
    }

    pub fn tx_hash(self) -> String {
        hash(Name::Transaction, self.slot)
    }

    pub fn nonce(self) -> String {
        hash(Name::Nonce, self.slot)
    }

    pub fn log_index(self, event: Event) -> u64 {
        2 * self.index() + event as u64
    }

    pub fn emits(self, event: Event) -> bool {
        self.is_authorized || event == Event::Transfer
    }

    fn events(self) -> impl Iterator<Item = Event> {
        EVENTS.into_iter().filter(move |&event| self.emits(event))
    }

    /// Those after the signature.
    pub fn topics(self, event: Event) -> [[u8; 32]; 2] {
        let second = match event {
            Event::AuthorizationUsed => Name::Nonce.of(self.slot),
            Event::Transfer => word(&self.to.address()),
        };
        [word(&self.from.address()), second]
    }

    /// Nearly all of the node's work is here, so it writes text straight out.
    pub fn write_log(self, event: Event, out: &mut String) {
        let mut buffer = hex::Buffer::<32, true>::new();
        let [first, second] = self.topics(event);
        out.extend([r#"{"address":""#, USDC, r#"","topics":[""#, event.signature()]);
        out.extend([r#"",""#, buffer.format(&first)]);
        out.extend([r#"",""#, buffer.format(&second)]);
        let data = if event == Event::Transfer { buffer.format(&word(&self.units.to_be_bytes())) } else { "0x" };
        out.extend([r#""],"data":""#, data]);
        out.extend([r#"","blockHash":""#, buffer.format(&Name::Block.of(self.block()))]);
        out.extend([r#"","transactionHash":""#, buffer.format(&Name::Transaction.of(self.slot))]);
        for (key, number) in [
            (r#"","blockNumber":"0x"#, self.block()),
            (r#"","blockTimestamp":"0x"#, milliseconds_of(self.block()) / 1_000),
            (r#"","transactionIndex":"0x"#, self.index()),
            (r#"","logIndex":"0x"#, self.log_index(event)),
        ] {
            let leading_zeros = (number | 1).leading_zeros() as usize / 4;
            out.extend([key, &hex::Buffer::<8>::new().format(&number.to_be_bytes())[leading_zeros..]]);
        }
        out.push_str(r#"","removed":false}"#);
    }

    /// What a transaction and its receipt have in common, and `rest`.
    fn placed(self, mut rest: Value) -> Value {
        rest["blockHash"] = hash(Name::Block, self.block()).into();
        rest["blockNumber"] = quantity(self.block()).into();
        rest["transactionIndex"] = quantity(self.index()).into();
        rest["from"] = if self.is_authorized { FACILITATOR } else { self.from }.to_string().into();
        rest["to"] = USDC.into();
        rest["type"] = "0x2".into();
        rest
    }

    pub fn transaction(self) -> Value {
        let ([from, to], nonce) = (self.topics(Event::Transfer), Name::Nonce.of(self.slot));
        let signature = hash(Name::Nonce, self.slot);
        let arguments =
            [from, to, word(&self.units.to_be_bytes()), [0; 32], [0xff; 32], nonce, word(&[27]), nonce, nonce];
        let input = match self.is_authorized {
            true => format!("0xe3ee160e{}", hex::encode(arguments.as_flattened())),
            false => format!("0xa9059cbb{}", hex::encode(arguments[1..3].as_flattened())),
        };
        self.placed(json!({
            "hash": self.tx_hash(), "nonce": quantity(self.slot % (1 << 30)), "chainId": "0x2105",
            "input": input, "value": "0x0",
            "gas": quantity(GAS), "gasPrice": "0x1", "maxFeePerGas": "0x1", "maxPriorityFeePerGas": "0x0",
            "accessList": [], "v": "0x0", "yParity": "0x0", "r": signature, "s": signature,
        }))
    }

    pub fn receipt(self) -> Value {
        let logs = self.events().map(|event| {
            let mut text = String::new();
            self.write_log(event, &mut text);
            serde_json::from_str::<Value>(&text).expect("a log is JSON")
        });
        self.placed(json!({
            "transactionHash": self.tx_hash(), "status": "0x1", "contractAddress": null,
            "gasUsed": quantity(GAS), "cumulativeGasUsed": quantity(GAS * (self.index() + 1)),
            "effectiveGasPrice": "0x1", "logs": logs.collect::<Value>(), "logsBloom": bloom([self].into_iter()),
        }))
    }
}

impl Chain {
    pub fn block(&self, number: u64, with_transactions: bool) -> Value {
        let entry = |transfer: Transfer| match with_transactions {
            true => transfer.transaction(),
            false => transfer.tx_hash().into(),
        };
        let (own, milliseconds) = (hash(Name::Block, number), milliseconds_of(number));
        json!({
            "number": quantity(number), "hash": own, "parentHash": hash(Name::Block, number.wrapping_sub(1)),
            "timestamp": quantity(milliseconds / 1_000), "timestampMs": quantity(milliseconds),
            "logsBloom": bloom(self.transfers_in(number)), "miner": FACILITATOR.to_string(),
            "stateRoot": own, "transactionsRoot": own, "receiptsRoot": own, "mixHash": own, "sha3Uncles": own,
            "gasUsed": quantity(GAS * SLOTS_PER_BLOCK), "gasLimit": "0x2faf080", "baseFeePerGas": "0x1",
            "difficulty": "0x0", "nonce": "0x0000000000000000", "extraData": "0x", "size": "0x2400", "uncles": [],
            "transactions": self.transfers_in(number).map(entry).collect::<Value>(),
        })
    }
}
