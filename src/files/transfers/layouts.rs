//! The columns of every kind of transfer file.

use crate::files::columns::{Contents, Layout, Origin};

pub(super) const TRANSFERS: Contents =
    Contents { plural: "transfers", layouts: &[OWN, BASESCAN, BLOCKSCOUT, TOKENTX, LOG, RECEIPT] };

const EXPLORER_REQUIRED: &[&str] = &["tx_hash", "timestamp", "from", "to", "amount", "contract"];

const OWN: Layout = Layout {
    origin: Origin::Own,
    fields: &["tx_hash", "log_index", "block_number", "timestamp", "from", "to", "amount", "asset", "nonce"],
    renamed: &[],
    required: &["tx_hash", "timestamp", "from", "to", "amount"],
};

const BASESCAN: Layout = Layout {
    origin: Origin::ExplorerTokens,
    fields: &["from", "to", "status"],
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
};

const BLOCKSCOUT: Layout = Layout {
    origin: Origin::ExplorerUnits,
    fields: &["tx_hash", "block_number", "status"],
    renamed: &[
        ("UnixTimestamp", "timestamp"),
        ("FromAddress", "from"),
        ("ToAddress", "to"),
        ("TokensTransferred", "amount"),
        ("TokenContractAddress", "contract"),
    ],
    required: EXPLORER_REQUIRED,
};

const TOKENTX: Layout = Layout {
    origin: Origin::ExplorerUnits,
    fields: &["block_number", "log_index", "timestamp", "from", "to", "is_error"],
    renamed: &[("hash", "tx_hash"), ("value", "amount"), ("contractAddress", "contract")],
    required: EXPLORER_REQUIRED,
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
};

const RECEIPT: Layout = Layout {
    origin: Origin::Receipt,
    fields: &["transactionHash", "blockNumber", "status", "logs"],
    renamed: &[],
    required: &["transactionHash", "blockNumber", "logs"],
};
