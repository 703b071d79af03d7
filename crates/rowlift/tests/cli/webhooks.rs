//! Webhooks, and through them the HTTP client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Folder, wait_until};

/// A server that gives these replies in turn and then 204, and keeps each request's head and body.
struct Receiver {
    url: String,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

/// In place of a reply: the connection is left open.
const SILENCE: &str = "";

impl Receiver {
    fn start(replies: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = receiver.requests.clone();
        let mut replies = Vec::from_iter(replies.iter().map(|reply| reply.to_string())).into_iter();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for stream in listener.incoming() {
                let (mut reader, mut head) = (BufReader::new(stream.unwrap()), String::new());
                while reader.read_line(&mut head).unwrap() > 2 {}
                let mut body = vec![0; header(&head, "content-length").parse().unwrap_or(0)];
                reader.read_exact(&mut body).unwrap();
                requests.lock().unwrap().push((head, serde_json::from_slice(&body).unwrap_or_default()));
                match replies.next().as_deref().unwrap_or("204 No Content") {
                    SILENCE => unanswered.push(reader),
                    reply => {
                        let reply =
                            format!("HTTP/1.1 {reply}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
                        _ = reader.get_mut().write_all(reply.as_bytes());
                    }
                }
            }
        });
        receiver
    }

    fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }
}

fn header<'a>(head: &'a str, name: &str) -> &'a str {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
}

fn project(connection: &str, webhooks: &str) -> Folder {
    let folder = Folder::new();
    let rest = format!("maps: [{{ table: t }}], webhooks: [{webhooks}]");
    let text = format!(
        "connections: {{ hook: {{ http: {{ {connection} }} }} }}\ntables: {{ t: {{ columns: {{ n: integer }} }} }}\n\
         flows:\n  f: {{ source: {{ file: f.csv }}, {rest} }}\n  p: {{ source: push, {rest} }}\n"
    );
    folder.write("rowlift.yaml", text).write("f.csv", "n\n1\n");
    folder
}

#[test]
fn a_flow_tells_each_webhook_what_it_asked_for() {
    let (failures, all) = (Receiver::start(&[]), Receiver::start(&[]));
    let webhooks = format!("hook, {{ url: '{}', on: finished }}", all.url);
    let folder = project(&format!("url: '{}/x', bearer: abcd", failures.url), &webhooks);
    folder.run("check --connect").exits(0);
    folder.run("run f --dry-run").exits(0);
    folder.run("run f").exits(0);
    folder.write("f.csv", "n\n2\nx\n").run("run f").exits(3);
    folder.run("run f --file nothing.csv").exits(1);
    let served = folder.serve();
    served.post("/api/now/import/u_p", &json!({ "n": "x" })).is(201);
    wait_until(|| all.requests().len() == 4);
    let told = |receiver: &Receiver| {
        let gist = |(_, body): &(String, Value)| {
            json!([body["event"], body["set"], body["state"], body["failed_rows"]])
        };
        Vec::from_iter(receiver.requests().iter().map(gist))
    };
    let expected = [
        json!(["finished", "ISET0000002", "processed", 0]),
        json!(["failed", "ISET0000003", "processed", 1]),
        json!(["failed", "ISET0000004", "cancelled", 0]),
        json!(["failed", "ISET0000005", "processed", 1]),
    ];
    assert_eq!((told(&all), told(&failures)), (expected.to_vec(), expected[1..].to_vec()));
    let (head, body) = &failures.requests()[0];
    assert_eq!(header(head, "authorization"), "Bearer abcd");
    assert_eq!(
        (&body["text"], &body["counts"]["inserted"]),
        (&json!("ISET0000003 f: 2 rows, 1 failed"), &json!(1))
    );
}

#[test]
fn passing_trouble_is_retried_under_one_key() {
    let receiver = Receiver::start(&[SILENCE, "429 Slow\r\nretry-after: 0", "307 Moved\r\nlocation: /new"]);
    let folder =
        project(&format!("url: '{}/old', timeout: 2s", receiver.url), "{ connection: hook, on: finished }");
    assert!(!folder.run("run f").exits(0).err.contains("webhook"));
    let requests = receiver.requests();
    let key = header(&requests[0].0, "idempotency-key");
    assert!(requests.len() == 4 && requests[3].0.starts_with("POST /new ") && key.len() == 32);
    assert!(
        requests.iter().all(|(head, body)| header(head, "idempotency-key") == key && body["flow"] == "f")
    );
}

#[test]
fn no_secret_reaches_another_origin_or_a_message() {
    let other = Receiver::start(&[]);
    let away = format!("307 Moved\r\nlocation: {}/", other.url);
    let receiver =
        Receiver::start(&[&away, "302 Found\r\nlocation: /page", "404 Gone", "500 Oops", "500 Oops"]);
    let folder = project(
        "url: '${secret:url}', headers: { x-key: abcd }, retries: 1",
        "{ connection: hook, on: finished }",
    );
    folder.run("run f").exits(0).says(&["the secret `url` is not set"]);
    folder.pipe("secret set url", &format!("{}/hunter2?k=hunter2", receiver.url)).exits(0);
    for said in
        ["307 Temporary Redirect (1 attempt)", "302 Found", "404 Not Found (1 attempt)", "(2 attempts)"]
    {
        assert!(
            !folder.run("run f").exits(0).says(&["a webhook was not told", said]).err.contains("hunter2")
        );
    }
    assert_eq!((receiver.requests().len(), other.requests().len()), (5, 0));

    let webhooks =
        "nobody, { url: 'http://a:hunter2@127.0.0.1/' }, { url: 'file:///x' }, { url: '${secret:url}' }";
    let ran = project("url: 'http://127.0.0.1/'", webhooks).run("check").exits(2);
    let ran = ran.says(&[
        "no `http` connection `nobody`",
        "user name or password",
        "https://",
        "only under `connections`",
    ]);
    assert!(!ran.err.contains("hunter2"));
}

#[test]
fn a_certificate_must_be_from_a_trusted_authority_and_for_the_host() {
    let site = Folder::example();
    let mut openssl = site.prepare(Command::new("openssl"));
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
        -out cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(openssl.args(arguments.split_whitespace()).output().unwrap().status.success());
    let served = site.serve_with("--tls-cert cert.pem --tls-key key.pem");
    let trust = format!("ca_file: '{}'", site.path("cert.pem").display());
    let by_name = served.url.replace("127.0.0.1", "localhost");
    // Any status at all shows that the handshake succeeded.
    for (url, more, said) in [
        (&served.url, &*trust, "answered 40"),
        (&served.url, "", "invalid peer certificate"),
        (&by_name, &trust, "not valid for name"),
    ] {
        let folder =
            project(&format!("url: '{url}', retries: 0, {more}"), "{ connection: hook, on: finished }");
        folder.run("run f").exits(0).says(&["a webhook was not told", said]);
    }
}
