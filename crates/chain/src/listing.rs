//! What an index says of an address's transfers. It only proposes: nothing here is believed without a receipt.

use serde::Deserialize;
use serde_json::json;
use settlewatch_core::domain::{Address, Hash, Quantity, Scope};

use super::blocks::quantity;
use super::transfers::matters;
use super::{End, Fault, Method, ReadRequest, Session};

/// The most that Alchemy gives, and Etherscan on its smallest plan.
const PAGE: usize = 1_000;

/// A transfer that an index has listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Proposal {
    pub block: u64,
    pub tx_hash: Hash,
    pub from: Address,
    pub to: Address,
}

/// All that an index has for some blocks at one end of a range.
///
/// It is paged by block, as Etherscan advises. Alchemy's page keys expire after ten minutes, and a block does not.
pub struct Listing {
    pub first: u64,
    pub last: u64,
    /// Oldest first.
    pub proposals: Vec<Proposal>,
    /// Its one block holds more than a page, so the proposals are not all.
    pub is_overfull: bool,
}

impl Listing {
    /// Leaves `block`, and those beyond it, for another listing. Returns false if nothing would be left.
    pub fn stop_before(&mut self, block: u64, start: End) -> bool {
        let block = block.clamp(self.first, self.last);
        let is_first_step = block == if start == End::Newest { self.last } else { self.first };
        match start {
            _ if is_first_step => (self.first, self.last) = (block, block),
            End::Newest => self.first = block + 1,
            End::Oldest => self.last = block - 1,
        }
        self.proposals.retain(|proposal| (self.first..=self.last).contains(&proposal.block));
        !is_first_step
    }
}

/// One row of either service.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(alias = "blockNum")]
    block_number: Quantity,
    hash: Hash,
    from: Address,
    to: Address,
    /// Only `tokentx` has it, and lists every token unless one is named.
    contract_address: Option<Address>,
    /// Only a text is an exact amount.
    #[serde(default)]
    value: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AssetTransfers {
    transfers: Vec<Row>,
    page_key: Option<String>,
}

impl Session<'_> {
    pub(super) async fn list(&self, request: &ReadRequest<'_>) -> Result<Listing, Fault> {
        let network = self.node.network;
        let mut listing =
            Listing { first: request.first, last: request.last, proposals: Vec::new(), is_overfull: false };
        let mut watched = Vec::from_iter(request.watched);
        watched.sort_unstable();
        for (&address, &scope) in watched {
            let sides: &[&str] = match scope {
                _ if self.node.is_explorer => &["address"],
                Scope::All => &["toAddress", "fromAddress"],
                Scope::Outgoing => &["fromAddress"],
            };
            for side in sides {
                let (rows, has_more) = self.persist(false, || self.page(request, &listing, side, address)).await?;
                let blocks = rows.iter().map(|row| row.block_number.0);
                let furthest = if request.start == End::Newest { blocks.min() } else { blocks.max() };
                let counts = |row: &Row| {
                    (listing.first..=listing.last).contains(&row.block_number.0)
                        && row.contract_address.is_none_or(|contract| network.asset_at(contract).is_some())
                        && row.value != "0"
                        && matters(request.watched, row.from, row.to)
                };
                let proposals = Vec::from_iter(rows.into_iter().filter(counts).map(|row| Proposal {
                    block: row.block_number.0,
                    tx_hash: row.hash,
                    from: row.from,
                    to: row.to,
                }));
                listing.proposals.extend(proposals);
                if let Some(block) = furthest.filter(|_| has_more) {
                    listing.is_overfull |= !listing.stop_before(block, request.start);
                }
            }
        }
        listing.proposals.sort_unstable();
        listing.proposals.dedup();
        Ok(listing)
    }

    /// The first page for the listing's blocks, and whether another would follow.
    async fn page(
        &self,
        request: &ReadRequest<'_>,
        &Listing { first, last, .. }: &Listing,
        side: &str,
        address: Address,
    ) -> Result<(Vec<Row>, bool), Fault> {
        let network = self.node.network;
        let order = if request.start == End::Newest { "desc" } else { "asc" };
        let only = request.asset.and_then(|asset| network.contract_of(asset));
        if self.node.is_explorer {
            let mut query = vec![
                ("chainid", network.chain_id.to_string()),
                ("module", "account".into()),
                ("action", "tokentx".into()),
                (side, address.to_string()),
                ("startblock", first.to_string()),
                ("endblock", last.to_string()),
                ("sort", order.into()),
                ("page", "1".into()),
                ("offset", PAGE.to_string()),
            ];
            query.extend(only.map(|contract| ("contractaddress", contract.to_string())));
            let rows: Vec<Row> = self.call(Method::TokenTx, json!(query)).await?;
            let has_more = rows.len() >= PAGE;
            return Ok((rows, has_more));
        }
        let contracts = network.tokens.iter().map(|(_, contract)| *contract);
        let filter = json!({
            side: address,
            "fromBlock": quantity(first),
            "toBlock": quantity(last),
            "category": ["erc20"],
            "contractAddresses": Vec::from_iter(contracts.filter(|contract| only.is_none_or(|only| only == *contract))),
            "order": order,
            "maxCount": quantity(PAGE as u64),
        });
        // Alchemy takes no batch of these.
        let page: AssetTransfers = self.call(Method::AssetTransfers, json!([filter])).await?;
        Ok((page.transfers, page.page_key.is_some_and(|key| !key.is_empty())))
    }
}
