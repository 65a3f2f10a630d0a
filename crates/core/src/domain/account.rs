//! The accounts of the double-entry journal.

use super::Asset;

named_enum! {
    /// Each is a key of `[books.accounts]`. The list may grow.
    Account {
        Cash = "cash",
        CashUsdbc = "cash_usdbc",
        CashEurc = "cash_eurc",
        Sales = "sales",
        SalesTax = "sales_tax",
        FeeIncome = "fee_income",
        Refunds = "refunds",
        RefundsPayable = "refunds_payable",
        Overpayments = "overpayments",
        Purchases = "purchases",
        PurchaseTax = "purchase_tax",
        RefundsReceivable = "refunds_receivable",
        Stranded = "stranded",
        Losses = "losses",
        WrittenOff = "written_off",
        Guarantor = "guarantor",
        Credit = "credit",
        Clearing = "clearing",
        Funding = "funding",
        OffRamp = "off_ramp",
        FeesPaid = "fees_paid",
        Other = "other",
        Unexplained = "unexplained",
        OpeningBalances = "opening_balances",
        Rounding = "rounding",
    }
}

impl Account {
    pub fn cash(asset: Asset) -> Self {
        match asset {
            Asset::Usdc => Self::Cash,
            Asset::Usdbc => Self::CashUsdbc,
            Asset::Eurc => Self::CashEurc,
        }
    }
}
