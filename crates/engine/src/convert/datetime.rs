//! Dates, datetimes and times of day, within a column's limits.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::TimeZone;
use rowlift_model::names::counted;
use rowlift_model::{Column, Kind, Result};

use super::census::{Census, DateCensus};
use super::cursor::{Clock, Cursor, DAY, SECOND};
use super::moment::{Moment, Order, is_iso_date, iso_datetime_places};
use super::numeral::plain;
use super::pattern::Pattern;
use super::zone::{self, OUT_OF_RANGE, Zone};
use super::{Converted, Fit, Misfit, put};

const NO_SUCH_DAY: &str = "no such day in the calendar; correct it";
const NO_SUCH_TIME: &str = "no such time of day; correct it";

#[derive(Debug, Clone)]
enum Format {
    Unsaid,
    Pattern(Pattern),
    Excel,
    /// Time since 1970, in units of ten to this power of nanoseconds.
    Unix(u32),
}

impl Format {
    fn parse(text: &str, kind: Kind) -> Result<Self> {
        Ok(match text {
            "excel" if kind != Kind::Time => Self::Excel,
            "unix" if kind != Kind::Time => Self::Unix(9),
            "unix_ms" if kind != Kind::Time => Self::Unix(6),
            _ => Self::Pattern(Pattern::parse(text, kind)?),
        })
    }
}

/// A value that has been read, but not yet moved to the column's zone.
struct Stated<'a> {
    time: DateTime,
    timed: bool,
    zone: Option<Zone<'a>>,
    remark: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub struct Dates {
    kind: Kind,
    format: Format,
    declared: bool,
    zone: TimeZone,
    zoneless: bool,
    /// Whether a time with no zone is stored as written.
    unmoved: bool,
    /// Digits after the point of a second.
    scale: u32,
}

impl Dates {
    pub fn new(column: &Column, format: Option<&str>, zone: TimeZone) -> Result<Self> {
        Ok(Self {
            kind: column.kind,
            format: format.map_or(Ok(Format::Unsaid), |format| Format::parse(format, column.kind))?,
            declared: format.is_some(),
            unmoved: column.zoneless || zone == TimeZone::UTC,
            zone,
            zoneless: column.zoneless,
            scale: column.scale.unwrap_or(6).min(9),
        })
    }

    pub fn census(&self) -> Option<Census> {
        (!self.declared && self.kind != Kind::Time).then(|| DateCensus::default().into())
    }

    pub fn spell(&mut self, spelling: &str) -> Result<()> {
        self.format = Format::parse(spelling, self.kind)?;
        Ok(())
    }

    #[inline]
    pub fn pattern(&self) -> Option<&Pattern> {
        match &self.format {
            Format::Pattern(pattern) => Some(pattern),
            _ => None,
        }
    }

    #[inline]
    pub fn trusts_iso(&self) -> bool {
        self.pattern().is_none_or(|pattern| pattern.order.is_some())
    }

    #[inline]
    pub fn convert<'a>(&self, text: &'a str, out: &'a mut String) -> Fit<Converted<'a>> {
        if self.kind == Kind::Date && is_iso_date(text.as_bytes()) && self.trusts_iso() {
            return Ok(text.into());
        }
        match self.iso_datetime(text) {
            Some(iso) if iso.as_bytes()[10] == b' ' => Ok(iso.into()),
            Some(iso) => {
                out.extend([&iso[..10], " ", &iso[11..]]);
                Ok(out.as_str().into())
            }
            None => self.respell(text, out),
        }
    }

    /// An ISO datetime that the column takes as it stands, without its `Z` and trailing zeros.
    #[inline]
    pub fn iso_datetime<'a>(&self, text: &'a str) -> Option<&'a str> {
        let places = iso_datetime_places(text.as_bytes()).filter(|&places| places <= self.scale as usize)?;
        let stays = if text.ends_with('Z') { !self.zoneless } else { self.unmoved };
        let length = if places == 0 { 19 } else { 20 + places };
        (self.kind == Kind::DateTime && stays && self.trusts_iso()).then(|| &text[..length])
    }

    fn respell<'a>(&self, text: &'a str, out: &'a mut String) -> Fit<Converted<'a>> {
        let mut remark = None;
        if self.kind == Kind::Time {
            self.write_time(self.time_of_day(text)?, out)?;
        } else if text.starts_with("0000-00-00") && text.bytes().all(|byte| b"0-: .T".contains(&byte)) {
            remark = Some("the zero date 0000-00-00 was read as empty");
        } else {
            remark = self.write(self.read(text)?, out)?;
        }
        Ok(Converted { text: if out == text { text } else { out }, remark })
    }

    /// Whether the value has a time of day, if the column takes it: read in `order`, or else as any value is.
    pub fn try_moment(&self, moment: &Moment, order: Option<Order>) -> Option<bool> {
        let stated = stated(moment, order.map_or_else(|| self.order(moment), Ok).ok()?).ok()?;
        self.place(&stated).and_then(|(time, _)| self.check_scale(time.time())).ok()?;
        Some(stated.timed)
    }

    /// By the pattern if the value has its shape, else in any form that people write.
    pub fn scan<'a>(&self, text: &'a str) -> Option<Moment<'a>> {
        let Some(pattern) = self.pattern() else { return Moment::scan(text) };
        // Beside `yy-MMM-dd`, the first number of `24 Mar 01` is not plainly a day.
        let agrees = |moment: &Moment| match pattern.order {
            Some(Order::Year) => moment.order.is_none() || !moment.has_short_year(),
            order => order.is_some(),
        };
        pattern.scan(text).or_else(|| Moment::scan(text).filter(agrees))
    }

    fn read<'a>(&self, text: &'a str) -> Fit<Stated<'a>> {
        match (&self.format, plain(text)) {
            (Format::Excel, Some(_)) => excel(text),
            (Format::Unix(power), Some(digits)) => unix(text, digits.fraction, *power),
            (_, number) => match self.scan(text) {
                Some(moment) => {
                    stated(&moment, self.order(&moment)?).map_err(|misfit| match self.pattern() {
                        // With day and month swapped it may be a real day.
                        Some(_) if misfit == NO_SUCH_DAY.into() => self.unreadable(),
                        _ => misfit,
                    })
                }
                None if number.is_some() && self.pattern().is_none() => {
                    Err("a number, not a date; set `format` to `excel`, `unix` or `unix_ms` if it is one"
                        .into())
                }
                None => Err(self.unreadable()),
            },
        }
    }

    fn order(&self, moment: &Moment) -> Fit<Order> {
        if let Some(order) = moment.evident_order() {
            return Ok(order);
        }
        // `03.04.2024` may come from another country than the `03/04/2024` that the pattern describes.
        let applies =
            |pattern: &&Pattern| pattern.separator == Some(moment.separator) || !moment.reads_two_ways();
        match self.pattern().filter(applies).and_then(|pattern| pattern.order) {
            Some(order) if moment.date(order).is_some() => Ok(order),
            _ if Order::ALL.iter().all(|&order| moment.date(order).is_none()) => Err(NO_SUCH_DAY.into()),
            _ if self.pattern().is_some() => Err(self.unreadable()),
            _ => Err("the order of day and month is not settled; set `format`, as in `dd/MM/yyyy`".into()),
        }
    }

    fn unreadable(&self) -> Misfit {
        let (noun, example) =
            if self.kind == Kind::Time { ("time", "13:45:00") } else { ("date", "2024-03-01") };
        match self.pattern() {
            Some(pattern) => {
                format!("not a valid {noun} in the form `{}`; correct it, or set `format`", pattern.text)
            }
            None => format!("not a {noun}; write it as in `{example}`, or set `format`"),
        }
        .into()
    }

    /// The time to store, and any remark on it.
    fn place(&self, stated: &Stated) -> Fit<(DateTime, Option<&'static str>)> {
        let utc = || zone::to_utc(stated.time, stated.zone, &self.zone);
        let (time, remark) = match stated.zone {
            None if self.unmoved || self.kind == Kind::Date => (stated.time, None),
            None if !stated.timed => (zone::day_start(stated.time, &self.zone)?, None),
            Some(_) if self.kind == Kind::Date && stated.time.time() == Time::MIN => {
                (utc().map(|_| stated.time)?, None)
            }
            Some(_) if self.kind == Kind::Date || self.zoneless => {
                utc().and_then(|(utc, remark)| Ok((zone::from_utc(utc, &self.zone)?, remark)))?
            }
            _ => utc()?,
        };
        if time.year() < 1 { Err(OUT_OF_RANGE.into()) } else { Ok((time, remark.or(stated.remark))) }
    }

    fn write(&self, stated: Stated, out: &mut String) -> Fit<Option<&'static str>> {
        let (time, remark) = self.place(&stated)?;
        put(out, format_args!("{}", time.date()));
        if self.kind == Kind::DateTime {
            out.push(' ');
            self.write_time(time.time(), out)?;
        } else if time.time() != Time::MIN {
            return Err(
                "has a time of day, which a date would lose; give the column the type datetime".into()
            );
        }
        Ok(remark)
    }

    fn write_time(&self, time: Time, out: &mut String) -> Fit<()> {
        self.check_scale(time).map(|()| put(out, format_args!("{time}")))
    }

    fn check_scale(&self, time: Time) -> Fit<()> {
        if time.subsec_nanosecond() % 10_i32.pow(9 - self.scale) == 0 {
            return Ok(());
        }
        let most = counted(self.scale.into(), "decimal place");
        Err(format!("its seconds have more than the column's {most}; round them in the source").into())
    }

    fn time_of_day(&self, text: &str) -> Fit<Time> {
        let mut cursor = Cursor(text);
        let patterned =
            self.pattern().and_then(|pattern| pattern.scan(text)).filter(|moment| moment.zone.is_none());
        let clock = patterned
            .and_then(|moment| moment.clock)
            .or_else(|| cursor.clock().filter(|_| cursor.0.is_empty()));
        let nanos = clock.ok_or_else(|| self.unreadable())?.since_midnight().ok_or(NO_SUCH_TIME)?;
        Time::MIN.checked_add(SignedDuration::from_nanos(nanos)).map_err(|_| NO_SUCH_TIME.into())
    }
}

fn after(day: Date, length: SignedDuration) -> Fit<DateTime> {
    day.to_datetime(Time::MIN).checked_add(length).map_err(|_| OUT_OF_RANGE.into())
}

fn stated<'a>(moment: &Moment<'a>, order: Order) -> Fit<Stated<'a>> {
    let day = moment.date(order).ok_or_else(|| match (Moment { weekdays: None, ..*moment }).date(order) {
        Some(_) => "the weekday is not that of the date; correct one of them",
        None => NO_SUCH_DAY,
    })?;
    let nanos = moment.clock.map_or(Some(0), Clock::since_midnight).ok_or(NO_SUCH_TIME)?;
    Ok(Stated {
        time: after(day, SignedDuration::from_nanos(nanos))?,
        timed: moment.clock.is_some(),
        zone: moment.zone,
        remark: moment.has_short_year().then_some("a two-digit year was read as one of 1969 to 2068"),
    })
}

/// Days in Excel's 1900 system. They are floats, and Excel itself shows nothing below a millisecond.
fn excel(text: &str) -> Fit<Stated<'static>> {
    let days = text.parse::<f64>().unwrap_or(0.0);
    // Excel counts a 29 February 1900, which never was.
    let zero = match days {
        1.0..60.0 => date(1899, 12, 31),
        61.0..3e6 => date(1899, 12, 30),
        _ => return Err("not an Excel serial date; correct it".into()),
    };
    let millis = (days * (DAY / 1_000_000) as f64).round() as i64;
    let time = after(zero, SignedDuration::from_millis(millis))?;
    Ok(Stated { time, timed: time.time() != Time::MIN, zone: None, remark: None })
}

fn unix(text: &str, fraction: &str, power: u32) -> Fit<Stated<'static>> {
    let places = fraction.trim_end_matches('0').len();
    if places > power as usize {
        return Err("finer than a nanosecond; round it in the source".into());
    }
    let number: i128 =
        text[..text.len() - (fraction.len() - places)].replace('.', "").parse().map_err(|_| OUT_OF_RANGE)?;
    let nanos = number.checked_mul(10_i128.pow(power - places as u32)).ok_or(OUT_OF_RANGE)?;
    let seconds = i64::try_from(nanos / i128::from(SECOND)).map_err(|_| OUT_OF_RANGE)?;
    let time = after(date(1970, 1, 1), SignedDuration::new(seconds, (nanos % i128::from(SECOND)) as i32))?;
    let remark =
        (time.year() == 1970).then_some("a Unix time falls in 1970; check whether it counts in another unit");
    Ok(Stated { time, timed: true, zone: Some(Zone::Offset(0)), remark })
}
