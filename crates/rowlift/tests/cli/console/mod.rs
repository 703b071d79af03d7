//! The web console, over plain HTTP and in a browser.

mod access;
mod browser;
mod importing;
mod pages;
mod people;

use reqwest::blocking::{Client, RequestBuilder};

use crate::served::{Ask, PASSWORD, Reply, Served};
use crate::support::wait_until;

/// Somebody at the console. No redirect is followed unless a method says so.
pub struct Visitor<'a> {
    served: &'a Served,
    client: Client,
    cookie: String,
    token: String,
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).unwrap_or_else(|| panic!("no {start:?} in {text}")).1;
    rest.split_once(end).map_or(rest, |(inner, _)| inner)
}

impl<'a> Visitor<'a> {
    fn stranger(served: &'a Served) -> Self {
        let client =
            Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        Self { served, client: client.build().unwrap(), cookie: String::new(), token: String::new() }
    }

    pub fn signed_in(served: &'a Served, name: &str) -> Self {
        let visitor = Self::stranger(served);
        let reply = visitor.post("/sign-in", &[("name", name), ("password", PASSWORD)]);
        visitor.with_session(reply)
    }

    fn with_session(mut self, reply: Reply) -> Self {
        self.cookie = between(reply.is(303).header("set-cookie"), "", ";").into();
        self.token = between(&self.get("/tables").is(200).text, "name=\"token\" value=\"", "\"").into();
        self
    }

    /// The path may leave out `/console`.
    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let url = format!("{}/console{}", self.served.url, path.strip_prefix("/console").unwrap_or(path));
        self.client.request(method.parse().unwrap(), url.replace("&amp;", "&")).header("cookie", &self.cookie)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).reply()
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.request("POST", path).form(&[fields, &[("token", &self.token)]].concat()).reply()
    }

    /// Posts, and gives the page that this leads to once any run has ended.
    #[track_caller]
    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let (mut next, mut page) = (self.post(path, fields).is(303).header("location").to_owned(), None);
        wait_until(|| {
            let reply = self.get(&next);
            match reply.status {
                303 => next = reply.header("location").into(),
                _ => page = Some(reply).filter(|reply| !reply.text.contains("id=\"live\"")),
            }
            page.is_some()
        });
        page.unwrap().is(200)
    }

    fn send_file(&self, name: &str, content: &str) -> Reply {
        let body = format!(
            "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n{content}\r\n--b--\r\n"
        );
        let request = self.request("POST", &format!("/uploads?token={}", self.token));
        request.header("content-type", "multipart/form-data; boundary=b").body(body).reply()
    }

    /// Gives the upload's path.
    #[track_caller]
    pub fn upload(&self, name: &str, content: &str) -> String {
        self.send_file(name, content).is(303).header("location").into()
    }
}

impl Reply {
    #[track_caller]
    pub fn lacks(self, part: &str) -> Self {
        assert!(!self.text.contains(part), "{part:?} in {}", self.text);
        self
    }

    /// Where the link with this text leads.
    #[track_caller]
    fn link(&self, text: &str) -> String {
        let before = self
            .text
            .split_once(&format!("\">{text}</a>"))
            .unwrap_or_else(|| panic!("no link {text:?} in {}", self.text));
        before.0.rsplit_once("href=\"").unwrap().1.into()
    }
}
