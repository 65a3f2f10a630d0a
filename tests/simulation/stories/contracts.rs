//! Transactions of the escrow and of a channel, with their logs in the order of the contracts' sources.

use alloy_primitives::{hex, keccak256};
use settlewatch_core::domain::{Address, Amount, Hash};
use settlewatch_core::escrow::channels::CONTRACT;
use settlewatch_core::testing::address;
use settlewatch_devchain::{Event, Tx, USDC};

const ESCROW: [u8; 20] = hex!("f96815976523E00e65Be8f34cA5e64b4f41EB19c");
const PAYMENT_INFO: &str =
    "(address,address,address,address,uint120,uint48,uint48,uint48,uint16,uint16,address,uint256)";
const NEVER: [u8; 6] = [0xff; 6];

fn log(mut tx: Tx, contract: [u8; 20], signature: &str, indexed: &[Hash], data: &[&[u8]]) -> Tx {
    let topics = [keccak256(signature).0].into_iter().chain(indexed.iter().map(|topic| topic.0)).collect();
    let data = data.iter().flat_map(|value| [&[0; 32][value.len()..], value].concat()).collect();
    tx.logs.push(Event { address: contract, topics, data });
    tx
}

/// One payment in the escrow, or one channel.
pub struct Deal {
    pub id: Hash,
    pub payer: Address,
    pub payee: Address,
    pub amount: Amount,
}

impl Deal {
    fn through(&self, tx: Tx, way: &[Address]) -> Tx {
        way.windows(2).fold(tx, |tx, leg| tx.transfer(USDC, leg[0].0, leg[1].0, self.amount.units()))
    }

    pub fn charge(&self, tx: Tx) -> Tx {
        let (Self { payer, payee, .. }, amount) = (self, self.amount.units().to_be_bytes());
        let (collector, store) = (address("collector"), address("token store"));
        let info: [&[u8]; 12] =
            [&payee.0, &payer.0, &payee.0, &USDC, &amount, &NEVER, &NEVER, &NEVER, &[], &[], &[], &self.id.0];
        let data = [&info[..], &[&amount, &collector.0, &[], &[]]].concat();
        let signature = format!("PaymentCharged(bytes32,{PAYMENT_INFO},uint256,address,uint256,address)");
        self.through(log(tx, ESCROW, &signature, &[self.id], &data), &[*payer, collector, store, *payee])
    }

    pub fn refund(&self, tx: Tx) -> Tx {
        let data: [&[u8]; 2] = [&self.amount.units().to_be_bytes(), &address("collector").0];
        let logged = log(tx, ESCROW, "PaymentRefunded(bytes32,uint256,address)", &[self.id], &data);
        self.through(logged, &[self.payee, address("token store"), self.payer])
    }

    /// The payee claims the channel's one voucher, and is paid.
    pub fn claim(&self, tx: Tx) -> Tx {
        let (amount, indexed) = (self.amount.units().to_be_bytes(), [self.id, self.payee.to_topic()]);
        let logged = log(tx, CONTRACT.0, "Claimed(bytes32,address,uint128,uint128)", &indexed, &[&amount, &amount]);
        self.through(logged, &[CONTRACT, self.payee])
    }
}
