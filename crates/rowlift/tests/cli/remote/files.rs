//! URLs, keys, globs, paths on web servers, and the faults that only a stand-in shows.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowlift_model::FileSource;

use super::servers::{Server, Share, assert_hidden, fingerprint, key_file, variable};
use crate::support::{Folder, Ran};
use crate::web::site::{Answer, Site};

const CSV: &str = "id,name\n1,Ada\n2,Bo\n";

/// With the folder as its home, so that nobody's own keys count.
fn at_home(folder: &Folder, arguments: &[&str]) -> Ran {
    Ran::of(folder.command("").args(arguments).env("HOME", folder.path("")).spawn().unwrap())
}

fn staging(connection: &str, file: &str) -> String {
    format!(
        "connections: {{ far: {{ {connection} }} }}\nflows: {{ f: {{ source: {{ file: {{ connection: far, {file} }} }} }} }}\n"
    )
}

#[test]
fn import_and_preview_take_a_url_and_keep_its_secrets() {
    let (folder, share, password) = (Folder::new(), Share::new(), variable("PASSWORD"));
    share.put("a b.csv", CSV);
    let (ca, key, name) = (variable("CA"), fingerprint("host_ed25519"), &share.name);
    for (server, start, end) in [
        (Server::Http, "http://rowlift", format!("{name}/a%20b.csv?key=sesame")),
        (Server::Sftp, "sftp://rowlift", format!("~/{name}/a b.csv?host_key={key}")),
        (Server::Scp, "scp://rowlift", format!("{}?host_key={key}", share.path("a b.csv").display())),
        (Server::Ftp, "ftp://ftp", format!("{name}/a%20b.csv")),
        (Server::Ftps, "ftps://ftp", format!("{name}/a%20b.csv?ca_file={ca}")),
    ] {
        let url = format!("{start}:{password}@localhost:{}/{end}", server.port());
        let ran = at_home(&folder, &["import", &url, "--into", "t", "--key", "id", "--json"]).exits(0);
        assert_eq!(ran.json()["rows"], 2);
        [&password, "sesame"].into_iter().for_each(|secret| assert_hidden(secret, &folder, &ran));
        let lacking =
            at_home(&folder, &["preview", &url.replace("b.csv", "c.csv")]).exits(1).says(&["a c.csv"]);
        assert_hidden(&password, &folder, &lacking);
    }
    assert_eq!(folder.table("t", "id name"), ["1|Ada", "2|Bo"]);
    let url = format!("http://rowlift:{password}@localhost:{}/{name}/a%20b.csv", Server::Http.port());
    assert_eq!(at_home(&folder, &["preview", &url, "--format", "jsonl"]).exits(0).lines()[1]["name"], "Bo");
    at_home(&folder, &["init", &url]).exits(0);
    assert!(folder.read("rowlift.yaml").contains("http://rowlift@localhost"));
    for url in [
        "sftp://u:se/same@localhost:1/a.csv",
        "sfpt://u:same@localhost:1/a.csv",
        "ftp://localhost:1/same@localhost/a",
    ] {
        assert_hidden("same", &folder, &at_home(&folder, &["preview", url]).exits(2));
    }
}

#[test]
fn ssh_logs_in_with_keys_and_checks_the_host() {
    let (folder, share, port) = (Folder::new(), Share::new(), Server::Sftp.port());
    share.put("a.csv", CSV);
    let load = |settings: &str| {
        let connection = format!("sftp: {{ host: localhost, port: {port}, username: rowlift, {settings} }}");
        folder.write("rowlift.yaml", staging(&connection, &format!("path: {}/a.csv", share.name)));
        at_home(&folder, &["load"])
    };
    let (key, pinned) = (
        format!("private_key: {}", key_file("ed25519")),
        format!("host_key: '{}'", fingerprint("host_ed25519")),
    );
    load(&key).exits(1).says(&["is unknown", &fingerprint("host_ed25519")]);
    // The server shows its other key first.
    load(&format!("private_key: {}, host_key: '{}'", key_file("rsa"), fingerprint("host_rsa"))).exits(0);
    let locked = format!("{pinned}, private_key: {:?}", std::fs::read_to_string(key_file("locked")).unwrap());
    assert_hidden("BEGIN", &folder, &load(&locked).exits(2).says(&["`passphrase`"]));
    load(&format!("{locked}, passphrase: '{}'", variable("PASSWORD"))).exits(0);
    load(&format!("{pinned}, private_key: {}", key_file("host_ed25519")))
        .exits(1)
        .says(&["the key was not accepted"]);

    let public = std::fs::read_to_string(key_file("host_ed25519.pub")).unwrap();
    load(&format!("{key}, host_key: '{}'", public.trim())).exits(0);
    let known = format!("[localhost]:{port} {public}");
    std::fs::create_dir(folder.path(".ssh")).unwrap();
    folder.write(".ssh/known_hosts", &known);
    assert!(
        Command::new("ssh-keygen")
            .arg("-qHf")
            .arg(folder.path(".ssh/known_hosts"))
            .output()
            .unwrap()
            .status
            .success()
    );
    load(&key).exits(0);
    let listed = |lines: String| {
        folder.write("hosts", lines);
        load(&format!("{key}, known_hosts: hosts"))
    };
    listed(format!("nonsense\n[local*]:{port} {public}")).exits(0);
    listed(format!("localhost {public}")).exits(1).says(&["is unknown"]);
    listed(format!("{known}@revoked * {public}")).exits(1).says(&["revoked"]);
}

#[test]
fn ssh_gives_both_a_key_and_a_password_where_it_must() {
    let (folder, share) = (Folder::new(), Share::new());
    share.put("a.csv", CSV);
    let (port, host_key) = (Server::Sftp.port(), fingerprint("host_ed25519"));
    let url = format!(
        "sftp://twice:{}@localhost:{port}/~/{}/a.csv?host_key={host_key}",
        variable("PASSWORD"),
        share.name
    );
    at_home(&folder, &["preview", &url]).exits(1).says(&["refused the login"]);
    at_home(&folder, &["preview", &format!("{url}&private_key={}", key_file("ed25519"))])
        .exits(0)
        .says(&["Ada"]);
}

#[test]
fn a_large_file_arrives_byte_for_byte() {
    let share = Share::new();
    let rows: String = (0..3000).map(|n| format!("{n},\"{}\r\n\"\n", format!("é{n}").repeat(100))).collect();
    share.put("a.csv", format!("id,note\n{rows}"));
    let folder = Folder::new();
    let local =
        at_home(&folder, &["preview", share.path("a.csv").to_str().unwrap(), "--limit", "0", "--json"])
            .exits(0);
    let (password, key) = (variable("PASSWORD"), format!("?host_key={}", fingerprint("host_ed25519")));
    for (server, start, home, end) in [
        (Server::Sftp, "sftp://rowlift", "~/", &*key),
        (Server::Scp, "scp://rowlift", "~/", &key),
        (Server::Ftp, "ftp://ftp", "", ""),
    ] {
        let url = format!("{start}:{password}@localhost:{}/{home}{}/a.csv{end}", server.port(), share.name);
        assert!(at_home(&folder, &["preview", &url, "--limit", "0", "--json"]).exits(0).out == local.out);
    }
}

#[test]
fn a_property_stays_text_in_a_path_and_its_query_is_never_shown() {
    let (folder, site) = (Folder::new(), Site::start(|_| Answer::ok("text/html", CSV)));
    let project = staging(&format!("http: '{}/api'", site.url), "path: '${folder}/a b.csv?key=${key}&all'");
    folder.write("rowlift.yaml", project);
    let ran = folder.run("load --json --set folder=/x/50%?# --set key=sesame&admin=1+2").exits(0);
    assert_eq!(site.targets(), ["/api/x/50%25%3F%23/a%20b.csv?key=sesame%26admin%3D1%2B2&all"]);
    assert_eq!(ran.json()["rows"], 2);
    assert_hidden("sesame", &folder, &ran);

    folder.write(
        "rowlift.yaml",
        format!("flows: {{ f: {{ source: {{ file: '{}/a%20b?x=%2B&key=${{key}}' }} }} }}", site.url),
    );
    folder.run("load --set key=a&b").exits(0);
    assert_eq!(site.targets()[1], "/a%20b?x=%2B&key=a%26b");
}

#[test]
fn what_a_web_server_sends_in_place_of_the_file_is_refused() {
    let site = Site::start(|asked| match asked.target.as_str() {
        "/form.csv" => Answer::ok("text/html", "\n<form action=/login>\n<input name=user>\n</form>"),
        "/page.xml" => {
            Answer::ok("text/html; charset=utf-8", "<!DOCTYPE html><html><p>Sign in</p><p>Help</p></html>")
        }
        "/page.csv" => Answer::ok("text/plain", "<html><body>Sign in</body></html>"),
        "/later.csv" => Answer::status(202).body("id\n1\n"),
        _ => Answer::ok("application/json", r#"{"rows": [{"id": 1}]}"#).cut_short(),
    });
    let folder = Folder::new();
    for (name, cause) in [
        ("form.csv", "login page"),
        ("page.xml", "login page"),
        ("page.csv", "web page"),
        ("later.csv", "202"),
        ("a.json", "cut short"),
    ] {
        let ran = folder.run(&format!("import {}/{name} --into t --json", site.url)).exits(1).says(&[cause]);
        assert_eq!(ran.json()["state"], "cancelled");
    }
}

#[test]
fn a_redirect_to_another_origin_is_followed_without_the_password() {
    let storage = Site::start(|_| Answer::ok("text/csv", CSV));
    let signed = format!("{}/signed", storage.url);
    let site = Site::start(move |_| Answer::status(302).header("location", &signed));
    Folder::new()
        .run(&format!("preview {}/a.csv", site.url.replace("//", "//user:sesame@")))
        .exits(0)
        .says(&["Ada"]);
    assert!(site.asked()[0].header("authorization").starts_with("Basic"));
    assert_eq!(storage.asked()[0].header("authorization"), "");
}

/// A server of lines, for one connection. It hangs up when it has nothing to answer.
fn talker(
    greeting: &'static str,
    mut answer: impl FnMut(&str, &mut dyn Write) -> Option<()> + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        stream.write_all(greeting.as_bytes()).unwrap();
        BufReader::new(stream.try_clone().unwrap())
            .lines()
            .try_for_each(|line| answer(&line.ok()?, &mut stream))
    });
    port
}

#[test]
fn a_reply_of_no_stated_length_retires_nothing() {
    let port = talker("", |line, stream| match line {
        "" => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{CSV}").err().map(drop),
        _ => Some(()),
    });
    let folder = Folder::new();
    let maps = "maps: [{ table: t, coalesce: [id], absent: delete }]";
    let flow = format!("flows: {{ f: {{ source: {{ file: 'http://127.0.0.1:{port}/a.csv' }}, {maps} }} }}");
    folder
        .write("rowlift.yaml", format!("tables: {{ t: {{ columns: {{ id: text, name: text }} }} }}\n{flow}"));
    folder.run("run").exits(0).says(&["stated no length", "`absent` retires nothing"]);
}

/// An FTP server, whose `answer` to a command may be its reply, with data to send first.
fn ftp_server(
    mut answer: impl FnMut(&str) -> Option<(String, Option<&'static str>)> + Send + 'static,
) -> u16 {
    let data = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = data.local_addr().unwrap().port();
    talker("220 hello\r\n", move |line, stream| {
        let (reply, sent) = match line.split(' ').next()? {
            "USER" => ("230 in".into(), None),
            "TYPE" => ("200 binary".into(), None),
            // Another address than the server's, as from behind a router.
            "PASV" => (format!("227 (127,0,0,9,{},{})", port / 256, port % 256), None),
            command => answer(command).unwrap_or(("502 unknown".into(), None)),
        };
        if let Some(sent) = sent {
            data.accept().ok()?.0.write_all(sent.as_bytes()).ok()?;
            write!(stream, "150 here\r\n").ok()?;
        }
        write!(stream, "{reply}\r\n").ok()
    })
}

#[test]
fn an_ftp_server_is_not_believed_against_its_own_size() {
    for (sizes, verdict, cause) in [
        ([99, 99], 226, "after 19 of 99 bytes"),
        ([19, 25], 226, "changed while"),
        ([19, 19], 426, "cut short"),
    ] {
        let mut size = sizes[0];
        let control = ftp_server(move |command| match command {
            "SIZE" => Some((format!("213 {size}"), None)),
            "RETR" => {
                size = sizes[1];
                Some((format!("{verdict} so much"), Some(CSV)))
            }
            _ => None,
        });
        Folder::new().run(&format!("preview ftp://127.0.0.1:{control}/a.csv")).exits(1).says(&[cause]);
    }
}

#[test]
fn plain_ftp_data_that_may_have_been_cut_off_does_not_pass_for_whole() {
    let mut listings = ["a.csv\r\n"].into_iter();
    let port = ftp_server(move |command| match command {
        "NLST" => Some(("226 sent".into(), listings.next().or(Some("a.csv\r\nb.csv\r\n")))),
        "RETR" => Some(("226 sent".into(), Some(CSV))),
        _ => None,
    });
    let folder = Folder::new();
    let maps = "maps: [{ table: t, coalesce: [id], absent: delete }]";
    let flow = format!("flows: {{ f: {{ source: {{ file: 'ftp://127.0.0.1:{port}/*.csv' }}, {maps} }} }}");
    folder
        .write("rowlift.yaml", format!("tables: {{ t: {{ columns: {{ id: text, name: text }} }} }}\n{flow}"));
    folder.run("run").exits(0).says(&["4 rows", "stated no length", "`absent` retires nothing"]);
}

#[test]
fn check_finds_what_a_connection_cannot_do() {
    let folder = Folder::new();
    folder.write(
        "rowlift.yaml",
        r"
connections: { web: { http: 'http://localhost' }, db: { sqlite: a.db }, far: { ftp: localhost }, dc: { ldap: 'ldap://localhost' } }
flows:
  a: { source: { file: { connection: web, path: a.csv, remove_file: true } } }
  b: { source: { file: { connection: db, path: a.csv } } }
  c: { source: { file: { connection: far, path: a.csv, rename_file: old } }, maps: [{ connection: far, table: t }] }
  d: { source: { file: { path: a.csv, rename_file: true } } }
  e: { source: { ldap: { connection: far, base: x, filter: '(cn=a', since: 'a)(b' } } }
",
    );
    folder.run("check").exits(2).says(&[
        ":4:56: only an `sftp`, `ftp` or `ftps` connection can remove",
        "has no files",
        "cannot be `old`",
        "not a database",
        "can rename",
        "not an `ldap` connection",
        "not an LDAP filter",
        "cannot be the name of an attribute",
    ]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_password_is_shown_whatever_it_holds(scheme in "sftp|https|ftps|smb", around in "[0-9a/?#@:% ]{0,3}", after in "[a/?#:% ]{0,3}") {
        let file = FileSource { path: format!("{scheme}://user:{around}sesame{after}@host/a.csv"), ..FileSource::default() };
        prop_assert!(!rowlift_connectors::files::location(&file).contains("sesame"));
    }
}
