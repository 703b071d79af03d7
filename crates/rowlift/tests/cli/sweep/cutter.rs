//! Stands before PostgreSQL or MySQL, and cuts the connection that carries one chosen request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy)]
pub struct Cut {
    /// Counted from 1, over all connections.
    pub request: usize,
    /// Whether the server carries it out, so that only the reply is lost.
    pub is_heard: bool,
}

#[derive(Default)]
struct State {
    cut: Option<Cut>,
    /// For each request so far, whether it was a commit.
    requests: Vec<bool>,
}

pub struct Cutter {
    server: String,
    address: String,
    state: Arc<Mutex<State>>,
}

impl Cutter {
    pub fn before(url: &str) -> Self {
        let server = url.rsplit_once('@').unwrap().1.split_once('/').unwrap().0.to_owned();
        let next = if url.starts_with("mysql") { of_mysql } else { of_postgres };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, state) = (listener.local_addr().unwrap().to_string(), Arc::default());
        let cutter = Self { server: server.clone(), address, state: Arc::clone(&state) };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, state) = (TcpStream::connect(&server).unwrap(), state.clone());
                std::thread::spawn(move || relay(&client, &server, next, &state));
            }
        });
        cutter
    }

    /// The same database by way of this.
    pub fn url(&self, url: &str) -> String {
        url.replace(&self.server, &self.address)
    }

    /// Starts counting afresh. Tells of each request since the last call whether it was a commit.
    pub fn arm(&self, cut: Option<Cut>) -> Vec<bool> {
        std::mem::replace(&mut *self.state.lock().unwrap(), State { cut, requests: Vec::new() }).requests
    }
}

/// Reads a client's whole message, which may be its first, and tells whether that ends a request. The login is one.
type Next = fn(&TcpStream, bool) -> io::Result<(Vec<u8>, bool)>;

/// Only a connection's first message has no byte for its type. A request ends with a Query or a Sync.
fn of_postgres(mut client: &TcpStream, is_first: bool) -> io::Result<(Vec<u8>, bool)> {
    let mut message = vec![0; if is_first { 4 } else { 5 }];
    client.read_exact(&mut message)?;
    let length = u32::from_be_bytes(*message.last_chunk().unwrap());
    client.take(u64::from(length) - 4).read_to_end(&mut message)?;
    let is_request = is_first || matches!(message[0], b'Q' | b'S');
    Ok((message, is_request))
}

/// A command's packet has the number 0. Those that close a statement or the session get no reply.
fn of_mysql(mut client: &TcpStream, is_first: bool) -> io::Result<(Vec<u8>, bool)> {
    let mut header = [0; 4];
    client.read_exact(&mut header)?;
    let mut message = header.to_vec();
    client.take(u64::from(u32::from_le_bytes(header) & 0xff_ffff)).read_to_end(&mut message)?;
    let is_request = is_first || (header[3] == 0 && !matches!(message.get(4), Some(0x01 | 0x19)));
    Ok((message, is_request))
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, next: Next, state: &Mutex<State>) {
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    let is_cut = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut piece = [0; 8192];
            while let Ok(length @ 1..) = server.read(&mut piece) {
                if !is_cut.load(SeqCst) {
                    _ = client.write_all(&piece[..length]);
                }
            }
            // Only now, so that the session has ended, and let go of its locks, before the client goes on.
            _ = client.shutdown(Shutdown::Both);
        });
        let mut is_first = true;
        while let Ok((message, is_request)) = next(client, std::mem::take(&mut is_first)) {
            let cut = is_request.then(|| {
                let mut state = state.lock().unwrap();
                let of_mysql = message.get(5..).is_some_and(|query| query.starts_with(b"COMMIT;"));
                state.requests.push(of_mysql || message.ends_with(b" COMMIT\0"));
                state.cut.filter(|cut| cut.request == state.requests.len())
            });
            let cut = cut.flatten();
            is_cut.store(cut.is_some(), SeqCst);
            if cut.is_none_or(|cut| cut.is_heard) {
                _ = server.write_all(&message);
            }
            if cut.is_some() {
                break;
            }
        }
        _ = server.shutdown(Shutdown::Write);
    });
}
