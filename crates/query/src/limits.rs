//! How large a query may be. These keep every statement within what each database accepts.

use rowlift_model::names::grouped;
use rowlift_model::{Error, Result};

pub const BYTES: usize = 100_000;
/// A list counts as one condition, and a text search as one for each word and text column.
pub const CONDITIONS: usize = 1_000;
/// In all lists together.
pub const LIST_ITEMS: usize = 10_000;
/// Of `RLQUERY` and `JOIN`.
pub const NESTING: usize = 3;
/// References followed by one name.
pub const HOPS: usize = 6;
/// Distinct references followed, and subqueries, in all.
pub const JOINS: usize = 40;
pub const SORTS: usize = 32;

pub(crate) fn check(count: usize, most: usize, what: &str) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    Err(Error::usage(format!("the query has more than {} {what}", grouped(most as u64)))
        .help("split it into smaller queries"))
}
