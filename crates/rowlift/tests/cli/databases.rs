//! Users' own databases through the binary: `--to`, increments, secrets, and commits that are cut short.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rowlift_model::State;
use rowlift_sql::SetFilter;

use crate::support::{Engine, Folder, dump, open, wait_until};

fn import_makes_a_table_and_undo_empties_it(engine: Engine) {
    let folder = Folder::new();
    let url = engine.scratch(&folder);
    folder.write("a.csv", "Tag,Cost,Seen,Sold\n007,1.25,2024-03-01 13:45:00,true\nA2,20,,false\n");
    let import = format!("import a.csv --into asset --key tag --to {url}");
    folder.run(&format!("{import} --dry-run")).exits(0).says(&["2 inserted"]);
    assert!(open(&url, false).table("asset").unwrap().is_none());
    folder.run(&import).exits(0);
    folder.run(&import).exits(0).says(&["2 unchanged"]);
    assert_eq!(
        dump(&open(&url, false), "asset", "tag seen sold"),
        ["007|2024-03-01 13:45:00|true", "A2||false"]
    );
    folder.run("history asset 007").exits(0).says(&["ISET0000002"]);
    folder.run(&format!("undo 2 --to {url}")).exits(0);
    assert!(dump(&open(&url, false), "asset", "tag").is_empty());
}

fn a_refused_row_fails_alone_and_leaves_nothing(engine: Engine) {
    let folder = Folder::new();
    let (url, id) = (engine.scratch(&folder), engine.serial_key());
    let app = open(&url, false);
    app.run(format!(
        "CREATE TABLE site (id {id}, name varchar(9), CONSTRAINT no_mars CHECK (name <> 'Mars'))"
    ))
    .unwrap();
    app.run(format!("CREATE TABLE item (id {id}, tag varchar(9), qty int, site_id int, CONSTRAINT positive CHECK (qty > 0), FOREIGN KEY (site_id) REFERENCES site (id))")).unwrap();
    folder.write("a.csv", "tag,qty,Site\nA,1,Oslo\nB,-1,Rome\nC,2,Mars\nD,3,Oslo\n");
    let import =
        format!("import a.csv --into item --key tag --map site_id.name=Site --missing create --to {url}");
    folder.run(&format!("{import} --dry-run")).exits(3).says(&["positive", "no_mars"]);
    folder.run(&import).exits(3).says(&["2 inserted", "line 3", "line 4"]);
    assert_eq!(
        (dump(&app, "item", "tag site_id.name"), dump(&app, "site", "name")),
        (vec!["A|Oslo".into(), "D|Oslo".into()], vec!["Oslo".into()])
    );
}

fn the_watermark_moves_only_with_a_commit(engine: Engine) {
    let folder = Folder::new();
    let url = engine.scratch(&folder);
    let source = open(&url, false);
    source.run("CREATE TABLE badge (code varchar(9), note varchar(9), version integer)").unwrap();
    let add = |values: &str| source.run(format!("INSERT INTO badge VALUES {values}")).unwrap();
    folder.write(
        "rowlift.yaml",
        format!(
            "connections: {{ hr: {} }}\ntables: {{ badge: {{ columns: {{ code: text, note: {{ max_length: 3 }} }} }} }}\n\
             flows: {{ f: {{ source: {{ sql: {{ connection: hr, table: badge, since: version, look_back: 1 }} }}, max_errors: 0, maps: [{{ table: badge, coalesce: code }}] }} }}",
            engine.connection(&url)
        ),
    );
    let watermark = || folder.run("watermark --json").json()["watermark"].clone();
    let rows = |command: &str| folder.run(&format!("{command} --json")).exits(0).json()["rows"].clone();
    add("('A', 'a', 1), ('B', 'b', 9)");
    assert_eq!(
        (rows("run --dry-run"), rows("load --test"), watermark().is_null()),
        (2.into(), 2.into(), true)
    );
    assert_eq!((rows("run"), watermark()), (2.into(), "9".into()));
    add("('TIE', 't', 9), ('LATE', 'l', 8), ('C', 'too long', 10)");
    folder.run("run").exits(1).says(&["max_errors"]);
    assert_eq!(watermark(), "9");
    source.run("UPDATE badge SET note = NULL WHERE code IN ('B', 'C')").unwrap();
    assert_eq!((rows("run"), watermark()), (4.into(), "10".into()));
    assert_eq!(folder.table("badge", "code note"), ["A|a", "B|", "C|", "LATE|l", "TIE|t"]);
    folder.run("undo 5").exits(0);
    assert_eq!((watermark(), rows("run --full")), ("9".into(), 5.into()));
    folder.run("watermark --reset").exits(0);
    source.run("DROP TABLE badge").unwrap();
    folder.run("run").exits(1).says(&["cancelled", "badge"]);
    assert!(watermark().is_null());
}

macro_rules! on_each_engine {
    ($($case:ident)*) => {
        mod sqlite { $(#[test] fn $case() { super::$case(super::Engine::Sqlite) })* }
        mod postgres { $(#[test] fn $case() { super::$case(super::Engine::Postgres) })* }
        mod mysql { $(#[test] fn $case() { super::$case(super::Engine::MySql) })* }
    };
}

on_each_engine! {
    import_makes_a_table_and_undo_empties_it
    a_refused_row_fails_alone_and_leaves_nothing
    the_watermark_moves_only_with_a_commit
}

/// A flow with no key into two tables: a user's, and one in the store.
fn keyless_project(folder: &Folder, connection: &str) {
    folder.write("a.csv", "line\nsame\nsame\nother\n").write(
        "rowlift.yaml",
        format!(
            "connections: {{ app: {connection} }}\ntables: {{ copy: {{ columns: {{ line: text }} }} }}\n\
             flows: {{ f: {{ source: {{ file: a.csv }}, maps: [{{ connection: app, table: log }}, {{ table: copy }}] }} }}"
        ),
    );
}

fn assert_a_rerun_writes_each_row_once(folder: &Folder, url: &str) {
    assert_eq!(folder.run("run --json").exits(0).json()["set"], "ISET0000001");
    assert_eq!(dump(&open(url, false), "log", "line"), ["other", "same", "same"]);
    assert_eq!(folder.table("copy", "line"), ["other", "same", "same"]);
    assert_eq!(
        folder.table("sys_import_set", "number state"),
        ["ISET0000001|processed", "ISET0000002|cancelled"]
    );
}

#[test]
fn a_kill_between_two_commits_is_recovered() {
    for lets_target_commit in [false, true] {
        let folder = Folder::new();
        let url = Engine::Sqlite.scratch(&folder);
        let (reader, store) = (open(&url, false), folder.store());
        reader.run("CREATE TABLE log (line TEXT)").unwrap();
        keyless_project(&folder, &Engine::Sqlite.connection(&url));
        // Without a write-ahead log, an open read holds up the target's commit.
        reader.run("BEGIN").and_then(|()| reader.count("log")).unwrap();
        let mut child = folder.command("run").spawn().unwrap();
        wait_until(|| {
            store.sets(SetFilter::default()).unwrap().first().is_some_and(|set| set.state == State::Partial)
        });
        if lets_target_commit {
            store.begin().unwrap();
            reader.rollback();
            wait_until(|| reader.count("log").unwrap() == 3);
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        [reader, store].iter().for_each(|database| database.rollback());
        assert_a_rerun_writes_each_row_once(&folder, &url);
        folder.run("undo 1").exits(0).says(&["6 records removed"]);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Open,
    /// Cuts at the next commit, before or after the server gets it, and then stays down.
    CutsAtCommit {
        lets_it_through: bool,
    },
    Down,
}

/// The same database by way of a line that can be cut.
fn through(url: &str, line: &Arc<Mutex<Line>>) -> String {
    let server = url.rsplit_once('@').unwrap().1.split('/').next().unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (proxied, line) = (url.replace(&server, &listener.local_addr().unwrap().to_string()), line.clone());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().filter(|_| *line.lock().unwrap() != Line::Down) {
            let (mut server, line) = (TcpStream::connect(&server).unwrap(), line.clone());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::thread::spawn(move || {
                let mut buffer = [0; 65536];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    let (sent, state) = (&buffer[..length], *line.lock().unwrap());
                    let is_commit = sent.windows(7).any(|word| matches!(word, b"COMMIT;" | b"COMMIT\0"));
                    if let (Line::CutsAtCommit { lets_it_through }, true) = (state, is_commit) {
                        *line.lock().unwrap() = Line::Down;
                        client.shutdown(Shutdown::Both).unwrap();
                        server.write_all(if lets_it_through { sent } else { b"" }).unwrap();
                        std::thread::sleep(Duration::from_millis(200));
                        break;
                    }
                    _ = server.write_all(sent);
                }
                _ = server.shutdown(Shutdown::Both);
            });
        }
    });
    proxied
}

#[test]
fn a_connection_cut_at_the_commit_writes_nothing_twice() {
    for (engine, has_key, lets_it_through) in [Engine::Postgres, Engine::MySql]
        .into_iter()
        .flat_map(|engine| (0..4).map(move |n| (engine, n < 2, n % 2 == 0)))
    {
        let folder = Folder::new();
        let (url, line) =
            (engine.scratch(&folder), Arc::new(Mutex::new(Line::CutsAtCommit { lets_it_through })));
        let id = if has_key { format!("id {}, ", engine.serial_key()) } else { String::new() };
        open(&url, false).run(format!("CREATE TABLE log ({id}line varchar(9))")).unwrap();
        keyless_project(&folder, &engine.connection(&through(&url, &line)));
        assert_eq!(folder.run("run --json").exits(1).json()["state"], "partial");
        folder.run("undo 1").exits(1).says(&["interrupted while committing"]);
        *line.lock().unwrap() = Line::Open;
        assert_a_rerun_writes_each_row_once(&folder, &url);
    }
}

#[test]
fn a_secret_is_in_no_output_and_no_stored_byte() {
    const PLANTED: &str = "planted-Secret-4711";
    let folder = Folder::new();
    let url = Engine::Postgres.scratch(&folder);
    let (admin, role) = (open(&url, false), format!("reader{}", std::process::id()));
    admin.run(format!("CREATE ROLE {role} LOGIN SUPERUSER PASSWORD '{PLANTED}'")).unwrap();
    admin.run("CREATE TABLE t AS SELECT 'x' AS k").unwrap();
    let place = url.rsplit_once('@').unwrap().1;
    folder.write("a.csv", "k\ny\n").write(
        "rowlift.yaml",
        format!(
            "connections: {{ db: {{ postgres: {{ url: 'postgres://{role}@{place}', password: '${{secret:db}}' }} }} }}\n\
             tables: {{ t: {{ columns: {{ k: text }} }} }}\nflows: {{ f: {{ source: {{ sql: {{ connection: db, table: t }} }}, maps: [{{ table: t, coalesce: k }}] }} }}"
        ),
    );
    let mut all =
        vec![folder.run("check").exits(0), folder.run("run").exits(2).says(&["rowlift secret set db"])];
    all.push(folder.pipe("secret set db", &format!("{PLANTED}\n")).exits(0));
    let import = format!("import a.csv --into t --key k --to postgres://{role}:{PLANTED}@{place}");
    all.extend(
        ["check --connect", "run", &import, "secret list"].map(|command| folder.run(command).exits(0)),
    );
    admin.run(format!("ALTER ROLE {role} PASSWORD 'changed'")).unwrap();
    all.extend(
        ["check --connect --json", "run", "run --json", &import]
            .map(|command| folder.run(command).exits(1).says(&["password"])),
    );
    all.extend(
        ["sets --json", "show 1", "show 2 --json", "show 3"].map(|command| folder.run(command).exits(0)),
    );
    assert!(all.iter().all(|ran| !ran.out.contains(PLANTED) && !ran.err.contains(PLANTED)));
    for file in std::fs::read_dir(folder.path("")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(PLANTED));
    }
    folder.write("key", "00".repeat(32)).run("run").exits(2).says(&["another key"]);
}

#[test]
fn environments_that_share_a_store_keep_to_their_own_databases() {
    let folder = Folder::new();
    let database = |name: &str| open(&folder.path(name).display().to_string(), false);
    for (name, rows) in [("dev.db", "('a', 5000), ('b', 5000)"), ("prod.db", "('c', 1)")] {
        let tables = [
            "CREATE TABLE source (k TEXT, version INTEGER)",
            "CREATE TABLE t (id INTEGER PRIMARY KEY, k TEXT)",
        ];
        tables
            .into_iter()
            .chain([format!("INSERT INTO source VALUES {rows}").as_str()])
            .for_each(|statement| database(name).run(statement).unwrap());
    }
    database("prod.db").run("INSERT INTO t (k) VALUES ('a'), ('b')").unwrap();
    folder.write(
        "rowlift.yaml",
        "connections: { db: { sqlite: dev.db } }\nenvironments: { prod: { connections: { db: { sqlite: prod.db } } } }\n\
         flows: { f: { source: { sql: { connection: db, table: source, since: version } }, \
         maps: [{ connection: db, table: t, coalesce: k, absent: delete, max_absent: 100% }] } }",
    );
    folder.run("run").exits(0);
    folder.run("run --env prod").exits(0).says(&["1 inserted"]);
    folder.run("undo 1 --env prod").exits(2).says(&["belongs to dev.db"]);
    assert_eq!(dump(&database("prod.db"), "t", "k"), ["a", "b", "c"]);
    std::fs::rename(folder.path("dev.db"), folder.path("prod.db")).unwrap();
    folder.run("edit 1 --moved").exits(0);
    folder.run("undo 1 --env prod").exits(0).says(&["2 records removed"]);
}

#[test]
fn undo_sees_a_foreign_key_of_another_type_or_case() {
    for (parent, child, value) in
        [("id INTEGER PRIMARY KEY, k TEXT", "p", "1"), ("k TEXT COLLATE NOCASE PRIMARY KEY", "p TEXT", "'A'")]
    {
        let folder = Folder::new();
        let app = open(&folder.path("app.db").display().to_string(), false);
        app.run(format!("CREATE TABLE t ({parent})")).unwrap();
        app.run(format!("CREATE TABLE c ({child} REFERENCES t ON DELETE CASCADE)")).unwrap();
        folder.pipe("import - --into t --key k --to app.db", "k,x\na,1\n").exits(0);
        app.run(format!("INSERT INTO c VALUES ({value})")).unwrap();
        folder.run("undo 1").exits(1).says(&["refers to it"]);
    }
}
