//! Unpacks on a second thread while the first parses.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

const CHUNK: u64 = 256 << 10;
const CHUNKS_AHEAD: usize = 4;

/// Gives `parse` the bytes of `input`, and then its error, if it has one.
pub fn read<T>(mut input: impl Read + Send, parse: impl FnOnce(Ahead) -> T) -> T {
    let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
    thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK as usize);
                let read = input.by_ref().take(CHUNK).read_to_end(&mut chunk);
                let is_wanted = chunk.is_empty() || sender.send(Ok(chunk)).is_ok();
                match read {
                    Ok(1..) if is_wanted => {}
                    Ok(_) => return,
                    Err(error) => return drop(sender.send(Err(error))),
                }
            }
        });
        parse(Ahead { chunks, chunk: Cursor::default() })
    })
}

/// Dropping it stops the other thread.
pub struct Ahead {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Ok(next) = self.chunks.recv()
        {
            self.chunk = Cursor::new(next?);
        }
        self.chunk.read(buffer)
    }
}
