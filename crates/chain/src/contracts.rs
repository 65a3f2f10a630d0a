//! Calls to contracts, any of which may not have the function asked for.

use alloy_primitives::hex;
use alloy_sol_types::{SolCall, sol};
use serde_json::json;
use settlewatch_core::domain::{Address, Hash};

use super::blocks::quantity;
use super::session::{Answer, Call, parse};
use super::{Fault, Method, Session};

/// Enough for a passkey's signature check, and a bound on what a stranger's contract can cost the node.
const GAS: u64 = 2_000_000;

sol! {
    function isValidSignature(bytes32 digest, bytes signature) returns (bytes4);
}

pub(super) fn contract_call(to: Address, call: &impl SolCall, block: u64) -> Call {
    let data = hex::encode_prefixed(call.abi_encode());
    (Method::Call, json!([{"to": to, "data": data, "gas": quantity(GAS)}, quantity(block)]))
}

pub(super) fn bytes(answer: Answer) -> Result<Vec<u8>, Fault> {
    hex::decode(parse::<String>(answer)?).map_err(|_| Fault::Unbelievable("bytes that are not hex".into()))
}

/// Empty if the contract, and not the node, failed.
pub(super) fn returned(answer: Answer) -> Result<Vec<u8>, Fault> {
    let is_the_contracts =
        |text: &str| ["revert", "opcode", "out of gas", "jump", "evm error"].iter().any(|word| text.contains(word));
    match answer {
        Err(Fault::Refused(text)) if is_the_contracts(&text.to_lowercase()) => Ok(Vec::new()),
        answer => bytes(answer),
    }
}

impl Session<'_> {
    /// Whether the contract at `signer` takes this signature for its own, by ERC-1271.
    pub async fn accepts_signature(
        &self,
        signer: Address,
        digest: Hash,
        signature: &[u8],
        block: u64,
    ) -> Result<bool, Fault> {
        let call = isValidSignatureCall { digest: digest.0.into(), signature: signature.to_vec().into() };
        let answer = returned(self.answer(contract_call(signer, &call, block)).await)?;
        // The whole word, since a contract that echoes its input would also start with the selector.
        Ok(answer.split_first_chunk() == Some((&isValidSignatureCall::SELECTOR, &[0; 28][..])))
    }
}
