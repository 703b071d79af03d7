//! Parsing, printing, and what each operator means.
#![allow(clippy::unwrap_used)]

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowlift_model::{Batch, Cell, Column, Error, Found, Kind, Reference, Result, Table};
use rowlift_query::{Binder, Caller, Class, Comparison, Condition, Operator, Page, Query, Selection, limits};

const PEOPLE: [&str; 4] = [
    "a|Åsa|9.50|true|2024-03-30 23:30:00|2024-03-31||[\"red\",\"green\"]|7200000",
    "b|bob 50%|10|false|2024-03-31 21:59:59.5|2024-01-15|a|[\"dark red\"]|",
    "c|a^b|-2||2023-12-31 23:00:00||a|[]|172800000",
    "d||||||gone||",
];

fn schemas(name: &str) -> Result<Table> {
    use Kind::*;
    let names = ["sys_id", "name", "pay", "active", "seen", "born", "boss", "tags", "took"];
    let kinds = [Reference, Text, Decimal, Boolean, DateTime, Date, Reference, List, Duration];
    let mut columns: Vec<Column> =
        names.into_iter().zip(kinds).map(|(name, kind)| Column::new(name, kind)).collect();
    columns[6].reference = Some(self::Reference { table: "person".into(), column: "sys_id".into() });
    let table = Table { name: "person".into(), columns, display: Some("name".into()), ..Table::default() };
    (name == "person").then_some(table).ok_or_else(|| Error::usage(format!("there is no table `{name}`")))
}

fn records(_: &Table, found: Found<'_>) -> Result<()> {
    let mut batch = Batch::new(9);
    batch.extend(
        PEOPLE
            .iter()
            .flat_map(|row| row.split('|'))
            .map(|cell| Cell::from(Some(cell).filter(|it| !it.is_empty()))),
    );
    found(batch)
}

/// Noon on the Sunday on which Berlin's clocks go forward.
fn caller() -> Caller {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    Caller { zone, user_id: Some("a".into()), ..Caller::at("2024-03-31T10:00:00Z".parse().unwrap()) }
}

fn bind(query: &Query) -> Result<Selection> {
    Binder::new(schemas("person")?, &schemas, &caller()).select(query)
}

fn first_column(selection: &Selection) -> Result<String> {
    let mut text = String::new();
    let mut found = |batch: Batch| {
        text.extend((0..batch.len()).map(|row| batch.get(row, 0).as_str()));
        Ok(())
    };
    let mut page = Page::new(selection, &records)?;
    records(&selection.table, &mut |batch| page.push(&batch, &mut found))?;
    page.finish(&mut found).map(|()| text)
}

fn ids(text: &str) -> Result<String> {
    first_column(&bind(&Query::parse(text)?)?)
}

#[test]
fn each_operator_finds_its_records_and_prints_back() {
    for (text, expected) in [
        ("", "abcd"),
        ("^name=åSA^EQ^", "a"),
        ("Name!=åsa", "bc"),
        ("name=a^^b", "c"),
        ("name=NULL", "d"),
        ("name!=", "abc"),
        ("nameLIKE%", "b"),
        ("nameLIKE_", ""),
        ("nameNOT LIKEb", "a"),
        ("nameSTARTSWITHÅ^ORname%0%", "ab"),
        ("pay>9", "ab"),
        ("pay=9.5", "a"),
        ("payIN1e1, -2", "bc"),
        ("payNOT IN10", "ac"),
        ("payIN", ""),
        ("payBETWEEN-2@9.5", "ac"),
        ("active!=true", "bcd"),
        ("active=0", "b"),
        ("pay<0^active=true^ORactive=false", ""),
        ("pay<0^NQactive=true", "ac"),
        ("ORDERBYDESCpay", "bacd"),
        ("ORDERBYboss^ORDERBYname", "dacb"),
        ("boss.name=åsa", "bc"),
        ("boss.sys_idISEMPTY^bossISNOTEMPTY", "d"),
        ("bossLIKEsa", "bc"),
        ("bossDYNAMIC90d1921e5f510100a9ad2572f2b477fe", "bc"),
        ("payGT_FIELDboss.pay", "b"),
        ("tags=RED", "a"),
        ("tagsISEMPTY", "cd"),
        ("took>=1970-01-03 00:00:00", "c"),
        ("seenONToday", "ab"),
        ("seenNOTONToday@javascript:gs.daysAgoStart(0)@javascript:gs.endOfToday()", "c"),
        ("seenONThis year", "abc"),
        ("seen<javascript:gs.dateGenerate('2024-03-31', \"01:00:00\");", "ac"),
        ("seenRELATIVEGT@hour@ago@6", "b"),
        ("bornRELATIVEEE@month@ago@2", "b"),
        ("born>=javascript:gs.beginningOfLast30Days()", "a"),
        ("born<2024-01-15 00:00:01", "b"),
        ("seenDATEPARTSunday@javascript:gs.datePart('dayofweek','sunday','EE')", "ab"),
        ("seenSAMEASborn@day", "a"),
        ("bornMORETHANseen@month@before@1", "b"),
        ("bornMORETHANseen@month@before@2", ""),
        ("bornLESSTHANseen@hour@after@1", "a"),
        ("RLQUERYperson.boss,>=2^ENDRLQUERY", "a"),
        ("RLQUERYperson.boss,=0,pay>0^ENDRLQUERY^nameISNOTEMPTY", "bc"),
        ("JOINperson.boss=person.sys_id!active=true^ORDERBYpay", "cb"),
        ("123TEXTQUERY321=50 BOB", "b"),
    ] {
        assert_eq!(ids(text).as_deref(), Ok(expected), "{text}");
        let query = Query::parse(text).unwrap();
        assert_eq!(Query::parse(&query.encode().unwrap()).unwrap(), query, "{text}");
    }
}

#[test]
fn a_mistake_is_placed_and_helped() {
    for (text, expected) in [
        (
            "pay>1^nmae=x",
            "character 7 of the query: `person` has no field `nmae`\nhelp: did you mean `name`?",
        ),
        ("name like bo", "did you mean `nameLIKEbo`?"),
        ("nameSTARTWITHbo", "did you mean `STARTSWITH`?"),
        ("name != bo", "did you mean `name!=bo`?"),
        ("pay=1 AND name=x", "conditions are joined by `^`"),
        ("payBETWEEN1", "write it as `payBETWEEN1@9`"),
        ("name.pay=1", "`name` is not a reference"),
        ("payLIKE1", "`LIKE` does not apply to `pay`"),
        ("name=javascript:getMyGroups()", "cannot run the script"),
        ("seen>javascript:gs.daysAgo(99999999999)", "not a known call"),
        ("nameVALCHANGES", "an update in progress"),
        ("RLQUERYperson.boss,>0^pay=1", "put `^ENDRLQUERY`"),
        ("RLQUERYperson.name,>0^ENDRLQUERY", "not a reference to `person`"),
        (&"JOINperson.boss=person.boss!".repeat(4), "more than 3 levels"),
        (&format!("{}name=x", "boss.".repeat(7)), "more than 6 references"),
        (&"pay=1^".repeat(limits::CONDITIONS + 1), "more than 1,000 conditions"),
        (&"x".repeat(limits::BYTES + 1), "more than 100,000 bytes"),
    ] {
        let error = ids(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_lenient_query_drops_what_it_cannot_use_and_says_so() {
    let selection =
        bind(&Query::parse_leniently("pay>0^junk^ORactive=true^nmae=x^ORDERBYnone").unwrap()).unwrap();
    assert_eq!((first_column(&selection).unwrap().as_str(), selection.dropped.len()), ("a", 3));
}

#[test]
fn built_text_stays_text() {
    for text in ["NULL", "javascript:gs.getUserID()", "x^NQpay>0"] {
        let query = Query::default().and(Condition::equals("name", text));
        assert_eq!(first_column(&bind(&query).unwrap()).unwrap(), "");
        assert_eq!(query.encode().ok().as_deref(), text.contains('^').then_some("name=x^^NQpay>0"));
    }
    let query =
        Query::parse("pay=1^NQpay=2").unwrap().and(Condition::new("name", Operator::In, ["a,b", "c"]));
    assert_eq!(query.encode().unwrap(), "pay=1^name=a,b^ORname=c^NQpay=2^name=a,b^ORname=c");
    assert!(
        Query::default()
            .and(Condition::new("name", Operator::Is(Comparison::Less), ["=x"]))
            .encode()
            .is_err()
    );
}

#[test]
fn display_values_are_what_people_read() {
    let (caller, query) = (caller(), Query::default());
    for (name, expected) in [("boss", "ÅsaÅsa"), ("took", "2 Hours2 Days"), ("tags", "red, greendark red")]
    {
        let mut binder = Binder::new(schemas("person").unwrap(), &schemas, &caller);
        let fields = vec![binder.display_value(name).unwrap()];
        assert_eq!(first_column(&Selection { fields, ..binder.select(&query).unwrap() }).unwrap(), expected);
    }
}

const PIECES: &str = "(name|pay|seen|born|boss\\.|\\^|\\^OR|\\^NQ|=|!=|>|IN|LIKE|BETWEEN|ON|RELATIVE|SAMEAS|MORETHAN|@|,|é| |-?[0-9]{1,12}|1e9|\
    9999-12-31|GT@year@ago@|javascript:gs\\.|daysAgo\\(|\\)|NULL|ORDERBY|RLQUERYperson\\.boss,>0|\\^ENDRLQUERY|JOINperson\\.boss=person\\.boss!){0,7}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 3000, ..Default::default() })]

    #[test]
    fn no_text_panics_and_printing_keeps_the_result(start in "(name|pay|seen|born)(=|>|IN|ON|RELATIVE)|", rest in PIECES) {
        let text = start + &rest;
        _ = Query::parse_leniently(&text).and_then(|query| bind(&query));
        if let (Ok(found), Ok(printed)) = (ids(&text), Query::parse(&text).and_then(|query| query.encode())) {
            prop_assert_eq!(ids(&printed), Ok(found));
        }
    }

    #[test]
    fn a_built_value_never_becomes_syntax(value in PIECES) {
        let query = Query::default().and(Condition::new("name", Operator::Like, [&value])).order_by("pay");
        match query.encode() {
            Ok(text) => prop_assert_eq!(Query::parse(&text), Ok(query)),
            Err(_) => prop_assert!(value.starts_with("javascript:")),
        }
    }

    #[test]
    fn number_keys_sort_as_numbers(a in "-?[0-9]{1,4}(\\.[0-9]{0,4})?", b in "-?[0-9]{1,2}(\\.[0-9]{1,2})?(e-?[0-3])?") {
        let key = |text| Class::Number.owned_key(text, &TimeZone::UTC).unwrap();
        prop_assert_eq!(Some(key(&a).cmp(&key(&b))), a.parse::<f64>().unwrap().partial_cmp(&b.parse().unwrap()));
    }
}
