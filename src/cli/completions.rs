use anyhow::Result;
use clap::builder::PossibleValue;
use clap::{Args, CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::Cli;
use crate::accounting::export::ExportFormat;
use crate::accounting::journal::{JournalBy, JournalLayout};
use crate::store::accounting::Table;
use crate::store::import_log::ImportKind;
use crate::store::keys::KeyRole;

/// Lets the help and the shells list the names of these.
macro_rules! choices {
    ($($choice:ty),+) => {$(
        impl ValueEnum for $choice {
            fn value_variants<'a>() -> &'a [Self] {
                Self::ALL
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(self.name().into())
            }
        }
    )+};
}

choices!(ExportFormat, ImportKind, JournalBy, JournalLayout, KeyRole, Table);

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics if it cannot write, as when the reader has gone.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "settlewatch", &mut script);
        say!("{}", String::from_utf8(script)?.trim_end());
        Ok(())
    }
}
