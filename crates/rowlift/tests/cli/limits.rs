//! Stated limits that no other test meets.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use crate::served::Served;
use crate::support::{Engine, Folder, Ran};

/// Asks for `/healthz` with a head of about so many bytes.
fn ask(served: &Served, bytes: usize) -> TcpStream {
    let mut stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    let head = format!("GET /healthz HTTP/1.1\r\nHost: x\r\nX-Padding: {}\r\n\r\n", "x".repeat(bytes));
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

fn status(stream: &TcpStream) -> std::io::Result<String> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).map(|_| line[9..12].to_owned())
}

#[test]
fn a_head_over_128_kib_is_refused() {
    let folder = Folder::new();
    let served = folder.serve_with("");
    let statuses = [(128 << 10) - 100, 128 << 10].map(|bytes| status(&ask(&served, bytes)).unwrap());
    assert_eq!(statuses, ["200", "431"]);
}

#[test]
fn a_connection_beyond_800_waits_for_a_place() {
    let folder = Folder::new();
    let served = folder.serve_with("");
    // Another process holds them, as the tests that run beside this one need open files too.
    let hold = "for _ in {1..799}; do exec {held}<>/dev/tcp/127.0.0.1/$0; printf 'GET /healthz HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n' >&$held; \
                read -r -n1 -u$held; done; echo; read -r";
    let mut bash = std::process::Command::new("bash");
    bash.args(["-c", hold, served.url.rsplit(':').next().unwrap()]);
    let mut holder = folder.prepare(bash).spawn().unwrap();
    assert_eq!(BufReader::new(holder.stdout.take().unwrap()).read_line(&mut String::new()).unwrap(), 1);
    let last = ask(&served, 1);
    assert_eq!(status(&last).unwrap(), "200");
    let beyond = ask(&served, 1);
    beyond.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert_eq!(status(&beyond).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    drop(last);
    beyond.set_read_timeout(None).unwrap();
    assert_eq!(status(&beyond).unwrap(), "200");
    holder.wait().unwrap();
}

#[test]
fn a_table_wider_than_its_database_allows_is_refused() {
    for (engine, most) in [(Engine::Sqlite, "2,000"), (Engine::Postgres, "1,600"), (Engine::MySql, "1,017")] {
        let folder = Folder::new();
        let names: Vec<String> =
            (0..most.replace(',', "").parse().unwrap()).map(|n: u32| format!("c{n}")).collect();
        folder.write("wide.csv", format!("{0}\n{0}\n", names.join(",")));
        let import = format!("import wide.csv --header-row 1 --into t --to {}", engine.scratch(&folder));
        folder.run(&import).exits(2).says(&["`t` would have", &format!("allows {most}")]);
    }
}

#[test]
fn an_export_with_too_many_nodes_is_refused() {
    let folder = Folder::new();
    // Too many levels give the same refusal, from a far smaller file.
    folder.write("deep.xml", "<a>".repeat(300_000) + &"</a>".repeat(300_000));
    folder.run("convert deep.xml").exits(1).says(&["over 10,000,000 nodes"]);
}

#[test]
fn an_xpath_that_visits_too_much_is_refused() {
    let folder = Folder::new();
    folder.write("a.xml", format!("<r>{}</r>", "<i><a>1</a></i>".repeat(20_000)));
    folder.run("preview a.xml --row-path //i[count(//a)=1]").exits(1).says(&["100,000,000 node visits"]);
}

#[test]
fn a_querys_memory_does_not_grow_with_its_conditions() {
    let folder = Folder::new();
    let long = "X".repeat(1 << 20);
    folder
        .write("t.csv", format!("v,w\n{long}v,{long}w\n"))
        .run("import t.csv --header-row 1 --into t")
        .exits(0);
    // SQLite shares the copies of a column that is read twice running, so the two take turns.
    let misses =
        ["LIKEq", "STARTSWITHq", "ENDSWITHq", "=q", "INq,r,s"].map(|test| format!("v{test}^ORw{test}^OR"));
    let mut bash = std::process::Command::new("bash");
    // A copy for each condition of any one kind would pass this limit on the heap.
    bash.args(["-c", r#"ulimit -d 65536 && exec "$0" query t "$1" --count"#, env!("CARGO_BIN_EXE_rowlift")]);
    bash.arg(misses.concat().repeat(40) + "wENDSWITHxW");
    assert_eq!(Ran::of(folder.prepare(bash).spawn().unwrap()).exits(0).out, "1\n");
}

#[test]
fn a_connection_that_is_never_completed_has_its_own_advice() {
    let (folder, silent) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let api = format!("url: 'https://{}', verify_certificate: false", silent.local_addr().unwrap());
    let flow = "source: { rest: { connection: api } }";
    folder.write(
        "rowlift.yaml",
        format!("connections: {{ api: {{ http: {{ {api}, timeout: 3s, retries: 0 }} }} }}\nflows: {{ f: {{ {flow} }} }}"),
    );
    folder.run("load f").exits(1).says(&["did not complete a connection in time", "never over 20 s"]);
}
