//! Time zones. The arithmetic is on civil times, because timestamps stop short of the common `9999-12-31`.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use rowlift_model::{Error, Result};

use super::Fit;
use super::cursor::Cursor;

pub const OUT_OF_RANGE: &str = "outside the years 1 to 9999";

/// Those with one common meaning, in hours. `CST`, `IST` and `BST` have several.
const ABBREVIATIONS: [(&str, i64); 15] = [
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("EDT", -4),
    ("EST", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

/// The zone that a value states.
#[derive(Debug, Clone, Copy)]
pub enum Zone<'a> {
    /// Seconds east of UTC.
    Offset(i64),
    Named(&'a str),
}

/// The zone that a setting names.
pub fn named(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name.map(str::trim) else { return Ok(TimeZone::UTC) };
    let mut cursor = Cursor(name);
    let zone = match cursor.zone().filter(|_| cursor.0.is_empty()) {
        Some(Zone::Offset(0)) => Some(TimeZone::UTC),
        Some(Zone::Offset(seconds)) => Offset::from_seconds(seconds as i32).ok().map(TimeZone::fixed),
        _ => look_up(name),
    };
    zone.ok_or_else(|| {
        Error::usage(format!("unknown time zone `{name}`"))
            .help("use an IANA name such as `Europe/Berlin`, `UTC`, or an offset such as `+02:00`")
    })
}

fn look_up(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}

/// The time in UTC, and any remark on it. `home` is the zone of times that state none.
pub fn to_utc(time: DateTime, zone: Option<Zone>, home: &TimeZone) -> Fit<(DateTime, Option<&'static str>)> {
    let (offset, remark) = match zone {
        None => offset_in(home, time)?,
        Some(Zone::Offset(seconds)) => (seconds, None),
        Some(Zone::Named(name)) if name.contains('/') => {
            offset_in(&look_up(name).ok_or("names an unknown time zone; write an offset")?, time)?
        }
        Some(Zone::Named(name)) => (abbreviated(name, time, home)?, None),
    };
    Ok((shifted(time, -offset)?, remark))
}

/// The time on the zone's clocks.
pub fn from_utc(utc: DateTime, zone: &TimeZone) -> Fit<DateTime> {
    let instant = Offset::UTC.to_timestamp(utc).unwrap_or(Timestamp::MAX);
    shifted(utc, zone.to_offset(instant).seconds().into())
}

/// When a day starts, in UTC: where the clocks skip midnight, at the jump.
pub fn day_start(midnight: DateTime, zone: &TimeZone) -> Fit<DateTime> {
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) = zone.to_ambiguous_timestamp(midnight).offset();
    shifted(midnight, (-offset.seconds()).into())
}

fn shifted(time: DateTime, seconds: i64) -> Fit<DateTime> {
    time.checked_add(SignedDuration::from_secs(seconds)).map_err(|_| OUT_OF_RANGE.into())
}

fn offset_in(zone: &TimeZone, time: DateTime) -> Fit<(i64, Option<&'static str>)> {
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok((offset.seconds().into(), None)),
        AmbiguousOffset::Fold { before, .. } => Ok((
            before.seconds().into(),
            Some("a local time happens twice as the clocks go back; the earlier was taken"),
        )),
        AmbiguousOffset::Gap { .. } => {
            Err("this local time never happens, as the clocks go forward; correct it, or check `timezone`"
                .into())
        }
    }
}

/// The home zone's own abbreviation comes first: it tells which `CST` is meant.
fn abbreviated(name: &str, time: DateTime, home: &TimeZone) -> Fit<i64> {
    let local = home.to_ambiguous_timestamp(time);
    let own = [local.earlier(), local.later()].into_iter().flatten().find_map(|instant| {
        let info = home.to_offset_info(instant);
        info.abbreviation().eq_ignore_ascii_case(name).then(|| info.offset().seconds().into())
    });
    let common = || ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    own.or_else(|| common().map(|(_, hours)| hours * 3600)).ok_or_else(|| {
        "ends in an unknown or ambiguous zone; write an offset, or set `timezone` to the zone meant".into()
    })
}
