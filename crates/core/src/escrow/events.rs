//! The events of `AuthCaptureEscrow`, in both of its deployments.

use alloy_primitives::{B256, U256, hex, keccak256};
use alloy_sol_types::{SolEvent, SolStruct, SolValue, sol};

use super::channels;
use crate::domain::{Address, Amount, EscrowStep, EscrowTerms, Hash, Log, Network, Timestamp};

/// All whose events are read.
pub const CONTRACTS: [Address; 3] = [ESCROWS[0], ESCROWS[1], channels::CONTRACT];
/// v1.0 and v1.1. Each has one address on Base and on Base Sepolia.
const ESCROWS: [Address; 2] = [
    Address(hex!("BdEA0D1bcC5966192B070Fdf62aB4EF5b4420cff")),
    Address(hex!("f96815976523E00e65Be8f34cA5e64b4f41EB19c")),
];

const BASIS_POINTS: u128 = 10_000;

sol! {
    struct PaymentInfo {
        address operator;
        address payer;
        address receiver;
        address token;
        uint120 maxAmount;
        uint48 preApprovalExpiry;
        uint48 authorizationExpiry;
        uint48 refundExpiry;
        uint16 minFeeBps;
        uint16 maxFeeBps;
        address feeReceiver;
        uint256 salt;
    }

    event PaymentAuthorized(bytes32 indexed payment, PaymentInfo info, uint256 amount, address collector);
    event PaymentVoided(bytes32 indexed payment, uint256 amount);
    event PaymentReclaimed(bytes32 indexed payment, uint256 amount);
    event PaymentRefunded(bytes32 indexed payment, uint256 amount, address collector);

    interface FeeAsRate {
        event PaymentCharged(bytes32 indexed payment, PaymentInfo info, uint256 amount, address collector, uint16 rate, address feeTo);
        event PaymentCaptured(bytes32 indexed payment, uint256 amount, uint16 rate, address feeTo);
    }

    interface FeeAsAmount {
        event PaymentCharged(bytes32 indexed payment, PaymentInfo info, uint256 amount, address collector, uint256 fee, address feeTo);
        event PaymentCaptured(bytes32 indexed payment, uint256 amount, uint256 fee, address feeTo);
    }
}

pub(super) const fn signature<E: SolEvent>() -> Hash {
    Hash(E::SIGNATURE_HASH.0)
}

const AUTHORIZED: Hash = signature::<PaymentAuthorized>();
const CHARGED_AT_RATE: Hash = signature::<FeeAsRate::PaymentCharged>();
const CHARGED: Hash = signature::<FeeAsAmount::PaymentCharged>();
const CAPTURED_AT_RATE: Hash = signature::<FeeAsRate::PaymentCaptured>();
const CAPTURED: Hash = signature::<FeeAsAmount::PaymentCaptured>();
const VOIDED: Hash = signature::<PaymentVoided>();
const RECLAIMED: Hash = signature::<PaymentReclaimed>();
const REFUNDED: Hash = signature::<PaymentRefunded>();

pub const SIGNATURES: &[Hash] = &[
    AUTHORIZED,
    CHARGED_AT_RATE,
    CHARGED,
    CAPTURED_AT_RATE,
    CAPTURED,
    VOIDED,
    RECLAIMED,
    REFUNDED,
    channels::CREATED,
    channels::DEPOSITED,
    channels::CLAIMED,
    channels::REFUNDED,
    channels::WITHDRAWN,
];

/// One operation on a payment. A charge both opens and captures.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub payment: Hash,
    pub amount: Amount,
    /// The terms, which no later event repeats, and the collector.
    pub opens: Option<(EscrowTerms, Address)>,
    /// The fee, and who gets it.
    pub captures: Option<(Amount, Address)>,
    /// How money goes back to the payer.
    pub returns: Option<EscrowStep>,
}

pub(super) fn address(address: alloy_primitives::Address) -> Address {
    Address(address.into_array())
}

fn units(word: U256) -> Option<Amount> {
    Amount::from_units(word.try_into().ok()?)
}

fn fee_at(rate: u16, amount: U256) -> Option<U256> {
    Some(amount.checked_mul(U256::from(rate))? / U256::from(BASIS_POINTS))
}

fn terms(mut info: PaymentInfo, contract: Address, payment: Hash, network: &Network) -> Option<EscrowTerms> {
    let payer = address(std::mem::take(&mut info.payer));
    let place = (U256::from(network.chain_id), B256::from(contract.to_topic().0));
    // The largest value stands for "never".
    let time = |seconds| Timestamp::from_seconds(seconds).unwrap_or(Timestamp::MAX);
    Some(EscrowTerms {
        contract,
        payment,
        nonce: Hash(keccak256((place, info.eip712_hash_struct()).abi_encode()).0),
        operator: address(info.operator),
        payer,
        receiver: address(info.receiver),
        asset: network.asset_at(address(info.token))?,
        capture_deadline: time(info.authorizationExpiry.to()),
        refund_deadline: time(info.refundExpiry.to()),
    })
}

impl Event {
    pub fn read_all(logs: Vec<Log>, network: &Network) -> Vec<(Log, Self)> {
        logs.into_iter().filter_map(|log| Self::read(&log, network).map(|event| (log, event))).collect()
    }

    /// `None` for any other log. Anyone can open a payment, in any token and amount, so what cannot be ours is no
    /// error.
    pub fn read(log: &Log, network: &Network) -> Option<Self> {
        let &[signature, payment] = &log.topics[..] else { return None };
        if !ESCROWS.contains(&log.address) {
            return None;
        }
        let data = &hex::decode(&log.data).ok()?;
        let (amount, opens, captures, returns) = match signature {
            AUTHORIZED => {
                let (info, amount, collector) = PaymentAuthorized::abi_decode_data(data).ok()?;
                (amount, Some((info, collector)), None, None)
            }
            CHARGED_AT_RATE => {
                let (info, amount, collector, rate, to) = FeeAsRate::PaymentCharged::abi_decode_data(data).ok()?;
                (amount, Some((info, collector)), Some((fee_at(rate, amount)?, to)), None)
            }
            CHARGED => {
                let (info, amount, collector, fee, to) = FeeAsAmount::PaymentCharged::abi_decode_data(data).ok()?;
                (amount, Some((info, collector)), Some((fee, to)), None)
            }
            CAPTURED_AT_RATE => {
                let (amount, rate, to) = FeeAsRate::PaymentCaptured::abi_decode_data(data).ok()?;
                (amount, None, Some((fee_at(rate, amount)?, to)), None)
            }
            CAPTURED => {
                let (amount, fee, to) = FeeAsAmount::PaymentCaptured::abi_decode_data(data).ok()?;
                (amount, None, Some((fee, to)), None)
            }
            VOIDED => (PaymentVoided::abi_decode_data(data).ok()?.0, None, None, Some(EscrowStep::Void)),
            RECLAIMED => (PaymentReclaimed::abi_decode_data(data).ok()?.0, None, None, Some(EscrowStep::Reclaim)),
            REFUNDED => (PaymentRefunded::abi_decode_data(data).ok()?.0, None, None, Some(EscrowStep::Refund)),
            _ => return None,
        };
        let mut event = Self { payment, amount: units(amount)?, returns, ..Self::default() };
        if let Some((info, collector)) = opens {
            event.opens = Some((terms(info, log.address, payment, network)?, address(collector)));
        }
        if let Some((fee, to)) = captures {
            event.captures = Some((units(fee)?, address(to)));
        }
        Some(event)
    }
}
