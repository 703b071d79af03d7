//! Takes rows that callers send, many calls to a commit, so that each fares as it would have alone.
//!
//! The single rows of one caller are tried together, as a *party* with one set. If a row fails there, or shares
//! its record with another, the attempt is taken back and those rows each get a set of their own.

mod party;
mod receipt;
mod rows;
mod trial;
mod upload;

use std::collections::VecDeque;

use rowlift_model::{Attempt, Error, ErrorKind, Result, State};
use rowlift_project::{Flow, Project};

use self::party::Party;
pub use self::receipt::{Receipt, RowResult};
pub use self::rows::Push;
use self::trial::{Trial, Verdict};
pub use self::upload::upload_options;
use crate::commit::Databases;
use crate::runner::Runner;

/// Pushes, each known by its place in the group, with what became of it.
type Answers = Vec<(usize, Result<Receipt>)>;

/// Whether trying the pushes one by one would only meet the same trouble each time.
fn is_lasting(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Busy | ErrorKind::Cancelled)
}

/// The flow, if it takes pushes.
pub fn pushed_flow<'a>(project: &'a Project, name: &str) -> Result<&'a Flow> {
    project.check_enabled(name)?;
    Some(project.flow(name)?).filter(|flow| flow.takes_pushes()).ok_or_else(|| {
        Error::usage(format!("the flow `{name}` takes no pushes")).help("it needs `source: push`")
    })
}

impl Runner {
    /// One answer for each push, in order. A receipt means that the rows are durable.
    pub fn push(&mut self, name: &str, pushes: &[Push]) -> Vec<Result<Receipt>> {
        let (user, mut answers) = (self.user.clone(), Answers::new());
        let ended = self.push_all(name, pushes, &mut answers);
        self.user = user;
        let unanswered = ended.err().unwrap_or_else(|| Error::system("the push was not answered"));
        let mut ordered: Vec<_> = pushes.iter().map(|_| Err(unanswered.clone())).collect();
        answers.into_iter().for_each(|(at, answer)| ordered[at] = answer);
        ordered
    }

    /// Whether another writer keeps the store's lock for all of `busy_timeout`.
    pub fn is_store_held(&self) -> Result<bool> {
        match self.store.transaction(|| Ok(())) {
            Err(error) if error.kind == ErrorKind::Busy => Ok(true),
            taken => taken.map(|()| false),
        }
    }

    fn push_all(&mut self, name: &str, pushes: &[Push], answers: &mut Answers) -> Result<()> {
        let mut flow = pushed_flow(&self.project, name)?.clone();
        flow.maps = flow.named_maps();
        flow.maps.iter_mut().for_each(|map| (map.absent, map.max_absent) = (None, None));
        let mut waiting = Party::gather(&flow, pushes);
        if flow.maps.iter().all(|map| map.connection.is_none()) {
            self.store.begin()?;
            let written = self.share_transaction(name, &flow, waiting.clone());
            let is_written = written.is_ok();
            match written.and_then(|answered| self.store.commit().map(|()| answered)) {
                Ok(answered) => {
                    *answers = answered;
                    return Ok(());
                }
                Err(error) => {
                    self.store.rollback();
                    // A commit that was not plainly refused may have happened, and must not be repeated.
                    if is_lasting(&error) || (is_written && error.kind != ErrorKind::Refused) {
                        return Err(error);
                    }
                }
            }
        } else {
            self.recover()?;
        }
        while let Some(party) = waiting.pop_front() {
            party.caller().clone_into(&mut self.user);
            let databases =
                Databases::open(self, flow.maps.iter().map(|map| map.connection.as_deref()), false)?;
            let trial = Trial { runner: self, databases: &databases, name, flow: &flow, party: &party };
            let ended = trial.in_own_transactions(&mut waiting);
            databases.rollback();
            match ended {
                Err(error) if is_lasting(&error) => return Err(error),
                ended => answers.extend(ended.unwrap_or_else(|error| party.failed(&error))),
            }
        }
        Ok(())
    }

    /// Within the store's transaction: writes every party, each under a savepoint.
    fn share_transaction(
        &mut self,
        name: &str,
        flow: &Flow,
        mut waiting: VecDeque<Party<'_>>,
    ) -> Result<Answers> {
        self.declare_tables(flow)?;
        let mut answers = Answers::new();
        while let Some(party) = waiting.pop_front() {
            party.caller().clone_into(&mut self.user);
            let databases = Databases::open(self, std::iter::once(None), false)?;
            let trial = Trial { runner: self, databases: &databases, name, flow, party: &party };
            self.store.bracket(Attempt::Begin)?;
            match trial.judge()? {
                Verdict::Sound { mut set, results, .. } => {
                    self.conclude(&mut set, false)?;
                    self.store.bracket(Attempt::Keep)?;
                    answers.extend(party.receipts(set, results));
                }
                Verdict::Unsound(flaw) => {
                    self.store.bracket(Attempt::Discard)?;
                    answers.extend(trial.remedy(flaw, &mut waiting)?);
                }
            }
        }
        Ok(answers)
    }
}

impl<'p> Trial<'_, 'p> {
    /// For a flow that writes other databases, whose commits are journaled set by set.
    fn in_own_transactions(&self, waiting: &mut VecDeque<Party<'p>>) -> Result<Answers> {
        let Self { runner, databases, flow, party, .. } = *self;
        let _holds = databases.hold_remotes()?;
        runner.finish_earlier(databases, Default::default())?;
        databases.begin()?;
        runner.declare_tables(flow)?;
        // Others wait for a set's number, so the waiting for tables must be over before one is taken.
        databases.lock(
            flow.maps.iter().map(|map| (map.connection.clone().unwrap_or_default(), map.table.clone())),
        )?;
        let (mut set, keyless, results) = match self.judge()? {
            Verdict::Sound { set, keyless, results } => (set, keyless, results),
            Verdict::Unsound(flaw) => {
                databases.rollback();
                return runner.store.transaction(|| self.remedy(flaw, waiting));
            }
        };
        let _claim = runner.try_claim(set.number)?;
        let doubts = databases.doubts(&set, 0, false);
        if !databases.remotes().is_empty() {
            set.places = runner.places(flow)?;
        }
        let Err(error) = runner.commit(databases, &mut set, doubts, &keyless) else {
            // Until they were sent, the results were only predicted.
            let results = match databases.remotes() {
                [] => results,
                _ => runner.row_results(&set, 0..party.answered_rows(), Some(databases))?,
            };
            return Ok(party.receipts(set, results));
        };
        databases.rollback();
        if !runner.store.set(set.number).is_ok_and(|stored| stored.sys_id == set.sys_id) {
            return Err(error);
        }
        // The store has the set, and the other database can tell whether it committed too.
        let mut set = runner.after_failure(*set, &error);
        match set.state {
            State::Processed => Ok(party.receipts(Box::new(set), results)),
            State::Loaded if party.is_shared() => {
                runner.store.transaction(|| runner.cancel(&mut set, "its pushes were tried again apart"))?;
                waiting.extend(party.halves());
                Ok(Answers::new())
            }
            _ => Ok(party.failed(&error)),
        }
    }
}
