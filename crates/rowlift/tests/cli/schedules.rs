//! Schedules, chains and retention.

use std::io::Write;
use std::process::Command;

use rowlift_project::{Project, Settings};

use crate::support::{Engine, Folder, Ran, dump, open, wait_until};

/// Each flow appends `NAME.csv` to the table `log`. They are given as a name and further settings.
fn project(top: &str, flows: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    rewrite(&folder, top, flows);
    folder
}

fn rewrite(folder: &Folder, top: &str, flows: &[(&str, &str)]) {
    let mut text = format!("{top}\ntables: {{ log: {{ columns: {{ flow: text, n: integer }} }} }}\nflows:\n");
    for (name, more) in flows {
        text +=
            &format!("  {name}: {{ source: {{ file: {name}.csv }}, maps: [{{ table: log }}], {more} }}\n");
        folder.write(&format!("{name}.csv"), format!("flow,n\n{name},1\n"));
    }
    folder.write("rowlift.yaml", text);
}

/// The three runs that follow a time.
fn runs(schedule: &str, after: &str) -> String {
    let text = format!("flows: {{ f: {{ source: {{ file: f.csv }}, schedule: {schedule} }} }}");
    let project = Project::parse(&text, "p.yaml".into(), &Settings::default()).unwrap();
    let schedule = project.config.flows["f"].schedule.as_ref().unwrap().read().unwrap();
    let times = std::iter::successors(after.parse().ok(), |&last| schedule.next(last, last));
    Vec::from_iter(times.skip(1).take(3).map(|time| time.strftime("%m-%d %H:%M").to_string())).join(", ")
}

#[test]
fn cron_fields_and_intervals_give_these_times() {
    let friday = "2027-01-01T10:10:00.5Z";
    assert_eq!(runs("10/30 10 * * *", friday), "01-01 10:40, 01-02 10:10, 01-02 10:40");
    assert_eq!(runs("0 10 15 * *", friday), "01-15 10:00, 02-15 10:00, 03-15 10:00");
    assert_eq!(runs("0 0 * * 7", friday), "01-03 00:00, 01-10 00:00, 01-17 00:00");
    assert_eq!(runs("0 0 * * 0", friday), runs("0 0 * * 7", friday));
    assert_eq!(runs("0 0 * * 6-7", friday), "01-02 00:00, 01-03 00:00, 01-09 00:00");
    assert_eq!(runs("{ every: 90m }", friday), "01-01 11:40, 01-01 13:10, 01-01 14:40");
    // The clocks skip 02:30 in March, and show it twice in October.
    let berlin = "{ cron: 30 2 * * *, timezone: Europe/Berlin }";
    assert_eq!(runs(berlin, "2027-03-27T00:00:00Z"), "03-27 01:30, 03-28 01:00, 03-29 00:30");
    assert_eq!(runs(berlin, "2027-10-30T00:00:00Z"), "10-30 00:30, 10-31 00:30, 11-01 01:30");
}

#[test]
fn check_prints_the_next_runs_and_refuses_what_could_never_run() {
    let folder =
        project("", &[("a", "schedule: { cron: 0 2 * * *, timezone: Asia/Tokyo }"), ("b", "schedule: now")]);
    folder.run("check").exits(0).says(&[
        "`a` (0 2 * * * Asia/Tokyo) next runs 2",
        "T02:00:00+09:00, ",
        "`serve` starts",
    ]);
    assert_eq!(folder.run("check --json").json()["schedules"][0]["next"].as_array().unwrap().len(), 3);
    let flows = [
        ("a", "after: c"),
        ("b", "after: a"),
        ("c", "after: b"),
        ("d", "after: nobody"),
        ("e", "schedule: 0 0 30 2 *"),
        ("f", "schedule: 0 0 0 * * *"),
        ("g", "schedule: { every: 0 }"),
        ("h", "schedule: { cron: 0 0 * * *, timezone: Mars }"),
        ("i", "after: i"),
    ];
    project("", &flows).run("check").exits(2).says(&[
        "cycle: a after c after b after a",
        "no flow `nobody`",
        "no day that exists",
        "`0 0 0 * * *` is not a schedule",
        "from 1s",
        "time zone `Mars`",
        "cycle: i after i",
        "9 problems",
    ]);
}

#[test]
fn run_follows_a_chain_as_far_as_each_flow_allows() {
    let flows = [
        ("grandchild", "after: clean"),
        ("first", ""),
        ("clean", "after: first"),
        ("lenient", "after: { flow: first, when: processed }"),
        ("sweep", "after: { flow: first, when: always }"),
    ];
    let folder = project("", &flows);
    let ran = |arguments: &str, status| {
        let sets = folder.run(&format!("run --json {arguments}")).exits(status).lines();
        let flows = folder.table("sys_import_set", "number table_name");
        let named = flows[flows.len() - sets.len()..].iter().map(|line| line.split_once('|').unwrap().1);
        Vec::from_iter(named).join(" ")
    };
    assert_eq!(ran("first", 0), "first clean grandchild lenient sweep");
    assert_eq!(ran("--all", 0), "first clean grandchild lenient sweep");
    assert_eq!(ran("grandchild clean", 0), "clean grandchild");
    assert_eq!(ran("first --alone", 0), "first");
    assert_eq!(ran("first --dry-run", 0), "first");
    folder.write("first.csv", "flow,n\nfirst,x\n");
    assert_eq!(ran("first", 3), "first lenient sweep");
    std::fs::remove_file(folder.path("first.csv")).unwrap();
    assert_eq!(ran("first", 1), "first sweep");
    folder
        .run("run first")
        .says(&["`clean`, which comes after `first`", "`grandchild`, which comes after `clean`"]);
}

#[test]
fn a_flow_never_overlaps_itself() {
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let folder = Folder::new();
        let store = engine.scratch(&folder);
        rewrite(&folder, &format!("store: '{store}'\nbusy_timeout: 1s"), &[("a", ""), ("b", "")]);
        let database = open(&store, true);
        let mut first = folder.command("run a --file - --input-format csv").spawn().unwrap();
        wait_until(|| dump(&database, "sys_import_set", "state") == ["loading"]);
        folder.run("run a").exits(1).says(&["the flow `a` is busy"]);
        folder.run("run b").exits(0);
        first.stdin.take().unwrap().write_all(b"flow\npiped\n").unwrap();
        Ran::of(first).exits(0);
        folder.run("run a").exits(0);
        assert_eq!(dump(&database, "log", "flow"), ["a", "b", "piped"]);
    }
}

#[test]
fn a_run_missed_during_downtime_happens_once_though_two_servers_see_it() {
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let folder = Folder::new();
        let store = engine.scratch(&folder);
        let (top, database) = (format!("store: '{store}'"), open(&store, true));
        rewrite(&folder, &top, &[("a", "schedule: 0 0 29 2 *"), ("b", "after: a")]);
        let servers = [folder.serve_with(""), folder.serve_with("")];
        let trigger = || dump(&database, "sys_trigger", "name schedule next_action").concat();
        let armed = trigger();
        assert!(armed.starts_with("a|0 0 29 2 *|2") && armed.ends_with("-02-29 00:00:00"), "{armed}");
        let miss = || database.run("UPDATE sys_trigger SET next_action = '2012-02-29 00:00:00'").unwrap();
        miss();
        wait_until(|| trigger() == armed);
        assert_eq!(servers.map(|served| served.stop()), [Some(0); 2]);
        assert_eq!(dump(&database, "log", "flow sys_created_by"), ["a|system", "b|system"]);
        assert_eq!(dump(&database, "sys_import_set", "table_name schedule_id.name"), ["a|a", "b|a"]);
        assert_ne!(dump(&database, "sys_trigger", "last_run"), [""]);

        // As if the server had died after the first flow's commit: only the rest of the chain is run.
        database.run("DELETE FROM sys_import_set WHERE table_name = 'b'").unwrap();
        miss();
        let served = folder.serve_with("");
        wait_until(|| trigger() == armed);
        assert_eq!(served.stop(), Some(0));
        assert_eq!(dump(&database, "log", "flow"), ["a", "b", "b"]);

        rewrite(&folder, &top, &[("a", "")]);
        assert_eq!(folder.serve_with("").stop(), Some(0));
        assert_eq!(trigger(), "a||");
    }
}

#[test]
fn serve_runs_intervals_and_now_and_applies_retention() {
    let folder =
        project("keep_staged: 0", &[("often", "schedule: { every: 1s }"), ("once", "schedule: now")]);
    folder.run("run once").exits(0);
    let _served = folder.serve_with("");
    let count = |flow: &str| folder.table("log", "flow").iter().filter(|name| *name == flow).count();
    wait_until(|| count("often") >= 3 && count("once") >= 2);
    assert_eq!(count("once"), 2);
    wait_until(|| !folder.store().set("1".parse().unwrap()).unwrap().staged);
}

#[test]
fn a_run_that_a_stop_or_a_kill_cuts_short_stays_due() {
    let folder = project("", &[("a", "schedule: 0 0 29 2 *")]);
    // Reading a pipe that nobody writes never ends.
    std::fs::remove_file(folder.path("a.csv")).unwrap();
    assert!(Command::new("mkfifo").arg(folder.path("a.csv")).status().unwrap().success());
    let is_loading =
        |set: &str| folder.table("sys_import_set", "number state").contains(&format!("{set}|loading"));
    let served = folder.serve_with("");
    folder.store().run("UPDATE sys_trigger SET next_action = '2012-02-29 00:00:00'").unwrap();
    wait_until(|| is_loading("ISET0000001"));
    drop(served);
    let served = folder.serve_with("");
    wait_until(|| is_loading("ISET0000002"));
    // The second signal ends the wait for the run.
    served.signal();
    wait_until(|| folder.read("serve.log").contains("stopping"));
    assert_eq!(served.stop(), Some(0));
    std::fs::remove_file(folder.path("a.csv")).unwrap();
    let _served = folder.write("a.csv", "flow\na\n").serve_with("");
    wait_until(|| folder.table("sys_trigger", "last_run") != [""]);
    assert_eq!(folder.table("sys_import_set", "state"), ["cancelled", "cancelled", "processed"]);
    assert_eq!(folder.table("log", "flow"), ["a"]);
}
