//! Customers, sellers and agents, and the filters by which other lists keep to one of them.

use axum::Json;
use axum::extract::State;
use axum::routing::get;
use serde::Serialize;
use settlewatch_core::domain::{Address, Asset, CustomerId, FieldError, Grouping, Timestamp, Wallet};
use tokio::sync::MutexGuard;
use utoipa::{IntoParams, ToSchema};

use super::lists::{Id, List, Params, bad_parameter};
use super::{Answer, Context, Problem, Routes, Shared};
use crate::accounting::customers::{Customer, CustomerQuery, CustomerSort, CustomersTotal, Ledger};
use crate::accounting::span;
use crate::store::{Filter, Listed, Listing, Page};

const MAX_WALLETS_SHOWN: usize = 100;
/// With more orders, it is quicker to start from the alerts.
const MOST_ORDERS_ASKED: usize = 5_000;

#[derive(utoipa::OpenApi)]
#[openapi(paths(list_customers, get_customer), components(schemas(Grouping, CustomerSort)))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new().route("/v1/customers", get(list_customers)).route("/v1/customers/{id}", get(get_customer))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes the parameters")]
pub struct OfCustomer {
    /// A customer's id, or any of its wallets.
    customer: Option<String>,
    /// Likewise, for purchases.
    seller: Option<String>,
    /// Likewise, for the agent that made a purchase.
    agent: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Scope {
    by: Option<Grouping>,
    /// USDC by default.
    #[param(value_type = Option<String>)]
    asset: Option<Asset>,
    /// A time, or a date in `books.time_zone`.
    #[param(value_type = Option<String>)]
    since: Option<Timestamp>,
    /// Likewise, and included.
    #[param(value_type = Option<String>)]
    until: Option<Timestamp>,
}

impl Scope {
    const NAMES: &[&str] = &["by", "asset", "since", "until"];

    fn query(context: &Context, params: &Params) -> Answer<CustomerQuery> {
        let time = |name| params.read(name, |text| span(text, &context.config.books.time_zone));
        let Self { by, asset, since, until } = Self {
            by: params.read("by", str::parse)?,
            asset: params.read("asset", |text| context.config.chain.network.asset(text))?,
            since: time("since")?.map(|span| span.start),
            until: time("until")?.map(|span| span.end),
        };
        let period = since.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX);
        if period.is_empty() {
            return Err(bad_parameter(FieldError::new("until", "is before since")));
        }
        Ok(CustomerQuery { by: by.unwrap_or_default(), asset: asset.unwrap_or_default(), period, ..Default::default() })
    }
}

#[derive(Serialize, ToSchema)]
struct CustomerList {
    #[serde(flatten)]
    list: List<Customer>,
    totals: CustomersTotal,
    /// With `quiet`: the time since which they have been.
    #[serde(skip_serializing_if = "Option::is_none")]
    quiet_since: Option<Timestamp>,
}

/// What each customer paid, was refunded, is owed and lost. A buyer asks `by` seller or agent
#[utoipa::path(get, path = "/v1/customers", params(
    Scope,
    ("sort" = Option<CustomerSort>, Query),
    ("q" = Option<String>, Query, description = "Part of a name or a label, the start of an address, or up to 100 addresses with commas between them"),
    ("returning" = Option<bool>, Query, description = "Only those who paid again after a day or more"),
    ("quiet" = Option<bool>, Query, description = "With `by=wallet`: only those that are not known to have sent money for `wallets.dormant_after`"),
), responses((status = 200, body = CustomerList)))]
async fn list_customers(State(context): Shared, params: Params) -> Answer<Json<CustomerList>> {
    params.allow(&[Scope::NAMES, &["sort", "q", "returning", "quiet"]].concat())?;
    let mut query = Scope::query(&context, &params)?;
    (query.sort, query.only_returning) =
        (params.read("sort", str::parse)?.unwrap_or_default(), params.flag("returning")?);
    query.text = params.search_text()?;
    if params.flag("quiet")? {
        if query.by != Grouping::Wallet || query.period.end != Timestamp::MAX {
            return Err(bad_parameter(FieldError::new("quiet", "needs by=wallet, and no until")));
        }
        let mut db = context.store.reader().await?;
        let now = db.position().await?.map_or(Timestamp::MIN, |position| position.proven.time);
        let since = now - context.config.policy.wallets.dormant_after;
        query.quiet = Some((since, db.wallets_active_since(since).await?));
    }
    let start = params.offset()?;
    let end = start.saturating_add(params.limit()?);
    let (data, totals) = context.ledger().await?.list(&query, start..end);
    let list = List { data, next: (end < totals.count).then(|| end.to_string()) };
    Ok(Json(CustomerList { list, totals, quiet_since: query.quiet.map(|(since, _)| since) }))
}

#[derive(Serialize, ToSchema)]
struct CustomerView {
    #[serde(flatten)]
    customer: Customer,
    /// The other tokens in which it has figures.
    other_assets: Vec<Asset>,
    /// Of any time.
    order_count: usize,
    wallet_count: usize,
    /// The first 100, by address.
    wallets: Vec<Wallet>,
}

/// One customer, seller or agent, by its id or by any of its wallets
#[utoipa::path(get, path = "/v1/customers/{id}", params(("id" = String, Path), Scope), responses((status = 200, body = CustomerView)))]
async fn get_customer(State(context): Shared, Id(text): Id, params: Params) -> Answer<Json<CustomerView>> {
    params.allow_only(Scope::NAMES)?;
    let (query, ledger) = (Scope::query(&context, &params)?, context.ledger().await?);
    let id = ledger.resolve(&text, query.by);
    let (order_count, addresses) = (ledger.orders_of(&id, query.by).len(), ledger.wallets_of(&id, query.by));
    if order_count == 0 && addresses.iter().all(|&address| ledger.wallet(address).is_none()) {
        return Err(Problem::not_found(query.by.name(), &text));
    }
    let wallet = |&address| ledger.wallet(address).cloned().unwrap_or_else(|| Wallet::bare(address));
    let (wallets, (customer, other_assets)) =
        (addresses.iter().take(MAX_WALLETS_SHOWN).map(wallet).collect(), ledger.customer(&id, &query));
    Ok(Json(CustomerView { customer, other_assets, order_count, wallet_count: addresses.len(), wallets }))
}

/// The customer, seller or agent that a list is kept to.
pub struct Chosen<'c> {
    ledger: MutexGuard<'c, Ledger>,
    id: CustomerId,
    by: Grouping,
}

impl Context {
    pub(super) async fn ledger(&self) -> Answer<MutexGuard<'_, Ledger>> {
        Ok(self.customers.read(&self.store).await?)
    }

    pub(super) async fn chosen(&self, params: &Params) -> Answer<Option<Chosen<'_>>> {
        let mut given = Vec::new();
        for &name in Grouping::FILTERS {
            given.extend(params.text(name)?.map(|text| (name, text)));
        }
        match &given[..] {
            [] => Ok(None),
            [(name, text)] => {
                let (by, ledger) = (name.parse().map_err(anyhow::Error::msg)?, self.ledger().await?);
                Ok(Some(Chosen { id: ledger.resolve(text, by), by, ledger }))
            }
            [(first, ..), (second, ..), ..] => {
                Err(bad_parameter(FieldError::new(*second, format!("cannot be given with {first}"))))
            }
        }
    }

    /// A page of orders or refunds, oldest first, of all or of the chosen customer.
    pub(super) async fn records_page<T: Listed>(
        &self,
        params: &Params,
        listing: Listing,
        filters: &[Option<Filter>],
    ) -> Answer<Page<T>> {
        match self.chosen(params).await? {
            Some(chosen) => chosen.page(self, params, (listing, filters), false).await,
            None => params.page(self, listing, filters).await,
        }
    }
}

impl Chosen<'_> {
    /// Of its orders or its refunds.
    pub async fn page<T: Listed>(
        self,
        context: &Context,
        params: &Params,
        (listing, filters): (Listing, &[Option<Filter>]),
        is_newest_first: bool,
    ) -> Answer<Page<T>> {
        let of = if matches!(listing, Listing::Refunds) { Ledger::refunds_of } else { Ledger::orders_of };
        let mut seqs = of(&self.ledger, &self.id, self.by);
        drop(self);
        if let Some(cursor) = params.position("cursor")? {
            seqs.retain(|seq| if is_newest_first { seq.cast_signed() < cursor } else { seq.cast_signed() > cursor });
        }
        if is_newest_first {
            seqs.reverse();
        }
        Ok(context.store.reader().await?.page_among(listing, filters, &seqs, params.limit()?).await?)
    }

    /// Those that are on record.
    pub fn wallets(&self) -> Vec<Wallet> {
        self.ledger
            .wallets_of(&self.id, self.by)
            .into_iter()
            .filter_map(|address| self.ledger.wallet(address).cloned())
            .collect()
    }

    /// The orders and wallets that its alerts may be about.
    pub async fn subjects(self, context: &Context) -> Answer<(Vec<u64>, Vec<Address>)> {
        let (mut orders, wallets) =
            (self.ledger.orders_of(&self.id, self.by), self.ledger.wallets_of(&self.id, self.by));
        drop(self);
        if orders.len() > MOST_ORDERS_ASKED {
            let alerted = context.store.reader().await?.orders_with_alerts().await?;
            orders.retain(|seq| alerted.contains(seq));
        }
        Ok((orders, wallets))
    }
}
