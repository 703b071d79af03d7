//! Record ids: one text for each record, made, taken apart and kept compactly.

use std::borrow::Cow;

use rowlift_model::{Batch, Cell, Mint, Probe, Table};

/// The id of a record whose first `width` cells are its identity. A compound one is a JSON array.
#[inline]
pub fn id_of(records: &Batch, record: usize, width: usize) -> Cow<'_, str> {
    match width {
        0 => Cow::Borrowed(""),
        1 => Cow::Borrowed(records.get(record, 0).as_str()),
        _ => Cow::Owned(crate::convert::list_text(records.row(record).take(width).map(Cell::as_str))),
    }
}

/// Adds the identity cells that [`id_of`] made `id` from.
pub fn push_identity(batch: &mut Batch, id: &str, width: usize) {
    if width == 1 {
        return batch.push(Cell::Text(id));
    }
    let parts = crate::convert::list_items(id);
    batch.extend((0..width).map(|part| parts.get(part).map(String::as_str).into()));
}

pub fn probe<'a>(table: &Table, ids: impl IntoIterator<Item = &'a str>) -> Probe {
    let mut values = Batch::new(table.identity.len());
    ids.into_iter().for_each(|id| push_identity(&mut values, id, table.identity.len()));
    Probe { columns: table.identity.clone(), values }
}

/// Cannot start UTF-8, so it marks the 16 bytes of a packed `sys_id`.
const PACKED: u8 = 0xff;

/// A list of ids, in which a `sys_id` takes half the room of its text.
#[derive(Debug, Default)]
pub struct Ids {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Ids {
    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    #[inline]
    pub fn push(&mut self, id: &str) -> u32 {
        let mut packed = [0; 16];
        let lower_case = || !id.bytes().fold(false, |upper, byte| upper | byte.is_ascii_uppercase());
        if id.len() == 32 && lower_case() && const_hex::decode_to_slice(id, &mut packed).is_ok() {
            return self.push_packed(packed);
        }
        self.bytes.extend(id.as_bytes());
        self.close()
    }

    pub fn push_new(&mut self, mint: &mut Mint) -> u32 {
        self.push_packed(mint.advance())
    }

    #[inline]
    fn push_packed(&mut self, packed: [u8; 16]) -> u32 {
        self.bytes.push(PACKED);
        self.bytes.extend(packed);
        self.close()
    }

    #[inline]
    fn close(&mut self) -> u32 {
        self.ends.push(self.bytes.len());
        self.len() - 1
    }

    #[inline]
    pub fn with<T>(&self, number: u32, use_id: impl FnOnce(&str) -> T) -> T {
        let number = number as usize;
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        let bytes = &self.bytes[start..self.ends[number]];
        match bytes.strip_prefix(&[PACKED]).and_then(|packed| <&[u8; 16]>::try_from(packed).ok()) {
            Some(packed) => use_id(const_hex::Buffer::<16>::new().format(packed)),
            None => use_id(std::str::from_utf8(bytes).unwrap_or("")),
        }
    }

    /// Some of the ids, as a batch of one column.
    pub fn batch(&self, numbers: impl IntoIterator<Item = u32>) -> Batch {
        let mut batch = Batch::new(1);
        numbers.into_iter().for_each(|number| self.with(number, |id| batch.push(Cell::Text(id))));
        batch
    }
}

/// The texts of a batch's first column.
pub fn texts(batch: &Batch) -> impl Iterator<Item = &str> {
    (0..batch.len()).map(|row| batch.get(row, 0).as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_comes_back_as_it_was() {
        let given = [
            "7",
            "",
            "0123456789abcdef0123456789abcdef",
            "0123456789ABCDEF0123456789abcdef",
            "ÿ",
            "0x23456789abcdef0123456789abcdef",
        ];
        let mut ids = Ids::default();
        given.iter().for_each(|id| _ = ids.push(id));
        assert!(texts(&ids.batch(0..ids.len())).eq(given));
    }
}
