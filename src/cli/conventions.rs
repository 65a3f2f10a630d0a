use clap::Args;
use jiff::tz::TimeZone;
use settlewatch_core::domain::time_zone;
use settlewatch_files::{DateOrder, DecimalMark, Reader};

use crate::config::Config;

// For files that do not settle these themselves.
#[derive(Args)]
pub struct Conventions {
    /// How to read a date such as 03/04/2026
    #[arg(long, value_enum)]
    date_order: Option<DateOrder>,
    /// How to read an amount such as 1,250
    #[arg(long, value_enum)]
    decimal_mark: Option<DecimalMark>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC; for an import, books.time_zone]
    #[arg(long, value_name = "ZONE", value_parser = time_zone)]
    time_zone: Option<TimeZone>,
}

impl Conventions {
    pub fn reader(&self, config: &Config) -> Reader {
        Reader::new(config.chain.network, self.date_order, self.decimal_mark, self.time_zone.clone())
    }
}
