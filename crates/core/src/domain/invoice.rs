//! An order's line items, tax and fees.

use alloy_primitives::U256;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Amount, FieldError, Fields};

const MAX_LINE_ITEMS: usize = 100;
const MAX_LINE_ITEMS_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LineItem {
    pub description: String,
    /// The whole line, before tax.
    pub amount: Amount,
}

/// What an order's amount is made of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Invoice {
    /// With `tax` and `fees`, they add up to the order's amount.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub line_items: Vec<LineItem>,
    /// The part of the amount that is tax.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tax: Option<Amount>,
    /// The part of the amount that is charged as fees, such as shipping.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fees: Option<Amount>,
}

impl Invoice {
    /// Boxed, and absent where it says nothing, to keep an order small in memory.
    fn stated(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }

    pub(super) fn deserialize_stated<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<Self>>, D::Error> {
        Self::deserialize(input).map(Self::stated)
    }

    pub(super) fn read(fields: &impl Fields, total: Amount) -> Result<Option<Box<Self>>, FieldError> {
        let line_items = fields.json("line_items")?.map(|json| line_items(&json)).transpose();
        let line_items = line_items.map_err(|cause| FieldError::new("line_items", cause))?.unwrap_or_default();
        let invoice = Self { line_items, tax: fields.amount("tax")?, fees: fields.amount("fees")? };
        let items = invoice.line_items.iter().map(|item| item.amount);
        let sum: Amount = items.chain(invoice.tax).chain(invoice.fees).sum();
        if !invoice.line_items.is_empty() && sum != total {
            let cause = format!("add up to {sum} with tax and fees, but the amount is {total}");
            return Err(FieldError::new("line_items", cause));
        }
        if sum > total {
            let cause = format!("is part of the amount, but tax and fees come to {sum} and the amount is {total}");
            return Err(FieldError::new(if invoice.tax.is_some() { "tax" } else { "fees" }, cause));
        }
        Ok(invoice.stated())
    }
}

fn line_items(json: &str) -> Result<Vec<LineItem>, String> {
    if json.len() > MAX_LINE_ITEMS_BYTES {
        return Err(format!("is over the limit of {MAX_LINE_ITEMS_BYTES} bytes"));
    }
    let items: Vec<LineItem> = serde_json::from_str(json).map_err(|error| {
        let cause: String = error.to_string().chars().take(200).collect();
        format!(r#"must be a list like [{{"description": "Tea", "amount": "4.50"}}]: {}"#, cause.escape_debug())
    })?;
    if items.len() > MAX_LINE_ITEMS { Err(format!("has a limit of {MAX_LINE_ITEMS} items")) } else { Ok(items) }
}

/// Takes `amount` out of `parts` in proportion, as far as they hold it, and returns what it took from each.
///
/// The units that division leaves over go to the largest remainders. Taking from what is left, and not from the
/// first sizes, makes any series of partial refunds end with every part returned exactly.
pub fn take_in_proportion(parts: &mut [Amount], amount: Amount) -> Vec<Amount> {
    let whole: Amount = parts.iter().copied().sum();
    let amount = amount.min(whole);
    if amount == whole {
        return parts.iter_mut().map(std::mem::take).collect();
    }
    let wide = |amount: Amount| U256::from(amount.units());
    let mut shares: Vec<(U256, U256)> =
        parts.iter().map(|&part| (wide(part) * wide(amount)).div_rem(wide(whole))).collect();
    let left_over = wide(amount) - shares.iter().map(|(share, _)| *share).sum::<U256>();
    let mut by_remainder: Vec<usize> = (0..shares.len()).collect();
    by_remainder.sort_by_key(|&place| std::cmp::Reverse(shares[place].1));
    by_remainder.into_iter().take(left_over.saturating_to()).for_each(|place| shares[place].0 += U256::ONE);
    let take = |(part, (share, _)): (&mut Amount, (U256, U256))| {
        let share = Amount::from_units(share.saturating_to()).unwrap_or(*part);
        *part -= share;
        share
    };
    parts.iter_mut().zip(shares).map(take).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(units: u128) -> Amount {
        Amount::from_units(units).unwrap()
    }

    #[test]
    fn the_odd_unit_goes_to_the_largest_remainder() {
        assert_eq!(take_in_proportion(&mut [10, 20, 70].map(units), units(4)), [0, 1, 3].map(units));
        assert_eq!(take_in_proportion(&mut [0, 0].map(units), units(4)), [0, 0].map(units));
    }

    #[test]
    fn partial_refunds_lose_no_unit_and_end_with_every_part_returned() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let largest = 10u128.pow(random.u32(1..=23));
            let parts: Vec<Amount> = (0..random.usize(1..8)).map(|_| units(random.u128(..largest))).collect();
            let (mut left, mut returned) = (parts.clone(), vec![Amount::ZERO; parts.len()]);
            while let whole @ 1.. = left.iter().copied().sum::<Amount>().units() {
                let refund = units(random.u128(1..=whole));
                let shares = take_in_proportion(&mut left, refund);
                assert_eq!(shares.iter().copied().sum::<Amount>(), refund);
                returned.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
            }
            assert_eq!(returned, parts);
        }
    }
}
