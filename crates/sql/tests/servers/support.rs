//! Scratch databases, and short ways to write and read them.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rowlift_model::{Among, Batch, Cell, Change, Mint, Reading, Result, Search, Target, Write};
use rowlift_sql::{Address, Database, Opening, SqlSource};

pub const POSTGRES: &str = "ROWLIFT_TEST_POSTGRES";
pub const MYSQL: &str = "ROWLIFT_TEST_MYSQL";

pub fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run the tests under `scripts/servers run`"))
}

pub fn address(url: &str) -> Address {
    Address::parse(url, Path::new("/")).unwrap()
}

pub fn opening() -> Opening {
    Opening { as_store: false, create: true, patience: Duration::from_secs(1), cancelled: Arc::default() }
}

pub fn open(url: &str) -> Database {
    Database::open(&address(url), &opening()).unwrap()
}

/// A new database on the server that the variable names, with these statements run in it.
pub fn scratch(server: &str, statements: &[&str]) -> (String, Database) {
    let (url, name) = (variable(server), format!("t{}", Mint::default().sys_id()));
    open(&url).run(format!("CREATE DATABASE {name}")).unwrap();
    let url = format!("{}/{name}", url.rsplit_once('/').unwrap().0);
    let database = open(&url);
    statements.iter().for_each(|statement| database.run(*statement).unwrap());
    (url, database)
}

/// Cells between `|`: `-` is absent and `~` is empty.
pub fn batch(rows: &[&str]) -> Batch {
    let mut batch = Batch::new(rows[0].split('|').count());
    batch.extend(rows.iter().flat_map(|row| row.split('|')).map(|text| match text {
        "-" => Cell::Absent,
        "~" => Cell::Empty,
        text => Cell::Text(text),
    }));
    batch
}

pub fn lines(batch: &Batch) -> Vec<String> {
    let line = |row| batch.row(row).map(|cell| cell.text().unwrap_or("~")).collect::<Vec<_>>().join("|");
    (0..batch.len()).map(line).collect()
}

/// The identities of what was written, and each refusal as `record: reason`.
pub fn apply(
    database: &Database,
    table: &str,
    write: Write,
    columns: &str,
    rows: &[&str],
) -> Result<(Vec<String>, Vec<String>)> {
    let table = database.describe(table)?;
    let columns: Vec<usize> = columns.split(' ').map(|name| table.column(name).unwrap()).collect();
    let applied = database.apply(&Change {
        table: &table,
        write,
        columns: &columns,
        records: &batch(rows),
        constants: &[],
    })?;
    let refused = applied.refused.iter().map(|refusal| format!("{}: {}", refusal.record, refusal.reason));
    Ok((lines(&applied.identities), refused.collect()))
}

pub fn found(database: &Database, table: &str, columns: &str, among: Among<'_>) -> Vec<String> {
    let (table, mut all) = (database.describe(table).unwrap(), Vec::new());
    let columns: Vec<usize> = columns.split(' ').map(|name| table.column(name).unwrap()).collect();
    let mut keep = |records: Batch| {
        all.extend(lines(&records));
        Ok(())
    };
    database.find(&Search { table: &table, columns: &columns, among }, &mut keep).unwrap();
    all.sort();
    all
}

pub fn dump(database: &Database, table: &str, columns: &str) -> Vec<String> {
    found(database, table, columns, Among::All)
}

pub fn query(text: &str) -> SqlSource {
    SqlSource { query: Some(text.into()), ..SqlSource::default() }
}

pub fn read(url: &str, config: &SqlSource, watermark: Option<&str>) -> Result<(Vec<String>, Reading)> {
    let mut all = Vec::new();
    let reading =
        rowlift_sql::source(&address(url), config, watermark, Arc::default())?.read(1000, &mut |rows| {
            all.extend(lines(&rows.cells));
            Ok(ControlFlow::Continue(()))
        })?;
    Ok((all, reading))
}

#[track_caller]
pub fn assert_holds(texts: &[String], parts: &[&str]) {
    let fits =
        texts.len() == parts.len() && texts.iter().zip(parts).all(|(text, part)| text.starts_with(part));
    assert!(fits, "{texts:#?} should start as {parts:#?}");
}

/// In `t (name, n)`, which has no key and a collation that minds no case.
pub fn assert_writes_match_exactly(database: &Database) {
    database.begin().unwrap();
    let rows = ["René|0", "Rene|0", "ab|0", "AB|0", "ab |0", "twin|0", "twin|0"];
    apply(database, "t", Write::Insert, "name n", &rows).unwrap();
    let table = rowlift_model::Table { identity: vec![0], ..database.describe("t").unwrap() };
    let refused = |write, columns: &[usize], rows: &[&str]| {
        let change = Change { table: &table, write, columns, records: &batch(rows), constants: &[] };
        database.apply(&change).unwrap().refused.into_iter().map(|refusal| refusal.reason).collect::<Vec<_>>()
    };
    assert_holds(&refused(Write::Update, &[0, 1], &["ab|1", "AB|2", "Rene|3"]), &[]);
    assert_holds(&refused(Write::Update, &[0, 1], &["twin|4"]), &["several records"]);
    assert_holds(&refused(Write::Delete, &[0], &["René", "ab", "twin"]), &["several records"]);
    assert_eq!(dump(database, "t", "name n"), ["AB|2", "Rene|3", "ab |0", "twin|0", "twin|0"]);
}
