//! What is judged before any partition commits, and the flows that are not split.

use rowlift_model::{ChunkKind, Scope, SetNumber, Store};

use crate::support::{Folder, dump, open};

const TABLES: &str = "tables: { team: { columns: { name: text } }, \
    t: { columns: { k: text, n: integer, day: date, note: text, team: { table: team } } } }";

/// `flow` is what follows `source` and `partitions`.
fn project(flow: &str) -> Folder {
    let folder = Folder::new();
    let rows: String = (0..40).map(|n| format!("k{n},{n},2024-03-04,t{}\n", n % 3)).collect();
    let flows = format!("flows:\n  f: {{ source: {{ file: in.csv }}, partitions: 4, {flow} }}");
    folder
        .write("rowlift.yaml", format!("{TABLES}\n{flows}"))
        .write("in.csv", format!("k,n,day,team\n{rows}"));
    folder
}

fn records(folder: &Folder) -> u64 {
    let store = folder.store();
    store.table("t").unwrap().map_or(0, |_| store.count("t").unwrap())
}

#[test]
fn max_errors_is_judged_before_any_partition_commits() {
    let folder = project("max_errors: 2, maps: [{ table: t, coalesce: k, fields: { k: k, n: n } }]");
    let good = folder.read("in.csv");
    folder.write("in.csv", format!("{good}a,x,,\nb,x,,\nc,x,,\n"));
    folder.run("run").exits(1).says(&["3 of 43 rows failed", "nothing was written"]);
    assert_eq!(records(&folder), 0);
    let report = folder.write("in.csv", format!("{good}a,x,,\n")).run("run --json").exits(3).json();
    assert_eq!((report["partitions"].as_array().unwrap().len(), records(&folder)), (4, 40));
    assert_eq!(folder.run("transform 2 --failed --json").exits(3).json()["errors"], 1);
}

#[test]
fn absent_is_judged_before_any_partition_commits() {
    let folder = project("maps: [{ table: t, coalesce: k, fields: { k: k, n: n }, absent: delete }]");
    folder.run("run").exits(0);
    folder
        .write("in.csv", "k,n\nk1,100\nnew,1\n")
        .run("run")
        .exits(1)
        .says(&["would retire 39", "nothing was written"]);
    assert!(records(&folder) == 40 && folder.table("t", "k n").contains(&"k1|1".into()));
}

#[test]
fn a_script_that_stops_the_run_leaves_nothing() {
    let folder = project(
        "maps: [{ table: t, coalesce: k, fields: { k: k }, scripts: { on_before: \"error = source.k == 'k33';\" } }]",
    );
    folder.run("run").exits(1).says(&["the script set `error`; nothing was written"]);
    assert_eq!(records(&folder), 0);
}

#[test]
fn a_script_that_reads_its_table_under_a_made_up_name_is_found_out_in_time() {
    let count =
        "var all = new GlideRecord('T'.toLowerCase()); all.query(); answer = 'of ' + all.getRowCount();";
    let folder = project(&format!(
        "maps: [{{ table: t, coalesce: k, fields: {{ k: k, note: {{ script: \"{count}\" }} }} }}]"
    ));
    folder.run("run").exits(0).says(&["not split into partitions", "a script read `t`"]);
    assert!(folder.table("t", "k note").contains(&"k39|of 39".into()));
}

#[test]
fn check_says_why_a_flow_is_not_split_and_it_runs_whole() {
    let map = |more: &str| format!("maps: [{{ table: t, coalesce: k, {more} }}]");
    for (flow, reason) in [
        (map("fields: { k: { script: answer = source.k } }"), "a key or `where` that only a script"),
        (map("fields: { k: k, team: { script: answer = source.team, missing: create } }"), "decide `team`"),
        (map("fields: { k: k }, scripts: { on_start: var seen = 0; }"), "run once for all rows"),
        (
            "maps: [{ table: team, coalesce: name, fields: { name: team } }, { table: t, coalesce: k, fields: { k: k, team: team } }]".into(),
            "uses `team`, which another of its maps writes",
        ),
        (format!("scripts: {{ post: 'cancel = false' }}, {}", map("fields: { k: k }")), "`post` script may stop"),
        (
            map("fields: { k: k, n: { script: 'var count = (count || 0) + 1; answer = count' } }"),
            "may carry `count` from one row to the next",
        ),
        ("maps: [{ table: t, fields: { k: k }, identity: { source_key: k, properties: { k: { weight: 100 } } } }]".into(), "has `identity`"),
    ] {
        let folder = project(&flow);
        folder.run("check").exits(0).says(&["rowlift.yaml:3:", "cannot be split", reason]);
        let ran = folder.run("run --json").exits(0).says(&["not split into partitions", reason]);
        assert!(ran.json()["partitions"].is_null() && records(&folder) == 40);
    }
}

#[test]
fn only_scripts_that_forget_each_row_are_split() {
    const CLASS: &str = "var Names = Class.create(); Names.prototype = { initialize: function () { this.all = []; }, \
        add: function (name) { this.all.push(name); return this.all.length; } };";
    // The shared script, the row's, and the name that stands in the way.
    let cases = [
        ("", "var sum = 0, k = source.k; for (var i = 0; i < k.length; i++) sum += i; answer = sum", None),
        ("", "(function (row) { var x; if (row.k) x = 1; else x = 2; answer = x; })(source)", None),
        ("", "let x; if (source.k) x = `a${source.n / 2}}`; answer = x + 'x++' // y++", None),
        ("", "parts = source.k.split(/['(]/)\nparts.sort()\nanswer = parts.map(it => it + 1)[0]", None),
        (CLASS, "answer = new Names().add(source.k)", None),
        ("var KINDS = { a: 1 }; function kind(k) { return KINDS[k]; }", "answer = kind(source.k)", None),
        ("", "var last; if (source.n) last = source.n; answer = last", Some("last")),
        ("", "if (source.n)\n  last = source.n\nanswer = last", Some("last")),
        ("", "answer = before; var before = source.k", Some("before")),
        ("", "if (typeof seen == 'undefined') { seen = {}; } answer = seen[source.k]", Some("seen")),
        ("", "switch (source.n) { case '1': x = 1; break; default: answer = x }", Some("x")),
        ("", "answer = old(); var k = source.k; function old() { return k }", Some("k")),
        ("", "answer = `${source.k ? `a` : ++n}`", Some("n")),
        ("", "answer = map.rows = (map.rows || 0) + 1", Some("map")),
        ("", "this.rows = (this.rows || 0) + 1", Some("this")),
        ("let n = 0; const next = () => ++n;", "answer = next()", Some("n")),
        (
            "var next = (function () { var n = 0; return function () { return ++n; }; })();",
            "answer = next()",
            Some("n"),
        ),
        ("var keys = [];", "var mine = keys; answer = mine.push(source.k)", Some("mine")),
        ("var K = /k/g;", "answer = K.test(source.k)", Some("K")),
        (&format!("{CLASS} var names = new Names();"), "answer = names.add(source.k)", Some("names")),
        (
            "",
            "var o = {}, d = new GlideDate(); o[source.k] = 1; d.setValue(source.day); answer = Object.keys(o)[0]",
            None,
        ),
        (
            "",
            "(function run(source, map, target) { target.n = 1; target.setValue('day', '') })(source, map, target)",
            None,
        ),
        ("", "var g = global; g.n = (g.n || 0) + 1", Some("global")),
        ("", "answer = (0, eval)('n = 1')", Some("eval")),
        ("", r"answer = \u0065val('n = 1')", Some("\\")),
        ("", "answer = (() => 1).constructor('return ++n')()", Some("constructor")),
        ("", "answer = isNaN['const' + 'ructor']('return ++n')()", Some("isNaN")),
        ("", "function next() { return this.n = (this.n || 0) + 1 } answer = next()", Some("this")),
        ("", "function old() { return this.last } answer = old(); last = source.k", Some("last")),
        ("", "var m = Math; answer = m.n = (m.n || 0) + 1", Some("m")),
        ("", "var m = {}; m = m.a || Math; answer = ++m.n", Some("m")),
        ("", "var o = { m: Math }; answer = o.m.n++", Some("o")),
        ("", "answer = (Math).n++", Some("Math")),
        ("", "[Math.n] = [source.k]", Some("Math")),
        ("", "var f = ''.trim; answer = f.n ||= source.k", Some("f")),
        ("", "answer = Array.prototype.push(1)", Some("prototype")),
        ("", "answer = [].__proto__.push(1)", Some("__proto__")),
        ("", "answer = [].push.call(Math, 1)", Some("call")),
        ("", "Object.assign(Math, { last: source.k })", Some("Object")),
        ("", "with (Math) answer = PI", Some("with")),
        ("", "var run = map; run.setValue('last', source.k)", Some("run")),
        ("", "status_message += 'x'; answer = status_message", Some("status_message")),
        ("var G = this;", "answer = G.last", Some("this")),
        ("var output = [];", "answer = output.push(1)", Some("output")),
        ("var keys = [];", "answer = (keys || []).push(1)", Some("keys")),
        ("function bump(target) { return target.n++ }", "answer = bump(bump)", Some("target")),
        ("function next(n = ++count) { return n }", "answer = next()", Some("n")),
        ("var K = new RegExp('k', 'g');", "answer = K.test(source.k)", Some("K")),
        ("var gr = new GlideRecord('team');", "if (source.n) gr.get(source.n); answer = gr.name", Some("gr")),
    ];
    let folder =
        project("maps: [{ table: t, coalesce: k, fields: { k: k, note: { script: { file: row.js } } } }]");
    folder.write("rowlift.yaml", folder.read("rowlift.yaml") + "\nscripts: [shared.js]");
    for (shared, row, carried) in cases {
        let said = folder.write("shared.js", shared).write("row.js", row).run("check").exits(0).err;
        let named = said.split_once("cannot be split").map(|(_, why)| why.split('`').nth(1).unwrap());
        assert_eq!(named, carried, "{row}: {said}");
    }
}

#[test]
fn a_write_or_a_stop_is_seen_within_a_script_include() {
    for (shared, reason) in [
        ("function f(record) { record.update (); }", "write records themselves"),
        ("function f() { cancel = true; }", "`post` script may stop"),
    ] {
        let folder = project(
            "scripts: { post: f() }, maps: [{ table: t, coalesce: k, scripts: { on_after: f(target) } }]",
        );
        folder.write("rowlift.yaml", folder.read("rowlift.yaml") + "\nscripts: [shared.js]");
        folder.write("shared.js", shared).run("check").exits(0).says(&["cannot be split", reason]);
    }
}

#[test]
fn of_two_keys_with_one_primary_key_the_first_wins() {
    let folder = Folder::new();
    let target = || open(&folder.path("app.db").display().to_string(), false);
    target().run("CREATE TABLE t (id text NOT NULL PRIMARY KEY, site text)").unwrap();
    let flow = "source: { file: in.csv }, partitions: 4, maps: [{ connection: app, table: t, coalesce: [id, site] }]";
    let rows: String = (0..20).map(|n| format!("{n},first\n{n},second\n")).collect();
    folder.write("in.csv", format!("id,site\n{rows}"));
    folder.write(
        "rowlift.yaml",
        format!("connections: {{ app: {{ sqlite: {{ path: app.db }} }} }}\nflows: {{ f: {{ {flow} }} }}"),
    );
    folder.run("run").exits(3);
    assert_eq!(dump(&target(), "t", "site"), ["first"; 20]);
}

#[test]
fn the_time_of_a_set_includes_its_partitions() {
    let wait = "var end = Date.now() + 25; while (Date.now() < end); answer = 'x'";
    let folder = project(&format!(
        "maps: [{{ table: t, coalesce: k, fields: {{ k: k, note: {{ script: \"{wait}\" }} }} }}]"
    ));
    assert!(folder.run("run --json").exits(0).json()["partitions"].is_array());
    assert!(folder.store().set(SetNumber(1)).unwrap().run_time >= 40 * 25);
}

#[test]
fn a_set_is_undone_in_whatever_order_its_partitions_journaled() {
    let folder = project("maps: [{ table: t, coalesce: k, fields: { k: k } }]");
    folder.run("run").exits(0);
    // As if each had put its history before any had put its fingerprints.
    let store = folder.store();
    let prints = store.list(ChunkKind::Undo, Scope::Set(SetNumber(1))).unwrap();
    assert_eq!(prints.len(), 4);
    for chunk in prints.iter().rev() {
        store.put(chunk, &store.get(chunk.id).unwrap()).and_then(|_| store.remove(chunk.id)).unwrap();
    }
    folder.run("undo 1").exits(0);
    assert_eq!(records(&folder), 0);
}

#[test]
fn wrong_settings_are_named() {
    let folder = Folder::new();
    let flows = "flows: { f: { source: { file: in.csv }, partitions: 0, site: 'a b' } }";
    folder.write("rowlift.yaml", flows).run("check").exits(2).says(&[
        "from 1 to 64",
        "`a b` cannot be",
        "without `cluster`",
    ]);
    folder.write("rowlift.yaml", "cluster: { temporal: 'http://localhost', heartbeat_timeout: 1s }");
    folder.run("sets").exits(2).says(&["not a host and port", "postgres://", "from 2s to 1h"]);
    let monthly = "\nflows: { f: { source: { file: in.csv }, schedule: { cron: '0 3 L * *' } } }";
    folder
        .write("rowlift.yaml", folder.read("rowlift.yaml") + monthly)
        .run("sets")
        .exits(2)
        .says(&["no L, W"]);
}

#[cfg(not(feature = "cluster"))]
#[test]
fn a_build_without_the_cluster_says_how_to_get_one() {
    let folder = Folder::new();
    folder.write("rowlift.yaml", "cluster: { temporal: 'localhost:1' }\nstore: postgres://localhost:1/x");
    for command in ["check", "run", "worker", "serve"] {
        folder.run(command).exits(2).says(&["cannot work in a cluster", "--features cluster"]);
    }
}
