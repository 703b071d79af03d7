//! What differs between databases beyond the dialect: the wire, the catalog and bulk writes.

use std::ops::Range;

use rowlift_model::{Batch, Change, Found, Kind, Referrer, Result, SetNumber, Table};

use crate::dialect::Dialect;
use crate::statement::Statement;

/// An error's kind matters: `Refused` is for a value, constraint or trigger that fails a record, with
/// what is particular to that record as its `help`; `Busy` is for a lock that was not had in time.
pub trait Driver: Catalog + Send {
    fn dialect(&self) -> Dialect;

    fn execute(&mut self, statement: &Statement<'_>) -> Result<()>;

    /// Streams the result as canonical text of these kinds.
    fn query(&mut self, statement: &Statement<'_>, kinds: &[Kind], found: Found<'_>) -> Result<()>;

    /// The first value of the first row, if there is one.
    fn blob(&mut self, statement: &Statement<'_>) -> Result<Option<Vec<u8>>>;

    /// Starts a transaction that may write.
    fn begin(&mut self) -> Result<()>;

    /// Keeps other writers, but no readers, from these tables until the transaction ends. A table need not exist yet.
    fn lock(&mut self, tables: &[String]) -> Result<()>;

    /// Writes these records of a change, or fails; the caller takes back a partial write. For an insert
    /// into a user's table, returns each record's identity, in order.
    fn write(&mut self, change: &Change<'_>, records: Range<usize>) -> Result<Batch>;

    /// Marks a set as being worked on until it is released or the process dies. False if another has it.
    fn claim(&mut self, set: SetNumber) -> Result<bool>;

    fn release(&mut self, set: SetNumber) -> Result<()>;

    /// Ends statements that are still running at this time, for a database that has no setting to do so.
    fn interrupt_at(&mut self, _deadline: Option<std::time::Instant>) -> Result<()> {
        Ok(())
    }

    /// A name for the open transaction, if the database can later tell whether it committed.
    fn receipt(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    fn has_committed(&mut self, _receipt: &str) -> Result<Option<bool>> {
        Ok(None)
    }
}

pub struct Index {
    pub name: String,
    /// The column that it sorts by first, if that is a plain column and it covers all records.
    pub leading: Option<String>,
}

pub trait Catalog {
    fn tables(&mut self) -> Result<Vec<String>>;

    /// As a user's table; none if there is no such table.
    fn describe(&mut self, table: &str) -> Result<Option<Table>>;

    fn foreign_keys_to(&mut self, table: &str) -> Result<Vec<Referrer>>;

    fn indexes(&mut self, table: &str) -> Result<Vec<Index>>;
}
