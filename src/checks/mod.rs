//! Gathers what the check before a refund must know.

pub mod arrays;
mod arrivals;
mod dossier;
mod family;
pub mod holds;

use anyhow::Result;
use foldhash::HashSet;
use settlewatch_core::domain::{Address, Amount, Asset, Refund, RefundBook, Side};
use settlewatch_core::matching::Need;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest};
use settlewatch_core::matching::reach::{Span, Topic};

use crate::engine::{Refusal, State};
use crate::queries::{batches, facts_under, members};
use crate::store::Reader;
pub use dossier::{Dossier, Terms};

/// What the watcher knows of the present.
#[derive(Clone, PartialEq)]
pub enum Freshness {
    Current,
    /// The chain could not be read up to now.
    Behind,
    /// It was read, but balances do not show that nothing was missed, for this reason.
    Unproven(String),
}

/// What a refund's money passes through.
pub struct Route {
    /// Our side of the order.
    pub address: Address,
    pub destination: Address,
    pub asset: Asset,
    pub amount: Amount,
    pub side: Side,
    /// The block of the first payment, before which nothing can have been refunded.
    pub paid_block: Option<u64>,
}

pub struct Checked {
    pub request: CheckRequest,
    pub answer: CheckAnswer,
    /// What the refund that was asked about has received so far.
    pub received: Amount,
    /// What must be read for a better answer.
    pub needs: Vec<Need>,
    /// `None` if there is no address to send to.
    pub route: Option<Route>,
}

/// The amount of a ready batch and one request for each of its refunds, if this asks about one of them by the batch's amount.
async fn batch_requests(
    state: &State,
    db: &mut Reader,
    request: &CheckRequest,
) -> Result<Option<(Amount, Vec<CheckRequest>)>> {
    let asked = db
        .refunds_named(request.refund_id.as_deref().as_slice())
        .await?
        .pop()
        .and_then(|(_, one)| Some((one.record, one.book?)));
    let Some((asked, book)) =
        asked.filter(|(one, book)| book.batch_ready_at.is_some() && *book.order_id(one) == request.order_id)
    else {
        return Ok(None);
    };
    let mut waiting =
        facts_under(db, book.owed_to.map(|to| members(Topic::Unsettled(to))), Span::ALWAYS, usize::MAX).await?.refunds;
    waiting.sort_unstable_by_key(|(seq, _)| *seq);
    let waiting = Vec::from_iter(waiting.into_iter().filter_map(|(_, one)| Some((one.record, one.book?))));
    let amount = request.amount.unwrap_or(book.outstanding(asked.amount));
    let batches = batches::gather(db, state.policy(), &waiting, state.present()).await?.into_iter();
    let mut batches =
        batches.filter(|batch| batch.ready && batch.amount == amount && batch.count == batch.refund_ids.len());
    Ok(batches.find(|batch| batch.refund_ids.contains(&asked.id)).map(|batch| {
        let ids = HashSet::from_iter(batch.refund_ids);
        let member = |(one, book): &(Refund, RefundBook)| CheckRequest {
            order_id: book.order_id(one).clone(),
            refund_id: Some(one.id.clone()),
            amount: None,
            ..request.clone()
        };
        (amount, waiting.iter().filter(|(one, _)| ids.contains(&one.id)).map(member).collect())
    }))
}

/// The answer for each refund that the request covers. It fails with a [`Refusal`] for a request that makes no sense.
pub async fn check_each(
    state: &State,
    db: &mut Reader,
    request: &CheckRequest,
    freshness: &Freshness,
) -> Result<Vec<Checked>> {
    let (batch_total, requests) = batch_requests(state, db, request).await?.unzip();
    let requests = requests.unwrap_or_else(|| vec![request.clone()]);
    let (dossier, terms) =
        (Dossier::load(state, db, &requests).await?, Terms { freshness, batch_total, is_for_its_payout: false });
    requests.iter().map(|one| Ok(dossier.check(state, one, terms)?)).collect()
}

/// The answer for all that the request covers, as one transfer.
pub async fn check_refund(
    state: &State,
    db: &mut Reader,
    request: &CheckRequest,
    freshness: &Freshness,
) -> Result<Result<Checked, Refusal>> {
    let and = |mut whole: Checked, other: Checked| {
        whole.answer = whole.answer.and(other.answer);
        whole.needs.extend(other.needs);
        if let Some(route) = &mut whole.route {
            let paid_blocks = [route.paid_block, other.route.and_then(|route| route.paid_block)];
            (route.amount, route.paid_block) = (whole.answer.amount, paid_blocks.into_iter().flatten().min());
        }
        whole
    };
    let each = Refusal::among(check_each(state, db, request, freshness).await)?;
    Ok(each.and_then(|each| each.into_iter().reduce(and).ok_or(Refusal::NotFound)))
}
