//! The binary serving a folder on a free port.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::support::Folder;

/// Of every user that [`Folder::user`] adds.
pub const PASSWORD: &str = "correct horse";

/// The server is killed when this is dropped. Its log is `serve.log` in the folder.
pub struct Served {
    pub url: String,
    pub client: Client,
    child: Child,
    output: BufReader<ChildStdout>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Folder {
    /// Such as `ann --role reader --table person`.
    pub fn user(&self, arguments: &str) -> &Self {
        self.pipe(&format!("user add --password-stdin {arguments}"), PASSWORD).exits(0);
        self
    }

    /// Adds the user `admin`, and serves.
    pub fn serve(&self) -> Served {
        self.user("admin --role admin").serve_with("")
    }

    /// Adds no user.
    pub fn serve_with(&self, arguments: &str) -> Served {
        let log = File::options().create(true).append(true).open(self.path("serve.log")).unwrap();
        let mut child =
            self.command(&format!("serve --listen 127.0.0.1:0 {arguments}")).stderr(log).spawn().unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut served = Served { url: String::new(), client, child, output };
        served.url = served.next_line().trim().strip_prefix("Listening on ").unwrap_or_default().to_owned();
        assert!(!served.url.is_empty(), "the server did not start: {}", self.read("serve.log"));
        served
    }
}

impl Served {
    /// Of its standard output.
    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// With no credentials.
    pub fn anonymous(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.url))
    }

    pub fn request_as(&self, user: &str, method: &str, path: &str) -> RequestBuilder {
        self.anonymous(method, path).basic_auth(user, Some(PASSWORD))
    }

    /// As `admin`.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.request_as("admin", method, path)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).reply()
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path).json(body).reply()
    }

    pub fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Sends SIGTERM.
    pub fn signal(&self) {
        assert!(Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
    }

    /// Sends SIGTERM, and gives the exit status.
    pub fn stop(self) -> Option<i32> {
        self.signal();
        self.wait()
    }

    pub fn wait(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub trait Ask {
    fn reply(self) -> Reply;
}

impl Ask for RequestBuilder {
    fn reply(self) -> Reply {
        let response = self.send().unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().unwrap(),
        }
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.text.contains(part), "no {part:?} in {}", self.text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error} in {}", self.text))
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers)).to_str().unwrap()
    }
}
