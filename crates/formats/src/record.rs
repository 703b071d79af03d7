//! One row on its way from a reader to a batch. A reader fills the same one again and again.

use std::ops::Range;

use rowlift_model::Cell;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Kind {
    #[default]
    Absent,
    /// Empty if it has no length.
    Text,
    Number,
    /// A spreadsheet's error value, such as `#N/A`.
    Error,
}

#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    start: u32,
    end: u32,
    kind: Kind,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub line: u32,
    /// What the cells point into.
    pub text: String,
    slots: Vec<Slot>,
    is_packed: bool,
    /// Why the row cannot be trusted.
    pub fault: Option<String>,
}

impl Record {
    #[inline]
    pub fn start(&mut self, line: u32) {
        self.line = line;
        self.text.clear();
        self.slots.clear();
        self.is_packed = false;
        self.fault = None;
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Gives an empty record the cells that lie end to end in `text`.
    #[inline]
    pub fn fill(&mut self, text: &str, ends: &[usize]) {
        self.text.push_str(text);
        let mut start = 0;
        self.slots.extend(ends.iter().map(|end| {
            let end = *end as u32;
            Slot { start: std::mem::replace(&mut start, end), end, kind: Kind::Text }
        }));
        self.is_packed = true;
    }

    /// The length of each cell, if they are as [`Self::fill`] left them.
    #[inline]
    pub fn packed_lengths(&self) -> Option<impl Iterator<Item = usize>> {
        self.is_packed.then(|| self.slots.iter().map(|slot| (slot.end - slot.start) as usize))
    }

    #[inline]
    pub fn set_range(&mut self, column: usize, kind: Kind, range: Range<usize>) {
        let slot = Slot { start: range.start as u32, end: range.end as u32, kind };
        self.is_packed = false;
        if let Some(held) = self.slots.get_mut(column) {
            *held = slot;
        } else {
            self.slots.resize(column, Slot::default());
            self.slots.push(slot);
        }
    }

    #[inline]
    pub fn set(&mut self, column: usize, kind: Kind, text: &str) {
        let start = self.text.len();
        self.text.push_str(text);
        self.set_range(column, kind, start..self.text.len());
    }

    /// Keeps the first reason that is given.
    pub fn fail(&mut self, reason: impl Into<String>) {
        self.fault.get_or_insert_with(|| reason.into());
    }

    #[inline]
    pub fn kind(&self, column: usize) -> Kind {
        self.slots.get(column).map_or(Kind::Absent, |slot| slot.kind)
    }

    #[inline]
    pub fn value(&self, column: usize) -> &str {
        self.slots.get(column).map_or("", |slot| self.slice(slot))
    }

    #[inline]
    fn slice(&self, slot: &Slot) -> &str {
        self.text.get(slot.start as usize..slot.end as usize).unwrap_or("")
    }

    #[inline]
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.slots.iter().map(|slot| self.slice(slot))
    }

    /// The cell in `column`, or `unset` if the row has none there.
    #[inline(always)]
    pub fn cell<'a>(&'a self, column: usize, unset: Cell<'a>) -> Cell<'a> {
        match self.slots.get(column) {
            None | Some(Slot { kind: Kind::Absent, .. }) => unset,
            Some(slot) if slot.start == slot.end => Cell::Empty,
            Some(slot) if slot.kind == Kind::Number => Cell::Number(self.slice(slot)),
            Some(slot) => Cell::Text(self.slice(slot)),
        }
    }

    /// The cells that hold more than white space, with their columns.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        self.values().enumerate().filter(|(_, value)| !is_blank(value))
    }

    /// The number of columns up to the last that holds a value.
    pub fn extent(&self) -> usize {
        self.filled().next_back().map_or(0, |(column, _)| column + 1)
    }
}

/// DOS programs end a file with Ctrl-Z.
#[inline]
pub fn is_blank(value: &str) -> bool {
    !value.as_bytes().first().is_some_and(u8::is_ascii_graphic)
        && value.chars().all(|c| c.is_whitespace() || c == '\x1a')
}
