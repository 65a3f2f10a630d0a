//! What a payer signs, by EIP-712.

use alloy_primitives::U256;
use alloy_sol_types::{SolStruct, eip712_domain, sol};
use serde_json::{Value, json};
use settlewatch_core::domain::{Address, Hash, Network, Timestamp};

sol! {
    struct PayerAnswer {
        string statement;
        address wallet;
        address refundTo;
        bytes32 link;
        bytes32 nonce;
        uint256 expiresAt;
    }
}

/// The digest of a message in settlewatch's domain.
pub fn signing_hash(message: &impl SolStruct, network: &Network) -> Hash {
    Hash(
        message
            .eip712_signing_hash(&eip712_domain! { name: "settlewatch", version: "1", chain_id: network.chain_id, })
            .0,
    )
}

/// The argument of `eth_signTypedData_v4`. alloy's `TypedData` would write numbers as hex strings, and callers read
/// them as numbers.
pub fn typed_data<S: SolStruct>(message: Value, network: &Network) -> Value {
    let fields = |root_type: &str| -> Value {
        let list = root_type.split_once('(').map_or("", |(_, list)| list.trim_end_matches(')'));
        list.split(',')
            .filter_map(|field| field.split_once(' '))
            .map(|(kind, name)| json!({"name": name, "type": kind}))
            .collect()
    };
    json!({
        "domain": {"name": "settlewatch", "version": "1", "chainId": network.chain_id},
        "types": {
            "EIP712Domain": fields("EIP712Domain(string name,string version,uint256 chainId)"),
            S::NAME: fields(&S::eip712_root_type()),
        },
        "primaryType": S::NAME,
        "message": message,
    })
}

/// It names its link, so that it counts nowhere else.
#[derive(Clone, Copy)]
pub struct Answer {
    pub wallet: Address,
    /// The wallet itself, if its owner still holds it.
    pub refund_to: Address,
    /// The SHA-256 of the link's token.
    pub link: Hash,
    pub nonce: Hash,
    pub expires_at: Timestamp,
}

impl Answer {
    /// A wallet shows this to the person who signs.
    fn statement(&self) -> &'static str {
        if self.refund_to == self.wallet {
            "I still hold this wallet."
        } else {
            "Send my refunds to the address in refundTo."
        }
    }

    pub fn signing_hash(&self, network: &Network) -> Hash {
        let message = PayerAnswer {
            statement: self.statement().to_owned(),
            wallet: self.wallet.0.into(),
            refundTo: self.refund_to.0.into(),
            link: self.link.0.into(),
            nonce: self.nonce.0.into(),
            expiresAt: U256::from(self.expires_at.seconds()),
        };
        signing_hash(&message, network)
    }

    pub fn typed_data(&self, network: &Network) -> Value {
        let Self { wallet, refund_to, link, nonce, expires_at } = self;
        let message = json!({
            "statement": self.statement(), "wallet": wallet, "refundTo": refund_to, "link": link, "nonce": nonce,
            "expiresAt": expires_at.seconds(),
        });
        typed_data::<PayerAnswer>(message, network)
    }
}
