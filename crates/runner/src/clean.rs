//! Retention. A set's record, its failed rows and the history of records are never dropped.

use rowlift_engine::Failures;
use rowlift_engine::staging::Staged;
use rowlift_model::{ChunkKind, ImportSet, Result, State, time_text};
use rowlift_project::Term;
use rowlift_sql::SetFilter;
use serde::Serialize;

use crate::runner::Runner;

#[derive(Debug, Default, Serialize)]
pub struct Cleaned {
    /// The sets whose staged rows went.
    pub unstaged: u64,
    pub rows: u64,
    /// The sets that can no longer be undone.
    pub undo_expired: u64,
}

impl Runner {
    pub fn clean(&self, keep_staged: Term, keep_undo: Term, dry_run: bool) -> Result<Cleaned> {
        self.recover()?;
        let cutoff = |term: Term| {
            time_text(
                jiff::Timestamp::now()
                    .checked_sub(term.0)
                    .unwrap_or_default()
                    .max(jiff::Timestamp::UNIX_EPOCH),
            )
        };
        let (staged_before, undo_before) = (cutoff(keep_staged), cutoff(keep_undo));
        // A partial set needs its rows to be resumed, and its journal to be undone.
        let states = &[State::Loaded, State::Processed, State::Undone];
        let old = SetFilter {
            states,
            kept: true,
            started_before: Some((&staged_before).max(&undo_before)),
            ..SetFilter::default()
        };
        let mut cleaned = Cleaned::default();
        // Whether its staged rows are to go, and whether its undo data is.
        let due = |set: &ImportSet| {
            let last_active = set.completed_on.as_ref().unwrap_or(&set.started_on);
            (set.staged && *last_active <= staged_before, set.undoable && *last_active <= undo_before)
        };
        for set in self.store.sets(old)?.into_iter().filter(|set| due(set) != (false, false)) {
            let Some(_claim) = self.try_claim(set.number)? else { continue };
            let mut set = self.store.set(set.number)?;
            let (unstages, expires) = due(&set);
            if !states.contains(&set.state) || !(unstages || expires) {
                continue;
            }
            cleaned.unstaged += u64::from(unstages);
            cleaned.rows += if unstages { set.rows - set.failed_rows } else { 0 };
            cleaned.undo_expired += u64::from(expires);
            if !dry_run {
                self.store.transaction(|| self.expire(&mut set, unstages, expires))?;
            }
            self.watch.advance(0)?;
        }
        Ok(cleaned)
    }

    fn expire(&self, set: &mut ImportSet, unstages: bool, expires: bool) -> Result<()> {
        if expires {
            set.undoable = false;
            self.store.remove_chunks(set.number, ChunkKind::Undo)?;
        }
        match set.state {
            State::Loaded if unstages && !set.targets.is_empty() => {
                self.cancel(set, "it was not transformed within `keep_staged`")
            }
            _ if unstages => self.unstage(set).and_then(|()| self.save(set)),
            _ => self.save(set),
        }
    }

    /// Within a transaction: drops the staged rows but the failed ones, which can still be shown and retried.
    pub(crate) fn unstage(&self, set: &mut ImportSet) -> Result<()> {
        let failed = Failures::rows(Failures::read(&self.store, set.number)?.values());
        let mut kept = [self.rows_for_review(set)?, failed.clone()].concat();
        kept.sort_unstable();
        Staged::open(&self.store, set.number)?.keep_only(&kept)?;
        set.staged = false;
        if failed.is_empty() { self.store.remove_chunks(set.number, ChunkKind::Outcomes) } else { Ok(()) }
    }
}
