//! What the endpoints and plans that people use will serve. `docs/providers.md` has what that comes to.
//!
//! A figure that no source gives is marked as assumed.

/// A refusal: its HTTP status, its JSON-RPC code and its words.
pub type Refusal = (u16, i64, &'static str);

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub name: &'static str,
    /// The most blocks in a log query, and the refusal of more.
    pub log_blocks: Option<(u64, Refusal)>,
    /// It keeps state for this many blocks.
    pub state_blocks: Option<u64>,
    /// It also refuses logs and receipts from before those.
    pub keeps_no_history: bool,
    pub batch: Option<(usize, Refusal)>,
    /// The plan's units for a call of this method.
    pub price: fn(&str) -> u64,
    /// Units a second, the most that can be saved up, and the refusal of more.
    pub rate: Option<(u64, u64, Refusal)>,
    /// Units in all, and the refusal once they are spent.
    pub allowance: Option<(u64, Refusal)>,
    pub has_asset_transfers: bool,
    /// It serves `tokentx` by GET, and no JSON-RPC.
    pub is_explorer: bool,
}

pub const ARCHIVE_ONLY: Refusal = (403, -32602, "Archive requests require a personal token");
const THROTTLED: Refusal = (429, -32005, "rate limit exceeded");

pub const UNLIMITED: Profile = Profile {
    name: "A node of your own",
    log_blocks: None,
    state_blocks: None,
    keeps_no_history: false,
    batch: None,
    price: |_| 1,
    rate: None,
    allowance: None,
    has_asset_transfers: false,
    is_explorer: false,
};

pub const BASE_PUBLIC: Profile = Profile {
    name: "mainnet.base.org",
    log_blocks: Some((0, (429, -32011, "request limit reached"))),
    batch: Some((10, (200, -32014, "maximum 10 calls in 1 batch"))),
    ..UNLIMITED
};

/// Its limits, on the test chain's id and tokens.
pub const SEPOLIA_PUBLIC: Profile = Profile {
    name: "sepolia.base.org",
    log_blocks: Some((200, (413, -32614, "eth_getLogs is limited to a 200 range"))),
    rate: Some((25, 25, THROTTLED)),
    ..UNLIMITED
};

/// The rate is assumed.
pub const TENDERLY: Profile = Profile {
    name: "Tenderly's public gateway",
    log_blocks: Some((1_000, (200, -32602, "invalid params"))),
    rate: Some((20, 20, THROTTLED)),
    ..UNLIMITED
};

/// The blocks of state are assumed.
pub const PUBLICNODE: Profile = Profile {
    name: "PublicNode, on a good day",
    log_blocks: Some((50_000, (200, -32701, "exceed maximum block range: 50000"))),
    state_blocks: Some(128),
    ..UNLIMITED
};

pub const PUBLICNODE_CLOSED: Profile =
    Profile { name: "PublicNode, on other days", keeps_no_history: true, ..PUBLICNODE };

/// It has been seen to refuse 1,000 blocks. That it takes 500 is assumed.
pub const DRPC: Profile = Profile {
    name: "dRPC, free",
    log_blocks: Some((500, (400, 35, "ranges over 10000 blocks are not supported on freetier"))),
    batch: Some((3, (500, 31, "Batch of more than 3 requests are not allowed on free tier"))),
    ..UNLIMITED
};

pub const ONE_RPC: Profile = Profile {
    name: "1RPC",
    log_blocks: Some((50, (200, -32602, "eth_getLogs is limited to 0 - 50 blocks range"))),
    ..UNLIMITED
};

pub const ALCHEMY_FREE: Profile = Profile {
    name: "Alchemy, free",
    log_blocks: Some((
        10,
        (400, -32600, "Under the Free tier plan, you can make eth_getLogs requests with up to a 10 block range."),
    )),
    rate: Some((500, 5_000, (429, 429, "Your app has exceeded its compute units per second capacity."))),
    allowance: Some((30_000_000, (429, 429, "Monthly capacity limit exceeded."))),
    ..ALCHEMY_PAID
};

pub const ALCHEMY_PAID: Profile = Profile {
    name: "Alchemy, paid",
    price: |method| match method {
        "eth_chainId" => 0,
        "eth_call" => 26,
        "eth_getLogs" => 60,
        "alchemy_getAssetTransfers" => 120,
        _ => 20,
    },
    has_asset_transfers: true,
    ..UNLIMITED
};

pub const QUICKNODE_TRIAL: Profile = Profile {
    name: "QuickNode, on trial",
    log_blocks: Some((5, (413, -32615, "eth_getLogs is limited to a 5 range, upgrade from discover plan"))),
    ..UNLIMITED
};

pub const QUICKNODE_PAID: Profile = Profile {
    name: "QuickNode, paid",
    log_blocks: Some((10_000, (413, -32614, "eth_getLogs is limited to a 10,000 range"))),
    ..UNLIMITED
};

pub const INFURA_FREE: Profile = Profile {
    name: "Infura, free",
    log_blocks: Some((10_000, (200, -32602, "range exceeds limit of 10000"))),
    price: |method| match method {
        "eth_chainId" => 5,
        "eth_getLogs" => 255,
        _ => 80,
    },
    rate: Some((500, 500, (429, 429, "Too Many Requests"))),
    allowance: Some((3_000_000, (402, 402, "Payment Required"))),
    ..UNLIMITED
};

/// The range is assumed. Past 10 million units a month it bills a card, and refuses nothing.
pub const CDP_FREE: Profile = Profile {
    name: "Coinbase CDP, free",
    log_blocks: Some((1_000, (400, -32005, "please limit the query to at most 1000 blocks"))),
    price: |method| if ["eth_chainId", "eth_call", "eth_getCode"].contains(&method) { 30 } else { 100 },
    rate: Some((1_500, 7_500, THROTTLED)),
    ..UNLIMITED
};

pub const BLOCKSCOUT_FREE: Profile = Profile {
    name: "Blockscout, free key",
    price: |_| 20,
    rate: Some((100, 100, (429, 0, "Too Many Requests"))),
    allowance: Some((100_000, (402, 0, "Out of credits"))),
    is_explorer: true,
    ..UNLIMITED
};

/// Every profile that speaks JSON-RPC.
pub const NODES: [Profile; 13] = [
    BASE_PUBLIC,
    SEPOLIA_PUBLIC,
    TENDERLY,
    PUBLICNODE,
    PUBLICNODE_CLOSED,
    DRPC,
    ONE_RPC,
    ALCHEMY_FREE,
    ALCHEMY_PAID,
    QUICKNODE_TRIAL,
    QUICKNODE_PAID,
    INFURA_FREE,
    CDP_FREE,
];

/// The endpoints that are asked by default, in their order, on one of PublicNode's bad days.
pub const DEFAULT_LIST: [Profile; 4] = [TENDERLY, BASE_PUBLIC, PUBLICNODE_CLOSED, DRPC];
