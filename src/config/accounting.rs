//! The `[books]` section.

use jiff::tz::TimeZone;
use settlewatch_core::domain::{Account, time_zone};

use super::section::Section;

const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub struct BooksConfig {
    pub time_zone: TimeZone,
    pub xero_tax_rate: String,
    /// In the order of `Account::ALL`.
    accounts: Vec<String>,
}

impl BooksConfig {
    pub fn name(&self, account: Account) -> &str {
        &self.accounts[account as usize]
    }

    /// Whether it has been given a name that fits Xero's limit for an account's code.
    pub fn has_code(&self, account: Account) -> bool {
        self.name(account) != default_name(account) && self.name(account).chars().count() <= 10
    }
}

pub fn read(books: &mut Section) -> anyhow::Result<BooksConfig> {
    Ok(BooksConfig {
        time_zone: books.value("time_zone", "UTC", time_zone)?,
        xero_tax_rate: books.value("xero_tax_rate", "Tax Exempt", name)?,
        accounts: books.section("accounts", |accounts| {
            Account::ALL.iter().map(|&account| accounts.value(account.name(), default_name(account), name)).collect()
        })?,
    })
}

fn name(text: &str) -> Result<String, String> {
    match (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control) {
        true => Ok(text.to_owned()),
        false => Err(format!("must be one line of 1 to {MAX_NAME_BYTES} bytes")),
    }
}

fn default_name(account: Account) -> &'static str {
    match account {
        Account::Cash => "USDC Wallets",
        Account::CashUsdbc => "USDbC Wallets",
        Account::CashEurc => "EURC Wallets",
        Account::Sales => "Sales",
        Account::SalesTax => "Sales Tax Payable",
        Account::FeeIncome => "Fee Income",
        Account::Refunds => "Refunds Given",
        Account::RefundsPayable => "Refunds Payable",
        Account::Overpayments => "Overpayments",
        Account::Purchases => "Purchases",
        Account::PurchaseTax => "Tax on Purchases",
        Account::RefundsReceivable => "Refunds Receivable",
        Account::Stranded => "Stranded Refunds",
        Account::Losses => "Refund Losses",
        Account::WrittenOff => "Refunds Written Off",
        Account::Guarantor => "Due to Guarantors",
        Account::Credit => "Customer Credit",
        Account::OpeningBalances => "Opening Balances",
        Account::Clearing => "Clearing",
        Account::Funding => "Wallet Funding",
        Account::OffRamp => "Off-Ramp in Transit",
        Account::FeesPaid => "Fees Paid",
        Account::Other => "Other Transfers",
        Account::Unexplained => "Suspense",
        Account::Rounding => "Rounding",
    }
}
