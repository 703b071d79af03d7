//! The commands on the example project: what they print, and their exit statuses.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::Folder;

const PEOPLE: &str = "number name department.name manager.number status";

#[test]
fn two_days_a_dry_run_and_an_undo() {
    let folder = Folder::example();
    folder.run("run").exits(0).says(&["ISET0000001 people: processed", "6 inserted", "3 in department"]);
    let first = folder.table("person", "*");
    folder.run("run --file people-day2.csv --dry-run").exits(3).says(&[
        "dry run",
        "department: \"Engineering\" → \"Support\"",
        "line 9: \"2025-02-30\"",
        "rowlift transform ISET0000002",
    ]);
    assert_eq!(folder.table("person", "*"), first);
    let ran = folder.run("transform 2 --json").exits(3);
    let counts = r#"{"set":"ISET0000002","state":"processed","rows":8,"inserted":1,"updated":2,"unchanged":4,"ignored":0,"held":0,"errors":1,"retired":0,"maps":["#;
    assert!(ran.out.starts_with(counts), "{}", ran.out);
    assert!(folder.table("person", PEOPLE).contains(&"00104|Person Four|Support|00107|employed".to_owned()));
    assert!(folder.table("person", "number sys_mod_count").contains(&"00104|1".to_owned()));
    folder
        .run("history person 00104")
        .exits(0)
        .says(&["ISET0000001 people, line 2: inserted", "salary: \"68500.00\" → \"70100.00\""]);
    folder.run("undo 1").exits(1).says(&["edited since", "nothing was changed"]);
    folder.run("undo ISET0000002").exits(0).says(&["2 records removed and 2 restored"]);
    assert_eq!(folder.table("person", "*"), first);
    folder.run("undo 2").exits(1).says(&["undone already"]);
    assert_eq!(folder.run("history person 00104 --json").lines()[1]["undone"], true);
    assert_eq!(std::fs::metadata(folder.path("rowlift.db")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_sets_record_is_kept_true() {
    let folder = Folder::example();
    folder
        .run("load --file people-day2.csv --name Tuesday --description late")
        .exits(0)
        .says(&["loaded; 8 rows"]);
    folder.run("edit 1 --active false").exits(0);
    folder.run("transform 1").exits(1).says(&["not active"]);
    folder.run("edit 1 --active true --name Wednesday").exits(0);
    let columns = "number state table_name name description data_source.name source_table row_count total_rows_processed total_rows_inserted total_rows_updated total_rows_ignored active";
    assert_eq!(
        folder.table("sys_import_set", columns),
        ["ISET0000001|loaded|people|Wednesday|late|people|person|8|0|0|0|0|true"]
    );
    folder.run("transform 1").exits(3);
    assert_eq!(
        folder.table("sys_import_set", columns),
        ["ISET0000001|processed|people|Wednesday|late|people|person|8|8|7|0|1|true"]
    );
    assert_eq!(
        folder.table("sys_audit", "oldvalue newvalue"),
        ["loaded|processing", "loading|loaded", "processing|processed", "|loading"]
    );
    assert_eq!(
        folder.table("sys_transform_history", "import_set.number state inserts errors"),
        ["ISET0000001|complete_with_errors|7|1"]
    );
    folder.run("transform 1").exits(1).says(&["only a loaded set"]);
    let listed = folder.run("sets --json").exits(0).json();
    assert!(listed["completed_on"].as_str() >= listed["started_on"].as_str() && listed["run_time"].is_u64());
    folder.run("show 7").exits(2).says(&["no import set ISET0000007"]);
}

#[test]
fn failed_rows_come_back_unaltered_once_corrected() {
    for name in ["failed.csv", "failed.xlsx"] {
        let folder = Folder::new();
        let project = |kind: &str| {
            format!(
                "tables: {{ t: {{ columns: {{ k: text, n: {kind}, note: text }} }} }}\nflows: {{ f: {{ source: {{ file: a.csv }}, maps: [{{ table: t, coalesce: k }}] }} }}"
            )
        };
        folder
            .write("rowlift.yaml", project("integer"))
            .write("a.csv", "k;n;note\n007;x;=1+1\n2;1;fine\n+3;y;\" 'a'\n@b \"\n");
        folder.run("run").exits(3);
        folder.run("show 1").exits(0).says(&["2 rows, column `n`", "line 2: \"x\"", "line 4: \"y\""]);
        folder.run(&format!("show 1 --failed {name}")).exits(0).says(&["2 failed rows"]);
        folder.write("rowlift.yaml", project("text")).run(&format!("run --file {name}")).exits(0);
        assert_eq!(folder.table("t", "k n note"), ["+3|y| 'a'\n@b ", "007|x|=1+1", "2|1|fine"]);
    }
}

#[test]
fn retention_keeps_the_record_the_failed_rows_and_history() {
    let folder = Folder::example();
    folder.run("run").exits(0);
    folder.run("run --file people-day2.csv").exits(3);
    folder.run("load").exits(0);
    assert_eq!(folder.run("clean --json").json(), json!({ "unstaged": 0, "rows": 0, "undo_expired": 0 }));
    assert_eq!(
        folder.run("clean --keep-staged 0 --json").json(),
        json!({ "unstaged": 3, "rows": 19, "undo_expired": 0 })
    );
    assert!(!folder.table("rowlift_chunk", "kind").contains(&"staged".to_owned()));
    folder.run("transform 3").exits(1).says(&["cancelled"]);
    folder
        .run("transform 2 --failed")
        .exits(3)
        .says(&["1 inserted, 2 updated, 4 unchanged, 1 failed", "line 9"]);
    folder.run("undo 2 --dry-run").exits(0).says(&["can be undone"]);
    folder.run("clean --keep-undo 0").exits(0);
    folder.run("undo 2").exits(1).says(&["keep_undo"]);
    folder.run("show 2").exits(0).says(&["2025-02-30", "Support"]);
    assert_eq!(folder.run("history person 00104 --json").lines().len(), 2);
}

#[test]
fn delete_after_processing_drops_the_staged_rows() {
    let folder = Folder::example();
    folder
        .write("rowlift.yaml", folder.read("rowlift.yaml") + "    delete_after_processing: true\n")
        .run("run")
        .exits(0);
    assert!(!folder.table("rowlift_chunk", "kind").contains(&"staged".to_owned()));
    folder.run("undo 1").exits(0);
}

#[test]
fn absent_waits_for_a_complete_read() {
    let folder = Folder::example();
    folder
        .write(
            "rowlift.yaml",
            folder.read("rowlift.yaml") + "        absent: delete\n        max_absent: 1\n",
        )
        .run("run")
        .exits(0);
    let people = folder.read("people.csv");
    folder.write("less.csv", &people[..people.find("00106").unwrap()]);
    folder.run("run --file less.csv").exits(0).says(&["without --complete"]);
    folder.run("load --file less.csv --complete --test").exits(0);
    assert_eq!(folder.run("transform 3 --json").json()["retired"], 0);
    assert_eq!(folder.run("run --file less.csv --complete --json").json()["retired"], 1);
}

#[test]
fn a_spelling_is_settled_by_the_column_and_remembered() {
    let folder = Folder::new();
    folder.write("rowlift.yaml", "tables: { t: { columns: { k: text, day: date } } }\nflows: { f: { source: { file: a.csv }, maps: [{ table: t, coalesce: k }] } }");
    folder.write("a.csv", "k,day\n1,03/04/2024\n").run("run").exits(1).says(&["column `day`", "format:"]);
    folder.write("a.csv", "k,day\n1,03/04/2024\n2,25/04/2024\n").run("run").exits(0);
    folder.write("a.csv", "k,day\n3,05/06/2024\n").run("run").exits(0);
    folder.write("a.csv", "k,day\n4,04/25/2024\n").run("run").exits(1).says(&["column `day`"]);
    assert_eq!(folder.table("t", "k day"), ["1|2024-04-03", "2|2024-04-25", "3|2024-06-05"]);
}

#[test]
fn choices_and_lists_follow_missing() {
    let folder = Folder::new();
    let project = |missing: &str| {
        format!(
            "tables: {{ tag: {{ columns: {{ name: text }} }}, t: {{ columns: {{ k: text, state: {{ choices: {{ in_use: In Use }} }}, tags: {{ type: list, table: tag }} }} }} }}\n\
             flows: {{ f: {{ source: {{ file: a.csv }}, maps: [{{ table: t, coalesce: k, missing: {missing} }}] }} }}"
        )
    };
    let run = |missing, csv| folder.write("rowlift.yaml", project(missing)).write("a.csv", csv).run("run");
    run("create", "k,state,tags\n1,in use,\"a, b\"\n2,Lost,b\n3,LOST,\n")
        .exits(0)
        .says(&["2 in tag", "1 in sys_choice"]);
    run("reject", "k,state,tags\n1,lost,\"a,b\"\n2,Sold,b\n3,Lost,c\n").exits(3).says(&[
        "1 updated",
        "2 failed",
        "`in_use`, `Lost`",
    ]);
    run("keep", "k,state,tags\n1,Sold,\"a,c\"\n").exits(0).says(&["1 unchanged", "kept its value"]);
    run("ignore", "k,state,tags\n2,Sold,\"c,b\"\n").exits(0).says(&["stored empty", "left out of the list"]);
    assert_eq!(folder.table("t", "k state"), ["1|Lost", "2|", "3|Lost"]);
    (1..=4).rev().for_each(|set| _ = folder.run(&format!("undo {set}")).exits(0));
    assert!(folder.table("sys_choice", "value").is_empty() && folder.table("tag", "name").is_empty());
}

#[test]
fn preview_shows_rows_as_staged_and_leaves_no_store() {
    let folder = Folder::new();
    folder.write("a.csv", "tag;cost\nA1;1,5\nA2;\nA3;\u{1b}[2J\n");
    assert_eq!(
        folder.run("preview a.csv --format jsonl --limit 2").exits(0).lines(),
        [json!({"tag": "A1", "cost": "1,5"}), json!({"tag": "A2", "cost": null})]
    );
    assert!(!folder.run("preview a.csv").exits(0).says(&["semicolon", "All 3 rows"]).out.contains('\u{1b}'));
    folder.run("sets").exits(0).says(&["no import sets"]);
    assert!(!folder.path("rowlift.db").exists());
}

#[test]
fn a_newer_store_is_refused() {
    let folder = Folder::example();
    folder.store().run("UPDATE rowlift_memory SET value = '99' WHERE name = 'format'").unwrap();
    folder.run("run").exits(1).says(&["format 99", "upgrade"]);
}
