//! The events of `x402BatchSettlement`, which holds the deposits of all channels.

use alloy_primitives::hex;
use alloy_sol_types::{SolEvent, sol};

use super::events::{address, signature};
use crate::domain::{Address, Amount, ChannelStep, Hash, Log, Network};

/// On Base and on Base Sepolia.
pub const CONTRACT: Address = Address(hex!("4020074e9dF2ce1deE5A9C1b5c3f541D02a10003"));
/// Where a payer sends a deposit: by Permit2 to the contract, and by EIP-3009 to a collector.
pub const DEPOSIT_ADDRESSES: [Address; 2] = [CONTRACT, Address(hex!("4020806089470a89826cB9fB1f4059150b550004"))];

sol! {
    struct ChannelConfig {
        address payer;
        address payerAuthorizer;
        address receiver;
        address receiverAuthorizer;
        address token;
        uint40 withdrawDelay;
        bytes32 salt;
    }

    event ChannelCreated(bytes32 indexed channel, ChannelConfig config);
    event Deposited(bytes32 indexed channel, address indexed sender, uint128 amount, uint128 balance);
    event Claimed(bytes32 indexed channel, address indexed sender, uint128 amount, uint128 total);
    event Refunded(bytes32 indexed channel, address indexed sender, uint128 amount);
    event WithdrawFinalized(bytes32 indexed channel, address indexed sender, uint128 amount);
}

pub(super) const CREATED: Hash = signature::<ChannelCreated>();
pub(super) const DEPOSITED: Hash = signature::<Deposited>();
pub(super) const CLAIMED: Hash = signature::<Claimed>();
pub(super) const REFUNDED: Hash = signature::<Refunded>();
pub(super) const WITHDRAWN: Hash = signature::<WithdrawFinalized>();

/// The channel, and what was done to it. `None` for any other log.
pub fn read(log: &Log, network: &Network) -> Option<(Hash, ChannelStep)> {
    let &[signature, channel, ..] = &log.topics[..] else { return None };
    if log.address != CONTRACT {
        return None;
    }
    let (data, units) = (&hex::decode(&log.data).ok()?, Amount::from_units);
    let step = match signature {
        CREATED => {
            let (config,) = ChannelCreated::abi_decode_data(data).ok()?;
            let asset = network.asset_at(address(config.token));
            ChannelStep::Open { payer: address(config.payer), receiver: address(config.receiver), asset }
        }
        DEPOSITED => {
            let (amount, balance) = Deposited::abi_decode_data(data).ok()?;
            ChannelStep::Deposit { amount: units(amount)?, balance: units(balance)? }
        }
        CLAIMED => ChannelStep::Claim { total: units(Claimed::abi_decode_data(data).ok()?.1)? },
        REFUNDED => ChannelStep::Return { amount: units(Refunded::abi_decode_data(data).ok()?.0)? },
        WITHDRAWN => ChannelStep::Return { amount: units(WithdrawFinalized::abi_decode_data(data).ok()?.0)? },
        _ => return None,
    };
    Some((channel, step))
}
