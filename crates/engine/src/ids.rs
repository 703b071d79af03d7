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

const PACKED: u8 = 17;
const LONG: u8 = 18;

/// Sixteen bytes, and then what they are: text of that length, a packed `sys_id`, or a range of `Ids::long`.
type Slot = ([u8; 16], u8);

/// A list of ids, in which a `sys_id` takes half the room of its text and is read in one step.
#[derive(Debug, Default)]
pub struct Ids {
    slots: Vec<Slot>,
    long: String,
}

impl Ids {
    pub fn len(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn reserve(&mut self, more: usize) {
        self.slots.reserve_exact(more);
    }

    #[inline]
    pub fn push(&mut self, id: &str) -> u32 {
        let mut bytes = [0; 16];
        let lower_case = || !id.bytes().fold(false, |upper, byte| upper | byte.is_ascii_uppercase());
        if let Some(room) = bytes.get_mut(..id.len()) {
            room.copy_from_slice(id.as_bytes());
            return self.add((bytes, id.len() as u8));
        }
        if id.len() == 32 && lower_case() && const_hex::decode_to_slice(id, &mut bytes).is_ok() {
            return self.add((bytes, PACKED));
        }
        let range = (self.long.len() as u128) << 64 | id.len() as u128;
        self.long.push_str(id);
        self.add((range.to_le_bytes(), LONG))
    }

    pub fn push_new(&mut self, mint: &mut Mint) -> u32 {
        self.add((mint.advance(), PACKED))
    }

    #[inline]
    fn add(&mut self, slot: Slot) -> u32 {
        self.slots.push(slot);
        self.len() - 1
    }

    #[inline]
    pub fn with<T>(&self, number: u32, use_id: impl FnOnce(&str) -> T) -> T {
        match &self.slots[number as usize] {
            (bytes, PACKED) => use_id(const_hex::Buffer::<16>::new().format(bytes)),
            (bytes, LONG) => {
                let range = u128::from_le_bytes(*bytes);
                use_id(&self.long[(range >> 64) as usize..][..range as u64 as usize])
            }
            (bytes, length) => use_id(std::str::from_utf8(&bytes[..usize::from(*length)]).unwrap_or("")),
        }
    }

    /// Brings an id into the processor's cache.
    #[inline]
    pub fn touch(&self, number: u32) {
        std::hint::black_box(self.slots[number as usize].1);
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
