//! Spreads an order's payments and refunds over its line items, tax and fees.

use settlewatch_core::domain::invoice::{LineItem, take_in_proportion};
use settlewatch_core::domain::{Account, Amount, Order, Side};

use crate::accounting::entry::Line;

/// The line items, or the goods as one, then tax, then fees.
pub struct Parts<'o> {
    order: &'o Order,
    unpaid: Vec<Amount>,
    /// Paid, and not refunded.
    kept: Vec<Amount>,
    /// Paid beyond the order's amount, and not refunded.
    surplus: Amount,
}

impl<'o> Parts<'o> {
    pub fn of(order: &'o Order) -> Self {
        let invoice = order.invoice.as_deref();
        let [tax, fees] =
            invoice.map(|invoice| [invoice.tax, invoice.fees]).unwrap_or_default().map(Option::unwrap_or_default);
        let mut unpaid: Vec<_> =
            invoice.iter().flat_map(|invoice| &invoice.line_items).map(|item| item.amount).collect();
        if unpaid.is_empty() {
            unpaid.push(order.amount - tax - fees);
        }
        unpaid.extend([tax, fees]);
        Self { order, kept: vec![Amount::ZERO; unpaid.len()], unpaid, surplus: Amount::ZERO }
    }

    /// Credits that sum to `amount`.
    pub fn pay(&mut self, amount: Amount) -> Vec<Line> {
        let shares = take_in_proportion(&mut self.unpaid, amount);
        let surplus = amount - shares.iter().copied().sum();
        add(&mut self.kept, &shares);
        self.surplus += surplus;
        self.debits(&shares, Account::Sales, surplus).map(Line::reversed).collect()
    }

    /// Debits that sum to `amount`. An overpayment goes back first, and is no loss of revenue.
    pub fn refund(&mut self, amount: Amount) -> Vec<Line> {
        let surplus = amount.min(self.surplus);
        self.surplus -= surplus;
        let mut shares = take_in_proportion(&mut self.kept, amount - surplus);
        let rest = |shares: &[Amount]| amount - surplus - shares.iter().copied().sum();
        // Its payment may be older than the history on record.
        let unpaid = take_in_proportion(&mut self.unpaid.clone(), rest(&shares));
        add(&mut shares, &unpaid);
        let beyond = Line::debit(self.goods_account(Account::Refunds), rest(&shares));
        self.debits(&shares, Account::Refunds, surplus).chain([beyond]).collect()
    }

    pub fn goods_account(&self, on_a_sale: Account) -> Account {
        if self.order.side == Side::Sale { on_a_sale } else { Account::Purchases }
    }

    fn debits(&self, shares: &[Amount], goods: Account, surplus: Amount) -> impl Iterator<Item = Line> {
        let items = self.order.invoice.as_ref().map_or(&[][..], |invoice| &invoice.line_items);
        let line = move |(place, &share)| {
            let account = match (shares.len() - place, self.order.side) {
                (2, Side::Sale) => Account::SalesTax,
                (2, Side::Purchase) => Account::PurchaseTax,
                (1, _) => self.goods_account(Account::FeeIncome),
                _ => self.goods_account(goods),
            };
            let item: Option<&LineItem> = items.get(place);
            Line { item: item.map(|item| item.description.clone()), ..Line::debit(account, share) }
        };
        shares.iter().enumerate().map(line).chain([Line::debit(Account::Overpayments, surplus)])
    }
}

fn add(sums: &mut [Amount], shares: &[Amount]) {
    sums.iter_mut().zip(shares).for_each(|(sum, &share)| *sum += share);
}
