//! SQLite's functions that make a value's key or test it. Each gives `NULL` if the value is empty, or not of the class.
//!
//! SQLite gives new registers to each call that has a constant argument, and to the first call after each `IN`. The
//! last value stays in them, so with either form, memory would grow as conditions times the size of a value.

use std::cell::RefCell;
use std::collections::HashSet;

use jiff::tz::TimeZone;
use rowlift_query::{Class, Deadline, Place};
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::{Connection, Error, Result};

use super::functions::text;

/// From this many bytes, looking at the clock costs nothing beside the work on a value.
const LONG: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub enum Ask {
    /// -1, 0 or 1, as the key is below, at or above the operand.
    Order,
    /// Whether the key has the operand there.
    Has(Place),
    /// Whether the key is in the list that the operand numbers.
    Among,
}

/// What the functions share while one query runs, so that a test allocates nothing.
#[derive(Default)]
struct Desk {
    deadline: Option<Deadline>,
    lists: Vec<HashSet<String>>,
    /// The last text and its key, since the next condition is often on the same value.
    text: String,
    folded: String,
    scratch: String,
}

thread_local! {
    static DESK: RefCell<Desk> = RefCell::default();
}

/// Runs a query. SQLite looks at the clock by the count of its steps, which is too seldom if values are long.
pub fn within<T>(deadline: Deadline, lists: Vec<HashSet<String>>, query: impl FnOnce() -> T) -> T {
    let outer = DESK.replace(Desk { deadline: Some(deadline), lists, ..Desk::default() });
    let done = query();
    DESK.set(outer);
    done
}

fn name(class: Class, ask: Option<Ask>) -> String {
    let verb = match ask {
        None => "key",
        Some(Ask::Order) => "order",
        Some(Ask::Has(Place::Anywhere)) => "has",
        Some(Ask::Has(Place::Start)) => "starts",
        Some(Ask::Has(Place::End)) => "ends",
        Some(Ask::Among) => "among",
    };
    format!("rowlift_{class:?}_{verb}").to_lowercase()
}

pub fn key(class: Class, column: &str) -> String {
    format!("{}({column})", name(class, None))
}

pub fn ask(class: Class, ask: Ask, column: &str, operand: &str) -> String {
    // The `CASE` only keeps the operand from being a constant.
    format!("{}({column}, CASE WHEN {column} IS NOT NULL THEN {operand} END)", name(class, Some(ask)))
}

fn with_key<T>(
    class: Class,
    call: &Context<'_>,
    read: impl FnOnce(&str, &[HashSet<String>]) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = text(call.get_raw(0)) else { return Ok(None) };
    DESK.with_borrow_mut(|Desk { deadline, lists, text, folded, scratch }| {
        if let Some(deadline) = deadline.filter(|_| value.len() >= LONG) {
            deadline.check().map_err(|error| Error::UserFunctionError(error.into()))?;
        }
        Ok(match class {
            Class::Text => {
                if *text != value {
                    class.key(&value, &TimeZone::UTC, folded);
                    (*value).clone_into(text);
                }
                read(folded, lists)
            }
            // Other clients write a UUID in either case.
            Class::Id => {
                (*value).clone_into(scratch);
                scratch.make_ascii_lowercase();
                read(scratch, lists)
            }
            _ => class.key(&value, &TimeZone::UTC, scratch).and_then(|key| read(key, lists)),
        })
    })
}

fn operand<'a>(call: &'a Context<'_>) -> Option<&'a str> {
    call.get_raw(1).as_str().ok()
}

pub(super) fn register(connection: &Connection, flags: FunctionFlags) -> Result<()> {
    for class in [Class::Text, Class::Id, Class::Number, Class::Boolean, Class::Moment] {
        connection.create_scalar_function(&*name(class, None), 1, flags, move |call| {
            with_key(class, call, |key, _| Some(key.to_owned()))
        })?;
        connection.create_scalar_function(&*name(class, Some(Ask::Order)), 2, flags, move |call| {
            with_key(class, call, |key, _| Some(key.as_bytes().cmp(call.get_raw(1).as_bytes().ok()?) as i64))
        })?;
        connection.create_scalar_function(&*name(class, Some(Ask::Among)), 2, flags, move |call| {
            with_key(class, call, |key, lists| {
                Some(lists.get(call.get::<u32>(1).ok()? as usize)?.contains(key))
            })
        })?;
        for place in [Place::Anywhere, Place::Start, Place::End] {
            connection.create_scalar_function(
                &*name(class, Some(Ask::Has(place))),
                2,
                flags,
                move |call| with_key(class, call, |key, _| Some(place.finds(operand(call)?, key))),
            )?;
        }
    }
    Ok(())
}
