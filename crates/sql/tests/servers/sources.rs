//! One suite for every source. It only selects, so any account on any server can run it.

use std::ops::ControlFlow;
use std::sync::Arc;

use rowlift_model::Cell;
use rowlift_sql::SqlSource;

use crate::support::*;

/// How a database spells what the suite selects.
struct Spelling {
    /// Of a SELECT with no table.
    from: &'static str,
    decimal: &'static str,
    bytes: &'static str,
    /// With `@` for the text.
    time: &'static str,
}

const STANDARD: Spelling = Spelling {
    from: "",
    decimal: "CAST(1234567890123456789012345678.0123456789 AS DECIMAL(38, 10))",
    bytes: "x'00ff'",
    time: "TIMESTAMP '@'",
};

fn suite(url: &str, spelling: &Spelling) {
    let Spelling { from, decimal, bytes, time } = spelling;
    let text = format!(
        "SELECT {decimal} AS \"id\", {bytes} AS \"id\", 'é''?' AS \"Unit Cost\", NULL AS \"order\"{from}"
    );
    let (rows, reading) = read(url, &query(&text), None).unwrap();
    assert_eq!(rows, ["1234567890123456789012345678.0123456789|AP8=|é'?|~"]);
    assert_eq!(reading.layout.columns, ["id", "id_2", "Unit Cost", "order"]);
    assert!(reading.layout.has_header && reading.watermark.is_none());

    let rows_of = |stamps: &[String]| {
        let selects =
            stamps.iter().zip(1..).map(|(stamp, id)| format!("SELECT {id} AS id, {stamp} AS stamp{from}"));
        SqlSource {
            since: Some("STAMP".into()),
            ..query(&(selects.collect::<Vec<_>>().join(" UNION ALL ") + " -- the end"))
        }
    };
    let ids = |config: &SqlSource, watermark| {
        let (rows, reading) = read(url, config, watermark).unwrap();
        (
            rows.iter().map(|row| &row[..1]).collect::<String>(),
            reading.watermark.unwrap(),
            reading.notices.len(),
        )
    };
    // Long before, a late commit, a tie, one in the future and one with no stamp.
    let times =
        ["2024-03-01 09:00:00", "2024-03-01 09:59:58", "2024-03-01 10:00:00.25", "2099-01-01 00:00:00"];
    let stamps: Vec<String> =
        times.iter().map(|text| time.replace('@', text)).chain(["NULL".into()]).collect();
    let (timed, mark) = (rows_of(&stamps), "2024-03-01 10:00:00.25");
    assert_eq!(ids(&timed, None), ("12345".into(), mark.into(), 2));
    assert_eq!(ids(&timed, Some(mark)), ("2345".into(), mark.into(), 2));
    assert_eq!(ids(&SqlSource { look_back: Some("0".into()), ..timed.clone() }, Some(mark)).0, "345");
    let numbered =
        SqlSource { look_back: Some("1".into()), ..rows_of(&["8", "9", "10", "100"].map(String::from)) };
    assert_eq!(ids(&numbered, Some("10")), ("234".into(), "100".into(), 0));
    assert_eq!(ids(&numbered, Some("500")), ("".into(), "500".into(), 0));
    let misspelt = read(url, &SqlSource { since: Some("stamps".into()), ..timed.clone() }, None).unwrap_err();
    assert!(misspelt.to_string().to_lowercase().contains("did you mean `stamp`"), "{misspelt}");

    let mut batches = Vec::new();
    let mut source = rowlift_sql::source(&address(url), &timed, None, Arc::default()).unwrap();
    let reading = source.read(2, &mut |rows| {
        assert!(matches!(rows.cells.get(0, 0), Cell::Number(_)));
        batches.push(rows.lines);
        Ok(if batches.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    assert_eq!((batches, reading.unwrap().watermark), (vec![vec![1, 2], vec![3, 4]], None));

    let missing =
        read(url, &SqlSource { table: Some("rowlift_nothing".into()), ..SqlSource::default() }, None)
            .unwrap_err();
    assert!(
        missing.message.to_lowercase().contains("rowlift_nothing") || missing.message.contains("ORA-00942"),
        "{missing}"
    );
}

/// What needs a table of our own.
fn table_suite(url: &str) {
    let database = open(url);
    database.run("CREATE TABLE badge (id integer, note varchar(9), day date)").unwrap();
    database.run("INSERT INTO badge VALUES (1, '', '2024-01-01'), (2, NULL, '2024-03-01')").unwrap();
    let badges = SqlSource { table: Some("badge".into()), since: Some("day".into()), ..SqlSource::default() };
    assert_eq!(read(url, &badges, None).unwrap().0, ["1||2024-01-01", "2|~|2024-03-01"]);
    assert_eq!(read(url, &badges, Some("2024-03-01")).unwrap().0, ["2|~|2024-03-01"]);
    for writing in [
        "DELETE FROM badge",
        "DELETE FROM badge RETURNING id",
        "SELECT 1; DELETE FROM badge",
        "DROP TABLE badge",
    ] {
        read(url, &query(writing), None).unwrap_err();
    }
    assert_eq!(database.count("badge").unwrap(), 2);
}

#[test]
fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("app.db").display());
    table_suite(&url);
    suite(&url, &Spelling { decimal: "'1234567890123456789012345678.0123456789'", time: "'@'", ..STANDARD });
}

#[test]
fn postgres() {
    let (url, _) = scratch(POSTGRES, &[]);
    table_suite(&url);
    suite(&url, &Spelling { bytes: "'\\x00ff'::bytea", ..STANDARD });
}

#[test]
fn mysql() {
    let (url, _) = scratch(MYSQL, &[]);
    table_suite(&url);
    suite(&url, &STANDARD);
}

#[test]
#[ignore = "needs a SQL Server: set ROWLIFT_TEST_SQLSERVER to its URL"]
fn sql_server() {
    suite(
        &variable("ROWLIFT_TEST_SQLSERVER"),
        &Spelling { bytes: "0x00ff", time: "CAST('@' AS datetime2)", ..STANDARD },
    );
}

#[test]
#[ignore = "needs an Oracle database: set ROWLIFT_TEST_ORACLE to its URL"]
fn oracle() {
    suite(
        &variable("ROWLIFT_TEST_ORACLE"),
        &Spelling { from: " FROM dual", bytes: "hextoraw('00ff')", ..STANDARD },
    );
}
