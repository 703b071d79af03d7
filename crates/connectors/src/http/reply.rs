//! One exchange with a server. It runs on a thread of its own, which reads ahead, so that whoever waits for it
//! can be cancelled at once.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};

use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use rowlift_model::{Error, Result, Watch};

use super::failure::{Failure, Fate, cause, causes, origin};
use crate::retry::GLANCE;

const PIECE: usize = 64 << 10;
const PIECES_AHEAD: usize = 16;

pub const UNSURE_END: &str =
    "the server stated no length, so the end of its reply cannot be told from a lost connection";

/// A reply whose body is still to be read. Reading fails if the body is cut short, the server stalls or the run is
/// cancelled; the I/O error then wraps an [`Error`], which [`io::Error::downcast`] gives back.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// After any redirects. It may hold a secret.
    pub url: Url,
    /// An empty piece is the end.
    pieces: Receiver<Result<Vec<u8>>>,
    piece: Cursor<Vec<u8>>,
    end: Option<Result<()>>,
    watch: Arc<Watch>,
}

impl Reply {
    pub(super) fn of(request: RequestBuilder, url: &Url, watch: Arc<Watch>) -> Result<Self, Failure> {
        let ((head_in, head), (pieces_in, pieces)) = (sync_channel(1), sync_channel(PIECES_AHEAD));
        let exchange = move || match request.send() {
            Ok(response) => {
                _ = head_in.send(Ok((response.status(), response.headers().clone())));
                pump(response, &pieces_in);
            }
            Err(error) => _ = head_in.send(Err(error)),
        };
        std::thread::Builder::new()
            .spawn(exchange)
            .map_err(|error| Failure::not_sent(Error::system(format!("cannot start a thread: {error}"))))?;
        let (status, headers) = receive(&head, &watch)
            .map_err(|error| Failure::lasting(Fate::Unknown, error))?
            .map_err(|error| Failure::unanswered(url, error))?;
        Ok(Self { status, headers, url: url.clone(), pieces, piece: Cursor::default(), end: None, watch })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether it calls itself a web page, as a login page does.
    pub fn is_html(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().contains("html"))
    }

    /// Whether its end differs from a lost connection. TLS marks its own end.
    pub fn has_sure_end(&self) -> bool {
        self.url.scheme() == "https"
            || ["content-length", "transfer-encoding"].iter().any(|name| self.headers.contains_key(*name))
    }

    /// The whole body. One of over `most` bytes is an error.
    pub fn bytes(&mut self, most: usize) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.each_piece(|piece| {
            body.extend_from_slice(piece);
            match body.len() > most {
                true => Err(Error::input(format!("the reply is over {} KiB", most >> 10))
                    .help("ask for less at a time")),
                false => Ok(()),
            }
        })?;
        Ok(body)
    }

    /// Hands over the rest of the body.
    pub fn each_piece(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        loop {
            let piece = self.unread()?;
            let length = piece.len();
            if length == 0 {
                return Ok(());
            }
            take(piece)?;
            self.piece.consume(length);
        }
    }

    /// Reads ahead until the body has ended, or is over `most` bytes.
    pub(super) fn buffer(&mut self, most: usize) -> Result<()> {
        while self.end.is_none() && self.buffered().len() <= most {
            self.receive_piece();
        }
        self.end.clone().unwrap_or(Ok(()))
    }

    /// What [`super::Client::send_buffered`] has read ahead.
    pub fn buffered(&self) -> &[u8] {
        self.piece.get_ref()
    }

    /// The same, if that is all of the body.
    pub fn whole(&self) -> Option<&[u8]> {
        matches!(self.end, Some(Ok(()))).then(|| self.buffered())
    }

    fn receive_piece(&mut self) {
        match receive(&self.pieces, &self.watch).flatten() {
            Ok(piece) if self.buffered().is_empty() && !piece.is_empty() => self.piece = Cursor::new(piece),
            Ok(piece) if !piece.is_empty() => self.piece.get_mut().extend(piece),
            last => self.end = Some(last.map(drop)),
        }
    }

    pub(super) fn broke_off(&self) -> bool {
        matches!(self.end, Some(Err(_)))
    }

    fn unread(&mut self) -> Result<&[u8]> {
        if self.end.is_none() && self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = Cursor::default();
            self.receive_piece();
        }
        self.end.clone().transpose()?;
        Ok(&self.piece.get_ref()[self.piece.position() as usize..])
    }
}

impl Read for Reply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.unread().map_err(io::Error::other)?;
        self.piece.read(buffer)
    }
}

fn receive<T>(channel: &Receiver<T>, watch: &Watch) -> Result<T> {
    loop {
        watch.advance(0)?;
        match channel.recv_timeout(GLANCE) {
            Ok(item) => return Ok(item),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Error::system("the HTTP client has stopped")),
        }
    }
}

fn pump(mut response: Response, pieces: &SyncSender<Result<Vec<u8>>>) {
    let mut buffer = vec![0; PIECE];
    loop {
        let piece = response.read(&mut buffer).map(|length| buffer[..length].to_vec());
        let is_last = !piece.as_ref().is_ok_and(|piece| !piece.is_empty());
        if pieces.send(piece.map_err(|error| broken(response.url(), &error))).is_err() || is_last {
            return;
        }
    }
}

fn broken(url: &Url, error: &io::Error) -> Error {
    match causes(error).filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_timeout) {
        true => Error::system(format!("{} stalled in the middle of its reply", origin(url)))
            .help("check the server, or raise `timeout`"),
        false => Error::system(format!("the reply of {} was cut short: {}", origin(url), cause(error)))
            .help("check the server and the network, then run again"),
    }
}
