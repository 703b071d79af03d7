//! How each database is made to compare values as [`Class`] does.

use jiff::tz::TimeZone;
use rowlift_model::Kind;
use rowlift_query::{Class, Field, Place, UNIX_EPOCH};

use super::compile::Values;
use super::functions;
use crate::dialect::Dialect;

#[derive(Debug, Clone, Copy)]
pub struct Phrases(pub Dialect);

#[derive(Debug, Clone, Copy)]
pub enum CalendarPart {
    Year,
    Month,
    Week,
    Day,
}

impl Phrases {
    pub fn comparable(self, field: &Field, column: String) -> Comparable {
        let (class, kind) = (field.class, field.kind());
        // Only in Rowlift's own tables is there one spelling of each date and truth value.
        let is_native = match class {
            Class::Id => kind != Kind::Uuid,
            Class::Number => kind != Kind::Decimal,
            Class::Boolean | Class::Moment => field.table.own,
            Class::Text => false,
        };
        let key = if is_native { column.clone() } else { functions::key(class, &column) };
        Comparable { phrases: self, column, key, is_native, class, kind, is_utc: field.is_utc() }
    }

    /// With empty values first.
    pub fn sorted(self, key: &str, descending: bool) -> String {
        format!("{key}{}", if descending { " DESC" } else { "" })
    }

    /// Of a number that is not negative, rounded down.
    pub fn quotient(self, dividend: &str, divisor: i64) -> String {
        format!("({dividend} / {divisor})")
    }

    /// A part of the date that lies so many seconds into the calendar.
    pub fn calendar(self, part: CalendarPart, seconds: &str) -> String {
        let letter = match part {
            CalendarPart::Year => 'Y',
            CalendarPart::Month => 'm',
            CalendarPart::Week => 'V',
            CalendarPart::Day => 'd',
        };
        format!("CAST(strftime('%{letter}', {seconds} - {UNIX_EPOCH}, 'unixepoch') AS INTEGER)")
    }
}

/// A column, with the expression by which it is compared.
pub struct Comparable {
    phrases: Phrases,
    column: String,
    pub key: String,
    /// Whether the key is the column itself, so that an index can serve it.
    is_native: bool,
    class: Class,
    kind: Kind,
    is_utc: bool,
}

impl Comparable {
    /// Never `NULL`, so it may be negated.
    pub fn is_filled(&self) -> String {
        let column = &self.column;
        let blanks = if self.kind == Kind::List { "'', '[]'" } else { "''" };
        format!("{column} IS NOT NULL AND {column} NOT IN ({blanks})")
    }

    /// What must hold for a key that is not `NULL` to be that of a value.
    fn guard(&self) -> Option<String> {
        match self.class {
            // SQLite lets other clients put text in any column, and sorts it above all numbers.
            Class::Number | Class::Boolean if self.is_native => {
                Some(format!("typeof({}) <> 'text'", self.column))
            }
            _ if self.is_native || self.kind == Kind::List => Some(self.is_filled()),
            _ => None,
        }
    }

    pub fn guarded(&self, test: &str) -> String {
        self.guard().map_or(test.into(), |guard| format!("{test} AND {guard}"))
    }

    /// The expression, or `NULL` where the column has no value.
    pub fn or_null(&self, expression: &str) -> String {
        self.guard().map_or(expression.into(), |guard| format!("CASE WHEN {guard} THEN {expression} END"))
    }

    pub fn sorted(&self, descending: bool) -> String {
        let key = if self.is_native { self.key.clone() } else { self.or_null(&self.key) };
        self.phrases.sorted(&key, descending)
    }

    /// The key to compare with these operands, and their list.
    pub fn against(&self, operands: &[String], values: &mut Values) -> (String, String) {
        let fits = |operand: &String| {
            !matches!(self.kind, Kind::Integer | Kind::Duration) || operand.parse::<i64>().is_ok()
        };
        let is_native = self.is_native && operands.iter().all(fits);
        let mark = |operand: &String| match is_native {
            true => values.mark(self.kind, operand),
            false => {
                values.mark(Kind::Text, self.class.owned_key(operand, &TimeZone::UTC).unwrap_or_default())
            }
        };
        let list = operands.iter().map(mark).collect::<Vec<_>>().join(", ");
        (if is_native { self.key.clone() } else { self.common_key() }, list)
    }

    /// A key that any column of the class can give.
    fn common_key(&self) -> String {
        functions::key(self.class, &self.column)
    }

    /// The keys by which two columns are compared with each other.
    pub fn beside(&self, other: &Self) -> (String, String) {
        let is_alike = self.is_native == other.is_native && self.kind == other.kind;
        let key =
            |field: &Self| field.or_null(&if is_alike { field.key.clone() } else { field.common_key() });
        (key(self), key(other))
    }

    /// Without `LIKE`, in which `%` and `_` would mean something.
    pub fn contains(&self, place: Place, text: &str, values: &mut Values) -> String {
        let folded = Class::Text.owned_key(text, &TimeZone::UTC).unwrap_or_default();
        let (key, length) = (&self.key, folded.chars().count());
        let text = values.mark(Kind::Text, folded);
        match place {
            Place::Anywhere => format!("instr({key}, {text}) > 0"),
            Place::Start => format!("substr({key}, 1, {length}) = {text}"),
            Place::End => format!("substr({key}, -{length}, {length}) = {text}"),
        }
    }

    /// Its whole seconds since the calendar's start, on the clocks of the zone if it is an instant.
    pub fn seconds(&self, zone: Option<&TimeZone>, values: &mut Values) -> String {
        let zone = zone.filter(|_| self.is_utc).map_or_else(|| "0".into(), functions::zone_name);
        format!("rowlift_seconds({}, {})", self.column, values.mark(Kind::Text, zone))
    }

    pub fn sum(&self) -> String {
        format!("rowlift_sum({})", self.column)
    }

    /// The value with the least or greatest key.
    pub fn extreme(&self, is_greatest: bool) -> String {
        let (function, key) = (if is_greatest { "max" } else { "min" }, self.or_null(&self.key));
        match self.is_native {
            true => format!("{function}({key})"),
            false => format!("rowlift_{function}({key}, {})", self.column),
        }
    }
}
