//! ERC-4337 on anvil: the reference entry point of version 0.7, its account, and its paymaster that takes USDC.

use alloy_primitives::{Address, U256, hex as hex_literal};
use alloy_sol_types::{SolCall, sol};
use serde_json::{Value, json};
use settlewatch_devchain::USDC;

use super::anvil::{Anvil, tool};
use super::records::{bytes, hex, word};
use super::token::Arg::Static;
use super::token::{OPERATOR, calldata};

const ENTRY_POINT: [u8; 20] = hex_literal!("0000000071727De22E5E9d8BAf0edAc6f37da032");
const ORACLE: [u8; 20] = [0x0c; 20];
/// Answers any call with a fresh price of 300,000,000 wei for a unit of the token, and no decimals.
const ORACLE_CODE: &str = "0x6311e1a3006020524260605260a05ff3";
const GAS: u128 = 300_000;
const GWEI: u128 = 1_000_000_000;

sol! {
    struct Operation {
        address sender;
        uint256 nonce;
        bytes initCode;
        bytes callData;
        bytes32 accountGasLimits;
        uint256 preVerificationGas;
        bytes32 gasFees;
        bytes paymasterAndData;
        bytes signature;
    }
    function handleOps(Operation[] operations, address beneficiary);
    function getUserOpHash(Operation operation);
    function execute(address to, uint256 value, bytes data);
}

fn artifact(name: &str) -> Value {
    let path = tool(&format!("@account-abstraction/contracts/artifacts/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn twice(value: u128) -> [u8; 32] {
    [value.to_be_bytes(); 2].as_flattened().try_into().unwrap()
}

pub struct Bundler<'a> {
    anvil: &'a Anvil,
    factory: [u8; 20],
    pub paymaster: [u8; 20],
}

impl Anvil {
    fn deploy(&self, name: &str, arguments: &[&[u8]]) -> [u8; 20] {
        let arguments = hex(Vec::from_iter(arguments.iter().flat_map(|argument| word(argument))));
        let data = format!("{}{}", artifact(name)["bytecode"].as_str().unwrap(), &arguments[2..]);
        bytes(
            &self.receipt(&self.call("eth_sendTransaction", json!([{"from": hex(OPERATOR), "data": data}])))["contractAddress"],
        )
    }

    fn read(&self, to: [u8; 20], input: &[u8]) -> [u8; 32] {
        bytes(&self.call("eth_call", json!([{"to": hex(to), "data": hex(input)}, "latest"])))
    }

    pub fn bundler(&self) -> Bundler<'_> {
        self.call("anvil_setCode", json!([hex(ENTRY_POINT), artifact("EntryPoint")["deployedBytecode"]]));
        self.call("anvil_setCode", json!([hex(ORACLE), ORACLE_CODE]));
        let (no_markup, a_year) = (10u128.pow(26).to_be_bytes(), 31_536_000u32.to_be_bytes());
        let contracts: [&[u8]; 4] = [&USDC, &ENTRY_POINT, &ORACLE, &ORACLE];
        let pricing: [&[u8]; 4] = [&no_markup, &[], &[1], &a_year];
        let oracle: [&[u8]; 8] = [&a_year, &[60], &ORACLE, &[], &[1], &[], &[], &[]];
        let paymaster =
            self.deploy("TokenPaymaster", &[&contracts[..], &pricing, &oracle, &[&[], &[], &[], &OPERATOR]].concat());
        self.transact(OPERATOR, paymaster, &calldata("updateCachedPrice(bool)", &[Static(&[1])]));
        let deposit = hex(calldata("depositTo(address)", &[Static(&paymaster)]));
        let one_ether =
            json!({"from": hex(OPERATOR), "to": hex(ENTRY_POINT), "data": deposit, "value": "0xde0b6b3a7640000"});
        self.receipt(&self.call("eth_sendTransaction", json!([one_ether])));
        Bundler { anvil: self, factory: self.deploy("SimpleAccountFactory", &[&ENTRY_POINT]), paymaster }
    }
}

impl Bundler<'_> {
    /// A new account of this owner, which lets the paymaster charge it.
    pub fn account_of(&self, owner: [u8; 20]) -> [u8; 20] {
        let create = calldata("createAccount(address,uint256)", &[Static(&owner), Static(&[])]);
        let account = *self.anvil.read(self.factory, &create).last_chunk().unwrap();
        self.anvil.transact(OPERATOR, self.factory, &create);
        let approve = calldata("approve(address,uint256)", &[Static(&self.paymaster), Static(&[0xff; 16])]);
        self.anvil.transact(owner, account, &executeCall::new((USDC.into(), U256::ZERO, approve.into())).abi_encode());
        account
    }

    /// The account's first operation under this nonce key: a transfer of USDC.
    pub fn transfer(&self, (owner, account): ([u8; 20], [u8; 20]), key: u8, to: [u8; 20], units: u128) -> Operation {
        let transfer = calldata("transfer(address,uint256)", &[Static(&to), Static(&units.to_be_bytes())]);
        let mut operation = Operation {
            sender: account.into(),
            nonce: U256::from(key) << 64,
            initCode: Default::default(),
            callData: executeCall::new((USDC.into(), U256::ZERO, transfer.into())).abi_encode().into(),
            accountGasLimits: twice(GAS).into(),
            preVerificationGas: U256::ZERO,
            gasFees: twice(GWEI).into(),
            paymasterAndData: [&self.paymaster[..], &twice(GAS)].concat().into(),
            signature: Default::default(),
        };
        let hash = self.anvil.read(ENTRY_POINT, &getUserOpHashCall { operation: operation.clone() }.abi_encode());
        operation.signature = bytes::<65>(&self.anvil.call("eth_sign", json!([hex(owner), hex(hash)]))).into();
        operation
    }

    /// Returns the receipt.
    pub fn bundle(&self, operations: Vec<Operation>) -> Value {
        let data = hex(handleOpsCall { operations, beneficiary: Address::from(OPERATOR) }.abi_encode());
        let transaction = json!({"from": hex(OPERATOR), "to": hex(ENTRY_POINT), "data": data, "gas": "0x400000"});
        self.anvil.receipt(&self.anvil.call("eth_sendTransaction", json!([transaction])))
    }
}
