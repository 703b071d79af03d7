//! Turns entries into rows: a column for each attribute, whatever the case of its name.

use std::collections::HashMap;

use rowlift_formats::{Stage, Step};
use rowlift_model::names::listed;
use rowlift_model::{Cell, Error, Result};

use super::config::LdapSource;
use super::entry::Entry;
use super::values::{Syntax, is_secret};

const DN: usize = 0;
pub const CONTROL: &str = "userAccountControl";
/// The columns that are made of it.
pub const FLAGS: [&str; 2] = ["accountEnabled", "accountDisabled"];
/// Of `userAccountControl`.
const DISABLED: u32 = 2;

struct Column {
    name: String,
    syntax: Syntax,
    is_list: bool,
    /// Whether an entry that comes without it is known to have no value for it.
    is_vouched: bool,
    /// In how many rows.
    filled: u32,
    has_had_several: bool,
    /// The current row's.
    text: String,
    is_filled: bool,
}

pub struct Columns {
    config: LdapSource,
    columns: Vec<Column>,
    /// By each spelling that has been met. None for an attribute that is left out.
    numbers: HashMap<String, Option<usize>>,
    stamp: Option<usize>,
    /// The columns of `userAccountControl`, `accountEnabled` and `accountDisabled`.
    control: Option<[usize; 3]>,
    count: u32,
}

impl Columns {
    pub fn new(config: &LdapSource, vouched: &[String], stage: &mut Stage<'_>) -> Result<Self> {
        let (columns, numbers) = Default::default();
        let mut this =
            Self { config: config.clone(), columns, numbers, stamp: None, control: None, count: 0 };
        let named = config.attributes.iter().map(String::as_str).filter(|name| !matches!(*name, "*" | "+"));
        for name in ["dn"].into_iter().chain(named) {
            this.add(name, vouched.iter().any(|vouched| vouched == name), stage)?;
        }
        this.stamp = config.since.as_ref().map(|name| this.add(name, true, stage)).transpose()?;
        Ok(this)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    fn add(&mut self, described: &str, is_vouched: bool, stage: &mut Stage<'_>) -> Result<usize> {
        let name = described.trim_suffix(";binary");
        if let Some(number) = self.position(name) {
            return Ok(number);
        }
        let number = stage.column(name)?;
        self.columns.push(Column {
            name: name.to_owned(),
            syntax: self.config.syntax(described),
            is_list: self.config.is_list(name),
            is_vouched,
            filled: 0,
            has_had_several: false,
            text: String::new(),
            is_filled: false,
        });
        if name.eq_ignore_ascii_case(CONTROL) {
            let [enabled, disabled] = FLAGS.map(|name| self.add(name, is_vouched, stage));
            self.control = Some([number, enabled?, disabled?]);
        }
        Ok(number)
    }

    fn number(&mut self, name: &str, stage: &mut Stage<'_>) -> Result<Option<usize>> {
        if let Some(number) = self.numbers.get(name) {
            return Ok(*number);
        }
        if name.to_ascii_lowercase().contains(";range=") {
            return Err(Error::system(format!("the server sent `{name}`, which is only some of the values")));
        }
        let is_wanted = !is_secret(name) || self.position(name).is_some();
        let number = is_wanted.then(|| self.add(name, false, stage)).transpose()?;
        self.numbers.insert(name.to_owned(), number);
        Ok(number)
    }

    pub fn push(&mut self, entry: Entry, stage: &mut Stage<'_>) -> Step {
        self.columns.iter_mut().for_each(|column| column.is_filled = false);
        self.columns[DN].fill(&[entry.dn.into_bytes()]);
        // An attribute that came in ranges is there a second time, with no values.
        for attribute in entry.attributes.iter().filter(|attribute| !attribute.values.is_empty()) {
            if let Some(number) = self.number(&attribute.name, stage)? {
                self.columns[number].fill(&attribute.values);
            }
        }
        if let Some([control, enabled, disabled]) = self.control
            && let Ok(flags) = self.columns[control].cell().as_str().parse::<i64>()
        {
            let is_disabled = flags & i64::from(DISABLED) != 0;
            self.columns[enabled].fill(&[(!is_disabled).to_string().into_bytes()]);
            self.columns[disabled].fill(&[is_disabled.to_string().into_bytes()]);
        }
        self.count = self.count.saturating_add(1);
        stage.push(self.count, |number| self.columns[number].cell())
    }

    /// The last row's `since`.
    pub fn stamp(&self) -> Cell<'_> {
        self.stamp.map_or(Cell::Absent, |number| self.columns[number].cell())
    }

    /// Those under `attributes` whose column is so.
    fn asked(&self, is_so: impl Fn(&Column) -> bool) -> Option<String> {
        let is_so = |name: &&String| self.position(name).is_some_and(|at| is_so(&self.columns[at]));
        Some(listed(self.config.attributes.iter().filter(is_so))).filter(|names| !names.is_empty())
    }

    pub fn unseen(&self) -> Option<String> {
        let names = self.asked(|column| column.is_vouched && column.filled == 0 && self.count > 0)?;
        Some(format!(
            "no entry has {names}; check the name under `attributes`, and what the account may read"
        ))
    }

    pub fn unvouched(&self) -> Option<String> {
        let names = self.asked(|column| !column.is_vouched && column.filled < self.count)?;
        Some(format!(
            "the server does not tell whether entries lack {names}, so that clears no field; check the spelling under `attributes`, and what the account may read"
        ))
    }

    pub fn notices(&self) -> Option<String> {
        let several = self.columns.iter().filter(|column| column.has_had_several && !column.is_list);
        let names = Some(listed(several.map(|column| &column.name))).filter(|names| !names.is_empty());
        names.map(|names| {
            format!("some entries have several values of {names}, which are staged as a JSON array; name an attribute under `lists` to make it one in every entry")
        })
    }
}

impl Column {
    fn fill(&mut self, values: &[Vec<u8>]) {
        (self.is_filled, self.filled) = (true, self.filled.saturating_add(1));
        match values {
            [only] if !self.is_list => (*self.syntax.text(only)).clone_into(&mut self.text),
            _ => {
                // Servers promise no order, and another order must not pass for a change.
                let mut texts: Vec<_> = values.iter().map(|value| self.syntax.text(value)).collect();
                texts.sort_unstable();
                self.text = serde_json::to_string(&texts).unwrap_or_default();
                self.has_had_several = true;
            }
        }
    }

    fn cell(&self) -> Cell<'_> {
        match self.is_filled {
            true if !self.text.is_empty() => Cell::Text(&self.text),
            false if !self.is_vouched => Cell::Absent,
            _ => Cell::Empty,
        }
    }
}
