//! Puts a source's rows in the store as written, and reads them back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rowlift_model::{
    Batch, Cell, Chunk, ChunkKind, Error, Fault, Reading, Result, Rows, Scope, SetNumber, Source, Store,
    Watch,
};

use crate::pack::{Packer, Unpacker, damaged};
use crate::pipeline;
use crate::shape::{Flaw, Shape};
use crate::transform::Job;

/// Row numbers are kept in 32 bits, with a few values set aside as marks.
pub(crate) const MOST_ROWS: u64 = 2_000_000_000;

pub fn encode(rows: &Rows) -> Vec<u8> {
    Packer::default().batch(&rows.cells).numbers(rows.lines.iter().copied()).json(&rows.faults).finish()
}

pub fn decode(data: &[u8]) -> Result<Rows> {
    unpack(&mut Unpacker(data))
}

fn unpack(data: &mut Unpacker<'_>) -> Result<Rows> {
    let cells = data.batch()?;
    Ok(Rows { lines: data.numbers(cells.len())?, faults: data.json()?, cells })
}

/// Reads `source` on a thread of its own, up to `limit` rows, and gives `keep` each encoded batch.
/// Returns the number of rows too.
pub fn read(
    mut source: Box<dyn Source + Send>,
    batch_size: usize,
    limit: Option<usize>,
    watch: &Watch,
    mut keep: impl FnMut(Chunk, Vec<u8>) -> Result<()>,
) -> Result<(Reading, u64)> {
    let (sender, read) = mpsc::sync_channel::<Rows>(4);
    // Room enough to go on reading while the store waits for the disk. A large batch takes several places.
    const PLACE: usize = 128 << 10;
    let (encoder, batches) = mpsc::sync_channel(128);
    std::thread::spawn(move || {
        read.into_iter().all(|rows| {
            let data = encode(&rows);
            let blanks = std::iter::repeat_n((0, Vec::new()), data.len() / PLACE);
            [(rows.cells.len(), data)].into_iter().chain(blanks).all(|place| encoder.send(place).is_ok())
        })
    });
    // Not a scoped thread: one that waits for input must not hold up a cancelled run.
    let reader = std::thread::spawn(move || {
        let mut left = limit.unwrap_or(usize::MAX);
        source.read(batch_size.min(left).max(1), &mut |mut rows| {
            if rows.cells.len() > left {
                rows = select(&rows, &(0..left).collect::<Vec<_>>());
            }
            left -= rows.cells.len();
            let wanted = sender.send(rows).is_ok() && left > 0;
            Ok(if wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
    });
    let mut total = 0;
    loop {
        let (count, data) = match batches.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Disconnected) => break,
            received => received.unwrap_or_default(),
        };
        watch.advance(count)?;
        let chunk = Chunk { first_row: total as u32, rows: count as u32, ..Chunk::default() };
        total += count as u64;
        if total > MOST_ROWS {
            return Err(Error::input("the source has over 2,000,000,000 rows").help("load it in parts"));
        }
        if count > 0 {
            keep(chunk, data)?;
        }
    }
    let reading = reader.join().map_err(|_| Error::system("the source's reader stopped"))?;
    // Ctrl-C ends whatever feeds standard input too, which must not pass for the end of the rows.
    watch.advance(0)?;
    Ok((reading?, total))
}

pub(crate) fn select(rows: &Rows, chosen: &[usize]) -> Rows {
    let faults = rows
        .faults
        .iter()
        .filter_map(|fault| Some(Fault { row: chosen.binary_search(&fault.row).ok()?, ..fault.clone() }));
    Rows {
        cells: rows.cells.select(chosen.iter().copied()),
        lines: chosen.iter().map(|&row| rows.lines[row]).collect(),
        faults: faults.collect(),
    }
}

/// A staged batch that is still encoded, so that another thread can do the decoding.
#[derive(Default)]
pub struct Stored {
    kind: ChunkKind,
    first_row: u32,
    /// How many row numbers its chunk spans.
    span: u32,
    data: Vec<u8>,
    shape: Option<Arc<Shape>>,
    amendments: Option<Arc<[u8]>>,
}

/// Staged rows with their numbers in the set, counted from 0.
#[derive(Default)]
pub struct Numbered {
    pub rows: Rows,
    pub numbers: Vec<u32>,
    /// Of the computed cells, by row and then by step.
    pub(crate) flaws: Vec<Flaw>,
    /// That of its chunk.
    first_row: u32,
}

/// The cells of one batch that scripts have set. The staged rows stay as they were read.
pub(crate) struct Amendments {
    rows: Vec<u32>,
    columns: Vec<u32>,
    cells: Batch,
}

impl Default for Amendments {
    fn default() -> Self {
        Self { rows: Vec::new(), columns: Vec::new(), cells: Batch::new(1) }
    }
}

impl Amendments {
    #[inline]
    pub fn add(&mut self, row: usize, column: usize, cell: Cell<'_>) {
        self.rows.push(row as u32);
        self.columns.push(column as u32);
        self.cells.push(cell);
    }
}

impl Stored {
    pub fn decode(&self) -> Result<Numbered> {
        let mut data = Unpacker(&self.data);
        let rows = unpack(&mut data)?;
        let numbers = match self.kind {
            ChunkKind::Kept => data.numbers(rows.cells.len())?,
            _ => (self.first_row..).take(rows.cells.len()).collect(),
        };
        // The numbers serve as indexes from here on.
        let is_sound = match self.kind {
            ChunkKind::Kept => {
                numbers.is_sorted()
                    && numbers.iter().all(|number| number.wrapping_sub(self.first_row) < self.span)
            }
            _ => numbers.len() == self.span as usize,
        };
        if !is_sound {
            return Err(damaged());
        }
        let mut batch = Numbered { rows, numbers, flaws: Vec::new(), first_row: self.first_row };
        self.shape.iter().for_each(|shape| shape.compute(&mut batch));
        if let Some(mut data) = self.amendments.as_deref().map(Unpacker) {
            let cells = data.batch()?;
            let places = data.numbers(cells.len())?.into_iter().zip(data.numbers(cells.len())?);
            for (at, (row, column)) in places.enumerate() {
                batch.rows.cells.set(row as usize, column as usize, cells.get(at, 0));
            }
            // They were dealt with when the scripts ran.
            batch.flaws.clear();
        }
        Ok(batch)
    }
}

/// The rows that a set still has: all of them or, after retention, those that failed. Without a store, rows
/// that are held in memory for one transform.
#[derive(Default)]
pub struct Staged<'a> {
    store: Option<&'a dyn Store>,
    chunks: Vec<Chunk>,
    held: Vec<Vec<u8>>,
    shape: Option<Arc<Shape>>,
    /// By the first row of their chunk.
    amendments: RefCell<HashMap<u32, Arc<[u8]>>>,
}

impl<'a> Staged<'a> {
    pub fn open(store: &'a dyn Store, set: SetNumber) -> Result<Self> {
        let mut chunks = store.list(ChunkKind::Staged, Scope::Set(set))?;
        chunks.extend(store.list(ChunkKind::Kept, Scope::Set(set))?);
        Ok(Self { store: Some(store), chunks, ..Self::default() })
    }

    /// For a transform, which unless it is a retry must find every row.
    pub(crate) fn of(job: &Job<'a>) -> Result<Self> {
        let staged = Self::open(job.store, job.set.number)?;
        let rows: u64 = staged.chunks.iter().map(|chunk| u64::from(chunk.rows)).sum();
        if job.is_retry || rows == job.set.rows { Ok(staged) } else { Err(damaged()) }
    }

    /// Adds encoded rows that have these numbers, which ascend from batch to batch.
    pub(crate) fn hold(&mut self, mut data: Vec<u8>, numbers: &[u32]) {
        let (Some(&first_row), Some(last)) = (numbers.first(), numbers.last()) else { return };
        data.extend(Packer::default().numbers(numbers.iter().copied()).finish());
        let (id, rows) = (self.held.len() as i64, last + 1 - first_row);
        self.chunks.push(Chunk { id, kind: ChunkKind::Kept, first_row, rows, ..Chunk::default() });
        self.held.push(data);
    }

    /// The same rows with a map's computed columns.
    pub(crate) fn shaped(self, shape: Arc<Shape>) -> Self {
        Self { shape: Some(shape), ..self }
    }

    pub(crate) fn amend(&self, batch: &Numbered, amendments: &Amendments) {
        let Amendments { rows, columns, cells } = amendments;
        let packer =
            Packer::default().batch(cells).numbers(rows.iter().copied()).numbers(columns.iter().copied());
        self.amendments.borrow_mut().insert(batch.first_row, packer.finish().into());
    }

    fn read(&self, chunk: &Chunk) -> Result<Stored> {
        let data = match self.store {
            Some(store) => store.get(chunk.id)?,
            None => self.held[chunk.id as usize].clone(),
        };
        let amendments = self.amendments.borrow().get(&chunk.first_row).cloned();
        Ok(Stored {
            kind: chunk.kind,
            first_row: chunk.first_row,
            span: chunk.rows,
            data,
            shape: self.shape.clone(),
            amendments,
        })
    }

    /// Sends, in order, the batches whose range of row numbers is `wanted`.
    pub fn feed(
        &self,
        wanted: impl Fn(std::ops::Range<usize>) -> bool,
        send: pipeline::Feed<'_, Stored>,
    ) -> Result<()> {
        let range = |chunk: &Chunk| chunk.first_row as usize..(chunk.first_row + chunk.rows) as usize;
        self.chunks.iter().filter(|chunk| wanted(range(chunk))).try_for_each(|chunk| send(self.read(chunk)?))
    }

    /// Visits every batch, decoded on another thread.
    pub fn each(&self, mut visit: impl FnMut(&Numbered) -> Result<()>) -> Result<()> {
        pipeline::beside(|send| self.feed(|_| true, send), |stored| stored.decode(), |batch| visit(&batch))
    }

    /// Visits the rows with these numbers, which ascend, each as its number, its batch and its place there.
    pub fn pick(
        &self,
        numbers: &[u32],
        mut visit: impl FnMut(u32, &Rows, usize) -> Result<()>,
    ) -> Result<()> {
        self.feed(|range| any_within(numbers, range), &mut |stored| {
            let batch = stored.decode()?;
            let mut picked =
                batch.numbers.iter().enumerate().filter(|(_, number)| numbers.binary_search(number).is_ok());
            picked.try_for_each(|(at, &number)| visit(number, &batch.rows, at))
        })
    }

    /// Drops all rows but those with these numbers, which ascend.
    pub fn keep_only(self, numbers: &[u32]) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        for chunk in &self.chunks {
            if any_within(numbers, chunk.first_row as usize..(chunk.first_row + chunk.rows) as usize) {
                let batch = self.read(chunk)?.decode()?;
                let chosen: Vec<usize> = (0..batch.numbers.len())
                    .filter(|&at| numbers.binary_search(&batch.numbers[at]).is_ok())
                    .collect();
                let mut kept = encode(&select(&batch.rows, &chosen));
                kept.extend(Packer::default().numbers(chosen.iter().map(|&at| batch.numbers[at])).finish());
                store.put(&Chunk { kind: ChunkKind::Kept, ..chunk.clone() }, &kept)?;
            }
            store.remove(chunk.id)?;
        }
        Ok(())
    }
}

pub(crate) fn any_within(numbers: &[u32], range: std::ops::Range<usize>) -> bool {
    let first = numbers.partition_point(|&number| (number as usize) < range.start);
    numbers.get(first).is_some_and(|&number| (number as usize) < range.end)
}
