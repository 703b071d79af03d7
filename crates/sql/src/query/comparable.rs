//! A column, with the expression by which it is compared.

use jiff::tz::TimeZone;
use rowlift_model::Kind;
use rowlift_query::{Class, Comparison, Field, Place};

use super::compile::Values;
use super::keys::{self, Ask};
use super::phrases::Phrases;
use crate::dialect::Dialect::{MySql, Postgres, Sqlite};

pub struct Comparable {
    phrases: Phrases,
    column: String,
    pub key: String,
    /// Whether the database's own order is right, so that an index can serve it.
    is_native: bool,
    is_identity: bool,
    class: Class,
    kind: Kind,
    is_utc: bool,
}

impl Comparable {
    pub fn new(phrases: Phrases, field: &Field, column: String) -> Self {
        let (class, kind) = (field.class, field.kind());
        // PostgreSQL cannot compare money with a number.
        let is_money = phrases.0 == Postgres && field.definition().native == "money";
        let column = if is_money { format!("{column}::numeric") } else { column };
        let is_native = match (phrases.0, class) {
            (_, Class::Text) => false,
            (Sqlite, Class::Id) => kind != Kind::Uuid,
            (Sqlite, Class::Number) => kind != Kind::Decimal,
            // Only in Rowlift's own tables is there one spelling of each date and truth value.
            (Sqlite, Class::Boolean | Class::Moment) => field.table.own,
            _ => true,
        };
        let is_identity = field.hops.is_empty() && field.table.identity.contains(&field.column);
        let mut made = Self {
            phrases,
            key: column.clone(),
            column,
            is_native,
            is_identity,
            class,
            kind,
            is_utc: field.is_utc(),
        };
        // A single-precision 0.1 is not the double 0.1.
        if !is_native || kind == Kind::Float && field.definition().precision == Some(24) {
            made.key = made.common_key();
        }
        made
    }

    /// A key that any column of the class can give.
    fn common_key(&self) -> String {
        let (phrases, column) = (self.phrases, &self.column);
        match (phrases.0, self.class) {
            (_, Class::Text) => phrases.folded(column),
            (Sqlite, class) => keys::key(class, column),
            (_, Class::Number) if self.kind == Kind::Float => phrases.exact(&phrases.digits(column)),
            (Postgres, Class::Moment) if self.is_utc => format!("({column} AT TIME ZONE 'UTC')"),
            _ => column.clone(),
        }
    }

    fn may_be_blank(&self) -> bool {
        self.phrases.0 == Sqlite || self.class == Class::Text || self.kind == Kind::Reference
    }

    /// Never `NULL`, so it may be negated.
    pub fn is_filled(&self) -> String {
        let (column, bytes) = (&self.column, self.phrases.bytes(&self.column));
        match (self.may_be_blank(), self.kind) {
            (true, Kind::List) => format!("{column} IS NOT NULL AND {bytes} <> '' AND {bytes} <> '[]'"),
            (true, _) => format!("{column} IS NOT NULL AND {bytes} <> ''"),
            (false, _) => format!("{column} IS NOT NULL"),
        }
    }

    /// What must hold for a key that is not `NULL` to be that of a value.
    fn guard(&self) -> Option<String> {
        match (self.phrases.0, self.class) {
            // SQLite lets other clients put text in any column, and sorts it above all numbers.
            (Sqlite, Class::Number | Class::Boolean) if self.is_native => {
                Some(format!("typeof({}) <> 'text'", self.column))
            }
            _ if self.is_native && self.may_be_blank() || self.kind == Kind::List => Some(self.is_filled()),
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
        match (self.is_native, self.is_identity) {
            // Saying where empty values go would keep PostgreSQL from the index.
            (true, true) => format!("{}{}", self.key, if descending { " DESC" } else { "" }),
            (true, false) => self.phrases.sorted(&self.key, descending),
            (false, _) => self.phrases.sorted(&self.or_null(&self.key), descending),
        }
    }

    fn key_of(&self, operand: &str) -> String {
        self.class.owned_key(operand, &TimeZone::UTC).unwrap_or_default()
    }

    fn operand_key(&self, operand: &str, values: &mut Values) -> String {
        let mark = values.mark(Kind::Text, self.key_of(operand));
        self.phrases.bytes(&mark)
    }

    fn is_whole(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Duration)
    }

    fn is_native_for(&self, operands: &[String]) -> bool {
        self.is_native && (!self.is_whole() || operands.iter().all(|operand| operand.parse::<i64>().is_ok()))
    }

    /// Whether it takes one of Rowlift's functions in SQLite to test it against these operands.
    fn is_asked(&self, operands: &[String]) -> bool {
        self.phrases.0 == Sqlite && !self.is_native_for(operands)
    }

    pub fn compared(&self, comparison: Comparison, operand: &String, values: &mut Values) -> String {
        let (operands, symbol) = (std::slice::from_ref(operand), comparison.symbol());
        let (key, operand) = self.against(operands, values);
        match self.is_asked(operands) {
            true => format!("{} {symbol} 0", keys::ask(self.class, Ask::Order, &self.column, &operand)),
            false => format!("{key} {symbol} {operand}"),
        }
    }

    pub fn among(&self, operands: &[String], negated: bool, values: &mut Values) -> String {
        let not = if negated { "NOT " } else { "" };
        if self.is_asked(operands) {
            let list = values.list(operands.iter().map(|operand| self.key_of(operand)).collect());
            return format!("{not}{}", keys::ask(self.class, Ask::Among, &self.column, &list));
        }
        let (key, list) = self.against(operands, values);
        format!("{key} {not}IN ({list})")
    }

    /// The key to compare with these operands, and their list.
    fn against(&self, operands: &[String], values: &mut Values) -> (String, String) {
        let (is_whole, is_native) = (self.is_whole(), self.is_native_for(operands));
        let mark = |operand: &String| match (self.phrases.0, self.class) {
            (Sqlite, _) | (_, Class::Text) if !is_native => self.operand_key(operand, values),
            // Left to itself, a server takes an operand for the column's narrow type, or for a float.
            (Postgres, _) if is_whole && is_native => {
                format!("{}::bigint", values.mark(Kind::Integer, operand))
            }
            (Postgres | MySql, Class::Number) if self.kind == Kind::Decimal || !is_native => {
                self.phrases.exact(&values.mark(Kind::Decimal, operand))
            }
            _ => values.mark(self.kind, operand),
        };
        let list = operands.iter().map(mark).collect::<Vec<_>>().join(", ");
        (if is_native { self.key.clone() } else { self.common_key() }, list)
    }

    /// The keys by which two columns are compared with each other.
    pub fn beside(&self, other: &Self) -> (String, String) {
        let shape = |field: &Self| (field.is_native, field.kind, field.is_utc);
        let is_alike = shape(self) == shape(other);
        let key =
            |field: &Self| field.or_null(&if is_alike { field.key.clone() } else { field.common_key() });
        (key(self), key(other))
    }

    /// Without `LIKE`, in which `%` and `_` would mean something.
    pub fn contains(&self, place: Place, text: &str, values: &mut Values) -> String {
        let (dialect, key) = (self.phrases.0, &self.key);
        let folded = Class::Text.owned_key(text, &TimeZone::UTC).unwrap_or_default();
        let length = if dialect == MySql { folded.len() } else { folded.chars().count() };
        let text = self.operand_key(text, values);
        match (dialect, place) {
            _ if self.is_asked(&[]) => keys::ask(self.class, Ask::Has(place), &self.column, &text),
            (Postgres, Place::Anywhere) => format!("strpos({key}, {text}) > 0"),
            (_, Place::Anywhere) => format!("instr({key}, {text}) > 0"),
            (_, Place::Start) => format!("substr({key}, 1, {length}) = {text}"),
            (Sqlite, Place::End) => format!("substr({key}, -{length}, {length}) = {text}"),
            (_, Place::End) => format!("right({key}, {length}) = {text}"),
        }
    }

    /// Its whole seconds since the calendar's start, on the clocks of the zone if it is an instant.
    pub fn seconds(&self, zone: Option<&TimeZone>, values: &mut Values) -> String {
        self.phrases.seconds(&self.column, zone.filter(|_| self.is_utc), values)
    }

    pub fn sum(&self) -> String {
        match self.phrases.0 {
            Sqlite => format!("rowlift_sum({})", self.column),
            _ => format!("sum({})", self.common_key()),
        }
    }

    /// The value with the least or greatest key.
    pub fn extreme(&self, is_greatest: bool) -> String {
        let (function, key) = (if is_greatest { "max" } else { "min" }, self.or_null(&self.key));
        let text = self.phrases.bytes(&self.column);
        match (self.phrases.0, self.is_native, self.kind) {
            (Postgres, true, Kind::Boolean) => {
                format!("bool_{}({key})", if is_greatest { "or" } else { "and" })
            }
            (Postgres, true, Kind::Uuid) => format!("{function}({text})"),
            (_, true, _) => format!("{function}({key})"),
            (Postgres, ..) => {
                format!("({function}(ARRAY[{key}, {text}]) FILTER (WHERE {key} IS NOT NULL))[2]")
            }
            (MySql, ..) => format!(
                "CONVERT(SUBSTRING_INDEX({function}(CONCAT({key}, x'00', {text})), x'00', -1) USING utf8mb4)"
            ),
            _ => format!("rowlift_{function}({key}, {text})"),
        }
    }
}
