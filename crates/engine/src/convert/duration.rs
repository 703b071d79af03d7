//! Lengths of time, as whole milliseconds.

use jiff::{SignedDuration, Span, SpanRelativeTo};
use rowlift_model::{Error, Result};

use super::numeral::{is_digits, plain};
use super::{Fit, put};

const NOT_A_DURATION: &str = "not a duration; write milliseconds, `1:30:00`, `1h 30m` or `PT1H30M`";

/// What two numbers around a colon mean.
#[derive(Debug, Clone, Copy)]
pub enum Durations {
    Unsaid,
    HoursMinutes,
    MinutesSeconds,
}

impl Durations {
    pub fn new(format: Option<&str>) -> Result<Self> {
        match format {
            None | Some("HH:mm:ss" | "hh:mm:ss" | "H:mm:ss") => Ok(Self::Unsaid),
            Some("HH:mm" | "hh:mm" | "H:mm" | "h:mm") => Ok(Self::HoursMinutes),
            Some("mm:ss" | "m:ss") => Ok(Self::MinutesSeconds),
            Some(other) => {
                Err(Error::usage(format!("`{other}` is not a duration format"))
                    .help("use `HH:mm` or `mm:ss`"))
            }
        }
    }

    pub fn convert<'a>(self, text: &'a str, out: &'a mut String) -> Fit<&'a str> {
        if let Some(number) = plain(text) {
            // `1.000` may be a thousand.
            if number.fraction.bytes().any(|digit| digit != b'0') || number.may_be_grouped() {
                return Err("a bare duration is whole milliseconds; add a unit, as in `1.5h`".into());
            }
            let whole = text.split('.').next().unwrap_or(text);
            return whole.parse::<i64>().map(|_| whole).map_err(|_| "too long for a duration".into());
        }
        let length = self.length(text)?;
        if length.subsec_nanos() % 1_000_000 != 0 {
            return Err("finer than the milliseconds that a duration keeps; round it in the source".into());
        }
        put(out, format_args!("{}", length.as_millis()));
        Ok(out)
    }

    fn length(self, text: &str) -> Fit<SignedDuration> {
        // ServiceNow stores a duration as that long after the start of 1970.
        if text.starts_with("1970-") && text.len() == 19 {
            let end: jiff::civil::DateTime = text.parse().map_err(|_| NOT_A_DURATION)?;
            return Ok(end.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0)));
        }
        let (sign, rest) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
        let (front, clock) = rest.rsplit_once(' ').unwrap_or(("", rest));
        let spelled = match (clock.split(':').count(), self) {
            (2, Self::Unsaid) => {
                return Err("may be hours or minutes; set `format` to `HH:mm` or `mm:ss`".into());
            }
            (2, Self::HoursMinutes) => in_units(front, &format!("{clock}:00"))?,
            (2, Self::MinutesSeconds) => in_units(front, &format!("0:{clock}"))?,
            (3, _) => in_units(front, clock)?,
            _ if rest.starts_with(['P', 'p']) => rest.to_owned(),
            // `1M` may be a month, and the comma of `1,500s` may mark thousands.
            _ if rest.split(' ').any(|word| word.ends_with('M')) || has_comma_in_number(rest) => {
                return Err(NOT_A_DURATION.into());
            }
            _ => rest.to_lowercase(),
        };
        let span: Span = format!("{sign}{spelled}").parse().map_err(|_| NOT_A_DURATION)?;
        span.to_duration(SpanRelativeTo::days_are_24_hours())
            .map_err(|_| "months and years have no fixed length; write the duration in days".into())
    }
}

fn has_comma_in_number(text: &str) -> bool {
    text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1] == b',')
}

/// `3` or `3 days`, and `4:05:06`, as `3d 4h 05m 06s`.
fn in_units(days: &str, clock: &str) -> Fit<String> {
    let parts: Vec<&str> = clock.split(':').collect();
    let [hours, minutes, seconds] = parts[..] else { return Err(NOT_A_DURATION.into()) };
    let below_sixty = |part: &str| part.parse::<u8>().is_ok_and(|number| number < 60);
    let whole_seconds = seconds.split('.').next().unwrap_or(seconds);
    if !(is_digits(hours) && (hours == "0" || below_sixty(minutes)) && below_sixty(whole_seconds)) {
        return Err(NOT_A_DURATION.into());
    }
    let unit = if is_digits(days) { "d" } else { "" };
    Ok(format!("{days}{unit} {hours}h {minutes}m {seconds}s").trim_start().to_lowercase())
}
