//! The columns of each layout.

use jiff::civil::Date;
use settlewatch_core::domain::{Asset, Net};
use settlewatch_files::guarded;

use super::JournalLayout;
use crate::accounting::entry::Line;
use crate::config::accounting::BooksConfig;

const MAX_ITEM_CHARS: usize = 200;

pub struct Posting<'a> {
    pub number: &'a str,
    pub day: Date,
    pub memo: &'a str,
    pub asset: Asset,
    pub line: &'a Line,
    /// The line's amount, as this layout can hold it.
    pub amount: Net,
}

impl JournalLayout {
    pub(super) fn header(self) -> &'static [&'static str] {
        match self {
            Self::Exact => &["journal", "date", "account", "debit", "credit", "asset", "description"],
            Self::Quickbooks => {
                &["*JournalNo", "*JournalDate", "*AccountName", "*Debits", "*Credits", "Description", "Currency"]
            }
            Self::Xero => &["*Narration", "*Date", "Description", "*AccountCode", "*TaxRate", "*Amount"],
        }
    }

    pub(super) fn row(
        self,
        &Posting { number, day, memo, asset, line, amount }: &Posting,
        books: &BooksConfig,
    ) -> Vec<String> {
        let mut description = memo.to_owned();
        if let Some(item) = &line.item {
            description.extend([" / ".to_owned(), item.chars().take(MAX_ITEM_CHARS).collect()]);
        }
        if line.amount != amount {
            description.push_str(&format!(" (exactly {})", line.amount.max(-line.amount)));
        }
        let text = |text: &str| guarded(&text.replace(char::is_control, " ")).into_owned();
        let (description, account) = (text(&description), text(books.name(line.account)));
        let figure = |amount: Net| amount.grouped().replace(',', "");
        let [debit, credit] = [amount, -amount].map(|side| if side > Net::ZERO { figure(side) } else { String::new() });
        let date = |pattern| day.strftime(pattern).to_string();
        match self {
            Self::Exact => vec![number.into(), day.to_string(), account, debit, credit, asset.to_string(), description],
            Self::Quickbooks => {
                let currency = if asset == Asset::Eurc { "EUR" } else { "USD" };
                vec![number.into(), date("%m/%d/%Y"), account, debit, credit, description, currency.into()]
            }
            // Xero makes one journal of the lines with one narration and date.
            Self::Xero => {
                let narration = text(&format!("{number} {memo}"));
                vec![narration, date("%d %b %Y"), description, account, text(&books.xero_tax_rate), figure(amount)]
            }
        }
    }
}
