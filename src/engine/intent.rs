//! A command that someone answers for. It may be only previewed, and it erases no loss without an operator's reason.

use anyhow::Result;

use super::effect::{Effect, Tracker};
use super::{Change, Command, Refusal};
use crate::store::Remarks;

pub struct Intent<C> {
    pub command: C,
    pub who: Option<String>,
    pub why: Option<String>,
    pub is_operator: bool,
    /// It only adds new records, which are facts whatever they explain.
    pub only_adds: bool,
    pub is_preview: bool,
}

pub enum Outcome<T> {
    Done(T),
    Previewed(Box<Effect>),
}

impl<C: Command> Command for Intent<C> {
    type Output = Outcome<C::Output>;
    const READS_BOOKS: bool = true;
    const IS_TENTATIVE: bool = true;

    fn is_preview(&self) -> bool {
        self.is_preview
    }

    async fn run(&self, change: &mut Change<'_>) -> Result<Self::Output> {
        let who = self.who.clone().filter(|who| Some(who) != change.actor.as_ref());
        change.set_remarks(Some(Remarks { who, why: self.why.clone(), ..Remarks::default() }));
        // An import may add millions of records, whose effect nobody would read.
        change.tracker =
            (self.is_preview || !self.only_adds).then(|| Tracker::from(change.state.totals.standing.clone()));
        let done = async {
            let output = self.command.run(change).await?;
            change.match_changes().await.map(|()| output)
        };
        let output = done.await;
        change.set_remarks(None);
        let (tracker, output) = (change.tracker.take(), output?);
        let Some(tracker) = tracker else { return Ok(Outcome::Done(output)) };
        let is_all_matched = !change.state.backlog.has_dirty && change.state.undoing.is_empty();
        let mut effect = tracker.into_effect(&change.state.totals.standing, is_all_matched);
        effect.warnings.extend(effect.erases.take_if(|_| self.only_adds));
        match &effect.erases {
            _ if self.is_preview => Ok(Outcome::Previewed(effect.into())),
            Some(erases) if !self.is_operator => {
                Err(Refusal::Forbidden(format!("{erases} That needs a key with the role operator, and a reason."))
                    .into())
            }
            Some(erases) if self.why.as_ref().is_none_or(|why| why.trim().is_empty()) => {
                Err(Refusal::invalid("why", format!("is required. {erases}")))
            }
            _ => Ok(Outcome::Done(output)),
        }
    }
}
