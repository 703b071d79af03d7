//! SQL must answer as evaluation does, and through the indexes.

use std::time::Duration;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use rowlift_model::{
    Among, Batch, Cell, Change, Column, Declaration, ErrorKind, Found, Kind, Reference, Search, Table,
    Target, Write, compare,
};
use rowlift_query::{Aggregation, Binder, Caller, Function, Groups, Page, Query, Selection};

use super::compile::Compiler;
use crate::{Address, Database, Opening};

const TEXTS: &[&str] = &[
    "a", "A", "b", "ab ", " a", "Åsa", "åSA", "ΟΔΟΣ", "οδος", "50%", "a_b", "a\\b", "it's", "Maße", "z", "",
];
const WHOLE: &[&str] = &["0", "-3", "9", "10", "9007199254740993"];
const DECIMALS: &[&str] =
    &["0", "-0.5", "-10", "9", "9.50", "9.5", "10", "0.1", "12345678901234567890.000000001"];
const DATES: &[&str] = &["2024-03-31", "2024-03-30", "2023-12-31", "2024-01-31", "1969-12-31", "9999-12-30"];
const TIMES: &[&str] = &[
    "2024-03-30 23:30:00",
    "2024-03-31 00:00:00",
    "2024-03-31 21:59:59.9996",
    "2023-12-31 23:00:00",
    "2024-02-29 12:00:00",
];
const COLUMNS: [(&str, Kind, &[&str]); 10] = [
    ("name", Kind::Text, TEXTS),
    ("note", Kind::Text, TEXTS),
    ("qty", Kind::Integer, WHOLE),
    ("cost", Kind::Decimal, DECIMALS),
    ("ratio", Kind::Float, &["0.1", "-2.5", "9", "0.30000000000000004"]),
    ("active", Kind::Boolean, &["true", "false"]),
    ("due", Kind::Date, DATES),
    ("seen", Kind::DateTime, TIMES),
    ("tags", Kind::List, &["[]", "[\"a\"]", "[\"ab\",\"z\"]"]),
    ("boss", Kind::Reference, &["01", "02", "07", "gone"]),
];

fn open(address: &Address, as_store: bool) -> Database {
    let opening =
        Opening { as_store, create: true, patience: Duration::from_secs(5), cancelled: Default::default() };
    Database::open(address, &opening).unwrap()
}

/// MySQL cannot be a store, so its plain table is told what Rowlift's own would know.
fn item(database: &Database) -> Table {
    let mut table = database.describe("item").unwrap();
    (table.columns[0].kind, table.columns[9].kind, table.columns[10].kind) =
        (Kind::Reference, Kind::List, Kind::Reference);
    table.columns[10].reference = Some(Reference { table: "item".into(), column: "sys_id".into() });
    table
}

fn filled(address: &Address, as_store: bool) -> Database {
    let database = open(address, as_store);
    let mut columns: Vec<Column> = COLUMNS.iter().map(|&(name, kind, _)| Column::new(name, kind)).collect();
    if as_store {
        database
            .declare(&Declaration { name: "item".into(), display: Some("name".into()), columns })
            .unwrap();
    } else {
        columns.insert(0, Column::new("sys_id", Kind::Text));
        database
            .create_plain(&Declaration { name: "item".into(), display: None, columns }, &["sys_id".into()])
            .unwrap();
        database.run("ALTER TABLE item MODIFY sys_id VARCHAR(32) COLLATE utf8mb4_nopad_bin, MODIFY boss VARCHAR(32) COLLATE utf8mb4_nopad_bin").unwrap();
    }
    let (table, mut records) = (database.describe("item").unwrap(), Batch::new(11));
    for row in 0..60_u8 {
        records.push(Cell::Text(&format!("{row:02}")));
        let pick = |column: u8, values: &[&'static str]| {
            values.get(xxhash_rust::xxh3::xxh3_64(&[row, column]) as usize % (values.len() + 1)).copied()
        };
        records.extend(COLUMNS.iter().zip(0..).map(|((.., values), column)| pick(column, values).into()));
    }
    let columns: Vec<usize> = (0..11).collect();
    let change =
        Change { table: &table, write: Write::Insert, columns: &columns, records: &records, constants: &[] };
    assert_eq!(database.transaction(|| database.apply(&change)).unwrap().refused, []);
    for key in [&["name".to_owned()][..], &["qty".into(), "note".into()]] {
        database.index(&table, key).unwrap();
    }
    database
}

fn sqlite() -> (tempfile::TempDir, Database) {
    let folder = tempfile::tempdir().unwrap();
    let database = filled(&Address::sqlite("store.db".as_ref(), folder.path()), true);
    (folder, database)
}

fn server(variable: &str, as_store: bool) -> Database {
    let url = std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set; run the tests with scripts/test"));
    let (address, name) =
        (|url: &str| Address::parse(url, "".as_ref()).unwrap(), format!("query{}", std::process::id()));
    open(&address(&url), false).run(format!("CREATE DATABASE {name}")).unwrap();
    let (base, options) = url.split_at(url.find('?').unwrap_or(url.len()));
    filled(&address(&format!("{}/{name}{options}", base.rsplit_once('/').unwrap().0)), as_store)
}

fn caller() -> Caller {
    Caller {
        zone: TimeZone::get("Europe/Berlin").unwrap(),
        ..Caller::at("2024-03-31T10:00:00Z".parse().unwrap())
    }
}

fn bind(database: &Database, text: &str) -> Selection {
    let (schemas, query) = (|name: &str| database.describe(name), Query::parse(text).unwrap());
    Binder::new(schemas("item").unwrap(), &schemas, &caller()).select(&query).unwrap()
}

fn count(
    database: &Database,
    selection: &Selection,
    time_limit: Option<Duration>,
) -> rowlift_model::Result<u64> {
    let mut count = 0;
    database.aggregate(selection, &Aggregation::default(), time_limit, &mut |groups| {
        count = groups.get(0, 0).as_str().parse().unwrap();
        Ok(())
    })?;
    Ok(count)
}

fn condition() -> impl Strategy<Value = String> {
    let orders = ["=", "!=", "<", "<=", ">", ">=", "IN", "NOT IN"];
    let fields = ["SAMEAS", "NSAMEAS", "GT_FIELD", "LT_OR_EQUALS_FIELD"];
    let (texts, numbers, dates) = (
        ["name", "note", "boss.name", "boss", "tags"],
        ["qty", "cost", "ratio", "boss.boss.cost"],
        ["due", "seen", "boss.seen"],
    );
    let pair = |names: &[&'static str], operators: &[&'static str], values: &[&'static str]| {
        (select(names.to_vec()), select(operators.to_vec()), select(values.to_vec()))
            .prop_map(|(a, b, c)| format!("{a}{b}{c}"))
    };
    prop_oneof![
        pair(&texts, &orders, &[TEXTS, &["01", "a,z"]].concat()),
        pair(
            &texts,
            &["LIKE", "NOT LIKE", "STARTSWITH", "ENDSWITH"],
            &["", "A", "%", "_", "\\", "å", "Σ", "b "]
        ),
        pair(&numbers, &orders, &[WHOLE, DECIMALS].concat()),
        pair(&dates, &orders, &[DATES, TIMES, &["javascript:gs.endOfToday()"]].concat()),
        pair(&["active", "boss.active"], &["=", "!="], &["true", "false"]),
        pair(&[&texts[..], &numbers, &dates].concat(), &["ISEMPTY", "ISNOTEMPTY"], &[""]),
        pair(&texts, &fields, &texts),
        pair(&numbers, &fields, &numbers),
        pair(&dates, &fields, &["due", "seen", "due@day", "seen@week", "boss.seen@quarter", "due@year"]),
        pair(
            &dates,
            &["MORETHAN", "LESSTHAN"],
            &["due@day@before@1", "seen@month@after@1", "seen@month@before@2"]
        ),
        pair(&dates, &["ON", "NOTON"], &["Today", "This year", "2023-12-31"]),
        pair(
            &dates,
            &["DATEPARTx@javascript:gs.datePart"],
            &[
                "('hour','1','LE')",
                "('dayofweek','sunday','EE')",
                "('week','13','GE')",
                "('month','mar','LT')",
                "('quarter','4','EE')",
                "('year','2024','EE')"
            ]
        ),
    ]
}

fn query() -> impl Strategy<Value = String> {
    let subquery = select(vec![
        "RLQUERYitem.boss,>=2^#^ENDRLQUERY",
        "RLQUERYitem.boss,=0^#^ENDRLQUERY",
        "JOINitem.name=item.note!#",
        "JOINitem.qty=item.cost!#",
        "qty=9^note=a",
        "",
    ]);
    let order = "(\\^ORDERBY(DESC)?(name|cost|ratio|seen|active|boss|boss\\.qty|tags)){0,2}";
    let terms = prop::collection::vec((select(vec!["^", "^OR", "^NQ"]), condition()), 0..4);
    (terms, prop::option::weighted(0.2, (subquery, condition())), order).prop_map(
        |(terms, subquery, order)| {
            let subquery = subquery
                .filter(|(text, _)| !text.is_empty())
                .map(|(text, inner)| format!("^{}", text.replace('#', &inner)));
            terms
                .iter()
                .map(|(joint, term)| format!("{joint}{term}"))
                .chain(subquery)
                .chain([order])
                .collect()
        },
    )
}

/// As text, since only SQL knows which cells are numbers.
fn collect(table: &Table, read: impl FnOnce(Found<'_>)) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    read(&mut |batch| {
        let text = |(cell, column): (Cell, &Column)| compare::value(column.kind, cell.as_str()).into_owned();
        rows.extend((0..batch.len()).map(|row| batch.row(row).zip(&table.columns).map(text).collect()));
        Ok(())
    });
    rows
}

fn agrees_with_evaluation(database: &Database) {
    let (table, caller) = (item(database), caller());
    let mut all = Batch::new(table.columns.len());
    let search = Search { table: &table, columns: &table.every_column(), among: Among::All };
    database
        .find(&search, &mut |batch| {
            (0..batch.len()).for_each(|row| all.extend(batch.row(row)));
            Ok(())
        })
        .unwrap();
    let (schemas, records) = (|_: &str| Ok(table.clone()), |_: &Table, found: Found<'_>| found(all.clone()));
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 400,
        max_shrink_iters: 100,
        ..Default::default()
    };
    let by = prop::sample::subsequence(vec!["name", "cost", "active", "boss.due"], 0..3);
    let result = TestRunner::new(config).run(
        &(query(), prop::option::of(0..30_u64), 0..3_u64, by),
        |(text, limit, offset, by)| {
            let mut binder = Binder::new(table.clone(), &schemas, &caller);
            let selection =
                Selection { limit, offset, ..binder.select(&Query::parse(&text).unwrap()).unwrap() };
            let evaluated = collect(&table, |found| {
                let mut page = Page::new(&selection, &records).unwrap();
                page.push(&all, found).unwrap();
                page.finish(found).unwrap();
            });
            prop_assert_eq!(
                collect(&table, |found| database
                    .select(&selection, Some(Duration::from_secs(600)), found)
                    .unwrap()),
                evaluated
            );

            use Function::*;
            let figures = [
                (Sum, "cost"),
                (Sum, "ratio"),
                (Average, "qty"),
                (Least, "cost"),
                (Greatest, "note"),
                (Greatest, "seen"),
                (Count, "note"),
            ];
            let aggregation = Aggregation {
                group_by: by.iter().map(|name| binder.field(name).unwrap()).collect(),
                figures: figures.map(|(function, name)| (function, binder.field(name).unwrap())).into(),
            };
            let (columns, mut groups) =
                (aggregation.table().unwrap(), Groups::new(&selection, &aggregation, &records).unwrap());
            groups.push(&all);
            prop_assert_eq!(
                collect(&columns, |found| database.aggregate(&selection, &aggregation, None, found).unwrap()),
                collect(&columns, |found| found(groups.finish()).unwrap())
            );
            Ok(())
        },
    );
    result.unwrap();
}

#[test]
fn sqlite_agrees_with_evaluation() {
    agrees_with_evaluation(&sqlite().1);
}

#[test]
fn postgres_agrees_with_evaluation() {
    agrees_with_evaluation(&server("ROWLIFT_TEST_POSTGRES", true));
}

#[test]
fn mysql_agrees_with_evaluation() {
    agrees_with_evaluation(&server("ROWLIFT_TEST_MYSQL", false));
}

#[test]
fn keys_and_cursors_go_through_indexes() {
    let (_folder, database) = sqlite();
    for text in [
        "sys_id=07",
        "name=Åsa",
        "name=a^ORname=b^active=true",
        "note=a^qty=9",
        "sys_id>30^ORDERBYsys_id",
        "",
    ] {
        let selection = Selection { limit: Some(100), ..bind(&database, text) };
        let mut compiler = Compiler::new(&database, &selection);
        let explain = format!("EXPLAIN QUERY PLAN {}", compiler.select(&selection).unwrap());
        let plan = database.rows(&compiler.statement(&explain), &[Kind::Text; 4]).unwrap();
        for step in (0..plan.len()).map(|row| plan.get(row, 3).as_str()) {
            assert!(!step.contains("TEMP B-TREE") || text.contains('='), "{text}: {step}");
            assert!(!step.starts_with("SCAN") || step.ends_with("_odd") || text.is_empty(), "{text}: {step}");
        }
    }
}

#[test]
fn the_largest_queries_run() {
    let (_folder, database) = sqlite();
    let list: Vec<String> = (0..rowlift_query::limits::LIST_ITEMS).map(|item| item.to_string()).collect();
    assert_eq!(count(&database, &bind(&database, &format!("nameIN{}", list.join(","))), None), Ok(0));
    let many = "sys_id!=07^".repeat(rowlift_query::limits::CONDITIONS);
    assert_eq!(count(&database, &bind(&database, &many), None), Ok(59));
}

#[test]
fn a_query_that_is_out_of_time_stops_and_the_next_one_runs() {
    let (_folder, database) = sqlite();
    let selection = bind(&database, &"sys_id!=07^".repeat(100));
    assert_eq!(count(&database, &selection, Some(Duration::ZERO)).unwrap_err().kind, ErrorKind::Stopped);
    assert_eq!(count(&database, &selection, None), Ok(59));
}
