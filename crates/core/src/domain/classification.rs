use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Direction, FieldError, Fields, Handling, Leg, Transfer, TransferId, required};

named_enum! {
    /// What a transfer that belongs to no record was for. The list may grow.
    Class { Funding = "funding", OffRamp = "off_ramp", Fee = "fee", Other = "other" }
}

/// Which transfers have which class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClassRule {
    pub class: Class,
    /// Give this or `counterparty`.
    pub transfer_id: Option<TransferId>,
    /// A standing rule, for all past and future transfers with this address.
    pub counterparty: Option<Address>,
    /// Narrows a standing rule to money that comes in, or goes out.
    pub direction: Option<Direction>,
    /// Narrows a standing rule to one address of ours.
    pub address: Option<Address>,
}

impl ClassRule {
    pub const FIELDS: &[&str] = &["class", "transfer_id", "counterparty", "direction", "address"];

    pub fn read(fields: &impl Fields) -> Result<Self, FieldError> {
        let rule = Self {
            class: required("class", |name| fields.parsed(name))?,
            transfer_id: fields.parsed("transfer_id")?,
            counterparty: fields.parsed("counterparty")?,
            direction: fields.parsed("direction")?,
            address: fields.parsed("address")?,
        };
        if rule.transfer_id.is_some() == rule.counterparty.is_some() {
            return Err(FieldError::new("transfer_id", "give either transfer_id or counterparty"));
        }
        let narrowing = rule.direction.map(|_| "direction").or(rule.address.map(|_| "address"));
        match narrowing.filter(|_| rule.transfer_id.is_some()) {
            Some(field) => Err(FieldError::new(field, "goes with counterparty, not with transfer_id")),
            None => Ok(rule),
        }
    }
}

/// A person's word on one transfer, or on all those with a counterparty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Classification {
    pub id: String,
    #[serde(flatten)]
    pub rule: ClassRule,
    #[serde(flatten)]
    pub made: Handling,
    pub undone: Option<Handling>,
}

/// Classifications, oldest first, indexed by what they are about.
#[derive(Default)]
pub struct Classes {
    all: Vec<Classification>,
    by_transfer: HashMap<TransferId, Vec<usize>>,
    by_counterparty: HashMap<Address, Vec<usize>>,
}

impl Classes {
    pub fn new(oldest_first: impl IntoIterator<Item = Classification>) -> Self {
        let mut classes = Self::default();
        oldest_first.into_iter().for_each(|classification| classes.push(classification));
        classes
    }

    pub fn all(&self) -> &[Classification] {
        &self.all
    }

    pub fn push(&mut self, classification: Classification) {
        let ClassRule { transfer_id, counterparty, .. } = classification.rule;
        if let Some(id) = transfer_id {
            self.by_transfer.entry(id).or_default().push(self.all.len());
        }
        if let Some(address) = counterparty {
            self.by_counterparty.entry(address).or_default().push(self.all.len());
        }
        self.all.push(classification);
    }

    pub fn undo(&mut self, index: usize, by: Handling) {
        self.all[index].undone = Some(by);
    }

    /// By the newest word on the transfer itself, else by the newest standing rule that fits. Gas is a fee.
    pub fn of(&self, transfer: &Transfer) -> Option<Class> {
        let newest = |indexes: Option<&Vec<usize>>, fits: &dyn Fn(&ClassRule) -> bool| {
            indexes?.iter().copied().rfind(|&index| self.all[index].undone.is_none() && fits(&self.all[index].rule))
        };
        let by_rule = |other: Address, direction: Direction, ours: Address| {
            newest(self.by_counterparty.get(&other), &|rule| {
                rule.direction.is_none_or(|only| only == direction) && rule.address.is_none_or(|only| only == ours)
            })
        };
        let &Transfer { id, from, to, .. } = transfer;
        let index = newest(self.by_transfer.get(&id), &|_| true)
            .or_else(|| by_rule(from, Direction::In, to).max(by_rule(to, Direction::Out, from)));
        index.map(|index| self.all[index].rule.class).or((transfer.leg == Some(Leg::Gas)).then_some(Class::Fee))
    }
}
