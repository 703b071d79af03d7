use rowlift_model::Write::{Delete, Insert, Update};
use rowlift_model::{ErrorKind, Kind, Target};

use crate::support::*;

#[test]
fn the_catalog_is_read() {
    let (_, database) = scratch(
        MYSQL,
        &[
            "CREATE TABLE site (id int AUTO_INCREMENT PRIMARY KEY)",
            "CREATE TABLE person (code varchar(4) NOT NULL UNIQUE, big bigint unsigned, flag tinyint(1) DEFAULT 1, \
             mood enum('ok', 'it''s, bad'), site int, seen timestamp(3) NULL ON UPDATE current_timestamp(3), \
             twice int AS (site * 2), FOREIGN KEY (site) REFERENCES site (id))",
        ],
    );
    let table = database.describe("Person").unwrap();
    let [code, big, flag, mood, site, seen, twice] = &table.columns[..] else { panic!("{table:?}") };
    assert_eq!((table.name.as_str(), &table.identity[..], code.max_length), ("person", &[0][..], Some(4)));
    assert_eq!(
        (big.range, big.has_default, flag.kind, flag.has_default),
        (Some((0, u64::MAX.into())), false, Kind::Boolean, true)
    );
    assert_eq!(
        (mood.choices[1].value.as_str(), site.reference.as_ref().unwrap().table.as_str()),
        ("it's, bad", "site")
    );
    assert!(seen.stamped && !seen.zoneless && twice.generated);
    assert_eq!(database.referrers("site", 1).unwrap()[0].table, "person");
    assert!(!database.has_transactional_ddl());
}

#[test]
fn values_come_back_as_they_went() {
    let create = "CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, n decimal(38, 10), f float, flag tinyint(1), bits bit(9), \
                  d date, z timestamp(6) NULL, b blob, s text CHARACTER SET utf8mb4, level int DEFAULT 3)";
    let (_, database) = scratch(MYSQL, &[create]);
    let columns = "id n f flag bits d z b s level";
    let full = "1234567890123456789012345678.0123456789|1.2345678|2|257|0000-00-00|2024-03-01 13:45:00.000001|AP8=|\\'?😀|4";
    let plain = "0.5000000000|0.1|true|0|2024-02-29|2024-03-01 00:00:00||7|5";
    let rows = [
        format!("-|{full}"),
        format!("-|{plain}"),
        "0|~|~|~|~|~|~|~|~|-".into(),
        format!("18446744073709551000|{full}"),
    ];
    database.begin().unwrap();
    let (ids, refused) =
        apply(&database, "t", Insert, columns, &rows.each_ref().map(String::as_str)).unwrap();
    assert_eq!((ids, refused), (["1", "2", "0", "18446744073709551000"].map(String::from).into(), vec![]));
    let expected = [
        "0|~|~|~|~|~|~|~|~|3".into(),
        format!("18446744073709551000|{full}"),
        format!("1|{full}"),
        format!("2|{plain}"),
    ];
    assert_eq!(dump(&database, "t", columns), expected);
    let swap = [format!("1|{plain}"), format!("2|{full}")];
    assert!(
        apply(&database, "t", Update, columns, &swap.each_ref().map(String::as_str)).unwrap().1.is_empty()
    );
    apply(&database, "t", Delete, "id", &["0", "18446744073709551000"]).unwrap();
    assert_eq!(dump(&database, "t", columns), swap);
}

#[test]
fn nothing_is_cut_and_a_refused_record_fails_alone() {
    let (url, _) = scratch(
        MYSQL,
        &[
            "CREATE TABLE t (id uuid DEFAULT uuid() PRIMARY KEY, name varchar(3) CHARACTER SET latin1 UNIQUE, pay decimal(4, 2) CHECK (pay > 0), b binary(2))",
            "CREATE TRIGGER guard BEFORE INSERT ON t FOR EACH ROW IF NEW.name = 'no' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not that'; END IF",
        ],
    );
    let database = open(&format!("{url}?sql_mode="));
    database.begin().unwrap();
    let rows = ["a|1|~", "a|1|~", "long|1|~", "😀|1|~", "b|0|~", "no|1|~", "c|1|AA==", "d|1|AAA="];
    let (ids, refused) = apply(&database, "t", Insert, "name pay b", &rows).unwrap();
    assert_holds(
        &refused,
        &[
            "1: Duplicate entry for key",
            "2: Data too long",
            "3: Incorrect string value for",
            "4: CONSTRAINT",
            "5: not that",
            "6: Column 'b' takes exactly 2",
        ],
    );
    database.commit().unwrap();
    let mut expected = [format!("{}|a", ids[0]), format!("{}|d", ids[1])];
    expected.sort();
    assert_eq!(dump(&database, "t", "id name"), expected);
}

#[test]
fn a_table_that_cannot_roll_back_is_refused() {
    let (_, database) = scratch(MYSQL, &["CREATE TABLE t (id int PRIMARY KEY) ENGINE = MyISAM"]);
    database.begin().unwrap();
    assert_eq!(apply(&database, "t", Insert, "id", &["1"]).unwrap_err().kind, ErrorKind::Stopped);
    assert_eq!(database.count("t").unwrap(), 0);
}

#[test]
fn a_source_keeps_what_only_mysql_can_hold() {
    let (url, _) = scratch(
        MYSQL,
        &[
            "CREATE TABLE t (a bigint unsigned, b tinyint(1), c time, d datetime, e timestamp(6) NULL, f float, g set('x', 'y'), h year)",
            "SET time_zone = '+02:00'",
            "INSERT INTO t VALUES (18446744073709551615, 2, '-838:59:59', '0000-00-00', '2024-03-01 12:00:00.5', 0.1, 'x,y', 2024)",
        ],
    );
    let (rows, _) = read(&url, &query("SELECT * FROM t"), None).unwrap();
    assert_eq!(
        rows,
        ["18446744073709551615|2|-838:59:59|0000-00-00 00:00:00|2024-03-01 10:00:00.5Z|0.1|x,y|2024"]
    );
}

#[test]
fn a_text_identity_is_matched_exactly() {
    for set in ["utf8mb4", "latin1"] {
        let create = format!("CREATE TABLE t (name varchar(9) CHARACTER SET {set}, n int, KEY (name))");
        assert_writes_match_exactly(&scratch(MYSQL, &[&create]).1);
    }
}

#[test]
fn a_time_default_is_a_stamp_only_beside_an_update_trigger() {
    let create = "CREATE TABLE t (made datetime DEFAULT CURRENT_TIMESTAMP)";
    let (_, database) = scratch(MYSQL, &[create]);
    assert!(!database.describe("t").unwrap().columns[0].stamped);
    database.run("CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW SET @seen = 1").unwrap();
    assert!(database.describe("t").unwrap().columns[0].stamped);
}

#[test]
fn a_view_is_not_taken_for_a_missing_table() {
    let (_, database) = scratch(MYSQL, &["CREATE VIEW v AS SELECT 1 AS a"]);
    let error = database.table("v").unwrap_err();
    assert!(error.kind == ErrorKind::Usage && error.message.contains("is a view"), "{error:?}");
}
