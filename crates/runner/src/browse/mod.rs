//! Sets as people browse them. Each answer reads only what one page shows, however many sets and rows there are.

mod rows;

use rowlift_model::{Among, Batch, Cell, Error, ImportSet, Probe, Result, Search, SetNumber, State, Target};
pub use rowlift_sql::SetFilter;
pub use rows::{Cursor, Fate, RowFilter, RowPage, SetRow};

use crate::runner::Runner;

/// A set's change of state.
pub struct Transition {
    pub time: String,
    pub user: String,
    pub state: String,
}

impl Runner {
    /// The newest first. Unlike a query, this can use the store's indexes.
    pub fn find_sets(&self, filter: SetFilter<'_>) -> Result<Vec<ImportSet>> {
        self.store.sets(filter)
    }

    /// The newest of the sets that somebody has yet to transform or resume.
    pub fn waiting_sets(&self, limit: usize) -> Result<Vec<ImportSet>> {
        self.recover()?;
        let states = &[State::Loaded, State::Partial];
        self.store.sets(SetFilter { states, with_maps: true, limit: Some(limit), ..SetFilter::default() })
    }

    /// The oldest first.
    pub fn transitions(&self, set: &ImportSet) -> Result<Vec<Transition>> {
        let table = self.store.describe("sys_audit")?;
        let mut probe = Probe { columns: vec![table.column("documentkey")?], values: Batch::new(1) };
        probe.values.push(Cell::Text(&set.sys_id));
        let columns = ["sys_id", "sys_created_on", "user", "newvalue"].map(|name| table.column(name));
        let columns = columns.into_iter().collect::<Result<Vec<_>>>()?;
        let mut found = Vec::new();
        self.store.find(
            &Search { table: &table, columns: &columns, among: Among::Exact(&probe) },
            &mut |records| {
                found.extend(
                    (0..records.len())
                        .map(|at| [0, 1, 2, 3].map(|it| records.get(at, it).as_str().to_owned())),
                );
                Ok(())
            },
        )?;
        // The ids ascend with time, and are finer than it.
        found.sort();
        Ok(found.into_iter().map(|[_, time, user, state]| Transition { time, user, state }).collect())
    }

    /// Cancels a loaded set and drops its rows. It gets no error, since nothing went wrong.
    pub fn discard(&self, number: SetNumber) -> Result<()> {
        let (_claim, mut set) = self.claim(number)?;
        if !set.is_waiting() {
            return Err(Error::stopped(format!(
                "{number} is {}, and is not waiting to be transformed",
                set.state
            ))
            .help("only a set that has written nothing can be cancelled"));
        }
        self.store.transaction(|| {
            self.cancel(&mut set, "")?;
            self.save(&ImportSet { error: None, ..set })
        })
    }
}
