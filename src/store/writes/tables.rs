//! The tables that the engine writes. A new one needs a line here, and its place in the migration.

use crate::store::format::TypedRow;
use crate::store::format::allocations::AllocationRow;
use crate::store::format::events::EventRow;
use crate::store::format::orders::OrderRow;
use crate::store::format::refunds::RefundRow;
use crate::store::format::transfers::TransferRow;

const ORDER: &str = OrderRow::AFTER_KEY;
const REFUND: &str = RefundRow::AFTER_KEY;
const TRANSFER: &str = TransferRow::AFTER_KEY;
const ALLOCATION: &str = AllocationRow::AFTER_KEY;
const EVENT: &str = EventRow::AFTER_KEY;

pub struct Layout {
    pub name: &'static str,
    pub key: &'static str,
    /// A row gives the key's columns first, and then these. Each null in it has its column's type.
    pub rest: &'static str,
    /// Its rows are only ever added, so none can be in the way.
    pub is_log: bool,
}

macro_rules! tables {
    ($($table:ident = $name:literal ($key:literal) $rest:tt $($log:ident)?,)*) => {
        /// In the order in which foreign keys need them written.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Table { $($table),* }

        impl Table {
            pub fn layout(self) -> Layout {
                match self {
                    $(Self::$table => Layout { name: $name, key: $key, rest: $rest, is_log: stringify!($($log)?) == "log" },)*
                }
            }
        }
    };
}

tables! {
    Settings = "settings" ("name") "value",
    Orders = "orders" ("seq") ORDER,
    Refunds = "refunds" ("seq") REFUND,
    Wallets = "wallets" ("address") "seq, status, role, record",
    Decisions = "decisions" ("seq") "record" log,
    WriteOffs = "write_offs" ("id") "seq, order_id, refund_id, record",
    Classifications = "classifications" ("id") "seq, subject, record",
    ImportLog = "import_log" ("id") "seq, record",
    Transfers = "transfers" ("seq") TRANSFER,
    PastTransfers = "past_transfers" ("seq") TRANSFER log,
    Allocations = "allocations" ("owner") ALLOCATION log,
    Receipts = "receipts" ("tx_hash") "time_ms, record",
    CheckedBlocks = "checked_blocks" ("hash") "number",
    Clearances = "clearances" ("transfer_id") "cleared_ms",
    Proofs = "proofs" ("refund_id") "record",
    Watches = "watches" ("address") "record",
    EscrowWatches = "escrow_watches" ("address") "record",
    ChannelBlocks = "channel_blocks" ("id") "number, record",
    Nominations = "nominations" ("seq") "nominator, record" log,
    Reservations = "reservations" ("order_id") "record",
    Payouts = "payouts" ("id") "seq, status, watched_until_ms, record, details",
    PayerLinks = "payer_links" ("digest") "refund_id, expires_ms, record",
    Anchors = "anchors" ("number") "is_milestone, record",
    Alerts = "alerts" ("id") "seq, state, kind, severity, order_id, refund_id, owner, counterparty, snoozed_until_ms, \
        note_count, amount_rank, due_rank, subject, record",
    AddressRoles = "address_roles" ("address") "record",
    Activity = "activity" ("slot") "record",
    Events = "events" ("seq") EVENT log,
    Outbox = "outbox" ("endpoint, event_seq") "subject, attempts, next_attempt_ms" log,
}
