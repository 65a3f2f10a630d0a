-- Format 2 on SQLite. docs/architecture.md describes each table, and src/store/format/ reads and writes its rows.
-- The tables that it replaces are set aside here. src/store/upgrade.rs then converts their rows and drops them, all in
-- the same transaction.

DROP TABLE allocations;
ALTER TABLE orders RENAME TO format_1_orders;
ALTER TABLE refunds RENAME TO format_1_refunds;
ALTER TABLE transfers RENAME TO format_1_transfers;
ALTER TABLE events RENAME TO format_1_events;
ALTER TABLE outbox RENAME TO format_1_outbox;
DROP INDEX orders_by_origin;
DROP INDEX orders_by_payee;
DROP INDEX orders_by_amount;
DROP INDEX orders_expired;
DROP INDEX orders_by_status;
DROP INDEX orders_by_payer;
DROP INDEX orders_by_payment;
DROP INDEX refunds_by_status;
DROP INDEX refunds_by_case;
DROP INDEX refunds_by_order;
DROP INDEX refunds_by_amount;
DROP INDEX transfers_by_block;
DROP INDEX transfers_by_tx;
DROP INDEX transfers_by_receiver;
DROP INDEX transfers_by_amount;
DROP INDEX transfers_received;
DROP INDEX transfers_by_sender;
DROP INDEX events_by_subject;
DROP INDEX outbox_by_subject;

-- An amount is its length in one byte, and then its units with the highest byte first, so amounts sort by their bytes.
-- Each `details` column holds, as JSON, whatever the typed columns cannot say.
CREATE TABLE orders (
    seq INTEGER PRIMARY KEY,
    created_ms BIGINT NOT NULL,
    expires_ms BIGINT,
    -- Otherwise `payer` is the address that was found to have paid.
    is_payer_named SMALLINT NOT NULL,
    id TEXT NOT NULL,
    side TEXT NOT NULL,
    scheme TEXT NOT NULL,
    origin TEXT NOT NULL,
    payer BLOB,
    payee BLOB NOT NULL,
    amount BLOB NOT NULL,
    asset TEXT NOT NULL,
    tx_hash BLOB,
    nonce BLOB,
    payment_id TEXT,
    details TEXT,
    -- Once it has been amended: the fields that differed when it was first posted.
    first_record TEXT,
    status TEXT NOT NULL,
    history TEXT NOT NULL,
    paid BLOB NOT NULL,
    refunded BLOB NOT NULL,
    book_details TEXT
);
CREATE UNIQUE INDEX orders_by_id ON orders (id);
-- src/store/partitions.rs explains the indexes that divide `seq`.
-- Of two indexes that fit a list's filters, SQLite takes the newer, so those that narrow least come first.
CREATE INDEX orders_by_origin ON orders (origin, seq);
CREATE INDEX orders_by_payee ON orders (payee, seq);
CREATE INDEX orders_by_amount ON orders ((seq / 16384), amount, seq);
CREATE INDEX orders_expired ON orders (amount, seq) WHERE status = 'expired';
CREATE INDEX orders_by_status ON orders (status, seq);
CREATE INDEX orders_by_payer ON orders ((seq / 16384), payer, seq);
CREATE INDEX orders_protected ON orders (payee, seq)
    WHERE details LIKE '%"refund_protection":%' AND details NOT LIKE '%"refund_protection":"unknown"%';
CREATE INDEX orders_with_refund_to ON orders (seq) WHERE details LIKE '%"refund_to":%';
CREATE INDEX orders_with_metadata ON orders (seq) WHERE details LIKE '%"metadata":%';
CREATE INDEX orders_by_payment ON orders (payment_id) WHERE payment_id IS NOT NULL;

CREATE TABLE refunds (
    seq INTEGER PRIMARY KEY,
    -- Until it is approved, when it was requested, or zero.
    approved_ms BIGINT NOT NULL,
    due_ms BIGINT,
    id TEXT NOT NULL,
    order_id TEXT NOT NULL REFERENCES orders (id),
    amount BLOB NOT NULL,
    channel TEXT NOT NULL,
    destination BLOB,
    tx_hash BLOB,
    case_id TEXT,
    details TEXT,
    first_record TEXT,
    status TEXT NOT NULL,
    history TEXT NOT NULL,
    asset TEXT NOT NULL,
    received BLOB NOT NULL,
    loss BLOB NOT NULL,
    owed_to BLOB,
    book_details TEXT
);
CREATE UNIQUE INDEX refunds_by_id ON refunds (id);
CREATE INDEX refunds_by_status ON refunds (status, seq);
CREATE INDEX refunds_by_case ON refunds (case_id, seq) WHERE case_id IS NOT NULL;
CREATE INDEX refunds_by_order ON refunds (order_id, seq);
CREATE INDEX refunds_with_metadata ON refunds (seq) WHERE details LIKE '%"metadata":%';
CREATE INDEX refunds_by_amount ON refunds (amount, seq);

-- `seq` is the number of the event that told of it. Only `leg` ever changes in a row.
CREATE TABLE transfers (
    seq INTEGER PRIMARY KEY,
    time_ms BIGINT NOT NULL,
    block BIGINT NOT NULL,
    log_index BIGINT,
    id BLOB NOT NULL,
    tx_hash BLOB NOT NULL,
    from_address BLOB NOT NULL,
    to_address BLOB NOT NULL,
    amount BLOB NOT NULL,
    asset TEXT NOT NULL,
    block_hash BLOB,
    nonce BLOB,
    leg TEXT,
    details TEXT
);
CREATE UNIQUE INDEX transfers_by_id ON transfers (id);
CREATE INDEX transfers_by_block ON transfers (block);
-- The start of a hash tells transactions apart well enough, in half the room.
CREATE INDEX transfers_by_tx ON transfers (substr(tx_hash, 1, 7));
CREATE INDEX transfers_by_receiver ON transfers (to_address, time_ms);
CREATE INDEX transfers_by_amount ON transfers ((seq / 65536), amount, seq);
CREATE INDEX transfers_received ON transfers (to_address, seq);
CREATE INDEX transfers_by_sender ON transfers (from_address, seq);

-- Rows that have left `transfers`, because the transfer was removed or seen again. Events still point at them.
CREATE TABLE past_transfers (
    seq INTEGER PRIMARY KEY,
    time_ms BIGINT NOT NULL,
    block BIGINT NOT NULL,
    log_index BIGINT,
    id BLOB NOT NULL,
    tx_hash BLOB NOT NULL,
    from_address BLOB NOT NULL,
    to_address BLOB NOT NULL,
    amount BLOB NOT NULL,
    asset TEXT NOT NULL,
    block_hash BLOB,
    nonce BLOB,
    leg TEXT,
    details TEXT
);
CREATE INDEX past_transfers_by_id ON past_transfers (id);

CREATE TABLE allocations (
    -- An order's `seq`, or the negative of a refund's.
    owner BIGINT NOT NULL,
    -- The transfer's row in `transfers`, or its last in `past_transfers` until the record is matched again.
    transfer_seq BIGINT NOT NULL,
    -- Where the transfer stood when the match was made, which a reorg can change.
    time_ms BIGINT NOT NULL,
    log_index BIGINT,
    place INTEGER NOT NULL,
    is_final SMALLINT NOT NULL,
    is_undeclared_refund SMALLINT NOT NULL,
    amount BLOB NOT NULL,
    rule TEXT NOT NULL,
    outcome TEXT,
    details TEXT,
    PRIMARY KEY (owner, place)
) WITHOUT ROWID;
CREATE INDEX allocations_by_transfer ON allocations (transfer_seq);

-- src/store/format/events.rs says what `data` holds for each kind of subject.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    time_ms BIGINT NOT NULL,
    -- As in `allocations`.
    owner BIGINT,
    kind TEXT NOT NULL,
    subject TEXT,
    -- The name of an API key; null for the system; empty on format 1's events, which did not say.
    actor TEXT,
    data TEXT,
    -- JSON with whichever the event has of `who`, `why`, `cause` and `changes`.
    remarks TEXT
);
CREATE INDEX events_by_owner ON events (owner) WHERE owner IS NOT NULL;
CREATE INDEX events_by_subject ON events (subject, seq) WHERE subject IS NOT NULL;

-- As before, but its foreign key is to the new events.
CREATE TABLE outbox (
    endpoint TEXT NOT NULL,
    event_seq BIGINT NOT NULL REFERENCES events (seq),
    subject TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    next_attempt_ms BIGINT NOT NULL,
    PRIMARY KEY (endpoint, event_seq)
) WITHOUT ROWID;
CREATE INDEX outbox_by_subject ON outbox (endpoint, subject, event_seq);

-- The engine's index, which src/store/index/ reads and writes. A start fills it from the facts. Each `fact` is a row's
-- `seq` times four, plus 0 for an order, 1 for a refund, 2 for a transfer or 3 for a decision.
DROP TABLE open_facts;
DROP TABLE dossiers;
DELETE FROM settings WHERE name = 'review';

CREATE TABLE links (
    fact BIGINT NOT NULL,
    topic BIGINT NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    PRIMARY KEY (fact, topic, since, until)
) WITHOUT ROWID;
CREATE INDEX links_by_topic ON links (topic, until);

CREATE TABLE needs (
    fact BIGINT NOT NULL,
    place BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    at BIGINT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT,
    PRIMARY KEY (fact, place)
) WITHOUT ROWID;
CREATE INDEX needs_by_kind ON needs (kind, subject, at);

-- Without `is_doubted` a fact keeps its choice among equal records, and is only judged again.
CREATE TABLE dirty (fact INTEGER PRIMARY KEY, is_doubted BIGINT NOT NULL);

CREATE TABLE sums (id INTEGER PRIMARY KEY, kind BIGINT NOT NULL, subject TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX sums_by_kind ON sums (kind);
CREATE TABLE sum_parts (
    fact BIGINT NOT NULL,
    place BIGINT NOT NULL,
    sum_id BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    at_ms BIGINT NOT NULL,
    member TEXT NOT NULL,
    rank TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (fact, place)
);
CREATE INDEX sum_parts_by_rank ON sum_parts (sum_id, rank);
CREATE INDEX sum_parts_by_time ON sum_parts (kind, at_ms, member) WHERE kind > 0;

-- src/store/accounting/payments.rs describes it.
CREATE TABLE payment_totals (
    quarter BIGINT NOT NULL,
    payments BIGINT NOT NULL,
    amount BIGINT NOT NULL,
    tax BIGINT NOT NULL,
    fees BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    day INTEGER NOT NULL,
    role SMALLINT NOT NULL,
    is_purchase SMALLINT NOT NULL,
    party BLOB NOT NULL,
    asset TEXT NOT NULL,
    PRIMARY KEY (role, day, party, quarter, is_purchase, asset)
) WITHOUT ROWID;

-- A wallet and an address that was named in its place have a row each way.
CREATE TABLE kin (address TEXT NOT NULL, other TEXT NOT NULL, PRIMARY KEY (address, other)) WITHOUT ROWID;
ALTER TABLE dealings RENAME TO address_roles;

-- These repeat parts of the record, to be searched by. A wallet that is due for review gets them all afresh.
ALTER TABLE observations ADD COLUMN review_ms BIGINT NOT NULL DEFAULT 0;
-- 1 if its activity has not been read far enough back, and 2 if no node serves the rest.
ALTER TABLE observations ADD COLUMN gap BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN is_unseen BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN is_followed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN has_paid BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN after_block BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN after_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN since_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN newest_block BIGINT NOT NULL DEFAULT 0;
ALTER TABLE observations ADD COLUMN last_sent_ms BIGINT NOT NULL DEFAULT 0;
CREATE INDEX observations_by_last_send ON observations (last_sent_ms, address);
CREATE INDEX observations_by_review ON observations (review_ms);
CREATE INDEX observations_by_block ON observations (newest_block);
CREATE INDEX observations_behind ON observations (gap) WHERE gap > 0;
CREATE INDEX observations_unseen ON observations (address) WHERE is_unseen = 1;
CREATE INDEX observations_followed ON observations (address) WHERE is_followed = 1;

ALTER TABLE channel_blocks ADD COLUMN number BIGINT NOT NULL DEFAULT 0;
UPDATE channel_blocks SET number = CAST(substr(id, 68) AS BIGINT);
CREATE INDEX channel_blocks_by_number ON channel_blocks (number);

DROP INDEX alerts_dealt_with;
DROP INDEX alerts_with_notes;
CREATE INDEX alerts_by_subject ON alerts (subject) WHERE subject IS NOT NULL;

-- Each import that stored something, with the rows that it made. `imports` is the queue of those on their way.
CREATE TABLE import_log (id TEXT PRIMARY KEY, seq BIGINT NOT NULL UNIQUE, record TEXT NOT NULL);

-- `seq` is the number of the event that made it. `record` is what a list shows, and `details` its lines and held refunds.
CREATE TABLE payouts (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    watched_until_ms BIGINT NOT NULL,
    record TEXT NOT NULL,
    details TEXT NOT NULL
);
CREATE INDEX payouts_watched ON payouts (watched_until_ms);

-- Only a digest of a link's token is kept.
CREATE TABLE payer_links (
    digest TEXT PRIMARY KEY,
    refund_id TEXT NOT NULL,
    expires_ms BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX payer_links_by_refund ON payer_links (refund_id);
CREATE INDEX payer_links_by_expiry ON payer_links (expires_ms);
