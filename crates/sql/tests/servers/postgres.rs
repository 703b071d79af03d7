use rowlift_model::Write::{Delete, Insert, Update};
use rowlift_model::{Among, Column, Declaration, ErrorKind, Kind, Probe, SetNumber, Target};
use rowlift_sql::{Database, Opening};

use crate::support::*;

#[test]
fn the_catalog_is_read() {
    let (_, database) = scratch(
        POSTGRES,
        &[
            "CREATE SCHEMA hr",
            "CREATE TYPE mood AS ENUM ('ok', 'it''s bad')",
            "CREATE DOMAIN code AS varchar(4) NOT NULL",
            "CREATE TABLE hr.site (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)",
            "CREATE TABLE person (code code, part smallint NOT NULL, mood mood, pay numeric(8, 2), site int REFERENCES hr.site, \
             tags text[], seen timestamp(3) DEFAULT now(), twice int GENERATED ALWAYS AS (part * 2) STORED, UNIQUE (part, code)) \
             PARTITION BY HASH (part)",
            "CREATE TABLE person_0 PARTITION OF person FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
            "INSERT INTO person (code, part) SELECT n, 1 FROM generate_series(1, 9000) n",
        ],
    );
    let table = database.describe("Person").unwrap();
    let [code, part, mood, pay, site, tags, seen, twice] = &table.columns[..] else { panic!("{table:?}") };
    assert_eq!((table.name.as_str(), &table.identity[..]), ("person", &[1, 0][..]));
    assert!((4000..20_000).contains(&table.records), "{}", table.records);
    assert_eq!((code.max_length, code.required, part.range), (Some(4), true, Some((-32768, 32767))));
    assert_eq!((mood.choices[1].value.as_str(), pay.precision, pay.scale), ("it's bad", Some(8), Some(2)));
    assert_eq!((site.reference.as_ref().unwrap().table.as_str(), tags.kind), ("hr.site", Kind::Other));
    assert!(!seen.stamped && seen.zoneless && seen.scale == Some(3) && twice.generated);
    assert_eq!(
        database.referrers("hr.site", 1).unwrap().iter().map(|by| &by.table).collect::<Vec<_>>(),
        ["person"]
    );
}

#[test]
fn values_come_back_as_they_went_by_every_way_of_writing() {
    let (url, database) = scratch(
        POSTGRES,
        &[
            "CREATE TYPE mood AS ENUM ('ok')",
            "CREATE TABLE t (id serial PRIMARY KEY, n numeric, f real, d date, z timestamptz, l timestamp, u uuid, b bytea, \
             j jsonb, m mood, c char(4), s text, a int[], i inet)",
        ],
    );
    drop(database);
    let database = open(&format!("{url}?timezone=Asia/Tokyo&datestyle=German"));
    let columns = "n f d z l u b j m c s";
    let rows = [
        "-12345678901234567890.000100|0.1|0001-01-01|1999-12-31 23:59:59.000001|2024-03-01 13:45:00|6f9619ff-8b86-d011-b42d-00c04fc964ff|AP8=|[1]|ok|ab|\\N\t\"{,}'é",
        "0.00005|~|2024-02-29|~|~|~||~|~|~|NULL",
        "10000|~|~|~|~|~|~|~|~|~|",
        "NaN|-Infinity|infinity|0044-03-15 12:00:00 BC|10000-01-01 00:00:00|~|~|~|~|~|~",
    ];
    let numbered =
        |first: usize| rows.iter().zip(first..).map(|(row, id)| format!("{id}|{row}")).collect::<Vec<_>>();
    database.begin().unwrap();
    assert_eq!(
        apply(&database, "t", Insert, columns, &rows).unwrap(),
        (["1", "2", "3", "4"].map(String::from).into(), vec![])
    );
    assert_eq!(dump(&database, "t", &format!("id {columns}")), numbered(1));
    let with_others = rows.map(|row| format!("{row}|{{1,NULL}}|10.0.0.1"));
    apply(&database, "t", Insert, &format!("{columns} a i"), &with_others.each_ref().map(String::as_str))
        .unwrap();
    assert_eq!(
        dump(&database, "t", &format!("id {columns} a i"))[4..],
        numbered(5).iter().map(|row| format!("{row}|{{1,NULL}}|10.0.0.1")).collect::<Vec<_>>()
    );
    let updates = [format!("2|{}", rows[0]), format!("1|{}", ["-"; 11].join("|"))];
    apply(&database, "t", Update, &format!("id {columns}"), &updates.each_ref().map(String::as_str)).unwrap();
    assert_eq!(
        dump(&database, "t", &format!("id {columns}"))[..2],
        [1, 2].map(|id| format!("{id}|{}", rows[0]))
    );
}

#[test]
fn a_refused_record_fails_alone() {
    let (_, database) = scratch(
        POSTGRES,
        &[
            "CREATE TABLE t (id int PRIMARY KEY, name varchar(5) DEFAULT 'none', boss int REFERENCES t DEFERRABLE INITIALLY DEFERRED)",
            "CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
             IF NEW.name = 'skip' OR TG_OP = 'DELETE' THEN RETURN NULL; END IF; \
             IF NEW.name = 'no' THEN RAISE 'not that' USING ERRCODE = 'XY123'; END IF; RETURN NEW; END $$",
            "CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION guard()",
        ],
    );
    database.begin().unwrap();
    let rows = ["1|a|~", "1|b|~", "2|skip|~", "3|no|~", "4|c|99", "5|toolong|~", "6|-|1"];
    let (ids, refused) = apply(&database, "t", Insert, "id name boss", &rows).unwrap();
    assert_eq!(ids, ["1", "6"]);
    assert_holds(
        &refused,
        &[
            "1: duplicate key",
            "2: a trigger skipped",
            "3: not that",
            "4: insert or update",
            "5: value too long",
        ],
    );
    assert_holds(
        &apply(&database, "t", Update, "id name", &["1|skip", "6|-"]).unwrap().1,
        &["0: a trigger skipped"],
    );
    assert_holds(&apply(&database, "t", Delete, "id", &["6", "77"]).unwrap().1, &["0: a trigger skipped"]);
    database.commit().unwrap();
    assert_eq!(dump(&database, "t", "id name"), ["1|a", "6|none"]);
}

#[test]
fn a_sequence_passes_explicit_ids_but_not_those_of_a_dry_run() {
    let (_, database) = scratch(POSTGRES, &["CREATE TABLE t (id serial PRIMARY KEY, name text)"]);
    let insert = |rows: &[&str]| apply(&database, "t", Insert, "id name", rows).unwrap().0;
    database.begin().unwrap();
    insert(&["5000|dry"]);
    database.rollback();
    database.transaction(|| Ok(insert(&["7|a"]))).unwrap();
    database.run("INSERT INTO t (name) VALUES ('theirs')").unwrap();
    assert_eq!(database.transaction(|| Ok(insert(&["-|b", "20|c"]))).unwrap(), ["21", "20"]);
    assert_eq!(dump(&database, "t", "name id"), ["a|7", "b|21", "c|20", "theirs|8"]);
}

#[test]
fn a_failed_transaction_does_not_seem_to_commit() {
    let (_, database) = scratch(POSTGRES, &[]);
    database.begin().unwrap();
    database.run("SELECT 1 / 0").unwrap_err();
    database.commit().unwrap_err();
}

#[test]
fn claims_and_receipts_are_seen_by_other_sessions() {
    let (url, first) = scratch(POSTGRES, &[]);
    let (second, set) = (open(&url), SetNumber(1));
    assert_eq!([&first, &first, &second].map(|database| database.claim(set).unwrap()), [true, false, false]);
    first.release(set).unwrap();
    assert!(second.claim(set).unwrap());
    let committed = first.transaction(|| first.receipt()).unwrap().unwrap();
    first.begin().unwrap();
    let open = first.receipt().unwrap().unwrap();
    assert_eq!(second.has_committed(&open).unwrap_err().kind, ErrorKind::Busy);
    first.rollback();
    assert_eq!(
        [committed, open].map(|receipt| second.has_committed(&receipt).unwrap()),
        [Some(true), Some(false)]
    );
}

#[test]
fn a_probe_uses_the_indexes_of_a_table_with_no_statistics_and_misses_no_key() {
    let (url, _) = scratch(POSTGRES, &[]);
    let store = Database::open(&address(&url), &Opening { as_store: true, ..opening() }).unwrap();
    store
        .declare(&Declaration {
            name: "t".into(),
            display: None,
            columns: vec![Column::new("code", Kind::Text)],
        })
        .unwrap();
    store.run("INSERT INTO t (code) SELECT 'K' || n FROM generate_series(1, 5000) n").unwrap();
    store
        .run("INSERT INTO t (code) SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n")
        .unwrap();
    store.run("INSERT INTO t (code) VALUES (' k7'), ('\u{212a}8'), ('K9\t')").unwrap();
    store.index(&store.describe("t").unwrap(), &["code".into()]).unwrap();
    store.begin().unwrap();
    let keys: Vec<String> = (7..500).map(|n| format!("k{n}")).collect();
    let probe =
        Probe { columns: vec![1], values: batch(&keys.iter().map(String::as_str).collect::<Vec<_>>()) };
    assert_eq!(found(&store, "t", "code", Among::Keys(&[probe])).len(), keys.len() + 4);
    store.run("CREATE TABLE scans AS SELECT pg_stat_get_xact_numscans(indexrelid) > 0 AS used FROM pg_index WHERE indrelid = 't'::regclass AND NOT indisprimary").unwrap();
    assert_eq!(dump(&store, "scans", "used"), ["true", "true"]);
}

#[test]
fn a_source_keeps_what_has_no_counterpart_as_text() {
    let text = "SELECT 'NaN'::numeric, '-infinity'::timestamptz, '2024-03-01 12:00:00.000001+02'::timestamptz, ARRAY['a b', NULL], \
                interval '1 day 2 hours', ROW(NULL, 1), NULL::inet, '{\"b\": 1.10}'::json, 0.1::real, '24:00'::time; ";
    let (rows, _) = read(&variable(POSTGRES), &query(text), None).unwrap();
    assert_eq!(
        rows,
        [
            "NaN|-infinity|2024-03-01 10:00:00.000001Z|{\"a b\",NULL}|1 day 02:00:00|(,1)|~|{\"b\": 1.10}|0.1|24:00:00"
        ]
    );
}

#[test]
fn a_text_identity_is_matched_exactly() {
    assert_writes_match_exactly(
        &scratch(POSTGRES, &["CREATE EXTENSION citext", "CREATE TABLE t (name citext, n int)"]).1,
    );
}

#[test]
fn what_the_server_would_alter_is_refused() {
    let (_, database) = scratch(POSTGRES, &[]);
    let cases = [
        ("money", "1250.50", "1.005"),
        ("money[]", r#"{"$1,250.50"}"#, r#"{"12,50"}"#),
        ("numeric(3,-2)", "1200", "1234"),
        ("numeric(5,2)[]", "{1.50,NULL}", "{1.005}"),
        ("interval year", "2 years", "2 years 3 months"),
        ("interval minute", "01:00:00", "60"),
        ("interval(0)", "00:00:01", "1.5 seconds"),
        ("date[]", "[0:1]={2024-04-03,infinity}", "{03/04/2024}"),
        ("daterange", "[2024-04-03,)", "[2024-04-03 10:00,)"),
        ("tsrange", r#"["2024-04-03 10:00:00.5",)"#, "[2024-04-03 10:00+02,)"),
        ("timestamp(0)[]", r#"{"2024-04-03 10:00:00"}"#, "{2024-04-03 10:00:00.5}"),
        ("tstzrange", "empty", "[2024-04-03 10:00,)"),
        ("timetz", "10:00:00+02", "10:00"),
    ];
    database.begin().unwrap();
    for (number, (native, good, bad)) in cases.into_iter().enumerate() {
        let table = format!("t{number}");
        database.run(format!("CREATE TABLE {table} (id serial PRIMARY KEY, v {native})")).unwrap();
        let (ids, refused) = apply(&database, &table, Insert, "v", &[good, bad, "~"]).unwrap();
        assert_holds(&refused, &["1: `v` is of type"]);
        let rows = [good, bad].map(|value| format!("{}|{value}", ids[0]));
        let (_, refused) = apply(&database, &table, Update, "id v", &[&rows[0], &rows[1]]).unwrap();
        assert_holds(&refused, &["1: `v` is of type"]);
        assert_eq!(dump(&database, &table, "v"), [good, "~"]);
    }
    let money = &database.describe("t0").unwrap().columns[1];
    assert_eq!((money.kind, money.scale), (Kind::Decimal, Some(2)));
}

#[test]
fn a_time_default_is_a_stamp_only_beside_an_update_trigger() {
    let create = "CREATE TABLE t (made timestamp DEFAULT CURRENT_TIMESTAMP)";
    let (_, database) = scratch(POSTGRES, &[create]);
    assert!(!database.describe("t").unwrap().columns[0].stamped);
    database.run("CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()").unwrap();
    assert!(database.describe("t").unwrap().columns[0].stamped);
}

#[test]
fn a_view_is_not_taken_for_a_missing_table() {
    let (_, database) = scratch(POSTGRES, &["CREATE VIEW v AS SELECT 1 AS a"]);
    let error = database.table("v").unwrap_err();
    assert!(error.kind == ErrorKind::Usage && error.message.contains("is a view"), "{error:?}");
}
