//! Transfers as files that a wallet can sign.

use alloy_primitives::{U256, hex, keccak256};
use alloy_sol_types::{SolCall, sol};
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, Amount, Asset, Network, Timestamp};
use settlewatch_core::named_enum;

use super::{LineStatus, Payout, PayoutStatus};

sol! {
    function transfer(address to, uint256 value);
}

named_enum! {
    /// `safe`: Safe's Transaction Builder. `csv`: Safe's CSV Airdrop, and Disperse. `calls`: EIP-5792.
    #[derive(Default)]
    FileFormat { #[default] Safe = "safe", Csv = "csv", Calls = "calls" }
}

/// What one transaction is to send.
pub struct Batch {
    /// It names the file too.
    pub name: String,
    pub description: String,
    pub from: Address,
    pub created_at: Timestamp,
    pub transfers: Vec<(Address, Amount, Asset)>,
}

/// The text that the Transaction Builder hashes: each object is its sorted keys, and then their values.
fn as_hashed(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(as_hashed)).join(",")),
        Value::Object(fields) => {
            let mut keys = Vec::from_iter(fields.keys());
            keys.sort();
            let values: String = keys.iter().map(|&key| as_hashed(&fields[key]) + ",").collect();
            format!("{{{}{values}}}", json!(keys))
        }
        plain => plain.to_string(),
    }
}

impl Batch {
    /// The media type, the file's name and its text.
    pub fn file(&self, format: FileFormat, network: &Network) -> (&'static str, String, String) {
        let (media_type, ending, text) = match format {
            FileFormat::Safe => ("application/json", "safe.json", format!("{:#}\n", self.for_safe(network))),
            FileFormat::Calls => ("application/json", "calls.json", format!("{:#}\n", self.as_calls(network))),
            FileFormat::Csv => ("text/csv; charset=utf-8", "csv", self.as_csv(network)),
        };
        (media_type, format!("{}.{ending}", self.name), text)
    }

    /// Each transfer's receiver, amount and token.
    fn with_tokens(&self, network: &Network) -> impl Iterator<Item = (Address, Amount, Address)> {
        let all = self.transfers.iter();
        all.filter_map(|&(to, amount, asset)| Some((to, amount, network.contract_of(asset)?)))
    }

    /// Each transfer's token and call data.
    fn calls(&self, network: &Network) -> impl Iterator<Item = (Address, String)> {
        self.with_tokens(network).map(|(to, amount, token)| {
            (
                token,
                hex::encode_prefixed(transferCall { to: to.0.into(), value: U256::from(amount.units()) }.abi_encode()),
            )
        })
    }

    fn for_safe(&self, network: &Network) -> Value {
        let call = |(to, data)| json!({"to": to, "value": "0", "data": data});
        // The checksum leaves out the name, so that a batch can be renamed.
        let mut file = json!({
            "version": "1.0",
            "chainId": network.chain_id.to_string(),
            "createdAt": self.created_at.millis(),
            "meta": {
                "name": null,
                "description": self.description,
                "createdFromSafeAddress": self.from,
                "createdFromOwnerAddress": "",
            },
            "transactions": Vec::from_iter(self.calls(network).map(call)),
        });
        file["meta"]["checksum"] = json!(keccak256(as_hashed(&file)).to_string());
        file["meta"]["name"] = json!(self.name);
        file
    }

    fn as_calls(&self, network: &Network) -> Value {
        json!({
            "version": "2.0.0",
            "from": self.from,
            "chainId": format!("{:#x}", network.chain_id),
            "atomicRequired": true,
            "calls": Vec::from_iter(self.calls(network).map(|(to, data)| json!({"to": to, "data": data, "value": "0x0"}))),
        })
    }

    /// CSV Airdrop reads columns by name. Disperse takes any address that a number follows, so none follows the token's.
    fn as_csv(&self, network: &Network) -> String {
        let rows = self.with_tokens(network).map(|(to, amount, token)| format!("{to},{amount},{token},erc20\n"));
        rows.fold("receiver,amount,token_address,token_type\n".to_owned(), |text, row| text + &row)
    }
}

impl Payout {
    /// The unsent lines of one part, or why they must not be signed.
    pub fn batch(&self, part: usize) -> Result<Batch, String> {
        let (summary, id) = (&self.summary, &self.summary.id);
        let lines = Vec::from_iter(self.contents.lines.iter().filter(|line| line.part == part && !line.is_sent()));
        if let Some(why) =
            lines.iter().filter(|line| line.status == LineStatus::Outdated).find_map(|line| line.reasons.first())
        {
            return Err(format!("payout {id} is outdated; cancel it, and make a new one. {}", why.message));
        }
        match summary.status {
            PayoutStatus::Cancelled => return Err(format!("payout {id} is cancelled")),
            PayoutStatus::Empty => return Err(format!("payout {id} has no lines")),
            _ if lines.is_empty() && summary.parts > 1 => {
                return Err(format!("part {part} of payout {id} has been sent"));
            }
            _ if lines.is_empty() => return Err(format!("payout {id} has been sent")),
            _ => {}
        }
        let amount: Amount = lines.iter().map(|line| line.amount).sum();
        Ok(Batch {
            name: if summary.parts > 1 { format!("{id}-part-{part}-of-{}", summary.parts) } else { id.clone() },
            description: format!(
                "Refunds of {} {} in all. Transfers: {}.",
                amount.grouped(),
                summary.asset,
                lines.len()
            ),
            from: summary.from,
            created_at: summary.created_at,
            transfers: lines.iter().map(|line| (line.destination, line.amount, summary.asset)).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use settlewatch_core::domain::BASE;

    use super::*;

    fn file(format: FileFormat) -> String {
        let transfers = vec![
            (Address([0xab; 20]), "19.99".parse().unwrap(), Asset::Usdc),
            (Address([1; 20]), Amount::CENT, Asset::Eurc),
        ];
        let (name, description) = ("po_1".to_owned(), "A \"quoted\" café.".to_owned());
        Batch { name, description, from: Address([0x5a; 20]), created_at: Timestamp::MIN, transfers }
            .file(format, &BASE)
            .2
    }

    /// The value is what the npm package `@morpho-labs/gnosis-tx-builder` computes for this file.
    #[test]
    fn the_checksum_is_the_transaction_builders() {
        let file: Value = serde_json::from_str(&file(FileFormat::Safe)).unwrap();
        assert_eq!(file["meta"]["checksum"], "0xa5278dc948001fe0168d6e205429573f9568426c3adc40b476f19e67af2cfa7d");
    }

    #[test]
    fn the_csv_has_whole_tokens_straight_after_each_receiver() {
        let rows = [
            "receiver,amount,token_address,token_type",
            "0xABaBaBaBABabABabAbAbABAbABabababaBaBABaB,19.99,0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913,erc20",
            "0x0101010101010101010101010101010101010101,0.01,0x60a3E35Cc302bFA44Cb288Bc5a4F316Fdb1adb42,erc20",
        ];
        assert_eq!(Vec::from_iter(file(FileFormat::Csv).lines()), rows);
    }
}
