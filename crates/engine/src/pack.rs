//! The bytes of a chunk: a sequence of JSON headers, number lists and batches. `docs/store.md` has the layout.

use rowlift_model::{Batch, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Default)]
pub struct Packer(Vec<u8>);

impl Packer {
    fn section(mut self, bytes: &[u8]) -> Self {
        self.0.extend((bytes.len() as u32).to_le_bytes());
        self.0.extend(bytes);
        self
    }

    pub fn json(self, value: &impl Serialize) -> Self {
        // These types hold only strings and numbers, which always serialise.
        self.section(&serde_json::to_vec(value).unwrap_or_default())
    }

    /// As differences, because lines and rows mostly go up by one, which compresses to nearly nothing.
    pub fn numbers(self, numbers: impl IntoIterator<Item = u32>) -> Self {
        let mut last = 0;
        let steps = numbers
            .into_iter()
            .flat_map(|number| number.wrapping_sub(std::mem::replace(&mut last, number)).to_le_bytes());
        self.section(&lz4_flex::block::compress(&steps.collect::<Vec<u8>>()))
    }

    pub fn batch(mut self, batch: &Batch) -> Self {
        self.0.extend(batch.encode());
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

pub struct Unpacker<'a>(pub &'a [u8]);

pub fn damaged() -> Error {
    Error::system("a chunk of an import set is damaged in the store").help("restore the store from a backup")
}

impl<'a> Unpacker<'a> {
    fn section(&mut self) -> Result<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk().ok_or_else(damaged)?;
        let (section, rest) =
            rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        self.0 = rest;
        Ok(section)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_slice(self.section()?).map_err(|_| damaged())
    }

    /// A list that must have `count` numbers.
    pub fn numbers(&mut self, count: usize) -> Result<Vec<u32>> {
        let packed = self.section()?;
        let steps =
            lz4_flex::block::decompress(packed, count * 4).ok().filter(|steps| steps.len() == count * 4);
        let mut last = 0_u32;
        let sum = |step: &[u8; 4]| {
            last = last.wrapping_add(u32::from_le_bytes(*step));
            last
        };
        Ok(steps.ok_or_else(damaged)?.as_chunks().0.iter().map(sum).collect())
    }

    pub fn batch(&mut self) -> Result<Batch> {
        Batch::decode(&mut self.0)
    }
}
