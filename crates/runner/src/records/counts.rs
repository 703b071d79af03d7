//! Remembers how many records match, for as long as nobody writes to the store.
//!
//! A count reads every match, so on a large table it costs far more than the page that it comes with.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rowlift_model::Result;
use rowlift_query::{Comparison, Field, Filter, Test};
use rowlift_sql::Database;

use crate::query::Answer;
use crate::runner::Runner;

/// Past this many, all are forgotten.
const MOST_COUNTS: usize = 20_000;
const LONGEST_FILTER: usize = 1000;

/// Shared by all the runners of a process.
#[derive(Default)]
pub struct Counts(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// It never writes, so its version of the store moves with every commit.
    watcher: Option<Database>,
    version: Option<String>,
    /// Rises whenever the counts are forgotten.
    era: u64,
    size: usize,
    /// By table and filter, then by the `sys_id` after which records were counted; empty for all.
    counts: HashMap<String, BTreeMap<String, u64>>,
}

impl Known {
    fn refresh(&mut self, runner: &Runner) -> Result<()> {
        let (watcher, earlier) = match self.watcher.take() {
            Some(watcher) => (watcher, self.version.take()),
            None => (runner.connect(&runner.store.address, false)?, None),
        };
        // A watcher that has lost its connection costs only the counts, and is replaced next time.
        self.version = watcher.version().ok();
        self.watcher = self.version.is_some().then_some(watcher);
        if earlier.is_none() || earlier != self.version || self.size > MOST_COUNTS {
            (self.era, self.size) = (self.era + 1, 0);
            self.counts.clear();
        }
        Ok(())
    }
}

impl Counts {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As [`Answer::count`]. After `sys_id>…`, only the records since the nearest known cursor are counted.
    pub fn of(&self, runner: &Runner, mut answer: Answer<'_>) -> Result<u64> {
        let (mut rest, cursor) = split(&answer.selection.filter);
        let key = spelled(&rest).map(|filter| format!("{} {filter}", answer.selection.table.name));
        let Some(key) = key.filter(|key| answer.is_in_sql() && key.len() <= LONGEST_FILTER) else {
            return answer.count();
        };
        let mut known = self.known();
        known.refresh(runner)?;
        let earlier = known.counts.get(&key).and_then(|counts| counts.range(..=cursor.clone()).next_back());
        let (earlier, era) = (earlier.map(|(after, &count)| (after.clone(), count)), known.era);
        drop(known);
        let count = match earlier {
            Some((after, count)) if after == cursor => return Ok(count),
            Some((after, count)) => {
                let id = Field::of(&answer.selection.table, 0);
                let ends = [(Comparison::Greater, after), (Comparison::AtMost, cursor.clone())];
                let ends = ends.into_iter().filter(|(_, end)| !end.is_empty());
                rest.extend(
                    ends.map(|(comparison, end)| Filter::Test(id.clone(), Test::Compare(comparison, end))),
                );
                answer.selection.filter = Filter::All(rest);
                count.saturating_sub(answer.count()?)
            }
            None => answer.count()?,
        };
        let mut known = self.known();
        // If a commit came meanwhile, the next refresh forgets this count before anyone reads it.
        if known.era == era {
            known.size += 1;
            known.counts.entry(key).or_default().insert(cursor, count);
        }
        Ok(count)
    }
}

/// The filter's conditions but for its cursor, and that.
fn split(filter: &Filter) -> (Vec<Filter>, String) {
    let mut parts = if let Filter::All(parts) = filter { parts.clone() } else { vec![filter.clone()] };
    let cursor = parts.iter().enumerate().find_map(|(at, part)| match part {
        // Hexadecimal digits have one order in every collation.
        Filter::Test(field, Test::Compare(Comparison::Greater, id))
            if field.table.own
                && field.route() == [0]
                && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
                && !id.is_empty() =>
        {
            Some((at, id.clone()))
        }
        _ => None,
    });
    cursor.iter().for_each(|(at, _)| _ = parts.remove(*at));
    (parts, cursor.map(|(_, id)| id).unwrap_or_default())
}

/// Text that is equal only for equal filters. None for the rare ones that have subqueries or compare fields.
fn spelled(filters: &[Filter]) -> Option<String> {
    let one = |filter: &Filter| match filter {
        Filter::All(filters) => Some(format!("all({})", spelled(filters)?)),
        Filter::Any(filters) => Some(format!("any({})", spelled(filters)?)),
        Filter::Test(_, Test::Against(..) | Test::Gap { .. }) | Filter::Related(_) => None,
        Filter::Test(field, test) => Some(format!("{:?} {:?} {test:?}", field.route(), field.class)),
    };
    Some(filters.iter().map(one).collect::<Option<Vec<_>>>()?.join(", "))
}
