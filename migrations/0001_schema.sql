-- docs/architecture.md describes each table. Every column is TEXT or BIGINT, and src/store/schema.rs adapts
-- the few words in which SQLite and PostgreSQL differ. src/store/stretches.rs explains the indexes that divide `seq`.
-- Amounts live in JSON as decimal strings: no column type of both holds them exactly.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE orders (
    id TEXT NOT NULL UNIQUE,
    seq BIGINT PRIMARY KEY,
    status TEXT NOT NULL,
    payer TEXT,
    payee TEXT NOT NULL,
    amount TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    origin TEXT NOT NULL,
    payment_id TEXT,
    record TEXT NOT NULL,
    first_record TEXT,
    book TEXT NOT NULL
);
-- Of two indexes that fit a list's filters, SQLite takes the newer, so those that narrow least come first.
CREATE INDEX orders_by_origin ON orders (origin, seq);
CREATE INDEX orders_by_payee ON orders (payee, seq);
CREATE INDEX orders_by_amount ON orders ((seq / 16384), amount, seq);
CREATE INDEX orders_expired ON orders (amount, seq) WHERE status = 'expired';
CREATE INDEX orders_by_status ON orders (status, seq);
CREATE INDEX orders_by_payer ON orders ((seq / 16384), payer, seq);
CREATE INDEX orders_by_payment ON orders (payment_id) WHERE payment_id IS NOT NULL;

CREATE TABLE refunds (
    id TEXT NOT NULL UNIQUE,
    seq BIGINT PRIMARY KEY,
    status TEXT NOT NULL,
    order_id TEXT NOT NULL REFERENCES orders (id),
    amount TEXT NOT NULL,
    -- Until it is approved, when it was requested, or zero.
    approved_ms BIGINT NOT NULL,
    case_id TEXT,
    record TEXT NOT NULL,
    first_record TEXT,
    book TEXT NOT NULL
);
CREATE INDEX refunds_by_status ON refunds (status, seq);
CREATE INDEX refunds_by_case ON refunds (case_id, seq);
CREATE INDEX refunds_by_order ON refunds (order_id, seq);
CREATE INDEX refunds_by_amount ON refunds (amount, seq);

CREATE TABLE wallets (
    address TEXT NOT NULL UNIQUE,
    seq BIGINT PRIMARY KEY,
    status TEXT NOT NULL,
    role TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX wallets_by_status ON wallets (status, seq);
CREATE INDEX wallets_by_role ON wallets (role, seq);

CREATE TABLE decisions (seq BIGINT PRIMARY KEY, record TEXT NOT NULL);

CREATE TABLE transfers (
    id TEXT NOT NULL UNIQUE,
    seq BIGINT PRIMARY KEY,
    tx_hash TEXT NOT NULL,
    from_address TEXT NOT NULL,
    to_address TEXT NOT NULL,
    amount TEXT NOT NULL,
    time_ms BIGINT NOT NULL,
    block BIGINT NOT NULL,
    nonce TEXT,
    record TEXT NOT NULL
);
CREATE INDEX transfers_by_block ON transfers (block);
CREATE INDEX transfers_by_tx ON transfers (tx_hash);
CREATE INDEX transfers_by_receiver ON transfers (to_address, time_ms);
CREATE INDEX transfers_by_amount ON transfers ((seq / 65536), amount, seq);
CREATE INDEX transfers_received ON transfers (to_address, seq);
CREATE INDEX transfers_by_sender ON transfers (from_address, seq);

CREATE TABLE allocations (
    owner TEXT NOT NULL,
    place BIGINT NOT NULL,
    transfer_id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (owner, place)
) WITHOUT ROWID;
CREATE INDEX allocations_by_transfer ON allocations (transfer_id);

CREATE TABLE receipts (tx_hash TEXT PRIMARY KEY, time_ms BIGINT NOT NULL, record TEXT NOT NULL);
CREATE INDEX receipts_by_time ON receipts (time_ms);
CREATE TABLE checked_blocks (hash TEXT PRIMARY KEY, number BIGINT NOT NULL) WITHOUT ROWID;
CREATE INDEX checked_blocks_by_number ON checked_blocks (number);
CREATE TABLE clearances (transfer_id TEXT PRIMARY KEY, cleared_ms BIGINT NOT NULL) WITHOUT ROWID;
CREATE TABLE proofs (refund_id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE watches (address TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE observations (address TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE nominations (seq BIGINT PRIMARY KEY, nominator TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX nominations_by_nominator ON nominations (nominator);
CREATE TABLE reservations (order_id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE anchors (number BIGINT PRIMARY KEY, is_milestone BIGINT NOT NULL, record TEXT NOT NULL);

CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    severity TEXT NOT NULL,
    order_id TEXT,
    refund_id TEXT,
    owner TEXT,
    counterparty TEXT,
    snoozed_until_ms BIGINT NOT NULL,
    note_count BIGINT NOT NULL,
    -- Digits of a fixed width, which sort as text: the largest amount first, and the nearest deadline first.
    amount_rank TEXT NOT NULL,
    due_rank TEXT NOT NULL,
    -- Null once its condition has ended.
    subject TEXT,
    record TEXT NOT NULL
);
-- It holds every filter and sort, so that choosing a page reads no alert's record.
CREATE INDEX alerts_by_state ON alerts (state, seq, kind, severity, owner, counterparty, snoozed_until_ms, amount_rank, due_rank);
CREATE INDEX alerts_of_order ON alerts (order_id, state, seq);
CREATE INDEX alerts_of_refund ON alerts (refund_id, state, seq);
CREATE INDEX alerts_dealt_with ON alerts (subject) WHERE state = 'resolved' AND subject IS NOT NULL;
CREATE INDEX alerts_with_notes ON alerts (seq) WHERE subject IS NULL AND (owner IS NOT NULL OR note_count > 0);

CREATE TABLE write_offs (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    order_id TEXT NOT NULL,
    refund_id TEXT,
    record TEXT NOT NULL
);
CREATE INDEX write_offs_by_order ON write_offs (order_id, seq);

CREATE TABLE classifications (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    -- A transfer's id, or a standing rule's counterparty.
    subject TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX classifications_by_subject ON classifications (subject, seq);

CREATE TABLE events (seq BIGINT PRIMARY KEY, subject TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX events_by_subject ON events ((seq / 65536), subject, seq);

CREATE TABLE outbox (
    endpoint TEXT NOT NULL,
    event_seq BIGINT NOT NULL REFERENCES events (seq),
    subject TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    next_attempt_ms BIGINT NOT NULL,
    PRIMARY KEY (endpoint, event_seq)
) WITHOUT ROWID;
CREATE INDEX outbox_by_subject ON outbox (endpoint, subject, event_seq);

CREATE TABLE api_keys (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    created_ms BIGINT NOT NULL
);

-- Tied to a key's digest, not its name: a new key of the same name revives no session.
CREATE TABLE sessions (
    digest TEXT PRIMARY KEY,
    key_digest TEXT NOT NULL REFERENCES api_keys (digest) ON DELETE CASCADE,
    expires_ms BIGINT NOT NULL
);

CREATE TABLE rescans (
    id TEXT PRIMARY KEY,
    next_block BIGINT NOT NULL,
    last_block BIGINT NOT NULL,
    repaired BIGINT NOT NULL,
    error TEXT
);

-- Each channel's queue and its recent history. `subject` is an alert's id, or the type of a digest or summary.
CREATE TABLE deliveries (
    seq BIGINT PRIMARY KEY,
    endpoint TEXT NOT NULL,
    channel TEXT NOT NULL,
    subject TEXT NOT NULL,
    type TEXT NOT NULL,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    created_ms BIGINT NOT NULL,
    next_attempt_ms BIGINT NOT NULL,
    finished_ms BIGINT,
    error TEXT,
    body TEXT NOT NULL
);
CREATE INDEX deliveries_by_state ON deliveries (state, endpoint, seq, created_ms);
CREATE INDEX deliveries_by_subject ON deliveries (subject, endpoint, state, seq);

-- What each channel knows of each open alert.
CREATE TABLE standings (
    endpoint TEXT NOT NULL,
    alert_id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (endpoint, alert_id)
);

-- Each channel's last digest and summary.
CREATE TABLE channel_marks (endpoint TEXT PRIMARY KEY, record TEXT NOT NULL);

-- Checked records on their way from the `import` command to the daemon. `outcome` is null until they are dealt with.
CREATE TABLE imports (id TEXT PRIMARY KEY, created_ms BIGINT NOT NULL, outcome TEXT);

-- Closed months. `entries` names the frozen journal in `pieces`.
CREATE TABLE months (month TEXT PRIMARY KEY, entries TEXT NOT NULL, record TEXT NOT NULL);

-- Long lists, written a piece at a time so that no transaction holds the lock for long. A list counts only once
-- a row of `imports` or `months` names it.
CREATE TABLE pieces (list TEXT NOT NULL, place BIGINT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (list, place));

-- All that Stripe's events have said of each stablecoin charge and refund. A refund waits here for its charge.
CREATE TABLE stripe_objects (
    id TEXT PRIMARY KEY,
    charge_id TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX stripe_objects_by_charge ON stripe_objects (charge_id);

-- How far back the escrows' events have been read for each address of ours, and each channel's under its id.
-- An escrow's events are kept on their transfers.
CREATE TABLE escrow_watches (address TEXT PRIMARY KEY, record TEXT NOT NULL);

-- What each block did to a channel that a voucher names. The id is the channel's and the block's number.
CREATE TABLE channel_blocks (id TEXT PRIMARY KEY, record TEXT NOT NULL);

-- With several instances on PostgreSQL: who leads, and who delivers for each channel.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    term BIGINT NOT NULL,
    holder TEXT NOT NULL,
    expires_ms BIGINT NOT NULL,
    notice TEXT NOT NULL
);

-- What lets closed books leave memory. A start reads the open facts, and dossiers lead to all others.
-- An order that waits for nothing but a time has it in `waits_until_ms`, and a start need not match it.
CREATE TABLE open_facts (fact BIGINT PRIMARY KEY, waits_until_ms BIGINT);
CREATE TABLE dossiers (link BIGINT NOT NULL, place BIGINT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (link, place)) WITHOUT ROWID;
CREATE TABLE dealings (address TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE activity (slot TEXT PRIMARY KEY, record TEXT NOT NULL);
