//! 128-bit digests, which stand in for keys and values so that a million rows fit in little memory.

use hashbrown::HashTable;
use rowlift_model::{Cell, Kind, compare};
use xxhash_rust::xxh3::xxh3_128;

/// The digests of a record's parts add up to that of the whole, in any order; an empty part adds nothing.
pub type Digest = std::num::Wrapping<u128>;

pub const NOTHING: Digest = std::num::Wrapping(0);

#[inline]
pub fn of(text: &str) -> Digest {
    if text.is_empty() { NOTHING } else { std::num::Wrapping(xxh3_128(text.as_bytes())) }
}

/// Makes the same text count differently in different columns.
#[derive(Debug, Clone, Copy)]
pub struct Weight {
    factor: Digest,
    kind: Kind,
}

impl Weight {
    pub fn new(column: &rowlift_model::Column) -> Self {
        // An odd factor loses no bits of what it multiplies.
        Self { factor: std::num::Wrapping(xxh3_128(column.name.as_bytes()) | 1), kind: column.kind }
    }

    #[inline]
    pub fn times(self, digest: Digest) -> Digest {
        self.factor * digest
    }

    #[inline]
    pub fn value(self, cell: Cell<'_>) -> Digest {
        cell.text().map_or(NOTHING, |text| self.times(of(&compare::value(self.kind, text))))
    }

    #[inline]
    pub fn key(self, cell: Cell<'_>, case_sensitive: bool, scratch: &mut String) -> Digest {
        cell.text()
            .map_or(NOTHING, |text| self.times(of(compare::key(self.kind, text, case_sensitive, scratch))))
    }
}

/// Finds the position of a digest in a list that is kept elsewhere.
#[derive(Debug, Default)]
pub struct Index(HashTable<u32>);

#[inline]
fn hash(digest: Digest) -> u64 {
    (digest.0 >> 64) as u64
}

impl Index {
    pub fn with_capacity(digests: usize) -> Self {
        Self(HashTable::with_capacity(digests))
    }

    #[inline]
    pub fn find(&self, digests: &[Digest], digest: Digest) -> Option<u32> {
        self.0.find(hash(digest), |&at| digests[at as usize] == digest).copied()
    }

    /// The position that `digest` has already, else `next`, which it has from now on.
    #[inline]
    pub fn place(&mut self, digests: &[Digest], digest: Digest, next: u32) -> u32 {
        let entry = self.0.entry(
            hash(digest),
            |&at| digests[at as usize] == digest,
            |&at| hash(digests[at as usize]),
        );
        *entry.or_insert(next).get()
    }
}

/// Distinct digests, numbered in the order of their first appearance.
#[derive(Debug, Default)]
pub struct Digests {
    list: Vec<Digest>,
    index: Index,
}

impl Digests {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn get(&self, number: u32) -> Digest {
        self.list[number as usize]
    }

    #[inline]
    pub fn find(&self, digest: Digest) -> Option<u32> {
        self.index.find(&self.list, digest)
    }

    /// The digest's number, and whether it is new.
    #[inline]
    pub fn add(&mut self, digest: Digest) -> (u32, bool) {
        let next = self.list.len() as u32;
        let number = self.index.place(&self.list, digest, next);
        if number == next {
            self.list.push(digest);
        }
        (number, number == next)
    }
}
