//! Balances, and the proof by them that a run of blocks holds no transfer which is not on record.

use alloy_primitives::hex;
use serde_json::json;
use settlewatch_core::domain::{Address, Amount, Asset, Network, Scope, Transfer, amount_in_word};

use super::audit::{Record, Span};
use super::blocks::quantity;
use super::session::{Answer, Call, parse};
use super::{Anchor, Fault, Found, Method, Pool, Priority, Session, Watched};

/// One address's money in one token.
pub type Holding = (Address, Asset);

/// The holdings whose every transfer is read, sorted. With no `asset`, they are of every followed token.
pub fn holdings(watched: &Watched, network: &Network, asset: Option<Asset>) -> Vec<Holding> {
    let assets = network.tokens.iter().map(|(token, _)| *token).filter(|token| asset.is_none_or(|only| only == *token));
    let whole = watched.iter().filter(|(_, scope)| **scope == Scope::All);
    let mut holdings: Vec<Holding> =
        whole.flat_map(|(address, _)| assets.clone().map(|asset| (*address, asset))).collect();
    holdings.sort_unstable();
    holdings
}

/// The transfers in the blocks after `after`, up to `through`, add up to the change in these balances.
#[derive(Clone, Debug)]
pub struct Agreement {
    pub after: u64,
    pub through: u64,
    pub holdings: Vec<Holding>,
    /// At `through`.
    balances: Vec<Amount>,
}

pub struct Comparison<'a> {
    pub holdings: &'a [Holding],
    /// The blocks after `after`, up to `last`, are compared.
    pub after: u64,
    pub last: u64,
    /// If it is of the same holdings and ends within those blocks, it is carried on, and no old state is needed.
    pub earlier: Option<&'a Agreement>,
    pub witness: Anchor,
    /// The transfers on record for those blocks.
    pub recorded: &'a [Transfer],
}

impl Pool {
    /// Returns the repairs that the balances led to, and the agreement if the transfers then add up.
    pub async fn compare(
        &self,
        priority: Priority,
        comparison: &Comparison<'_>,
    ) -> Result<(Found, Option<Agreement>), Fault> {
        self.attempt(priority, comparison, |session, comparison| Box::pin(session.compare(comparison))).await
    }
}

fn read_balance(answer: Answer) -> Result<Amount, Fault> {
    match &*parse::<String>(answer)? {
        // The token did not exist yet.
        "0x" => Ok(Amount::ZERO),
        word => amount_in_word(word).ok_or_else(|| Fault::Unbelievable("a balance that is not a number".into())),
    }
}

impl Session<'_> {
    fn balance_call(&self, (address, asset): Holding, block: u64) -> Call {
        let data = format!("0x70a08231{}", hex::encode(address.to_topic().0));
        (Method::Call, json!([{"to": self.node.network.contract_of(asset), "data": data}, quantity(block)]))
    }

    pub async fn balance(&self, asset: Asset, address: Address, block: u64) -> Result<Amount, Fault> {
        self.persist(false, || async { read_balance(self.answer(self.balance_call((address, asset), block)).await) })
            .await
    }

    /// One balance for each block, from a backend on the witness's branch.
    pub async fn balances_at(&self, holding: Holding, blocks: &[u64], witness: Anchor) -> Result<Vec<Amount>, Fault> {
        let calls = blocks.iter().map(|&block| self.balance_call(holding, block)).collect();
        self.witnessed(&[witness], calls).await?.1.into_iter().map(read_balance).collect()
    }

    /// From a backend on the witness's branch.
    pub async fn balances(&self, holdings: &[Holding], block: u64, witness: Anchor) -> Result<Vec<Amount>, Fault> {
        if holdings.is_empty() {
            return Ok(Vec::new());
        }
        let calls = holdings.iter().map(|&holding| self.balance_call(holding, block)).collect();
        let balances: Result<_, _> = self.witnessed(&[witness], calls).await?.1.into_iter().map(read_balance).collect();
        if matches!(balances, Ok(_) | Err(Fault::NoState | Fault::Pruned)) {
            self.node
                .state()
                .ability(Method::Call)
                .record_depth(witness.number.saturating_sub(block), balances.is_ok());
        }
        balances
    }

    async fn compare(&self, comparison: &Comparison<'_>) -> Result<(Found, Option<Agreement>), Fault> {
        let &Comparison { holdings, after, last, witness, recorded, .. } = comparison;
        let earlier =
            comparison.earlier.filter(|old| old.holdings == holdings && (after..=last).contains(&old.through));
        let (mut after, start, mut opening) = match earlier {
            Some(earlier) => (earlier.after, earlier.through, earlier.balances.clone()),
            None => (after, after, self.balances(holdings, after, witness).await?),
        };
        let balances = if start == last { opening.clone() } else { self.balances(holdings, last, witness).await? };
        let spans = |opening: &[Amount]| -> Vec<Span> {
            let ends = holdings.iter().zip(opening).zip(&balances);
            ends.map(|((&holding, &from), &to)| Span { holding, start: (start, from), end: (last, to) }).collect()
        };
        let mut record = Record::new(recorded);
        // The remembered balances may be the wrong ones, and then what they proved is void.
        if earlier.is_some() && !spans(&opening).into_iter().all(|span| record.explains(span)) {
            match self.balances(holdings, start, witness).await {
                Ok(anew) if anew != opening => (after, opening) = (start, anew),
                Ok(_) | Err(Fault::NoState | Fault::Pruned) => {}
                Err(fault) => return Err(fault),
            }
        }
        let is_explained = self.explain(&mut record, spans(&opening), witness).await?;
        let agreement = Agreement { after, through: last, holdings: holdings.to_vec(), balances };
        Ok((record.repairs(), is_explained.then_some(agreement)))
    }
}
