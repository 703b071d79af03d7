//! How each database is made to compare values as evaluation does. Only those that can be targets are queried.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowlift_query::{DAY, UNIX_EPOCH};

use super::compile::Values;
use super::{functions, keys};
use crate::dialect::Dialect::{self, MySql, Postgres};

#[derive(Debug, Clone, Copy)]
pub struct Phrases(pub Dialect);

#[derive(Debug, Clone, Copy)]
pub enum CalendarPart {
    Year,
    Month,
    Week,
    Day,
}

/// MySQL counts days from the year 0.
const YEAR_ZERO: i64 = 366;

impl Phrases {
    /// Any column as text that compares byte by byte.
    pub fn bytes(self, column: &str) -> String {
        match self.0 {
            Postgres => format!("({column}::text COLLATE \"C\")"),
            MySql => format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY)"),
            _ => column.into(),
        }
    }

    /// The key of text, or `NULL` if it is empty.
    pub fn folded(self, column: &str) -> String {
        // Lower case is not folded case for the final sigma, the micro sign and the long s.
        match self.0 {
            Postgres => format!(
                "NULLIF(CASE WHEN octet_length({column}::text) = length({column}::text) THEN lower({}) \
                 ELSE translate(lower(normalize({column}::text, NFC) COLLATE \"und-x-icu\"), 'ς\u{b5}ſ', 'σ\u{3bc}s') \
                 COLLATE \"C\" END, '')",
                self.bytes(column)
            ),
            MySql => format!(
                "NULLIF(CAST(REPLACE(REPLACE(REPLACE(LOWER(CONVERT({column} USING utf8mb4) COLLATE utf8mb4_unicode_520_ci), \
                 'ς', 'σ'), '\u{b5}', '\u{3bc}'), 'ſ', 's') AS BINARY), '')"
            ),
            _ => keys::key(rowlift_query::Class::Text, column),
        }
    }

    /// A server's exact number.
    pub fn exact(self, number: &str) -> String {
        format!("CAST({number} AS {})", self.0.column_type(rowlift_model::Kind::Decimal))
    }

    /// The shortest text of a float on a server.
    pub fn digits(self, float: &str) -> String {
        format!("CAST({float} AS {})", if self.0 == Postgres { "text" } else { "CHAR" })
    }

    /// With empty values first.
    pub fn sorted(self, key: &str, descending: bool) -> String {
        let words = match (self.0, descending) {
            (Postgres, false) => " NULLS FIRST",
            (Postgres, true) => " DESC NULLS LAST",
            (_, false) => "",
            (_, true) => " DESC",
        };
        format!("{key}{words}")
    }

    /// Of a number that is not negative, rounded down.
    pub fn quotient(self, dividend: &str, divisor: i64) -> String {
        format!("({dividend} {} {divisor})", if self.0 == MySql { "DIV" } else { "/" })
    }

    /// A date's whole seconds since the calendar's start. With a zone, it is an instant, read off those clocks.
    pub fn seconds(self, column: &str, zone: Option<&TimeZone>, values: &mut Values) -> String {
        let name = zone.map_or_else(|| "0".into(), functions::zone_name);
        let mut mark = |name| values.mark(rowlift_model::Kind::Text, name);
        match (self.0, name.parse::<i64>(), zone) {
            (Postgres, offset, _) => {
                let time = if offset.is_ok() {
                    column.into()
                } else {
                    format!("({column} AT TIME ZONE {}::text)", mark(name))
                };
                format!("(floor(extract(epoch FROM {time}))::bigint + {})", UNIX_EPOCH + offset.unwrap_or(0))
            }
            (MySql, Err(_), Some(zone)) => {
                let utc = self.seconds(column, None, values);
                format!("({utc} + {})", offset_at(&utc, zone))
            }
            (MySql, offset, _) => {
                format!("(TO_SECONDS({column}) - {})", YEAR_ZERO * DAY - offset.unwrap_or(0))
            }
            _ => format!("rowlift_seconds({column}, {})", mark(name)),
        }
    }

    /// A part of the date that lies so many seconds into the calendar.
    pub fn calendar(self, part: CalendarPart, seconds: &str) -> String {
        let (letter, word) = match part {
            CalendarPart::Year => ('Y', "YEAR"),
            CalendarPart::Month => ('m', "MONTH"),
            CalendarPart::Week => ('V', "WEEK"),
            CalendarPart::Day => ('d', "DAY"),
        };
        let days = self.quotient(seconds, DAY);
        match (self.0, part) {
            (Postgres, _) => format!("extract({word} FROM DATE '0001-01-01' + {days}::int)::bigint"),
            (MySql, CalendarPart::Week) => format!("WEEKOFYEAR(FROM_DAYS({days} + {YEAR_ZERO}))"),
            (MySql, _) => format!("{word}(FROM_DAYS({days} + {YEAR_ZERO}))"),
            _ => format!("CAST(strftime('%{letter}', {seconds} - {UNIX_EPOCH}, 'unixepoch') AS INTEGER)"),
        }
    }

    /// A `SELECT` that limits its own time, where the database has a way to say so.
    pub fn limited(self, select: &str, limit: Option<Duration>) -> String {
        let Some(limit) = limit.filter(|_| self.0 == MySql).map(milliseconds) else { return select.into() };
        // MariaDB and MySQL each take the other's way for a comment.
        let hinted = select.replacen("SELECT", &format!("SELECT /*+ MAX_EXECUTION_TIME({limit}) */"), 1);
        format!("/*M! SET STATEMENT max_statement_time = {} FOR */ {hinted}", limit as f64 / 1000.0)
    }
}

/// Rounded up, since to a server 0 is no limit.
pub fn milliseconds(limit: Duration) -> u128 {
    (limit.as_millis() + 1).min(i32::MAX as u128)
}

/// A zone's offset from 1900 to 2100, written out because many MySQL servers have no table of zones.
fn offset_at(seconds: &str, zone: &TimeZone) -> String {
    const YEARS: std::ops::Range<i64> = -2_208_988_800..4_102_444_800;
    let start = Timestamp::from_second(YEARS.start).unwrap_or_default();
    let (mut times, mut offsets) = (String::new(), zone.to_offset(start).seconds().to_string());
    for change in zone.following(start).take_while(|change| YEARS.contains(&change.timestamp().as_second())) {
        times.push_str(&format!(", {}", change.timestamp().as_second() + UNIX_EPOCH));
        offsets.push_str(&format!(", {}", change.offset().seconds()));
    }
    format!("CAST(ELT(INTERVAL({seconds}, 0{times}), {offsets}) AS SIGNED)")
}
