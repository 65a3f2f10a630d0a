//! Safe's real contracts, and EIP-7702 delegations, on anvil.

use alloy_primitives::{U256, keccak256};
use alloy_sol_types::{SolCall, sol};
use k256::ecdsa::SigningKey;
use serde_json::{Value, json};
use settlewatch_devchain::USDC;

use super::anvil::{Anvil, tool};
use super::records::{ANN, ANNS_KEY, hex, quantity, word};
use super::token::Arg::Static;
use super::token::{OPERATOR, calldata};

pub const SAFE: [u8; 20] = [0x5a; 20];
const FALLBACK_HANDLER: [u8; 20] = [0x5b; 20];

sol! {
    function multiSend(bytes transactions);
    function execTransaction(address to, uint256 value, bytes data, uint8 operation, uint256 safeTxGas, uint256 baseGas,
        uint256 gasPrice, address gasToken, address refundReceiver, bytes signatures);
}

/// The input with which a `MultiSendCallOnly` makes these calls of USDC.
pub fn multi_send(calls: &[Vec<u8>]) -> Vec<u8> {
    let packed = |call: &Vec<u8>| [&[0][..], &USDC, &[0; 32], &word(&call.len().to_be_bytes()), call].concat();
    multiSendCall { transactions: calls.iter().flat_map(packed).collect() }.abi_encode()
}

impl Anvil {
    /// Safe's `MultiSendCallOnly`. Called directly, it makes any calls as itself, and so can forward or disperse.
    pub fn deploy_multi_send(&self, address: [u8; 20]) {
        self.place(address, "libraries/MultiSendCallOnly.sol/MultiSendCallOnly");
    }

    /// The owner has the Safe make these calls in one transaction, by a delegate call. Returns the receipt.
    pub fn safe_multi_send(&self, owner: [u8; 20], library: [u8; 20], calls: &[Vec<u8>]) -> Value {
        // A signature of this kind says that the owner is the caller.
        let signatures = [&word(&owner)[..], &[0; 32], &[1]].concat().into();
        let (nothing, nobody) = (U256::ZERO, Default::default());
        let call = execTransactionCall::new((
            library.into(),
            nothing,
            multi_send(calls).into(),
            1,
            nothing,
            nothing,
            nothing,
            nobody,
            nobody,
            signatures,
        ));
        self.transact(owner, SAFE, &call.abi_encode())
    }

    fn place(&self, address: [u8; 20], artifact: &str) {
        let path = tool(&format!("@safe-global/safe-smart-account/build/artifacts/contracts/{artifact}.json"));
        let artifact: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        self.call("anvil_setCode", json!([hex(address), artifact["deployedBytecode"]]));
    }

    /// A Safe with one owner, at `SAFE`.
    pub fn deploy_safe(&self, owner: [u8; 20]) {
        self.place(SAFE, "Safe.sol/Safe");
        self.place(FALLBACK_HANDLER, "handler/CompatibilityFallbackHandler.sol/CompatibilityFallbackHandler");
        // Eight arguments, of which two point to what follows them: a list of one owner, and no data.
        let words: [&[u8]; 11] = [&[1, 0], &[1], &[], &[1, 64], &FALLBACK_HANDLER, &[], &[], &[], &[1], &owner, &[]];
        self.transact(
            OPERATOR,
            SAFE,
            &calldata("setup(address[],uint256,address,bytes,address,address,uint256,address)", &words.map(Static)),
        );
        self.impersonate(SAFE);
    }

    /// Returns the receipt.
    pub fn swap_safe_owner(&self, old: [u8; 20], new: [u8; 20]) -> Value {
        self.transact(
            SAFE,
            SAFE,
            &calldata("swapOwner(address,address,address)", &[Static(&[1]), Static(&old), Static(&new)]),
        )
    }

    /// What an owner signs so that the Safe vouches for a digest.
    pub fn sign_for_safe(&self, owner: [u8; 20], digest: [u8; 32]) -> Value {
        let typed_data = json!({
            "types": {
                "EIP712Domain": [{"name": "chainId", "type": "uint256"}, {"name": "verifyingContract", "type": "address"}],
                "SafeMessage": [{"name": "message", "type": "bytes"}],
            },
            "primaryType": "SafeMessage",
            "domain": {"chainId": 8453, "verifyingContract": hex(SAFE)},
            "message": {"message": hex(digest)},
        });
        self.call("eth_signTypedData_v4", json!([hex(owner), typed_data]))
    }

    /// Ann signs a delegation, and someone else sends it. Returns the transaction's hash.
    pub fn delegate_ann_to(&self, delegate: [u8; 20]) -> Value {
        let nonce = u8::try_from(quantity(&self.call("eth_getTransactionCount", json!([hex(ANN), "latest"])))).unwrap();
        assert!((1..128).contains(&nonce), "the RLP below takes the nonce for one byte");
        let message = [&[0x05, 0xc0 + 25, 0x82, 0x21, 0x05, 0x94][..], &delegate, &[nonce]].concat();
        let (signature, parity) =
            SigningKey::from_slice(&ANNS_KEY).unwrap().sign_prehash_recoverable(&keccak256(message).0).unwrap();
        let (r, s) = signature.split_bytes();
        let authorization = json!({
            "chainId": "0x2105", "address": hex(delegate), "nonce": format!("{nonce:#x}"),
            "yParity": format!("{:#x}", parity.to_byte()), "r": hex(r), "s": hex(s),
        });
        let transaction = json!({"from": hex(OPERATOR), "to": hex(OPERATOR), "gas": "0x100000", "authorizationList": [authorization]});
        let hash = self.call("eth_sendTransaction", json!([transaction]));
        self.receipt(&hash);
        hash
    }
}
