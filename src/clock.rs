//! The host's clock. Deadlines pass by the chain's clock instead, which the core is given as a fact.

use settlewatch_core::domain::Timestamp;

pub fn now() -> Timestamp {
    jiff::Timestamp::now().into()
}
