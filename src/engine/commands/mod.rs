//! Everything that can change the facts.

pub mod alerts;
pub mod cases;
pub mod chain;
pub mod contracts;
pub mod imports;
pub mod nominations;
pub mod observations;
pub mod payments;
pub mod queue;
pub mod records;
mod reorgs;
mod reuse;
pub mod roles;
pub mod shares;
pub mod transfers;
pub mod wallets;

use anyhow::Result;

pub use super::reindex::RematchAll;
use super::{Change, Command};

/// A reading of the chain, which is dropped if a reorg has come since it began.
pub struct InEpoch<C>(pub u64, pub C);

impl<C: Command> Command for InEpoch<C> {
    type Output = Option<C::Output>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Self::Output> {
        if change.state.epoch == self.0 { self.1.run(change).await.map(Some) } else { Ok(None) }
    }
}

/// One after the other, in one commit.
impl<A: Command, B: Command> Command for (A, B) {
    type Output = (A::Output, B::Output);
    const READS_BOOKS: bool = A::READS_BOOKS || B::READS_BOOKS;

    async fn run(&self, change: &mut Change<'_>) -> Result<Self::Output> {
        Ok((self.0.run(change).await?, self.1.run(change).await?))
    }
}

impl<C: Command> Command for Vec<C> {
    type Output = ();
    const READS_BOOKS: bool = C::READS_BOOKS;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        for command in self {
            command.run(change).await?;
        }
        Ok(())
    }
}
