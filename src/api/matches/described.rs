//! A question about a transfer that is described, not recorded as a refund.

use std::collections::{BTreeMap, BTreeSet};

use settlewatch_core::domain::{Address, Order, Rule, Scope, Timestamp, Transfer};
use settlewatch_core::health::Moment;
use settlewatch_core::matching::Parties;
use settlewatch_core::matching::question::{Checks, Description, TransferFacts, Verdict};

use super::{MAX_SHOWN, MatchAnswer, clock};
use crate::api::transfers::{TransferView, views, views_of};
use crate::api::{Answer, Context};
use crate::engine::{Ahead, State as Books};
use crate::store::{Filter, Listing, Position};

/// With more transfers to the destination than this in the period, only the newest are looked at.
const MAX_EXAMINED: usize = 2_000;
/// Of so many transactions, the legs are read.
const MAX_TRACED: usize = 100;

/// Whether every transfer that could fit has been read.
fn is_scanned(books: &Books, asked: &Description, order: Option<&Order>) -> bool {
    let (Some(since), Some(position)) = (asked.since, books.position()) else { return false };
    let has = |address: Address, scope| {
        books.coverage().get(&address).is_some_and(|read| read.scope >= scope && read.reaches(since))
    };
    let has_senders = match asked.sender.or(order.map(|order| order.payee)) {
        Some(sender) => has(sender, Scope::Outgoing),
        None => {
            let mut ours = books.parties().always_watched().peekable();
            ours.peek().is_some() && ours.all(|address| has(address, Scope::Outgoing))
        }
    };
    let is_reached = !books.may_hide_a_refund()
        && position.proven.number >= position.head
        && asked.until.unwrap_or(since).whole_second() <= position.proven.time;
    is_reached && (has(asked.destination, Scope::All) || has_senders)
}

/// What is near enough to be shown, nearest first.
struct Search {
    near: Vec<(Checks, TransferView)>,
    /// Whether those were all, where that does not depend on what has been scanned.
    is_whole: Option<bool>,
    /// Set if only inference can say whether the nearest reached somebody: when its wallet first paid.
    paid_at: Option<Timestamp>,
    lookalikes: BTreeSet<Address>,
}

async fn search(
    context: &Context,
    (asked, order): (&Description, Option<&Order>),
    addresses: BTreeSet<Address>,
    position: Option<Position>,
) -> Answer<Search> {
    let (transfers, is_whole) = candidates(context, asked, addresses, position).await?;
    let legs = legs_of(context, &transfers).await?;
    let asset = asked.asset.or(order.map(|order| order.asset)).unwrap_or_default();
    let (ahead, asked, order) = (Ahead::of_wallet(asked.destination), asked.clone(), order.cloned());
    let checked = context.engine.consult_with(ahead, move |books| {
        books.recall_wallets(transfers.iter().map(|view| view.transfer.to));
        let origins = books.origins(&legs);
        let check = |view: TransferView| {
            let origin = origins.get(&view.transfer.id).copied();
            let facts = facts(books.parties(), &asked, order.as_ref(), &view, origin);
            Some((asked.check(asset, &view.transfer, &facts)?, view))
        };
        let mut near = Vec::from_iter(transfers.into_iter().filter_map(check));
        near.sort_by_key(|(checks, _)| (checks.failures(), !checks.amount, !checks.confirmation));
        near.truncate(MAX_SHOWN);
        let paid_at = near.first().and_then(|(_, best)| books.first_paid_if_inferred(&best.transfer));
        Search { near, is_whole, paid_at, lookalikes: books.lookalikes(asked.destination) }
    });
    Ok(checked.await?)
}

pub async fn about_description(context: &Context, asked: &Description, order: Option<&Order>) -> Answer<MatchAnswer> {
    let first_look = context.engine.view(|books| (is_scanned(books, asked, order), books.position()));
    let (is_scanned, position) = first_look.await?;
    let mut found = search(context, (asked, order), BTreeSet::new(), position).await?;
    if found.lookalikes.len() > 1 && asked.tx_hash.is_none() {
        found = search(context, (asked, order), found.lookalikes, position).await?;
    }
    let Search { mut near, is_whole, paid_at, .. } = found;
    let mut is_wallet_unread = false;
    if let Some((checks, best)) = near.first_mut().filter(|(checks, _)| checks.verdict() == Verdict::Found) {
        let was_at_risk = match paid_at {
            Some(paid_at) => {
                context
                    .watcher
                    .was_at_risk(
                        best.transfer.to,
                        paid_at,
                        Moment { block: best.transfer.block_number.unwrap_or(0), time: best.transfer.timestamp },
                    )
                    .await?
            }
            None => Some(false),
        };
        checks.staleness = was_at_risk != Some(true);
        is_wallet_unread = was_at_risk.is_none();
        checks.confirmation = !is_wallet_unread && is_on_chain(context, &best.transfer, position).await?;
    }

    let is_searched = is_whole.unwrap_or(is_scanned);
    let checks = near.first().map(|(checks, _)| *checks);
    let verdict = match checks.map(|checks| checks.verdict()) {
        _ if is_wallet_unread => Verdict::Unknown,
        Some(verdict @ (Verdict::Found | Verdict::Confirming)) => verdict,
        // The right transfer may be among those not read.
        _ if !is_searched => Verdict::Unknown,
        verdict => verdict.unwrap_or(Verdict::NotFound),
    };
    Ok(MatchAnswer {
        verdict,
        checks,
        transfers: near.into_iter().map(|(_, view)| view).collect(),
        as_of: clock(position),
    })
}

/// All the legs of the transactions in which contracts passed any of these on.
async fn legs_of(context: &Context, views: &[TransferView]) -> Answer<Vec<Transfer>> {
    let at_hand = views.iter().map(|view| &view.transfer).filter(|transfer| transfer.is_hop());
    let mut legs = BTreeMap::from_iter(at_hand.clone().map(|leg| (leg.id, leg.clone())));
    for hash in BTreeSet::from_iter(at_hand.map(|leg| leg.tx_hash)).into_iter().take(MAX_TRACED) {
        let filter = [Filter::on(&["tx_hash"], Some(hash))];
        let stored = context
            .store
            .autocommit_reader()
            .await?
            .page::<Transfer>(Listing::Transfers, &filter, 0, MAX_EXAMINED)
            .await?;
        legs.extend(stored.rows.into_iter().filter(Transfer::is_hop).map(|leg| (leg.id, leg)));
    }
    Ok(legs.into_values().collect())
}

/// The transfers to look at, and whether they are all, where that does not depend on what has been scanned.
async fn candidates(
    context: &Context,
    asked: &Description,
    addresses: impl IntoIterator<Item = Address>,
    position: Option<Position>,
) -> Answer<(Vec<TransferView>, Option<bool>)> {
    let mut reader = context.store.autocommit_reader().await?;
    let Some(hash) = asked.tx_hash else {
        let mut transfers = Vec::new();
        for address in addresses.into_iter().take(MAX_SHOWN).chain([asked.destination]).collect::<BTreeSet<_>>() {
            let (since, until) = (asked.since.unwrap_or(Timestamp::MIN), asked.until.unwrap_or(Timestamp::MAX));
            let facts = reader.transfers_to(address, since, until, MAX_EXAMINED).await?;
            transfers.extend(views_of(&mut reader, facts).await?);
        }
        let is_cut = transfers.len() >= MAX_EXAMINED;
        return Ok((transfers, is_cut.then_some(false)));
    };
    let mut transfers: Vec<Transfer> =
        reader.page(Listing::Transfers, &[Filter::on(&["tx_hash"], Some(hash))], 0, MAX_EXAMINED).await?.rows;
    drop(reader);
    let mut is_whole = transfers.iter().any(|transfer| transfer.to == asked.destination);
    // The transaction may touch no watched address, so only a node can say what it holds.
    if let Some(position) = position.filter(|_| !is_whole)
        && let Ok(found) = context.watcher.transaction_at_head(hash).await
    {
        is_whole = found.is_some() || position.proven.number >= position.head;
        transfers = found.map_or(transfers, |(_, all)| all);
    }
    transfers.retain(|transfer| asked.is_in_period(transfer));
    Ok((views(&mut context.store.autocommit_reader().await?, transfers).await?, Some(is_whole)))
}

/// `origin` is where the money started, if contracts passed it on.
fn facts(
    parties: &Parties,
    asked: &Description,
    order: Option<&Order>,
    view: &TransferView,
    origin: Option<Address>,
) -> TransferFacts {
    let (from, to) = (view.transfer.from, view.transfer.to);
    let (own, others): (Vec<_>, Vec<_>) = view.allocations.iter().partition(|part| match order {
        Some(order) => part.order_id == order.id && part.outcome.is_some(),
        None => part.rule == Rule::Undeclared,
    });
    let senders = || [from].into_iter().chain(view.allocations.iter().filter_map(|part| part.origin)).chain(origin);
    let is_from_accepted_sender = match (asked.sender, order) {
        (Some(sender), _) => Some(senders().any(|from| from == sender)),
        (None, Some(order)) if senders().any(|from| parties.may_refund(order, from)) => Some(true),
        (None, Some(_)) => own.is_empty().then_some(false),
        // Our own top-up is nobody's refund.
        (None, None) => {
            (own.is_empty() && senders().any(|from| parties.is_ours(from)) && parties.is_ours(to)).then_some(false)
        }
    };
    TransferFacts {
        own: own.iter().map(|part| part.amount).collect(),
        own_outcome: own.iter().filter_map(|part| part.outcome).max(),
        is_others: !others.is_empty(),
        is_from_accepted_sender,
        is_unverified: own.iter().any(|part| part.unverified),
        was_stale: parties.is_stale(to, view.transfer.timestamp),
        is_final: view.is_final,
    }
}

/// As for a recorded refund, `found` needs a header that vouches for the transfer's block.
async fn is_on_chain(context: &Context, transfer: &Transfer, position: Option<Position>) -> Answer<bool> {
    let (Some(number), Some(hash), Some(position)) = (transfer.block_number, transfer.block_hash, position) else {
        return Ok(false);
    };
    let is_checked = context.store.autocommit_reader().await?.is_checked(hash).await?;
    Ok(is_checked
        || context.watcher.pool.headers(&[number], position.proven).await.is_ok_and(|headers| headers[0].hash == hash))
}
