//! Runs computing on other threads while the calling thread does all the reading and writing.

use std::sync::mpsc;
use std::sync::{LazyLock, Mutex, PoisonError};

use rowlift_model::{Error, Result};

pub type Feed<'a, I> = &'a mut dyn FnMut(I) -> Result<()>;

/// Pieces that the workers may have in hand or waiting: enough for a window to be drafted while the last is written.
const IN_FLIGHT: usize = 10;
/// The first pieces stay on the calling thread. A small set has no more, and waking a worker costs more than they do.
const DONE_HERE: usize = 4;

/// Gives what `feed` sends to `work`, on a thread for each core, and the results to `finish` in order.
pub fn spread<I: Send, O: Send>(
    feed: impl FnOnce(Feed<'_, I>) -> Result<()>,
    work: impl Fn(I) -> Result<O> + Sync,
    finish: impl FnMut(O) -> Result<()>,
) -> Result<()> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    run((*CORES).min(4), feed, work, finish)
}

/// The same on one other thread, for work that carries state from piece to piece.
pub fn beside<I: Send, O: Send>(
    feed: impl FnOnce(Feed<'_, I>) -> Result<()>,
    work: impl FnMut(I) -> Result<O> + Send,
    finish: impl FnMut(O) -> Result<()>,
) -> Result<()> {
    let work = Mutex::new(work);
    run(1, feed, |piece| work.lock().unwrap_or_else(PoisonError::into_inner)(piece), finish)
}

fn run<I: Send, O: Send>(
    threads: usize,
    feed: impl FnOnce(Feed<'_, I>) -> Result<()>,
    work: impl Fn(I) -> Result<O> + Sync,
    mut finish: impl FnMut(O) -> Result<()>,
) -> Result<()> {
    let gone = || Error::system("a worker thread stopped");
    std::thread::scope(|scope| {
        let (work, mut workers) = (&work, Vec::new());
        let (mut done_here, mut sent, mut finished) = (0, 0, 0);
        feed(&mut |piece| {
            if done_here < DONE_HERE {
                done_here += 1;
                return finish(work(piece)?);
            }
            if workers.len() < threads {
                let (to_worker, pieces) = mpsc::channel::<I>();
                let (results, from_worker) = mpsc::channel::<Result<O>>();
                scope.spawn(move || pieces.into_iter().all(|piece| results.send(work(piece)).is_ok()));
                workers.push((to_worker, from_worker));
            }
            workers[sent % threads].0.send(piece).map_err(|_| gone())?;
            sent += 1;
            if sent - finished < IN_FLIGHT {
                return Ok(());
            }
            finished += 1;
            finish(workers[(finished - 1) % threads].1.recv().map_err(|_| gone())??)
        })?;
        (finished..sent).try_for_each(|at| finish(workers[at % threads].1.recv().map_err(|_| gone())??))
    })
}
