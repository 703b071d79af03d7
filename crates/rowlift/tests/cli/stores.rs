//! Stores that released versions wrote must open whole, and so must a backup.

use crate::support::{Folder, Ran, open};

/// The key under which the fixtures' secrets are sealed.
const KEY: &str = "0000000000000000000000000000000000000000000000000000000000000001";

fn restored(project: &str, dump: &str) -> Folder {
    let folder = Folder::example();
    folder.write("rowlift.yaml", project);
    let database = open(&folder.path("rowlift.db").display().to_string(), false);
    for statement in dump.split_terminator(";\n") {
        database.run(statement).unwrap();
    }
    folder
}

/// It ran the example's two days, tried an `import`, and was given a secret and a user.
#[test]
fn a_store_of_version_0_1_opens_whole() {
    let folder =
        restored(include_str!("../stores/0.1.0/rowlift.yaml"), include_str!("../stores/0.1.0/store.sql"));
    folder.run("show 2").exits(0).says(&["1 inserted, 2 updated", "line 9: \"2025-02-30\""]);
    folder.run("history person 00104").exits(0).says(&["ISET0000001", "ISET0000002"]);
    folder.run("query u_people sys_import_state=error").exits(0).says(&["2025-02-30"]);
    folder.run("user list").exits(0).says(&["reader"]);
    folder.run("transform 2 --failed").exits(3);
    folder.run("transform 3").exits(0);
    assert_eq!(folder.table("asset", "tag price"), ["A1|5", "A2|6"]);
    folder.run("undo 2").exits(0);
    assert_eq!(folder.run("run --json").exits(0).json()["unchanged"], 6);
    // The secret is the name of the file that this makes.
    let mut import = folder.command("import people.csv --into copy --to ${secret:vendor}");
    Ran::of(import.env("ROWLIFT_KEY", KEY).spawn().unwrap()).exits(0);
    assert!(folder.path("not-a-real-secret").exists());
}

/// It ran `purchasing` and then `agents`, which linked one row, held another and failed an item.
#[test]
fn a_store_of_version_0_2_opens_whole() {
    let folder =
        restored(include_str!("../stores/0.2.0/rowlift.yaml"), include_str!("../stores/0.2.0/store.sql"));
    folder.run("show 2").exits(0).says(&["key 501: matched by score", "\"big\" (disks[1])"]);
    folder.write("bought.csv", "serial,owner\nSN-1001,stores\n");
    folder.run("run purchasing").exits(0).says(&["which ranks higher"]);
    folder.run("review link 502").exits(0);
    folder.write("agents.jsonl", r#"{"id":501,"name":"app1","serial":"SN-3003","owner":"web team"}"#);
    folder.run("run agents").exits(0);
    assert_eq!(
        folder.table("computer", "name serial owner"),
        ["app1|SN-3003|web team", "db2|SN-2002|data team"]
    );
    (2..=5).rev().for_each(|set| _ = folder.run(&format!("undo {set}")).exits(0));
    assert_eq!(folder.table("computer", "name serial owner"), ["db2|SN-1002|stores", "web7|SN-1001|stores"]);
}

#[test]
fn a_backup_taken_as_the_manual_says_can_undo_and_run_on() {
    let folder = Folder::example();
    folder.run("run").exits(0);
    let before = folder.table("person", "*");
    folder.run("run --file people-day2.csv").exits(3);
    let restored = Folder::example();
    folder.store().run(format!("VACUUM INTO '{}'", restored.path("rowlift.db").display())).unwrap();
    restored.run("undo 2").exits(0);
    assert_eq!(restored.table("person", "*"), before);
    assert_eq!(restored.run("run --json").exits(0).json()["set"], "ISET0000003");
}
