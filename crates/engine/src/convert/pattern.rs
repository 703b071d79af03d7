//! Date and time formats in the letters of Java's `SimpleDateFormat`, which ServiceNow users know.
//!
//! They are not translated to `strptime`, which reads only English names and no zone names.

use rowlift_model::{Error, Kind, Result};

use super::cursor::{Clock, Cursor};
use super::moment::{Moment, Order};

#[derive(Debug, Clone, PartialEq, Eq)]
enum Token {
    /// One of `yMdHms`, with the fewest and most digits that it takes.
    Number(char, usize, usize),
    MonthName,
    Weekday,
    Fraction,
    Afternoon,
    Zone,
    Spaces,
    Literal(char),
}

impl Token {
    fn field(&self) -> Option<char> {
        match self {
            Self::Number(letter, ..) => Some(*letter),
            Self::MonthName => Some('M'),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Pattern {
    pub text: String,
    /// `None` for the likes of `yyyy-dd-MM`, beside which even ISO cannot be trusted.
    pub order: Option<Order>,
    /// What follows the date's first field.
    pub separator: Option<char>,
    tokens: Vec<Token>,
}

impl Pattern {
    pub fn parse(text: &str, kind: Kind) -> Result<Self> {
        let refusal = |problem: String| {
            Error::usage(format!("the format `{text}` {problem}")).help(match kind {
                Kind::Time => "write a pattern such as `HH:mm:ss` or `h:mm a`",
                _ => {
                    "write a pattern such as `dd/MM/yyyy HH:mm` (`MM` is the month, `mm` the minutes), \
                      or `excel`, `unix` or `unix_ms`"
                }
            })
        };
        let tokens = tokens(text.trim()).map_err(refusal)?;
        let fields: String = tokens.iter().filter_map(Token::field).collect();
        let needed = if kind == Kind::Time { "H" } else { "yMd" };
        let names =
            [('y', "year"), ('M', "month"), ('d', "day"), ('H', "hour"), ('m', "minute"), ('s', "second")];
        for (letter, name) in names {
            let implied = matches!(letter, 'H' if fields.contains('m'))
                || matches!(letter, 'm' if fields.contains('s'));
            match fields.matches(letter).count() {
                0 if needed.contains(letter) || implied => return Err(refusal(format!("has no {name}"))),
                1.. if kind == Kind::Time && "yMd".contains(letter) => {
                    return Err(refusal(format!("has a {name}, which a time of day does not")));
                }
                2.. => return Err(refusal(format!("has the {name} twice"))),
                _ => {}
            }
        }
        let order = match fields.replace(['H', 'm', 's'], "").as_str() {
            "dMy" => Some(Order::Day),
            "Mdy" => Some(Order::Month),
            "yMd" => Some(Order::Year),
            _ => None,
        };
        let mut date = tokens.iter().skip_while(|token| !matches!(token.field(), Some('y' | 'M' | 'd')));
        let separator = match date.nth(1) {
            Some(Token::Literal(separator)) => Some(*separator),
            _ => None,
        };
        Ok(Self { text: text.to_owned(), order, separator, tokens })
    }

    /// The value's fields, if it has just this shape.
    pub fn scan<'a>(&self, text: &'a str) -> Option<Moment<'a>> {
        let mut cursor = Cursor(text);
        let mut moment = Moment { order: Some(Order::Year), ..Moment::default() };
        for (index, token) in self.tokens.iter().enumerate() {
            match *token {
                Token::Number(letter, fewest, most) => {
                    let field = cursor.number(fewest, most)?;
                    match letter {
                        'y' => moment.fields[0] = field,
                        'M' => moment.fields[1] = field,
                        'd' => moment.fields[2] = field,
                        'H' => clock(&mut moment).hour = field.value,
                        'm' => clock(&mut moment).minute = field.value,
                        _ => clock(&mut moment).second = field.value,
                    }
                }
                Token::MonthName => moment.fields[1] = cursor.month()?,
                Token::Weekday => moment.weekdays = Some(cursor.weekdays()?),
                Token::Fraction => clock(&mut moment).nanos = cursor.fraction()?,
                Token::Afternoon => clock(&mut moment).afternoon = Some(cursor.afternoon()?),
                Token::Zone => moment.zone = Some(cursor.zone()?),
                Token::Spaces => cursor.spaces().then_some(())?,
                Token::Literal(literal) => cursor.eat(literal.encode_utf8(&mut [0; 4])).then_some(())?,
            }
            let name = matches!(token, Token::MonthName | Token::Weekday);
            if name && self.tokens.get(index + 1) != Some(&Token::Literal('.')) {
                cursor.eat(".");
            }
        }
        cursor.0.is_empty().then_some(moment)
    }
}

fn clock<'m>(moment: &'m mut Moment) -> &'m mut Clock {
    moment.clock.get_or_insert_default()
}

fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let (mut cursor, mut tokens, mut quoted) = (Cursor(text), Vec::new(), false);
    while let Some(next) = cursor.0.chars().next() {
        if cursor.eat("''") {
            tokens.push(Token::Literal('\''));
        } else if cursor.eat("'Z'") {
            // Quoted or not, a `Z` in the value says UTC.
            tokens.push(Token::Zone);
        } else if cursor.eat("'") {
            quoted = !quoted;
        } else if cursor.spaces() {
            tokens.push(Token::Spaces);
        } else if next == '%' {
            return Err("is written for strftime".to_owned());
        } else if quoted || next == 'T' || !next.is_ascii_alphabetic() {
            cursor.0 = &cursor.0[next.len_utf8()..];
            tokens.push(Token::Literal(next));
        } else {
            let count = cursor.run(|letter| letter == next).len();
            tokens.push(token(next, count).ok_or_else(|| format!("has the unknown letter `{next}`"))?);
        }
    }
    if quoted {
        return Err("has a quote that is never closed".to_owned());
    }
    // With nothing between two numbers, only their widths tell them apart.
    for index in 1..tokens.len() {
        if let [Token::Number(_, fewest, most), Token::Number(_, next_fewest, next_most)] =
            &mut tokens[index - 1..=index]
        {
            (*fewest, *next_fewest) = (*most, *next_most);
        }
    }
    Ok(tokens)
}

fn token(letter: char, count: usize) -> Option<Token> {
    Some(match (letter, count) {
        ('y' | 'Y' | 'u', 2) => Token::Number('y', 2, 2),
        ('y' | 'Y' | 'u', _) => Token::Number('y', 4, 4),
        ('M' | 'L', 3..) => Token::MonthName,
        ('M' | 'L', _) => Token::Number('M', 1, 2),
        ('d' | 'D', ..=2) => Token::Number('d', 1, 2),
        // Without AM or PM, `hh` is the 24-hour clock: 12:10 must not become 00:10.
        ('H' | 'h', _) => Token::Number('H', 1, 2),
        ('m' | 's', _) => Token::Number(letter, count.min(2), 2),
        ('S', _) => Token::Fraction,
        ('E', _) => Token::Weekday,
        ('a' | 'A', _) => Token::Afternoon,
        ('z' | 'Z' | 'X' | 'x' | 'V', _) => Token::Zone,
        _ => return None,
    })
}
