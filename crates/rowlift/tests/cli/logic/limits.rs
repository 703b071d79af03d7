use super::{people, place};
use crate::served::Ask;
use crate::support::wait_until;

#[test]
fn a_syntax_error_shows_in_check_at_its_line() {
    let folder = people(
        "",
        "scripts:\n  on_before: |\n    var fine = `${source.code}`;\n    if (fine {\n  on_after: { file: after.js }",
    );
    folder.write("after.js", "\n\nvar = 1;");
    folder.run("check").exits(2).says(&[&place(&folder, "if (fine"), "SyntaxError", "after.js:3:"]);
}

#[test]
fn a_script_past_a_limit_stops_the_run_with_nothing_written() {
    for (script, limit) in [
        ("while (true) { try { while (true); } catch (e) {} }", "10 seconds"),
        ("(function again() { return again() + 1; })();", "1 MiB of stack"),
        ("var all = []; for (;;) all.push(new ArrayBuffer(1 << 22));", "256 MiB"),
    ] {
        let folder =
            people("code\na\nb\n", &format!("scripts:\n  on_after: if (source.code == 'b') {{ {script} }}"));
        folder.run("run").exits(1).says(&[limit, "nothing written"]);
        assert!(folder.store().table("person").unwrap().is_none());
    }
}

#[test]
fn a_script_reaches_nothing_outside_the_projects_tables() {
    let folder = people("code\na\n", "");
    folder.run("run").exits(0);
    let names = "['require', 'std', 'os', 'fetch', 'process', 'XMLHttpRequest', 'Packages', 'host']";
    let ran = folder
        .write("look.js", format!("return {names}.filter(name => name in globalThis);"))
        .run("script look.js");
    assert_eq!(ran.exits(0).out, "[]\n");
    folder
        .write("look.js", "new GlideRecord('rowlift_chunk').query();")
        .run("script look.js")
        .exits(1)
        .says(&["not a table that can be queried"]);
    let change = "var set = new GlideRecord('sys_import_set'); set.query(); set.next(); set.state = 'loaded'; set.update();";
    folder.write("look.js", change).run("script look.js").exits(1).says(&["read-only"]);
}

#[test]
fn a_name_that_is_not_there_fails_its_row_by_that_name() {
    let folder = people(
        "code,name\na,x\nb,y\n",
        "script: |\n  if (source.code == 'a') target.name = source.nmae;\n  else target.nmae = 1;",
    );
    folder.run("run").exits(3).says(&[
        "the source has no column `nmae`",
        "did you mean `name`",
        "`nmae` is neither a field of `person`",
    ]);
}

#[test]
fn a_second_signal_ends_a_server_whose_script_heeds_nothing() {
    // The search takes days, and is one step to the engine.
    let script = "'a'.repeat(2e8).indexOf('a'.repeat(1e6) + 'b');";
    let folder = people("code\na\n", &format!("scripts:\n  on_before: |\n    {script}"));
    let served = folder.serve();
    served.request("POST", "/api/rowlift/flows/people/run").reply().is(202);
    // The long string shows that the script has begun.
    wait_until(|| served.resident_kib() > 200_000);
    served.signal();
    wait_until(|| folder.read("serve.log").contains("stopping"));
    assert_eq!(served.stop(), Some(0));
    assert!(folder.table("person", "code").is_empty());
}
