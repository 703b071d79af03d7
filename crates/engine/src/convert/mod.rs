//! From a cell as written to the canonical text of a column's type. Nothing is cut, rounded or guessed.

use std::borrow::Cow;

use rowlift_model::{Cell, Column, Kind, Result};

/// How a source writes one field.
#[derive(Debug, Clone, Default)]
pub struct Style {
    pub format: Option<String>,
    pub timezone: Option<String>,
    pub delimiter: Option<String>,
    pub any_choice: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Converted<'a> {
    pub text: &'a str,
    pub remark: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Misfit {
    UnknownChoice,
    Value(Cow<'static, str>),
}

#[derive(Debug, Clone)]
pub struct Converter {
    column: Column,
    style: Style,
}

impl Converter {
    pub fn new(column: &Column, style: &Style) -> Result<Self> {
        Ok(Self { column: column.clone(), style: style.clone() })
    }

    pub fn convert<'a>(&'a self, cell: Cell<'a>, scratch: &'a mut String) -> Result<Converted<'a>, Misfit> {
        let text = if self.column.kind == Kind::Text { cell.as_str() } else { cell.as_str().trim() };
        let text = match self.column.kind {
            Kind::Integer => text.parse::<i64>().ok().map(|number| number.to_string()),
            Kind::Decimal | Kind::Float => text.parse::<f64>().ok().map(|_| text.to_owned()),
            Kind::Boolean => text.to_lowercase().parse::<bool>().ok().map(|truth| truth.to_string()),
            Kind::Date => text.parse::<jiff::civil::Date>().ok().map(|date| date.to_string()),
            Kind::DateTime => {
                text.parse::<jiff::civil::DateTime>().ok().map(|time| time.to_string().replace('T', " "))
            }
            Kind::List => Some(list_text(text.split(',').map(str::trim))),
            Kind::Choice => match self.column.choices.iter().find(|c| c.value == text || c.label == text) {
                Some(choice) => Some(choice.value.clone()),
                None if self.style.any_choice => Some(text.to_owned()),
                None => return Err(Misfit::UnknownChoice),
            },
            _ => return Ok(Converted { text, remark: None }),
        };
        *scratch = text.ok_or_else(|| Misfit::Value(format!("not a valid {}", self.column.kind).into()))?;
        Ok(Converted { text: scratch, remark: None })
    }

    pub fn census(&self) -> Option<Census> {
        None
    }

    pub fn spell(&mut self, _spelling: &str) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Clone)]
pub struct Census;

impl Census {
    pub fn see(&mut self, _cell: Cell, _line: u32) {}

    pub fn settle(self, _remembered: Option<&str>, _may_settle: bool) -> Result<Option<String>> {
        Ok(None)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Profile(Verdict);

impl Profile {
    pub fn new(_date_format: Option<&str>, _number_format: Option<&str>) -> Result<Self> {
        Ok(Self::default())
    }

    pub fn see(&mut self, cell: Cell) {
        self.0.filled += u64::from(!cell.as_str().trim().is_empty());
        self.0.longest = self.0.longest.max(cell.as_str().chars().count());
    }

    pub fn verdict(&self) -> Verdict {
        self.0.clone()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdict {
    pub kind: Kind,
    pub format: Option<String>,
    pub doubt: Option<String>,
    pub filled: u64,
    pub longest: usize,
}

pub fn list_items(canonical: &str) -> Vec<String> {
    serde_json::from_str(canonical).unwrap_or_default()
}

pub fn list_text<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    serde_json::Value::from_iter(items).to_string()
}
