use rowlift_model::Write::Insert;
use rowlift_model::{Among, Change, Search, Target};
use rowlift_sql::{Address, Database};

use crate::support::*;

fn file(statements: &[&str]) -> (tempfile::TempDir, Database) {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(&Address::Sqlite(folder.path().join("t.db")), &opening()).unwrap();
    statements.iter().for_each(|statement| database.run(*statement).unwrap());
    (folder, database)
}

#[test]
fn any_value_in_any_column_is_written_back_as_it_was() {
    let (_folder, database) = file(&[
        "CREATE TABLE t (a TEXT, b BOOLEAN, c BLOB, d, e INT, f REAL, g DECIMAL, h JSON, i DATE, j UUID)",
        "INSERT INTO t SELECT v, v, v, v, v, v, v, v, v, v FROM (SELECT column1 AS v FROM (VALUES (x'00ff'), (x''), \
         ('true'), ('AP8='), ('inf'), ('12'), (1234), (1), (1.0), (0.1), (1e20), (9e999), (NULL), (''), \
         (CAST(x'e9' AS TEXT)), (char(0) || 'blob:00')))",
    ]);
    let (table, columns, mut all) = (database.describe("t").unwrap(), Vec::from_iter(0..10), Vec::new());
    let mut keep = |records| {
        all.push(records);
        Ok(())
    };
    database.find(&Search { table: &table, columns: &columns, among: Among::All }, &mut keep).unwrap();
    let change = Change { table: &table, write: Insert, columns: &columns, records: &all[0], constants: &[] };
    assert!(database.apply(&change).unwrap().refused.is_empty());
    for name in table.names(&columns) {
        let differing = format!(
            "CREATE TABLE lost_{name} AS SELECT quote(x.{name}) AS v FROM t x JOIN t y ON y.rowid = x.rowid + {} \
             WHERE x.{name} IS NOT y.{name} OR typeof(x.{name}) <> typeof(y.{name})",
            all[0].len()
        );
        database.run(differing).unwrap();
        assert_holds(&dump(&database, &format!("lost_{name}"), "v"), &[]);
    }
}

#[test]
fn a_time_default_is_a_stamp_only_beside_an_update_trigger() {
    let create = "CREATE TABLE t (made DATETIME DEFAULT CURRENT_TIMESTAMP)";
    let (_folder, database) =
        file(&[create, "CREATE TRIGGER new AFTER INSERT ON t BEGIN UPDATE t SET made = 1; END"]);
    assert!(!database.describe("t").unwrap().columns[0].stamped);
    database.run("CREATE TRIGGER touch AFTER UPDATE ON t BEGIN SELECT 1; END").unwrap();
    assert!(database.describe("t").unwrap().columns[0].stamped);
}

#[test]
fn numbers_are_stored_as_their_columns_mean_them() {
    let (_folder, database) = file(&[
        "CREATE TABLE site (id INTEGER PRIMARY KEY, code TEXT UNIQUE)",
        "INSERT INTO site VALUES (1, '1')",
        "CREATE TABLE t (site REFERENCES site, code REFERENCES site (code), pay MONEY, j JSON, held AS (quote(site) || quote(code)))",
    ]);
    let (_, refused) =
        apply(&database, "t", Insert, "site code pay j", &["1|1|1.10|~", "1|1|~|1.10"]).unwrap();
    assert_holds(&refused, &["1: SQLite would alter this value in `j`, whose type JSON keeps a number but"]);
    assert_eq!(dump(&database, "t", "held pay"), ["1'1'|1.1"]);
}

#[test]
fn a_view_is_not_taken_for_a_missing_table() {
    let (_folder, database) =
        file(&["CREATE VIEW v AS SELECT 1 AS a", "CREATE VIRTUAL TABLE f USING fts5(a)"]);
    let error = database.table("v").unwrap_err();
    assert!(
        error.kind == rowlift_model::ErrorKind::Usage && error.message.contains("is a view"),
        "{error:?}"
    );
    assert!(database.table("f").unwrap_err().message.contains("is a virtual table"));
}

#[test]
fn a_generated_id_passes_those_that_later_records_bring() {
    let (_folder, database) =
        file(&["CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL)"]);
    let insert = |rows: &[&str]| apply(&database, "t", Insert, "id name", rows).unwrap().0;
    assert_eq!(insert(&["-|a", "-|~", "1|b", "-|c", "2|d"]), ["3", "1", "4", "2"]);
    database.run("DELETE FROM t").unwrap();
    assert_eq!(insert(&["-|a", "1|b"]), ["5", "1"]);
}

#[test]
fn an_insert_gives_each_identity_as_it_was_stored() {
    let log = "CREATE TRIGGER log AFTER INSERT ON t BEGIN INSERT INTO other VALUES (NULL), (NULL); END";
    for (table, more, expected) in [
        ("t (k INTEGER PRIMARY KEY, v)", None, ["7", "8"]),
        ("t (k INTEGER PRIMARY KEY, v)", Some(log), ["7", "8"]),
        ("t (k INT PRIMARY KEY DEFAULT 3, v)", None, ["7", "3"]),
        ("t (k INT DEFAULT 3, v TEXT, PRIMARY KEY (v, k))", None, ["a|7", "b|3"]),
        ("t (k INT PRIMARY KEY DEFAULT 3, v) WITHOUT ROWID", None, ["7", "3"]),
        ("t (k, v)", Some("INSERT INTO t VALUES (0, 0)"), ["2", "3"]),
    ] {
        let (_folder, database) =
            file(&["CREATE TABLE other (id INTEGER PRIMARY KEY)", &format!("CREATE TABLE {table}")]);
        more.into_iter().for_each(|statement| database.run(statement).unwrap());
        assert_eq!(apply(&database, "t", Insert, "k v", &["07|a", "-|b"]).unwrap().0, expected, "{table}");
    }
}
