//! The tables that the engine writes. A new one needs a line here, and its place in the migration.

pub struct Layout {
    pub name: &'static str,
    pub key: &'static str,
    /// A row gives the key's columns first, and then these. Each null in it has its column's type.
    pub rest: &'static str,
    /// Its rows are only ever added, so none can be in the way.
    pub is_log: bool,
}

macro_rules! tables {
    ($($table:ident = $name:literal ($key:literal) $rest:literal $($log:ident)?,)*) => {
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
    Orders = "orders" ("id") "seq, status, payer, payee, amount, created_ms, origin, payment_id, record, first_record, book",
    Refunds = "refunds" ("id") "seq, status, order_id, amount, approved_ms, case_id, record, first_record, book",
    Wallets = "wallets" ("address") "seq, status, role, record",
    Decisions = "decisions" ("seq") "record" log,
    WriteOffs = "write_offs" ("id") "seq, order_id, refund_id, record",
    Classifications = "classifications" ("id") "seq, subject, record",
    Transfers = "transfers" ("id") "seq, tx_hash, from_address, to_address, amount, time_ms, block, nonce, record",
    Allocations = "allocations" ("owner, place") "transfer_id, record",
    Receipts = "receipts" ("tx_hash") "time_ms, record",
    CheckedBlocks = "checked_blocks" ("hash") "number",
    Clearances = "clearances" ("transfer_id") "cleared_ms",
    Proofs = "proofs" ("refund_id") "record",
    Watches = "watches" ("address") "record",
    EscrowWatches = "escrow_watches" ("address") "record",
    ChannelBlocks = "channel_blocks" ("id") "record",
    Observations = "observations" ("address") "record",
    Nominations = "nominations" ("seq") "nominator, record" log,
    Reservations = "reservations" ("order_id") "record",
    Anchors = "anchors" ("number") "is_milestone, record",
    Alerts = "alerts" ("id") "seq, state, kind, severity, order_id, refund_id, owner, counterparty, snoozed_until_ms, \
        note_count, amount_rank, due_rank, subject, record",
    OpenFacts = "open_facts" ("fact") "waits_until_ms",
    Dossiers = "dossiers" ("link, place") "record",
    AddressRoles = "dealings" ("address") "record",
    Activity = "activity" ("slot") "record",
    Events = "events" ("seq") "subject, record" log,
    Outbox = "outbox" ("endpoint, event_seq") "subject, attempts, next_attempt_ms" log,
}
