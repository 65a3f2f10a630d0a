//! Topics under which facts are filed, and the keys that an index knows them by.

use crate::domain::{Address, Amount, Hash, Timestamp};

/// A link that spans at most an hour is short. A search among short links can stop an hour past its own end.
const LONGEST_SHORT_SPAN: i64 = 3_600_000;
const LONG_BIT: i64 = 1;
pub const ROLE_BITS: i64 = 0b110;
const SECOND_SHIFT: u32 = 3;
const FIRST_SHIFT: u32 = 22;
const SECOND_BITS: i64 = (1 << FIRST_SHIFT) - (1 << SECOND_SHIFT);
/// In place of a payee: every payee, and a topic that has none.
const ANY_SECOND: u64 = 0;
const NO_SECOND: u64 = 1;

/// A set of facts that some rule looks through. A payee of `None` stands for every payee.
#[derive(Clone, Copy)]
pub enum Topic<'a> {
    /// The records that name a transaction, a nonce or an escrow payment, and the transfers that carry it.
    Claim(Hash),
    /// An order's refunds, and the decisions on any of them.
    Family(&'a str),
    /// Recorded orders, by payer and payee, at the time when they were made.
    Orders(Address, Option<Address>),
    /// The same for adopted orders.
    Adopted(Address, Option<Address>),
    /// Orders, by payer and payee, for as long as a transfer with no claim could pay them.
    Open(Address, Option<Address>),
    /// Orders with no payer, by payee and amount, for as long as they wait.
    Price(Address, Amount),
    /// Unpaid orders with no payer, by payee and the number of binary digits in their amount.
    NearPrice(Address, Amount),
    /// Payments of one price that could be for several orders.
    UnclearPayments(Address, Amount),
    /// Escrow orders that only their parties can tie to a payment.
    Escrow(Address, Address),
    /// A channel's vouchers, by the part of its total that each stands for.
    Vouchers(Hash),
    /// Transfers that a refund has whole, by its claim or by `exact`, at a wallet that is not stale.
    Refunded(Address),
    /// Transfers other than those and plain payments, by the digits that wallets show of their receiver.
    Arrivals(Address),
    /// Those of them that no recorded refund of a paid, live order has received, unless their receiver only sells.
    Unrefunded(Address),
    /// Transfers other than plain payments, by sender.
    Departures(Address),
    /// Refunds, by the shown digits of their destinations, at the time of their approval.
    Refunds(Address),
    /// The same by their whole destinations, and by the amount that `exact` looks for.
    EqualRefunds(Address, Amount),
    /// As `EqualRefunds`, for as long as a transfer could be theirs.
    Awaited(Address, Amount),
    /// Refunds that are small or claim a transaction, and are not simply settled.
    Unsettled(Address),
    /// Refunds that a payout has yet to send, by the destination of their line.
    Reserved(Address),
    /// Orders that were paid in another token.
    WrongAsset(Address),
}

/// Why a fact stands under a topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is one of the topic's facts.
    Member = 0,
    /// A change among the topic's facts may change where its money goes.
    MatchWatcher = 2,
    /// A change among them may change only its status or its alerts.
    VerdictWatcher = 4,
    /// The same, but it only counts their records, so what becomes of them is nothing to it.
    Counter = 6,
}

/// Keys are stored, so any edit of this file has the index built again.
pub fn index_digest() -> u64 {
    hash(&[include_bytes!("links.rs")])
}

/// A hash of a topic, with a role. A collision only loads facts that were not needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash)]
pub struct Key(pub i64);

/// FNV-1a, with its high bits folded down.
fn hash(parts: &[&[u8]]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = parts.iter().copied().flatten().fold(0xcbf2_9ce4_8422_2325, step);
    hash ^ (hash >> 29)
}

impl Topic<'_> {
    pub fn key(self, role: Role) -> Key {
        let of_payee = |payee: Option<Address>| {
            payee
                .map_or(ANY_SECOND, |payee| (hash(&[&payee.0]) >> (64 - FIRST_SHIFT + SECOND_SHIFT)).max(NO_SECOND + 1))
        };
        let (first, second) = match self {
            Self::Claim(claimed) => (hash(&[b"claim", &claimed.0]), NO_SECOND),
            Self::Family(id) => (hash(&[b"family", id.as_bytes()]), NO_SECOND),
            Self::Orders(payer, payee) => (hash(&[b"orders", &payer.0]), of_payee(payee)),
            Self::Adopted(payer, payee) => (hash(&[b"adopted", &payer.0]), of_payee(payee)),
            Self::Open(payer, payee) => (hash(&[b"open", &payer.0]), of_payee(payee)),
            Self::Price(payee, amount) => (hash(&[b"price", &payee.0, &amount.units().to_be_bytes()]), NO_SECOND),
            Self::NearPrice(payee, amount) => {
                (hash(&[b"near", &payee.0, &amount.units().leading_zeros().to_be_bytes()]), NO_SECOND)
            }
            Self::UnclearPayments(payee, amount) => {
                (hash(&[b"unclear", &payee.0, &amount.units().to_be_bytes()]), NO_SECOND)
            }
            Self::Escrow(payer, payee) => (hash(&[b"escrow", &payer.0, &payee.0]), NO_SECOND),
            Self::Vouchers(channel) => (hash(&[b"vouchers", &channel.0]), NO_SECOND),
            Self::Refunded(to) => (hash(&[b"refunded", &to.0]), NO_SECOND),
            Self::Arrivals(to) => (hash(&[b"arrivals", &to.shown_digits()]), NO_SECOND),
            Self::Unrefunded(to) => (hash(&[b"unrefunded", &to.shown_digits()]), NO_SECOND),
            Self::Departures(from) => (hash(&[b"departures", &from.0]), NO_SECOND),
            Self::Refunds(to) => (hash(&[b"refunds", &to.shown_digits()]), NO_SECOND),
            Self::EqualRefunds(to, amount) => (hash(&[b"equal", &to.0, &amount.units().to_be_bytes()]), NO_SECOND),
            Self::Awaited(to, amount) => (hash(&[b"awaited", &to.0, &amount.units().to_be_bytes()]), NO_SECOND),
            Self::Unsettled(to) => (hash(&[b"unsettled", &to.shown_digits()]), NO_SECOND),
            Self::Reserved(to) => (hash(&[b"reserved", &to.0]), NO_SECOND),
            Self::WrongAsset(payee) => (hash(&[b"wrong asset", &payee.0]), NO_SECOND),
        };
        Key(((first << FIRST_SHIFT | second << SECOND_SHIFT) & i64::MAX.cast_unsigned()).cast_signed() | role as i64)
    }
}

impl Key {
    pub fn role(self) -> Role {
        match self.0 & ROLE_BITS {
            0 => Role::Member,
            2 => Role::MatchWatcher,
            4 => Role::VerdictWatcher,
            _ => Role::Counter,
        }
    }

    pub fn is_for_verdicts(self) -> bool {
        matches!(self.role(), Role::VerdictWatcher | Role::Counter)
    }

    /// The same topic in another role.
    pub fn with_role(self, role: Role) -> Self {
        Self(self.0 & !(ROLE_BITS | LONG_BIT) | role as i64)
    }

    fn is_for_any_payee(self) -> bool {
        self.0 & SECOND_BITS == 0
    }

    /// The same topic for every payee, if it has payees.
    fn for_any_payee(self) -> Option<Self> {
        ((self.0 & SECOND_BITS) >> SECOND_SHIFT > NO_SECOND.cast_signed()).then_some(Self(self.0 & !SECOND_BITS))
    }

    /// Few links have these keys, so it does not pay to search them in two parts.
    fn is_always_long(self) -> bool {
        self.is_for_verdicts() || self.is_for_any_payee()
    }
}

/// Milliseconds, or for vouchers the smallest units of a token. Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash)]
pub struct Span {
    pub since: i64,
    pub until: i64,
}

impl Span {
    pub const ALWAYS: Self = Self { since: 0, until: i64::MAX };
    /// For topics that have no order in time.
    pub const TIMELESS: Self = Self { since: 0, until: 0 };

    pub fn at(time: Timestamp) -> Self {
        Self::of(time, time)
    }

    pub fn of(since: Timestamp, until: Timestamp) -> Self {
        Self { since: since.min(until).millis(), until: until.max(since).millis() }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.since <= other.until && other.since <= self.until
    }
}

/// One row of the index: a fact stands under this key for this span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash)]
pub struct Link {
    pub key: Key,
    pub span: Span,
}

/// One range of the index, which holds the links that overlap `span`, among others.
pub struct IndexRange {
    pub keys: std::ops::RangeInclusive<i64>,
    pub span: Span,
    /// No link that overlaps `span` ends later.
    pub latest_end: i64,
}

impl Link {
    pub fn new(key: Key, span: Span) -> Self {
        let is_long = key.is_always_long() || span.until.saturating_sub(span.since) > LONGEST_SHORT_SPAN;
        Self { key: Key(key.0 | i64::from(is_long)), span }
    }

    /// Where the links that overlap a span under a key are to be found.
    pub fn ranges(key: Key, span: Span) -> impl Iterator<Item = IndexRange> {
        let range = |keys, latest_end| IndexRange { keys, span, latest_end };
        let is_wide = key.is_for_any_payee() && key.role() == Role::Member;
        let wide = is_wide.then(|| range(key.0..=key.0 | SECOND_BITS | LONG_BIT, i64::MAX));
        let short =
            (!key.is_always_long()).then(|| range(key.0..=key.0, span.until.saturating_add(LONGEST_SHORT_SPAN)));
        let long = (!is_wide && span != Span::TIMELESS).then(|| range(key.0 | LONG_BIT..=key.0 | LONG_BIT, i64::MAX));
        [wide, short, long].into_iter().flatten()
    }

    /// The keys of the facts that watch this member in a role.
    pub fn watchers(self, role: Role) -> impl Iterator<Item = Key> {
        let key = self.key.with_role(role);
        let is_watched = self.key.role() == Role::Member && self.span != Span::TIMELESS;
        [Some(key), key.for_any_payee().filter(|_| role == Role::MatchWatcher)]
            .into_iter()
            .flatten()
            .filter(move |_| is_watched)
    }
}
