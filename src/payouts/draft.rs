//! Which refunds a new payout pays, and why it holds the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{
    Address, Amount, Asset, FieldError, Fields, Network, Order, Record, Refund, RefundBook, RefundStatus, Side, money,
    quote, required,
};
use settlewatch_core::matching::Arrival;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest, CheckVerdict, Reason};
use utoipa::ToSchema;

use super::{HeldRefund, LINES_IN_A_PART, LineStatus, Payout, PayoutContents, PayoutLine, PayoutStatus, PayoutSummary};
use crate::checks::{Dossier, Freshness, Terms};
use crate::engine::{KnownParties, Refusal, State};
use crate::store::{Filter, Listing, Reader};

/// They are all held in memory, and reserved in one commit.
pub const MAX_REFUNDS: usize = 25_000;
/// Each is checked against all the others of its order, so the time grows with their square.
const MAX_REFUNDS_OF_AN_ORDER: usize = 1_000;

#[derive(ToSchema)]
pub struct PayoutRequest {
    /// The wallet that will send it: one of ours, or a guarantor.
    pub from: Address,
    /// By default every open refund of a sale.
    pub refund_ids: Option<Vec<String>>,
    /// By default USDC, or the token that all of the named refunds are in.
    pub asset: Option<Asset>,
}

impl Record for PayoutRequest {
    const FIELDS: &[&str] = &["from", "refund_ids", "asset"];
    const REQUIRED: &[&str] = &["from"];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        let ids = |json: std::borrow::Cow<'_, str>| match serde_json::from_str::<Vec<String>>(&json) {
            Err(_) => Err("must be an array of strings".to_owned()),
            // A list that has come out empty by mistake must not stand for every refund.
            Ok(ids) if ids.is_empty() => Err("is empty; leave it out to pay every open refund".to_owned()),
            Ok(ids) if ids.len() > MAX_REFUNDS => Err(format!("is over the limit of {MAX_REFUNDS} refunds")),
            Ok(ids) => Ok(ids),
        };
        Ok(Self {
            from: required("from", |name| fields.parsed(name))?,
            refund_ids: fields
                .json("refund_ids")?
                .map(ids)
                .transpose()
                .map_err(|cause| FieldError::new("refund_ids", cause))?,
            asset: fields.read("asset", |text| network.asset(text))?,
        })
    }
}

/// The refunds that a payout is asked to pay.
pub struct Candidates {
    pub from: Address,
    pub asset: Asset,
    pub requests: Vec<CheckRequest>,
}

/// What was read from the chain just before.
pub struct Vetting {
    pub freshness: Freshness,
    /// The destinations that are known as of about now.
    pub wallets: HashSet<Address>,
    /// What they have just received, and no record shows.
    pub unrecorded: Vec<Arrival>,
}

pub(super) fn request_for(refund: &Refund, book: &RefundBook) -> CheckRequest {
    let (order_id, refund_id) = (book.order_id(refund).clone(), Some(refund.id.clone()));
    CheckRequest { order_id, refund_id, amount: None, destination: None, reserve: false }
}

async fn open_refunds(db: &mut Reader) -> Result<Vec<(Refund, RefundBook)>> {
    use RefundStatus::{Misdirected, Overdue, Pending, Short, Stranded};
    let mut open: Vec<(Refund, RefundBook)> = Vec::new();
    for status in [Overdue, Pending, Short, Stranded, Misdirected] {
        let page = db.page(Listing::Refunds, &[Filter::on(&["status"], Some(status))], 0, MAX_REFUNDS + 1).await?;
        open.extend(page.rows);
        if open.len() > MAX_REFUNDS {
            let cause = format!("is required, since more than the limit of {MAX_REFUNDS} refunds are open");
            return Err(Refusal::invalid("refund_ids", cause));
        }
    }
    let orders = db.records_named::<Order>(open.iter().map(|(refund, _)| refund.order_id.clone()).collect()).await?;
    let sales = HashSet::from_iter(orders.iter().filter(|one| one.record.side == Side::Sale).map(|one| &one.record.id));
    open.retain(|(refund, _)| sales.contains(&refund.order_id));
    Ok(open)
}

async fn named_refunds(db: &mut Reader, ids: &[String]) -> Result<Vec<(Refund, RefundBook)>> {
    let found = db.refunds_named(&Vec::from_iter(ids.iter().map(String::as_str))).await?.into_iter();
    let found = Vec::from_iter(found.filter_map(|(_, stored)| Some((stored.record, stored.book?))));
    let known = HashSet::from_iter(found.iter().map(|(refund, _)| &refund.id));
    match ids.iter().find(|id| !known.contains(id)) {
        Some(unknown) => Err(Refusal::invalid("refund_ids", format!("no refund has the id {}", quote(unknown)))),
        None => Ok(found),
    }
}

impl Candidates {
    /// It fails with a [`Refusal`] for a request that makes no sense.
    pub async fn find(state: &State, db: &mut Reader, request: &PayoutRequest) -> Result<Self> {
        let (from, parties) = (request.from, KnownParties::of(db, &state.settings, [request.from]).await?);
        if !(parties.is_ours(from) || parties.is_guarantor(from)) {
            let cause = "is not a wallet of ours or a guarantor, so its transfers would settle nothing; post it to \
                         /v1/wallets with the role ours, or add it on the console's Wallets page";
            return Err(Refusal::invalid("from", cause));
        }
        let mut refunds = match &request.refund_ids {
            Some(ids) => named_refunds(db, ids).await?,
            None => open_refunds(db).await?,
        };
        refunds.sort_by(|(a, _), (b, _)| (a.dated_at(), &a.id).cmp(&(b.dated_at(), &b.id)));
        let shared = refunds
            .first()
            .map(|(_, book)| book.asset)
            .filter(|&first| request.refund_ids.is_some() && refunds.iter().all(|(_, book)| book.asset == first));
        let requests = refunds.iter().map(|(refund, book)| request_for(refund, book)).collect();
        Ok(Self { from, asset: request.asset.or(shared).unwrap_or_default(), requests })
    }
}

pub(super) fn reason(verdict: CheckVerdict, code: &str, message: String) -> Reason {
    Reason { code: code.to_owned(), message, verdict }
}

/// The check's answer for a refund in a payout from this wallet, with only the reasons not to send it.
pub(super) fn judge(
    (state, dossier): (&State, &Dossier),
    (from, asset): (Address, Asset),
    request: &CheckRequest,
    terms: Terms<'_>,
) -> Result<CheckAnswer, Refusal> {
    let mut answer = dossier.check(state, request, terms)?.answer;
    // An escrow's deadline does not bind a plain transfer.
    answer.reasons.retain(|one| one.verdict != CheckVerdict::Send && one.code != "refund_deadline_passed");
    let family = dossier.families.get(&request.order_id).ok_or(Refusal::NotFound)?;
    let (refund, book) = request.refund_id.as_ref().and_then(|id| family.refund(id)).ok_or(Refusal::NotFound)?;
    let mut stop = |code, message| answer.reasons.insert(0, reason(CheckVerdict::Stop, code, message));
    if family.order.side == Side::Purchase {
        stop("purchase", "This refund is owed to us, so the seller must send it.".to_owned());
    } else if let Some(sender) = refund.sender.filter(|&sender| sender != from) {
        stop("other_sender", format!("The refund says that {sender} will send it."));
    } else if book.asset != asset {
        stop(
            "other_asset",
            format!("It is owed in {}, and a payout is in one token. Make another for it.", book.asset),
        );
    } else if answer.destination == Some(from) {
        stop("own_address", format!("{from} would send the money to itself."));
    } else if let Some(share) = refund.payout.as_ref().filter(|_| !book.reserved && !answer.amount.is_zero()) {
        stop(
            "paid_out",
            format!(
                "Payout {} has already sent part of this refund. Check what is still owed, and send it by hand.",
                share.id
            ),
        );
    }
    Ok(answer)
}

struct Drafter<'a> {
    state: &'a State,
    dossier: Dossier,
    candidates: &'a Candidates,
    vetting: &'a Vetting,
}

type Judged<'a> = (&'a CheckRequest, CheckAnswer);

impl<'a> Drafter<'a> {
    fn judge(&self, request: &CheckRequest, freshness: &Freshness, line: Amount) -> Result<CheckAnswer, Refusal> {
        let terms = Terms { freshness, batch_total: Some(line), is_for_its_payout: false };
        judge((self.state, &self.dossier), (self.candidates.from, self.candidates.asset), request, terms)
    }

    /// Holds a refund back without checking it.
    fn one_too_many(&self, request: &CheckRequest) -> Option<HeldRefund> {
        let (refund, book) = self.dossier.families.get(&request.order_id)?.refund(request.refund_id.as_ref()?)?;
        let message = format!(
            "A payout takes at most {MAX_REFUNDS_OF_AN_ORDER} refunds of one order. Make another once this one is paid."
        );
        Some(HeldRefund {
            refund_id: refund.id.clone(),
            order_id: request.order_id.clone(),
            amount: book.outstanding(refund.amount),
            asset: book.asset,
            reasons: vec![reason(CheckVerdict::Review, "too_many_refunds", message)],
        })
    }

    /// A line below the minimum waits, as any batch of small refunds does, until that batch is ready.
    fn dust(&self, members: &[Judged<'_>], amount: Amount) -> Option<Reason> {
        let ready_at = members.iter().filter_map(|(request, _)| {
            self.dossier.families.get(&request.order_id)?.refund(request.refund_id.as_ref()?)?.1.batch_ready_at
        });
        let is_ready = ready_at.min().is_some_and(|at| at <= self.state.present().max(crate::clock::now()));
        (amount < self.state.policy().refunds.minimum && !is_ready).then(|| {
            let message = format!(
                "{} costs more to send than it returns. It waits for more money for the same wallet, or until its batch \
                 is ready.",
                money(amount, self.candidates.asset)
            );
            reason(CheckVerdict::Review, "dust", message)
        })
    }

    /// Some doubts arise only for the whole transfer, and they hold every refund in it.
    fn doubts_of_line(
        &self,
        destination: Address,
        members: &[Judged<'_>],
        amount: Amount,
    ) -> Result<Vec<Reason>, Refusal> {
        let freshness =
            if self.vetting.wallets.contains(&destination) { &self.vetting.freshness } else { &Freshness::Behind };
        for (request, _) in members {
            let reasons = self.judge(request, freshness, amount)?.reasons;
            if !reasons.is_empty() {
                return Ok(reasons);
            }
        }
        Ok(Vec::from_iter(self.dust(members, amount)))
    }
}

fn hold((request, CheckAnswer { amount, asset, reasons, .. }): Judged<'_>) -> HeldRefund {
    let (order_id, refund_id) = (request.order_id.clone(), request.refund_id.clone().unwrap_or_default());
    HeldRefund { refund_id, order_id, amount, asset, reasons }
}

/// A payout with no id yet, and what it sends of each refund.
pub async fn draft(
    state: &State,
    db: &mut Reader,
    candidates: &Candidates,
    vetting: &Vetting,
) -> Result<(Payout, HashMap<String, Amount>)> {
    let mut dossier = Dossier::load(state, db, &candidates.requests).await?;
    dossier.inflows.add_unrecorded(vetting.unrecorded.iter().copied());
    let drafter = Drafter { state, dossier, candidates, vetting };
    let (mut contents, mut shares) = (PayoutContents::default(), HashMap::default());
    let mut by_destination: BTreeMap<Address, Vec<Judged<'_>>> = BTreeMap::new();
    let mut counts: HashMap<&str, usize> = HashMap::default();
    for request in &candidates.requests {
        let count = counts.entry(&request.order_id).or_default();
        *count += 1;
        if *count > MAX_REFUNDS_OF_AN_ORDER {
            contents.held.push(drafter.one_too_many(request).ok_or(Refusal::NotFound)?);
            continue;
        }
        let answer = drafter.judge(request, &Freshness::Current, Amount::ZERO)?;
        match answer.destination.filter(|_| answer.reasons.is_empty()) {
            Some(destination) => by_destination.entry(destination).or_default().push((request, answer)),
            None => contents.held.push(hold((request, answer))),
        }
    }
    for (destination, members) in by_destination {
        let amount = members.iter().map(|(_, answer)| answer.amount).sum();
        let reasons = drafter.doubts_of_line(destination, &members, amount)?;
        if !reasons.is_empty() {
            let held = members.into_iter().map(|member| HeldRefund { reasons: reasons.clone(), ..hold(member) });
            contents.held.extend(held);
            continue;
        }
        let own = members.iter().filter_map(|(request, answer)| Some((request.refund_id.clone()?, answer.amount)));
        let refund_ids = own.clone().map(|(id, _)| id).collect();
        shares.extend(own);
        let (status, tx_hash) = (LineStatus::Open, None);
        contents.lines.push(PayoutLine { destination, amount, refund_ids, part: 0, status, tx_hash, reasons });
    }
    // Signers look at the first lines, so the largest stand there.
    contents.lines.sort_by_key(|line| Reverse(line.amount));
    contents.lines.iter_mut().enumerate().for_each(|(place, line)| line.part = place / LINES_IN_A_PART + 1);
    contents.held.sort_by_key(|held| Reverse(held.amount));
    let summary = PayoutSummary {
        id: String::new(),
        status: PayoutStatus::Open,
        from: candidates.from,
        asset: candidates.asset,
        amount: contents.lines.iter().map(|line| line.amount).sum(),
        paid: Amount::ZERO,
        line_count: contents.lines.len(),
        refund_count: shares.len(),
        held_count: contents.held.len(),
        parts: contents.lines.len().div_ceil(LINES_IN_A_PART),
        created_at: crate::clock::now(),
        created_by: None,
        after_block: state.proven_block().unwrap_or(0),
        closed_at: None,
        cancelled: None,
    };
    let mut payout = Payout { seq: 0, summary, contents };
    payout.sum_up();
    Ok((payout, shares))
}
