//! Files over FTP and FTPS, in passive and binary mode.

use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rowlift_model::{Error, Result, Watch};
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, Status};

use super::{End, FtpConfig, FtpsConfig, Session, Stamp, Take, split};
use crate::http::UNSURE_END;
use crate::network::{Peer, words};
use crate::retry::Retries;

const IMPLICIT_PORT: u16 = 990;
const PIECE: usize = 128 << 10;
const MOST_LISTINGS: usize = 5;

#[derive(Clone)]
pub struct Login {
    pub peer: Peer,
    pub username: String,
    password: String,
    /// One for all connections: servers want the data to resume the login's TLS session.
    tls: Option<Arc<rustls::ClientConfig>>,
    is_implicit: bool,
}

pub struct Ftp {
    client: RustlsFtpStream,
    control: TcpStream,
    peer: Peer,
    /// Without TLS, data that is cut off on the way ends as whole data does, and the server may still report success.
    is_plain: bool,
}

impl Login {
    pub fn plain(config: &FtpConfig) -> Result<Self> {
        Self::new("ftp", config)
    }

    pub fn secure(config: &FtpsConfig, folder: &Path) -> Result<Self> {
        let FtpsConfig {
            host,
            port,
            username,
            password,
            timeout,
            retries,
            retry_interval,
            implicit,
            tls,
            ca_file,
        } = config.clone();
        let is_implicit = implicit.unwrap_or(port == Some(IMPLICIT_PORT));
        let port = port.or(is_implicit.then_some(IMPLICIT_PORT));
        let tls = tls.unwrap_or_default().config(ca_file.as_deref(), folder)?;
        if tls.is_none() {
            return Err(
                Error::usage("FTPS cannot have `tls: off`").help("for plain FTP, use an `ftp` connection")
            );
        }
        Ok(Self {
            tls,
            is_implicit,
            ..Self::new(
                "ftps",
                &FtpConfig { host, port, username, password, timeout, retries, retry_interval },
            )?
        })
    }

    fn new(scheme: &'static str, config: &FtpConfig) -> Result<Self> {
        let retries = Retries::new(config.retries, config.retry_interval)?;
        Ok(Self {
            peer: Peer::new(scheme, &config.host, config.port.unwrap_or(21), config.timeout, retries)?,
            username: config.username.clone().unwrap_or("anonymous".into()),
            password: config.password.clone().unwrap_or("rowlift@".into()),
            tls: None,
            is_implicit: false,
        })
    }

    /// Up to the login. Also gives the control connection, and where it leads.
    fn meet(&self) -> Result<(RustlsFtpStream, TcpStream, SocketAddr)> {
        let (peer, stream) = (&self.peer, self.peer.connect()?);
        let (control, address) = stream
            .try_clone()
            .and_then(|control| Ok((control, stream.peer_addr()?)))
            .map_err(|error| peer.failed(&error))?;
        let client = self.greet(stream).map_err(|error| {
            explain(peer, error, |said| {
                let message = format!("{peer} turned the connection down: {said}");
                // The codes from 400 are those of passing trouble, such as too many users.
                match said.starts_with('4') {
                    true => Error::system(message).help("check the server, or raise `retries`"),
                    false => Error::stopped(message)
                        .help("check whether it wants `ftp`, `ftps`, or `ftps` with `implicit: true`"),
                }
            })
        })?;
        Ok((client, control, address))
    }

    pub fn connect(&self, watch: &Watch) -> Result<Ftp> {
        let peer = &self.peer;
        let (client, control, mut address) = peer.persist(watch, || self.meet())?;
        // The address that a server names for the data is often a private one, and could be anybody's.
        let dialler = peer.clone();
        address.set_port(0);
        let mut client = client.passive_stream_builder(move |named| {
            let mut address = address;
            address.set_port(named.port());
            dialler.connect_to(address).map_err(FtpError::Io)
        });
        client.set_mode(if address.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
        let logged_in = client.login(&self.username, &self.password);
        logged_in.map_err(|error| explain(peer, error, |said| peer.refused_login(said)))?;
        let mut ftp = Ftp { client, control, peer: peer.clone(), is_plain: self.tls.is_none() };
        if self.is_implicit {
            // Some servers protect the data without being asked, and refuse to be. The rest fail the handshake.
            for command in ["PBSZ 0", "PROT P"] {
                ftp.if_able(|client| client.custom_command(command, &[Status::CommandOk]))?;
            }
        }
        ftp.if_able(|client| client.opts("UTF8", Some("ON")))?;
        ftp.ask("send", |client| client.transfer_type(FileType::Binary))?;
        Ok(ftp)
    }

    fn greet(&self, stream: TcpStream) -> FtpResult<RustlsFtpStream> {
        let host = &self.peer.host;
        match self.tls.clone().map(RustlsConnector::from) {
            Some(tls) if self.is_implicit => {
                RustlsFtpStream::connect_secure_implicit_with_stream(stream, tls, host)
            }
            Some(tls) => RustlsFtpStream::connect_with_stream(stream)?.into_secure(tls, host),
            None => RustlsFtpStream::connect_with_stream(stream),
        }
    }
}

/// `refusal` words a reply in which the server says no.
fn explain(peer: &Peer, error: FtpError, refusal: impl FnOnce(String) -> Error) -> Error {
    match error {
        FtpError::Io(error) => peer.failed(&error),
        FtpError::UnexpectedResponse(reply) => refusal(words(&String::from_utf8_lossy(&reply.body))),
        FtpError::Protocol(_) => peer.cut_short("a reply was incomplete, or not one of FTP"),
        other => peer.cut_short(other),
    }
}

impl Ftp {
    fn ask<T>(
        &mut self,
        verb: &str,
        command: impl FnOnce(&mut RustlsFtpStream) -> FtpResult<T>,
    ) -> Result<T> {
        command(&mut self.client).map_err(|error| {
            explain(&self.peer, error, |said| {
                Error::input(format!("{} will not {verb} it: {said}", self.peer))
                    .help("check the path, and what the account may do")
            })
        })
    }

    /// For the commands that a server need not know.
    fn if_able<T>(
        &mut self,
        command: impl FnOnce(&mut RustlsFtpStream) -> FtpResult<T>,
    ) -> Result<Option<T>> {
        match command(&mut self.client) {
            Err(FtpError::Io(error)) => Err(self.peer.failed(&error)),
            answer => Ok(answer.ok()),
        }
    }
}

impl Session for Ftp {
    fn download(&mut self, path: &str, take: Take<'_>) -> Result<End> {
        let size = self.if_able(|client| client.size(path))?;
        let mut data = self.ask("send", |client| client.retr_as_stream(path))?;
        let (mut piece, mut received) = (vec![0; PIECE], 0);
        let read = loop {
            match data.read(&mut piece) {
                Ok(0) => break Ok(()),
                Ok(length) => match take(&piece[..length]) {
                    Ok(()) => received += length,
                    failed => break failed,
                },
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Some servers close the connection without ending TLS first.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && size == Some(received) => {
                    break Ok(());
                }
                Err(error) => break Err(self.peer.failed(&error)),
            }
        };
        // Dropping the transfer would wait for the server's verdict on it.
        read.inspect_err(|_| _ = self.control.shutdown(Shutdown::Both))?;
        data.finish().map_err(|error| explain(&self.peer, error, |said| self.peer.cut_short(said)))?;
        Ok(if size.is_none() && self.is_plain { End::Doubtful(UNSURE_END) } else { End::Certain })
    }

    fn stamp(&mut self, path: &str) -> Result<Option<Stamp>> {
        let size = match self.client.size(path) {
            Err(FtpError::UnexpectedResponse(reply)) if reply.status == Status::FileUnavailable => {
                return Ok(None);
            }
            answer => self.if_able(|_| answer)?,
        };
        let modified = self.if_able(|client| client.mdtm(path))?;
        Ok(Some(Stamp {
            size: size.map(|size| size as u64),
            modified: modified.map(|time| time.to_string()),
        }))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>> {
        let mut last = None;
        // A listing has no size, so only a second one can show that it was whole.
        for _ in 0..MOST_LISTINGS {
            let mut paths =
                self.ask("list", |client| client.nlst(Some(folder).filter(|it| !it.is_empty())))?;
            paths.sort();
            if !self.is_plain || last.as_ref() == Some(&paths) {
                return Ok(paths.iter().map(|path| split(path).1.to_owned()).collect());
            }
            last = Some(paths);
        }
        Err(Error::system(format!("{} listed other files each time", self.peer))
            .help("check the network, or run again once the folder has stopped changing"))
    }

    /// A file that may not be read has no size either, so only entering a folder proves it one.
    fn is_folder(&mut self, path: &str) -> Result<bool> {
        if self.if_able(|client| client.size(path))?.is_some() {
            return Ok(false);
        }
        let Some(home) = self.if_able(|client| client.pwd())? else { return Ok(false) };
        let is_folder = self.if_able(|client| client.cwd(path))?.is_some();
        if is_folder {
            self.ask("leave", |client| client.cwd(home))?;
        }
        Ok(is_folder)
    }

    fn remove(&mut self, path: &str) -> Result<()> {
        self.ask("remove", |client| client.rm(path))
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        self.ask("rename", |client| client.rename(from, to))
    }
}

impl Drop for Ftp {
    /// Says goodbye without waiting for the answer.
    fn drop(&mut self) {
        _ = self.control.set_nonblocking(true).map(|()| self.client.quit());
    }
}
