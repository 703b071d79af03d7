//! The project file: its problems, properties and environments, and tables that change with it.

use crate::support::{Folder, dump, open};

#[test]
fn all_problems_come_in_one_pass_with_their_lines() {
    let folder = Folder::new();
    folder.write(
        "rowlift.yaml",
        "tables:
  address:
    columns: { number: text, street: txet }
  person:
    columns:
      email: { type: text, requird: true }
      address: { type: reference, table: address }
      team: { type: reference, table: taem }
flows:
  people:
    source:
      file: { path: '${dir}/a.csv', header_row: first }
    max_errors: some
    maps:
      - table: person
        coalesce: [address.number]
        fields:
          emial: mail
          address.number: { from: no, missing: create }
          address.street: street
      - { table: persn }
",
    );
    let checked = folder.run("check --json").exits(2).says(&[
        "rowlift.yaml:3:30: `txet` is not known here\nhelp: did you mean `text`?",
        "did you mean `required`?",
        "did you mean `email`?",
        "did you mean `person`?",
        "`address.street` is not",
        "differ in `missing`",
    ]);
    let lines: Vec<_> = checked.json()["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| problem["line"].as_u64().unwrap())
        .collect();
    assert_eq!(lines, [3, 6, 8, 12, 12, 13, 16, 18, 20, 21]);
    folder.run("run").exits(2).says(&["10 problems"]);
    assert!(!folder.path("rowlift.db").exists());
}

#[test]
fn broken_yaml_and_repeated_keys_have_lines() {
    let folder = Folder::new();
    folder
        .write("rowlift.yaml", "tables:\n  a: { columns: { x: text }\nflows: {}\n")
        .run("check")
        .exits(2)
        .says(&["rowlift.yaml:3:", "not valid YAML"]);
    folder
        .write("rowlift.yaml", "timezone: UTC\ntimezone: Mars\n")
        .run("check")
        .exits(2)
        .says(&["rowlift.yaml:2:1", "line 1"]);
}

#[test]
fn environments_and_flags_lie_over_properties() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("etc")).unwrap();
    folder.write(
        "etc/p.yaml",
        "properties: { file: a }\nenvironments: { test: { store: test.db, properties: { file: b } } }\n\
         tables: { t: { columns: { k: text } } }\nflows: { f: { source: { file: '${file}.csv' }, maps: [{ table: t }] } }",
    );
    ["a", "b", "c"]
        .iter()
        .for_each(|name| _ = folder.write(&format!("etc/{name}.csv"), format!("k\n{name}\n")));
    ["", "--env test", "--env test --set file=c"]
        .iter()
        .for_each(|flags| _ = folder.run(&format!("run --project etc/p.yaml {flags}")).exits(0));
    let keys = |store| dump(&open(&folder.path(store).display().to_string(), true), "t", "k");
    assert_eq!(
        (keys("etc/rowlift.db"), keys("etc/test.db")),
        (vec!["a".into()], vec!["b".into(), "c".into()])
    );
    folder.run("run --project etc/p.yaml --env tset").exits(2).says(&["did you mean `test`"]);
}

#[test]
fn a_lacking_column_stops_the_run_and_the_set_can_be_transformed_later() {
    let folder = Folder::example();
    let project = folder.read("rowlift.yaml");
    folder.write("rowlift.yaml", project.replace("number: Employee no", "number: Employe no"));
    folder.run("run").exits(1).says(&["no column `Employe no`", "did you mean `Employee no`"]);
    folder
        .write("rowlift.yaml", project.replace("number: Employee no", "number: EMPLOYEE_NO"))
        .run("transform 1")
        .exits(0);
}

#[test]
fn tables_grow_but_never_shrink() {
    let folder = Folder::new();
    let run = |columns: &str, csv| {
        let project = format!(
            "tables: {{ t: {{ columns: {{ {columns} }} }} }}\nflows: {{ f: {{ source: {{ file: a.csv }}, maps: [{{ table: t, coalesce: k }}] }} }}"
        );
        folder.write("rowlift.yaml", project).write("a.csv", csv).run("run")
    };
    run("k: integer, n: integer, old: text", "k,n,old\n007,5,x\n").exits(0);
    run("k: integer, n: decimal, new: date", "k,n,new,old\n7,5.0,2024-03-01,y\n8,1.25,,\n")
        .exits(0)
        .says(&["1 inserted, 1 updated"]);
    run("k: integer, n: integer", "k,n\n9,1\n").exits(2).says(&["cannot become integer"]);
    assert_eq!(folder.table("t", "k n old new"), ["7|5|x|2024-03-01", "8|1.25||"]);
}

#[test]
fn a_flow_without_maps_only_stages() {
    let folder = Folder::new();
    folder
        .write("rowlift.yaml", "flows: { a: { source: { file: a.csv } }, b: { source: { file: a.csv } } }")
        .write("a.csv", "k\n1\n");
    folder.run("run").exits(2).says(&["several flows"]);
    let sets = folder.run("run --all --json").exits(0).lines();
    assert_eq!(
        sets.iter().map(|set| set["state"].as_str().unwrap()).collect::<Vec<_>>(),
        ["loaded", "loaded"]
    );
}

#[test]
fn a_busy_timeout_may_be_forever() {
    let folder = Folder::example();
    folder.write("rowlift.yaml", folder.read("rowlift.yaml") + "busy_timeout: forever\n");
    folder.run("run").exits(0);
    let source = "{ sql: { connection: own, table: person, query_timeout: 100d } }";
    let project =
        format!("connections: {{ own: {{ sqlite: rowlift.db }} }}\nflows: {{ a: {{ source: {source} }} }}");
    folder.write("rowlift.yaml", project).run("load a").exits(0).says(&["6 rows"]);
}
