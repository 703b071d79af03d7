//! Runs bound encoded queries as SQL.

mod comparable;
mod compile;
pub mod functions;
mod keys;
mod narrow;
mod phrases;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use rowlift_model::{Batch, Cell, Found, Kind, Result};
use rowlift_query::{Aggregation, Deadline, Field, Function, Selection, Sum};

use crate::database::Database;
use compile::Compiler;
use phrases::Phrases;
pub use phrases::milliseconds;

impl Database {
    /// Streams the selected records. `found` must not call the database.
    pub fn select(
        &self,
        selection: &Selection,
        time_limit: Option<Duration>,
        found: Found<'_>,
    ) -> Result<()> {
        let mut compiler = Compiler::new(self, selection);
        let text = compiler.select(selection)?;
        let kinds: Vec<Kind> = selection.fields.iter().map(Field::kind).collect();
        self.answer(&compiler, &text, &kinds, time_limit, &mut |records| found(selection.present(records)))
    }

    /// Streams the groups, with the columns of [`Aggregation::table`]. Of the selection, only the filter counts.
    pub fn aggregate(
        &self,
        selection: &Selection,
        aggregation: &Aggregation,
        time_limit: Option<Duration>,
        found: Found<'_>,
    ) -> Result<()> {
        let mut kinds: Vec<Kind> = aggregation.table()?.columns.iter().map(|column| column.kind).collect();
        let (width, first_figure) = (kinds.len(), aggregation.group_by.len() + 1);
        // Databases divide to different precisions, so they send sums, with each figure's count after them.
        kinds.extend(aggregation.figures.iter().map(|_| Kind::Integer));
        let mut compiler = Compiler::new(self, selection);
        let text = compiler.aggregate(selection, aggregation)?;
        self.answer(&compiler, &text, &kinds, time_limit, &mut |rows| {
            let mut groups = rows.project(&(0..width).collect::<Vec<_>>());
            for (figure, (function, _)) in aggregation.figures.iter().enumerate() {
                for row in (0..rows.len()).filter(|_| matches!(function, Function::Sum | Function::Average)) {
                    let mut sum = Sum::default();
                    sum.add(rows.get(row, first_figure + figure).as_str());
                    let count = rows.get(row, width + figure).as_str().parse().unwrap_or(0);
                    let value = if *function == Function::Sum { sum.total() } else { sum.average(count) };
                    groups.set(row, first_figure + figure, Cell::from(value.as_deref()));
                }
            }
            found(groups)
        })
    }

    fn answer(
        &self,
        compiler: &Compiler<'_>,
        text: &str,
        kinds: &[Kind],
        time_limit: Option<Duration>,
        found: Found<'_>,
    ) -> Result<()> {
        let (deadline, text) = (Deadline::after(time_limit), Phrases(self.dialect).limited(text, time_limit));
        let interrupt_at =
            |instant: Option<Instant>| time_limit.map_or(Ok(()), |_| self.driver().interrupt_at(instant));
        interrupt_at(deadline.instant())?;
        let result = keys::within(deadline, compiler.values.lists.clone(), || {
            self.driver().query(&compiler.statement(&text), kinds, &mut |records: Batch| {
                deadline.check()?;
                found(records)
            })
        });
        let restored = interrupt_at(None);
        result.or_else(|error| deadline.check().and(Err(error))).and(restored)
    }
}
