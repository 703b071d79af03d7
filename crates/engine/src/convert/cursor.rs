//! The pieces that dates and times are written with, read off the front of a text.

use super::zone::Zone;

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// In English, German, French, Spanish, Italian, Portuguese, Dutch and the Scandinavian languages.
const MONTHS: [&[&str]; 12] = [
    &["january", "januari", "jänner", "janvier", "enero", "gennaio", "janeiro"],
    &["february", "februari", "février", "fevrier", "febrero", "febbraio", "fevereiro"],
    &["march", "märz", "maerz", "mrz", "mars", "marzo", "março", "maart", "mrt", "marts"],
    &["april", "avril", "abril", "aprile"],
    &["mayo", "maio", "maggio", "mei", "maj"],
    &["june", "junio", "juin", "giugno", "junho"],
    &["july", "julio", "juillet", "luglio", "julho"],
    &["augustus", "augusti", "août", "aout", "agosto"],
    &["september", "septembre", "septiembre", "settembre", "setembro"],
    &["october", "oktober", "octobre", "octubre", "ottobre", "outubro"],
    &["november", "novembre", "noviembre", "novembro"],
    &["december", "dezember", "décembre", "decembre", "diciembre", "dicembre", "dezembro", "desember"],
];

const WEEKDAYS: [&[&str]; 7] = [
    &["monday", "montag", "lundi", "lunes", "lunedì", "maandag"],
    &["tuesday", "dienstag", "mardi", "martes", "martedì", "dinsdag"],
    &["wednesday", "mittwoch", "mercredi", "miércoles", "mercoledì", "woensdag"],
    &["thursday", "donnerstag", "jeudi", "jueves", "giovedì", "donderdag"],
    &["friday", "freitag", "vendredi", "viernes", "venerdì", "vrijdag"],
    &["saturday", "samstag", "samedi", "sábado", "sabato", "zaterdag"],
    &["sunday", "sonntag", "dimanche", "domingo", "domenica", "zondag"],
];

/// A number, and how many digits it was written with.
#[derive(Debug, Clone, Copy, Default)]
pub struct Field {
    pub value: i64,
    pub width: usize,
}

/// A time of day as written.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub nanos: i64,
    pub afternoon: Option<bool>,
}

impl Clock {
    /// In nanoseconds, if there is such a time. `24:00` is the end of the day.
    pub fn since_midnight(self) -> Option<i64> {
        let hour = match (self.afternoon, self.hour) {
            (Some(false), 12) => 0,
            (Some(true), 1..12) => self.hour + 12,
            (Some(false), 13..) | (Some(true), 0 | 24) => return None,
            _ => self.hour,
        };
        let nanos = ((hour * 60 + self.minute) * 60 + self.second) * SECOND + self.nanos;
        (self.minute < 60 && self.second < 60 && nanos <= DAY).then_some(nanos)
    }
}

/// What is left to read. A method that finds nothing leaves it as it was.
#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let found = read(&mut ahead)?;
        *self = ahead;
        Some(found)
    }

    pub fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.find(|next| !belongs(next)).unwrap_or(self.0.len()));
        self.0 = rest;
        run
    }

    pub fn spaces(&mut self) -> bool {
        !self.run(char::is_whitespace).is_empty()
    }

    /// Whatever its case.
    pub fn eat(&mut self, literal: &str) -> bool {
        let found =
            self.0.split_at_checked(literal.len()).filter(|(start, _)| start.eq_ignore_ascii_case(literal));
        self.0 = found.map_or(self.0, |(_, rest)| rest);
        found.is_some()
    }

    pub fn eat_any(&mut self, literals: &[&str]) -> bool {
        literals.iter().any(|literal| self.eat(literal))
    }

    pub fn number(&mut self, fewest: usize, most: usize) -> Option<Field> {
        let width = self.0.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(width);
        let value = digits.parse().ok().filter(|_| width >= fewest)?;
        self.0 = rest;
        Some(Field { value, width })
    }

    pub fn two_digits(&mut self) -> Option<i64> {
        self.number(2, 2).map(|field| field.value)
    }

    /// The digits after the point of a second, in nanoseconds.
    pub fn fraction(&mut self) -> Option<i64> {
        let Field { value, width } = self.number(1, 9)?;
        self.run(|digit| digit == '0');
        Some(value * 10_i64.pow(9 - width as u32))
    }

    /// One bit for each entry that has a name which starts with the next word.
    fn name(&mut self, names: &[&[&str]], shortest: usize) -> Option<u16> {
        self.attempt(|ahead| {
            let word = ahead.run(char::is_alphabetic);
            word.chars().nth(shortest - 1)?;
            let starts = |name: &&str| {
                let mut letters = name.chars();
                word.chars().all(|letter| letter.to_lowercase().next() == letters.next())
            };
            let found = names.iter().enumerate().filter(|(_, names)| names.iter().any(starts));
            Some(found.map(|(index, _)| 1 << index).sum()).filter(|&bits| bits != 0)
        })
    }

    pub fn month(&mut self) -> Option<Field> {
        let bits = self.attempt(|ahead| ahead.name(&MONTHS, 3).filter(|bits| bits.is_power_of_two()))?;
        Some(Field { value: i64::from(bits.trailing_zeros()) + 1, width: 2 })
    }

    /// The days that the name can mean, with Monday in the lowest bit: `Do` is Thursday or Sunday.
    pub fn weekdays(&mut self) -> Option<u16> {
        self.name(&WEEKDAYS, 2)
    }

    /// AM or PM.
    pub fn afternoon(&mut self) -> Option<bool> {
        self.attempt(|ahead| {
            ahead.spaces();
            let morning = ahead.eat_any(&["am", "a.m.", "a. m."]);
            let found = morning || ahead.eat_any(&["pm", "p.m.", "p. m."]);
            (found && !ahead.0.starts_with(char::is_alphabetic)).then_some(!morning)
        })
    }

    /// `13:45`, `13:45:10.5`, `1:45 PM` or `1pm`.
    pub fn clock(&mut self) -> Option<Clock> {
        self.attempt(|ahead| {
            let mut clock = Clock { hour: ahead.number(1, 2)?.value, ..Clock::default() };
            let has_minutes = ahead.eat(":");
            if has_minutes {
                clock.minute = ahead.two_digits()?;
                if ahead.eat(":") {
                    ahead.seconds(&mut clock)?;
                }
            }
            clock.afternoon = ahead.afternoon();
            (has_minutes || clock.afternoon.is_some()).then_some(clock)
        })
    }

    /// `1345` or `134510.5`.
    pub fn compact_clock(&mut self) -> Option<Clock> {
        self.attempt(|ahead| {
            let mut clock =
                Clock { hour: ahead.two_digits()?, minute: ahead.two_digits()?, ..Clock::default() };
            ahead.attempt(|ahead| ahead.seconds(&mut clock));
            Some(clock)
        })
    }

    fn seconds(&mut self, clock: &mut Clock) -> Option<()> {
        clock.second = self.two_digits()?;
        if self.eat_any(&[".", ","]) {
            clock.nanos = self.fraction()?;
        }
        Some(())
    }

    /// `Z`, `+02:00`, `GMT+2`, `CEST` or `Europe/Berlin`. A name in brackets may follow an offset, which decides.
    pub fn zone(&mut self) -> Option<Zone<'a>> {
        let in_name = |next: char| next.is_ascii_alphanumeric() || "/_-+".contains(next);
        self.attempt(|ahead| {
            let start = *ahead;
            let utc = ahead.eat_any(&["UTC", "GMT", "Z"]);
            let offset = ahead.offset().or((utc && !ahead.0.starts_with(in_name)).then_some(0));
            let Some(seconds) = offset else {
                *ahead = start;
                let bracketed = ahead.eat("[");
                let name = ahead.run(in_name);
                let whole = name.starts_with(char::is_alphabetic) && (!bracketed || ahead.eat("]"));
                return whole.then_some(Zone::Named(name));
            };
            ahead.attempt(|ahead| {
                ahead.spaces();
                ahead.eat_any(&["[", "("]).then(|| ahead.run(|next| in_name(next) || next == ' '))?;
                ahead.eat_any(&["]", ")"]).then_some(())
            });
            Some(Zone::Offset(seconds))
        })
    }

    /// In seconds east of UTC.
    fn offset(&mut self) -> Option<i64> {
        self.attempt(|ahead| {
            let sign = if ahead.eat("+") { 1 } else { ahead.eat_any(&["-", "\u{2212}"]).then_some(-1)? };
            let hours = ahead.number(1, 2)?.value;
            let mut sixtieths = || {
                let part = ahead.attempt(|ahead| {
                    ahead.eat(":");
                    ahead.two_digits().filter(|&part| part < 60)
                });
                part.unwrap_or(0)
            };
            let seconds = hours * 3600 + sixtieths() * 60 + sixtieths();
            // No clock is further out, and `09:00-17:00` is a range of times.
            (seconds <= 14 * 3600).then_some(sign * seconds).filter(|&seconds| seconds >= -12 * 3600)
        })
    }
}
