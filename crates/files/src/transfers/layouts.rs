//! The columns of every kind of transfer file.

use super::status::is_status_column;
use crate::columns::{Contents, Layout, Origin};

pub(super) const TRANSFERS: Contents =
    Contents { plural: "transfers", layouts: &[OWN, BASESCAN, BLOCKSCOUT, TOKENTX, LOG, RECEIPT] };

const EXPLORER_REQUIRED: &[&str] = &["tx_hash", "timestamp", "from", "to", "amount", "contract"];

const OWN: Layout = Layout {
    origin: Origin::Own,
    fields: &["tx_hash", "log_index", "block_number", "timestamp", "from", "to", "amount", "asset", "nonce"],
    renamed: &[],
    required: &["tx_hash", "timestamp", "from", "to", "amount"],
    is_status: is_status_column,
};

const BASESCAN: Layout = Layout {
    origin: Origin::ExplorerTokens,
    fields: &["from", "to"],
    renamed: &[
        ("Transaction Hash", "tx_hash"),
        ("Txhash", "tx_hash"),
        ("Blockno", "block_number"),
        ("UnixTimestamp", "timestamp"),
        ("TokenValue", "amount"),
        ("Value", "amount"),
        ("ContractAddress", "contract"),
    ],
    required: EXPLORER_REQUIRED,
    is_status: is_status_column,
};

const BLOCKSCOUT: Layout = Layout {
    origin: Origin::ExplorerUnits,
    fields: &["tx_hash", "block_number"],
    renamed: &[
        ("UnixTimestamp", "timestamp"),
        ("FromAddress", "from"),
        ("ToAddress", "to"),
        ("TokensTransferred", "amount"),
        ("TokenContractAddress", "contract"),
    ],
    required: EXPLORER_REQUIRED,
    is_status: is_status_column,
};

const TOKENTX: Layout = Layout {
    origin: Origin::ExplorerUnits,
    fields: &["block_number", "log_index", "timestamp", "from", "to"],
    renamed: &[("hash", "tx_hash"), ("value", "amount"), ("contractAddress", "contract")],
    required: EXPLORER_REQUIRED,
    is_status: is_status_column,
};

const LOG: Layout = Layout {
    origin: Origin::Log,
    fields: &[
        "address",
        "topics",
        "data",
        "blockNumber",
        "blockHash",
        "blockTimestamp",
        "transactionHash",
        "logIndex",
        "removed",
    ],
    // As explorers and ethers write them.
    renamed: &[("timeStamp", "blockTimestamp"), ("index", "logIndex")],
    required: &["address", "topics", "blockNumber", "transactionHash"],
    is_status: |_| false,
};

const RECEIPT: Layout = Layout {
    origin: Origin::Receipt,
    fields: &["transactionHash", "blockNumber", "logs"],
    renamed: &[],
    required: &["transactionHash", "blockNumber", "logs"],
    is_status: is_status_column,
};
