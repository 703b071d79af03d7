//! TLS, other writers, and what goes wrong on the way to a server.

use std::io::{Read, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rowlift_model::Write::Insert;
use rowlift_model::{Error, ErrorKind};
use rowlift_sql::{Database, Opening, SqlSource, try_connection};

use crate::support::*;

#[track_caller]
fn assert_says(error: Error, url: &str, part: &str) {
    let text = format!("{error} {error:?}");
    assert!(text.contains(part) && !text.contains(address(url).password().unwrap()), "{text}");
}

/// The same URL through a proxy that cuts its one connection once so many bytes have gone either way.
fn cut_after(url: &str, bytes: u64) -> String {
    let server = url.rsplit_once('@').unwrap().1.split_once('/').unwrap().0.to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxied = url.replace(&server, &listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        let ends = [listener.accept().unwrap().0, TcpStream::connect(server).unwrap()];
        let relay = |from: usize| {
            _ = copy(&mut (&ends[from]).take(bytes), &mut &ends[1 - from]);
            ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
        };
        std::thread::scope(|scope| {
            scope.spawn(|| relay(0));
            relay(1);
        });
    });
    proxied
}

#[test]
fn tls_is_verified_unless_waived() {
    let (ours, other) = (variable("ROWLIFT_TEST_CA"), variable("ROWLIFT_TEST_OTHER_CA"));
    let is_encrypted = [
        (POSTGRES, "SELECT count(*) FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()"),
        (
            MYSQL,
            "SELECT count(*) FROM information_schema.session_status WHERE variable_name = 'ssl_cipher' AND variable_value <> ''",
        ),
    ];
    for (server, is_encrypted) in is_encrypted {
        let by_address = variable(server);
        let by_name = by_address.replace("127.0.0.1", "localhost");
        let encrypts = |url: String| read(&url, &query(is_encrypted), None).map(|(rows, _)| rows == ["1"]);
        assert!(!encrypts(by_address.clone()).unwrap());
        assert!(encrypts(format!("{by_name}?ca_file={ours}")).unwrap());
        assert!(encrypts(format!("{by_address}?tls=unverified")).unwrap());
        assert!(encrypts(format!("{by_name}?tls=verify_ca&ca_file={ours}")).unwrap());
        for url in [
            format!("{by_name}?tls=verify"),
            format!("{by_name}?ca_file={other}"),
            format!("{by_address}?ca_file={ours}"),
        ] {
            assert_says(encrypts(url.clone()).unwrap_err(), &url, "certificate");
        }
    }
    try_connection(&address(&format!("{}?sslmode=verify-ca&sslrootcert={ours}", variable(POSTGRES))))
        .unwrap();
}

#[test]
fn a_local_server_that_insists_on_tls_gets_it() {
    let (url, database) = scratch(POSTGRES, &["DROP ROLE IF EXISTS tls_only"]);
    database.run("CREATE ROLE tls_only LOGIN PASSWORD 'open'").unwrap();
    try_connection(&address(&format!("{url}?user=tls_only&password=open"))).unwrap();
    try_connection(&address(&format!("{url}?user=tls_only&password=open&tls=off"))).unwrap_err();
}

#[test]
fn a_refused_login_and_a_silent_server_are_told_apart() {
    for server in [POSTGRES, MYSQL] {
        let url = format!("{}?password=hunter2", variable(server));
        assert_says(try_connection(&address(&url)).unwrap_err(), &url, "refused the login");
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for kind in ["postgres", "mysql", "sqlserver", "oracle"] {
        let url = format!("{kind}://me:hunter2@{}/hr?connection_timeout=300ms", silent.local_addr().unwrap());
        assert_says(try_connection(&address(&url)).unwrap_err(), &url, "cannot connect");
    }
}

#[test]
fn a_slow_query_times_out() {
    let slow = |text| SqlSource { query_timeout: Some("300ms".into()), ..query(text) };
    for (server, text) in [(POSTGRES, "SELECT pg_sleep(600)"), (MYSQL, "SELECT sleep(600)")] {
        assert_says(read(&variable(server), &slow(text), None).unwrap_err(), &variable(server), "timed out");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let endless =
        slow("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n");
    assert!(read(file.path().to_str().unwrap(), &endless, None).unwrap_err().message.contains("timed out"));
}

#[test]
fn a_cut_connection_fails_a_read_and_leaves_a_table_whole() {
    let many = [(POSTGRES, "SELECT generate_series(1, 100000)"), (MYSQL, "SELECT seq FROM seq_1_to_100000")];
    for (server, many) in many {
        let (url, database) = scratch(server, &["CREATE TABLE t (id int PRIMARY KEY, note text)"]);
        assert_says(read(&cut_after(&url, 100_000), &query(many), None).unwrap_err(), &url, "was lost");
        let doomed = open(&cut_after(&url, 200_000));
        let rows: Vec<String> = (0..5000).map(|id| format!("{id}|{}", "x".repeat(100))).collect();
        let rows: Vec<&str> = rows.iter().map(String::as_str).collect();
        let written = doomed.transaction(|| {
            apply(&doomed, "t", Insert, "id note", &rows[..10]).unwrap();
            apply(&doomed, "t", Insert, "id note", &rows[10..])
        });
        assert_says(written.unwrap_err(), &url, "was lost");
        assert_eq!(database.count("t").unwrap(), 0);
    }
}

#[test]
fn a_lock_holds_up_writers_but_no_reader_and_a_wait_can_be_interrupted() {
    for server in [POSTGRES, MYSQL] {
        let (url, holder) = scratch(server, &["CREATE TABLE t (id int PRIMARY KEY)"]);
        holder.begin().unwrap();
        holder.lock(&["t".into(), "unborn".into()]).unwrap();
        assert!(dump(&holder, "t", "id").is_empty());
        apply(&holder, "t", Insert, "id", &["1"]).unwrap();
        let other = open(&url);
        assert_eq!(other.count("t").unwrap(), 0);
        assert_eq!(other.run("INSERT INTO t VALUES (2)").unwrap_err().kind, ErrorKind::Busy);
        let lock = |database: &Database| database.transaction(|| database.lock(&["unborn".into()]));
        assert_eq!(lock(&other).unwrap_err().kind, ErrorKind::Busy);
        let patient = Opening { patience: Duration::from_secs(600), ..opening() };
        let waiter = Database::open(&address(&url), &patient).unwrap();
        patient.cancelled.store(true, Relaxed);
        assert_eq!(lock(&waiter).unwrap_err().kind, ErrorKind::Cancelled);
        patient.cancelled.store(false, Relaxed);
        holder.commit().unwrap();
        lock(&waiter).unwrap();
    }
}
