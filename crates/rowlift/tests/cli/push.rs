//! The Import Set API, the file post, and the groups in which pushes are committed.

use std::sync::Arc;

use rowlift_project::{Project, Settings};
use rowlift_runner::{Outcome, Push, Receipt, Runner};
use serde_json::{Value, json};

use crate::served::{Ask, Reply, Served};
use crate::support::{Engine, Folder, dump, open};

const PROJECT: &str = "
tables:
  site:
    columns: { code: text, name: text, size: integer, opened: date, tag: { type: text, unique: true } }
  note:
    columns: { text: text }
flows:
  sites:
    source: push
    maps: [{ table: site, coalesce: [code], absent: delete, max_absent: 100% }]
  strict:
    source: push
    max_errors: 0
    maps:
      - { table: note, fields: { text: code } }
      - { table: site, coalesce: [code] }
  raw:
    source: push
  file:
    source: { file: { path: sites.csv } }
    maps: [{ table: site, coalesce: [code], absent: delete, max_absent: 100% }]
";
const SITES: &str = "/api/now/import/u_sites";

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("rowlift.yaml", PROJECT);
    folder
}

/// Commits these pushes as one group, each as its caller and its JSON.
fn group(folder: &Folder, store: &str, flow: &str, pushes: &[(&str, Value)]) -> Vec<Receipt> {
    let settings = Settings {
        project: Some(folder.path("rowlift.yaml")),
        store: Some(store.into()),
        ..Settings::default()
    };
    let mut runner = Runner::open(Arc::new(Project::load(&settings).unwrap()), Arc::default()).unwrap();
    let push = |(caller, row): &(&str, Value)| Push::single(caller, row.to_string().into_bytes()).unwrap();
    runner.push(flow, &pushes.iter().map(push).collect::<Vec<_>>()).into_iter().map(Result::unwrap).collect()
}

fn outcomes(receipts: &[Receipt]) -> Vec<String> {
    let names =
        |receipt: &Receipt| Vec::from_iter(receipt.results.iter().map(|it| it.outcome.name())).join("+");
    receipts.iter().map(names).collect()
}

fn each_push_of_a_group_fares_as_it_would_alone(engine: Engine) {
    let folder = project();
    let store = engine.scratch(&folder);
    let pushes = [
        ("ann", json!({ "code": "a", "name": "A", "tag": "t" })),
        ("bob", json!({ "code": "b", "name": "B" })),
        ("ann", json!({ "code": "c", "size": "many" })),
        ("ann", json!({ "code": "d", "opened": "03/04/2024" })),
        ("ann", json!({ "code": "e", "opened": "25/04/2024" })),
        ("ann", json!({ "code": "k", "name": "K" })),
        ("ann", json!({ "code": "K", "size": 2 })),
        ("ann", json!({ "Code": "f", "NAME": "F" })),
        ("ann", json!({ "name": "no key" })),
        ("ann", json!({ "code": "g", "opened": "2024-04-25" })),
        ("bob", json!({ "code": "h", "name": "H" })),
        ("bob", json!({ "code": "h", "size": 7 })),
        ("bob", json!({ "code": "i", "name": "nul \u{0}", "size": "x" })),
        ("bob", json!({ "code": null, "size": 1 })),
    ];
    let receipts = group(&folder, &store, "sites", &pushes);
    let mut said = outcomes(&receipts);
    // Of two pushes of one key, either may come first.
    said[5..7].sort();
    said[10..12].sort();
    assert_eq!(
        said.join(" "),
        "inserted inserted error error error inserted updated inserted error inserted inserted updated error error"
    );
    assert!(receipts[2].results[0].reason.as_ref().unwrap().starts_with("size: "));
    assert!(receipts[4].results[0].reason.as_ref().unwrap().contains("format"));
    assert_eq!(receipts[5].results[0].record, receipts[6].results[0].record);
    assert!(receipts.iter().zip(&pushes).all(|(receipt, (caller, _))| receipt.set.created_by == *caller));
    assert!(
        receipts.iter().all(|receipt| receipt.results[0].outcome != Outcome::Error || receipt.set.rows == 1)
    );
    assert_eq!(
        dump(&open(&store, true), "site", "name size opened sys_created_by sys_updated_by"),
        ["A|||ann|ann", "B|||bob|bob", "F|||ann|ann", "H|7||bob|bob", "K|2||ann|ann", "||2024-04-25|ann|ann"]
    );

    let pushes = ["x", "y", "z"]
        .map(|code| ("ann", json!({ "code": code, "size": if code == "y" { "?" } else { "1" } })));
    let receipts = group(&folder, &store, "strict", &pushes);
    assert_eq!(outcomes(&receipts), ["inserted+inserted", "error+error", "inserted+inserted"]);
    assert!(receipts[1].results[0].reason.as_ref().unwrap().contains("max_errors"));
    assert_eq!(receipts[0].set.number, receipts[2].set.number, "sound rows share a set");
    assert_eq!(dump(&open(&store, true), "note", "text"), ["x", "z"]);
}

#[test]
fn pushes_under_identity_are_matched_with_those_before_them() {
    let folder = Folder::new();
    let identity = "identity: { source_key: code, properties: { tag: serial, name: hostname } }";
    folder.write(
        "rowlift.yaml",
        PROJECT.replacen("coalesce: [code], absent: delete, max_absent: 100%", identity, 1),
    );
    let pushes = [("a", "S1", "n1"), ("b", "S1", "n1"), ("c", "S2", "n1"), ("d", "S3", "n3")]
        .map(|(code, tag, name)| ("ann", json!({ "code": code, "tag": tag, "name": name })));
    let receipts = group(&folder, &folder.path("rowlift.db").display().to_string(), "sites", &pushes);
    assert_eq!(outcomes(&receipts), ["inserted", "updated", "held", "inserted"]);
    folder.run("review insert c").exits(0);
    assert_eq!(folder.table("site", "code tag"), ["b|S1", "c|S2", "d|S3"]);
}

#[test]
fn pushes_are_kept_apart_in_sqlite() {
    each_push_of_a_group_fares_as_it_would_alone(Engine::Sqlite);
}

#[test]
fn pushes_are_kept_apart_in_postgres() {
    each_push_of_a_group_fares_as_it_would_alone(Engine::Postgres);
}

#[test]
fn a_row_that_a_users_database_refuses_fails_alone_even_at_the_commit() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MySql] {
        let folder = Folder::new();
        let url = engine.scratch(&folder);
        let database = open(&url, false);
        let late = if engine == Engine::MySql { "" } else { "DEFERRABLE INITIALLY DEFERRED" };
        database.run("CREATE TABLE host (id int PRIMARY KEY)").unwrap();
        database.run("INSERT INTO host VALUES (1)").unwrap();
        // No map writes `host`, so only the database can object to its default.
        database
            .run(format!(
                "CREATE TABLE alert (id int PRIMARY KEY, level int CHECK (level < 5), host int DEFAULT 9, \
                 FOREIGN KEY (host) REFERENCES host (id) {late})"
            ))
            .unwrap();
        let maps = "[{ connection: app, table: alert, coalesce: [id] }]";
        let connection = engine.connection(&url);
        folder.write(
            "rowlift.yaml",
            format!("connections: {{ app: {connection} }}\nflows: {{ a: {{ source: push, maps: {maps} }} }}"),
        );
        let settings = Settings { project: Some(folder.path("rowlift.yaml")), ..Settings::default() };
        let mut runner = Runner::open(Arc::new(Project::load(&settings).unwrap()), Arc::default()).unwrap();
        let rows =
            [r#"{"id":1,"host":1}"#, r#"{"id":2,"host":1,"level":8}"#, r#"{"id":3}"#, r#"{"id":4,"host":1}"#];
        let answers = runner.push("a", &rows.map(|row| Push::single("ann", row.into()).unwrap()));
        let written =
            answers.iter().map(|it| it.as_ref().ok().and_then(|it| it.results[0].record.as_deref()));
        assert_eq!(Vec::from_iter(written), [Some("1"), None, None, Some("4")], "{engine:?}: {answers:?}");
        assert_eq!(dump(&database, "alert", "id"), ["1", "4"]);
    }
}

#[test]
fn a_push_is_answered_as_servicenow_would_and_survives_a_kill() {
    let folder = project();
    let served = folder.serve();
    let first = served.post(SITES, &json!({ "code": "N1", "name": "North", "size": 12 })).is(201);
    let id = folder.table("site", "sys_id").concat();
    let entry = json!({
        "transform_map": "site", "table": "site", "display_name": "name", "display_value": "North",
        "record_link": format!("{}/api/now/table/site/{id}", served.url), "sys_id": id, "status": "inserted",
    });
    assert_eq!(
        first.json(),
        json!({ "import_set": "ISET0000001", "staging_table": "u_sites", "result": [entry] })
    );
    let row = first.header("location").strip_prefix(&served.url).unwrap();
    assert_eq!(served.get(row).is(200).json(), first.json());
    served.get(&row.replace("u_sites", "u_strict")).is(404);
    served.get(&format!("{SITES}/{}", "f".repeat(32))).is(404);

    let result =
        |row: Value| served.post("/api/now/v1/import/u_sites", &row).is(201).json()["result"][0].clone();
    let same = result(json!({ "code": "n1", "size": "12" }));
    assert_eq!(
        (&same["status"], &same["status_message"]),
        (&json!("ignored"), &json!("No field values changed"))
    );
    assert_eq!(result(json!({ "code": "N1", "size": 13 }))["status"], "updated");
    let failed = result(json!({ "code": "N2", "size": "big" }));
    assert!(failed["status"] == "error" && failed["error_message"].is_string() && failed["sys_id"].is_null());
    assert_eq!(result(json!({ "code": "N3" }))["status"], "inserted");
    assert_eq!(served.post("/api/now/import/u_raw", &json!({ "a": 1 })).is(201).json()["result"], json!([]));

    served.request("POST", SITES).body("{'code':'N3'}").reply().is(201).says("ignored");
    for body in ["", "{}", "[{}]", "{\"code\":", "{\"code\":\"a\"} {\"code\":\"b\"}", "{\"code\":\"a\"} x"] {
        served.request("POST", SITES).body(body).reply().is(400).says("Exception while reading request");
    }
    let indented = "{\n  \"code\": \"N3\",\n  \"more\": [{ \"a\": 1 }, { \"a\": 2 }]\n}";
    served.request("POST", SITES).body(indented).reply().is(201).says("ignored");
    served.post("/api/now/import/u_nothing", &json!({})).is(400).says("Invalid table u_nothing");
    served.post("/api/now/import/u_file", &json!({})).is(400).says("source: push");
    drop(served);
    assert_eq!(folder.table("site", "code size"), ["N1|13", "N3|"], "`absent` retires nothing");

    folder.run("undo 5").exits(0);
    assert_eq!(folder.table("site", "code"), ["N1"]);
    folder.run("clean --keep-staged 0").exits(0);
    folder.serve_with("").get(row).is(404);
    folder.run("run sites").exits(2).says(&["source: push"]);
}

#[test]
fn concurrent_pushes_of_one_key_to_two_servers_make_one_record() {
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let folder = Folder::new();
        let store = engine.scratch(&folder);
        folder.write("rowlift.yaml", format!("store: '{store}'\n{PROJECT}"));
        let servers = [folder.serve(), folder.serve_with("")];
        servers.iter().for_each(|served| _ = served.get("/api/rowlift/me").is(200));
        let push = |thread: usize| {
            let row = |key| json!({ "code": format!("k{key}"), "size": thread });
            Vec::from_iter((0..5).map(|key| servers[thread % 2].post(SITES, &row(key)).is(201).json()))
        };
        let replies: Vec<Value> = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..12).map(|thread| scope.spawn(move || push(thread))));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        let count =
            |status: &str| replies.iter().filter(|reply| reply["result"][0]["status"] == status).count();
        assert_eq!((count("inserted"), count("updated")), (5, 55));
        assert_eq!(
            dump(&open(&store, true), "site", "code sys_mod_count"),
            ["k0|11", "k1|11", "k2|11", "k3|11", "k4|11"]
        );
    }
}

#[test]
fn insert_multiple_makes_one_set_whose_rows_can_be_asked_for() {
    let folder = project();
    let served = folder.serve();
    let records =
        json!({ "records": [{ "Code": "a" }, { "Code": "b", "Size": "x" }, { "Code": "c", "Size": 3 }] });
    let reply =
        served.post(&format!("{SITES}/insertMultiple?multi_import_set_id=m"), &records).is(201).json();
    let id = folder.table("sys_import_set", "sys_id").concat();
    assert_eq!(reply, json!({ "import_set_id": id, "multi_import_set_id": "m" }));
    assert_eq!(folder.table("site", "code size"), ["a|", "c|3"]);
    let failed = folder.run("query u_sites sys_import_state=error --format jsonl").exits(0).json();
    let status = served.get(&format!("{SITES}/{}", failed["sys_id"].as_str().unwrap())).is(200).json();
    assert_eq!(status["result"][0]["error_message"], failed["sys_import_state_comment"]);

    served.post("/api/now/import/u_strict/insertMultiple", &records).is(409).says("max_errors");
    assert!(folder.table("note", "text").is_empty());
    served.post(&format!("{SITES}/insertMultiple"), &json!({ "rows": [] })).is(400).says("records");
    served.post(&format!("{SITES}/insertMultiple"), &json!({ "records": [] })).is(201);
}

fn post_file(served: &Served, user: &str, parameters: &str, parts: &[(&str, &str)]) -> Reply {
    let part = |(disposition, content): &(&str, &str)| {
        format!("--cut\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{content}\r\n")
    };
    served
        .request_as(user, "POST", &format!("/sys_import.do?sysparm_import_set_tablename={parameters}"))
        .header("content-type", "multipart/form-data; boundary=cut")
        .body(parts.iter().map(part).collect::<String>() + "--cut--\r\n")
        .reply()
}

#[test]
fn a_posted_file_is_imported_and_retires_nothing() {
    let folder = project();
    folder.write("sites.csv", "code\nold\n").run("run file").exits(0);
    let served = folder.serve();
    let file = ("name=\"any\"; filename=\"../x/s.csv\"", "code,opened\na,25/04/2024\n");
    let post = |parameters, parts: &[_]| post_file(&served, "admin", parameters, parts);
    let reply =
        post("u_file&sysparm_transform_after_load=True", &[("name=\"note\"", "hi"), file]).is(200).json();
    assert_eq!(
        (&reply["result"]["state"], &reply["result"]["counts"]["inserted"]),
        (&json!("processed"), &json!(1))
    );
    assert_eq!(folder.table("site", "code opened sys_created_by")[0], "a|2024-04-25|admin");
    assert_eq!(folder.table("site", "code"), ["a", "old"]);

    // A whole file settles the spelling, which pushes then follow.
    assert_eq!(post("u_sites", &[file]).is(200).json()["result"]["state"], "loaded");
    folder.run("transform 3").exits(0);
    served.post(SITES, &json!({ "code": "a", "opened": "03/04/2024" })).is(201).says("updated");
    assert_eq!(folder.table("site", "code opened")[0], "a|2024-04-03");

    post("u_sites", &[file, file]).is(400).says("exactly one");
    post("u_sites", &[("name=\"note\"", "hi")]).is(400).says("exactly one");
    post("u_sites", &[("name=\"f\"; filename=\"s.json\"", "[{")]).is(400).says("ISET0000005");
}

#[test]
fn each_role_may_push_only_what_it_is_given() {
    let folder = project();
    folder.user("reader --role reader").user("loader --role import_set_loader");
    let served = folder.user("feed --role import_transformer --flow sites").serve_with("");
    let row = json!({ "code": "a", "name": "Secret" });
    let post = |user, path: &str| served.request_as(user, "POST", path).json(&row).reply();
    served.anonymous("POST", SITES).json(&row).reply().is(401);
    for user in ["reader", "loader"] {
        post(user, SITES).is(403);
        post(user, &format!("{SITES}/insertMultiple")).is(403);
    }
    post("feed", "/api/now/import/u_strict").is(403);
    let pushed = post("feed", SITES).is(201).says("inserted");
    assert!(!pushed.text.contains("Secret"), "it may not read the table");
    let status = pushed.header("location").strip_prefix(&served.url).unwrap();
    served.request_as("reader", "GET", status).reply().is(403);
    served.request_as("loader", "GET", status).reply().is(200);
    let file = [("name=\"f\"; filename=\"s.csv\"", "code\nb\n")];
    post_file(&served, "reader", "u_sites", &file).is(403);
    post_file(&served, "loader", "u_sites&sysparm_transform_after_load=true", &file).is(403);
    post_file(&served, "loader", "u_sites", &file).is(200);
    assert_eq!(folder.table("site", "code sys_created_by"), ["a|feed"]);
}

#[test]
fn pushes_that_wait_for_another_writer_are_refused_and_the_line_goes_on() {
    let folder = Folder::new();
    let served = folder.write("rowlift.yaml", format!("busy_timeout: 1s\n{PROJECT}")).serve();
    served.post(SITES, &json!({ "code": "before" })).is(201);
    let writer = folder.store();
    writer.run("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| served.post(SITES, &json!({ "code": "during" })).is(503).says("busy_timeout"));
        }
    });
    drop(writer);
    served.post(SITES, &json!({ "code": "after" })).is(201);
    assert_eq!(folder.table("site", "code"), ["after", "before"]);
}

#[test]
fn a_push_of_too_many_rows_is_refused_in_one_line() {
    let folder = project();
    let records = json!({ "records": vec![json!({ "a": 1 }); 100_001] });
    let reply = folder.serve().post(&format!("{SITES}/insertMultiple"), &records).is(400).says("100,000");
    let detail = reply.json()["error"]["detail"].as_str().unwrap().to_owned();
    assert!(detail.contains("; ") && !detail.contains('\n'), "{detail}");
}
