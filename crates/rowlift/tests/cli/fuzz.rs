//! Mutates sound inputs of Rowlift's own parsers. Each is read or refused, and none panics.

use std::ops::ControlFlow;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use rowlift_engine::convert::{Converter, Style};
use rowlift_model::{Cell, Column, ErrorKind, FileSource, Kind, Result, SetNumber, Store};
use rowlift_query::Query;
use rowlift_runner::{Cursor, Load, Request, RowFilter, Runner, Transform};

use crate::support::{Folder, dump, is_thorough};

/// Between spaces: what any parser may stumble over.
const ODDITIES: &str = "\0 \n \t \u{a0} é İ ß 𝄞 \u{301} ' \" \\ % _ - + . , : @ ^ * / [ ] ( ) { } $ 0 -1 00 255 \
    4294967296 9223372036854775807 -9223372036854775808 99999999999999999999 1e999 9999 -9999";

fn check<S: Strategy>(cases: u32, inputs: S, test: impl Fn(S::Value)) {
    let cases = if is_thorough() { cases * 50 } else { cases };
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        test(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// One of the lines, with a few stretches of it replaced: by nothing, an oddity, or a piece of another line.
fn mutants(lines: &'static str) -> impl Strategy<Value = String> {
    let line = || select(lines.lines().map(str::trim).collect::<Vec<_>>());
    let piece = (line(), any::<Index>(), 1..16_usize).prop_map(|(line, from, length)| {
        line.chars().skip(from.index(line.chars().count())).take(length).collect::<String>()
    });
    let oddity = select(ODDITIES.split(' ').chain([" ", "", "", ""]).map(String::from).collect::<Vec<_>>());
    let edits = prop::collection::vec((any::<Index>(), 0..4_usize, prop_oneof![piece, oddity]), 0..4);
    (line(), edits).prop_map(|(line, edits)| {
        let mut text: Vec<char> = line.chars().collect();
        for (place, length, new) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + length), new.chars());
        }
        String::from_iter(text)
    })
}

fn records(runner: &Runner, table: &str, query: Query) -> Result<usize> {
    let (answer, mut count) = (runner.query(Request { table, query, ..Request::default() })?, 0);
    answer.records(&mut |batch| {
        count += batch.len();
        Ok(())
    })?;
    Ok(count)
}

const QUERIES: &str = "name=Ann^ORnameLIKEa^^b^NQsalary>=50000.5^ORDERBYDESChired_on
    salaryBETWEEN1@90000^statusINemployed,on_leave^remote!=true^EQ
    manager.department.nameSTARTSWITHS^siteISNOTEMPTY^ORDERBYmanager.name
    hired_onRELATIVEGT@year@ago@30
    hired_onMORETHANsys_created_on@month@before@2
    hired_onSAMEASmanager.hired_on@week^ORsalaryGT_FIELDmanager.salary
    sys_created_onNOTONToday@javascript:gs.daysAgoStart(0)@javascript:gs.endOfToday()
    hired_on<javascript:gs.dateGenerate('2024-03-31','01:00:00')
    hired_on>javascript:gs.monthsAgo(600)^sys_mod_countNOT IN1,2
    sys_updated_onDATEPARTSunday@javascript:gs.datePart('dayofweek','sunday','LE')
    RLQUERYperson.manager,>=1,salary>0^ENDRLQUERY^nameENDSWITHn
    JOINperson.site=site.sys_id!nameNOT LIKEx
    123TEXTQUERY321=an example";

#[test]
fn a_query_is_answered_or_refused_and_prints_to_the_same_answer() {
    let folder = Folder::example();
    folder.run("run").exits(0);
    let runner = folder.runner(&folder.read("rowlift.yaml")).unwrap();
    let answer = |query: Result<Query>| records(&runner, "person", query?);
    QUERIES.lines().for_each(|text| _ = answer(Query::parse(text.trim())).unwrap());
    check(1000, mutants(QUERIES), |text| {
        let strict = answer(Query::parse(&text));
        // A staging table is queried in memory, and not in SQL.
        let staged = Query::parse_leniently(&text).and_then(|query| records(&runner, "u_people", query));
        for error in [&strict, &staged].into_iter().filter_map(|answer| answer.as_ref().err()) {
            assert_eq!(error.kind, ErrorKind::Usage, "{error}");
        }
        if let (Ok(count), Ok(printed)) = (strict, Query::parse(&text).and_then(|query| query.encode())) {
            assert_eq!(answer(Query::parse(&printed)), Ok(count), "{printed}");
        }
    });
}

const JSON: &str = r#"{"data": {"é.x": [{"id": 0}], "items": [
    {"id": 1, "tags": ["a", "b"], "orders": [{"no": 7, "lines": [{"sku": "x"}, null]}]}, {"id": 2, "tags": "c"}]}}"#;
const XML: &str =
    "<list xmlns:f='u'><item id='1'><f:cost>2</f:cost></item><item id='2'><é>x</é></item></list>";
const ROW_PATHS: &str = "data.items
    $.data.items[*].orders[]
    /data/items/items
    data.é.x
    /list/item
    //item[@id='1' or f:cost > 1]
    /list/*[substring(é, 1, 1) = \"x\"][last()]
    //f:*/parent::item | //item[position() mod 2 = 0]";

#[test]
fn a_row_path_is_followed_or_refused() {
    let read = |name: &str, text: &'static str, path: &str| {
        let options = FileSource { path: name.into(), row_path: Some(path.into()), ..FileSource::default() };
        let mut source = rowlift_formats::open_stream(&options, name, Box::new(text.as_bytes()))?;
        source.read(10, &mut |_| Ok(ControlFlow::Continue(())))
    };
    let both = |path: &str| [read("a.json", JSON, path), read("a.xml", XML, path)];
    ROW_PATHS.lines().for_each(|path| assert!(both(path.trim()).iter().any(Result::is_ok), "{path}"));
    check(2000, mutants(ROW_PATHS), |path| {
        both(&path)
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| assert_ne!(error.kind, ErrorKind::System))
    });
}

#[test]
fn a_field_path_is_followed_or_refused() {
    const PATHS: &str = "orders[*].lines[*].sku\norders[*].no\ntags[*]\nid";
    const FIELDS: &str = "v\nup.v";
    let folder = Folder::new();
    folder.write("in.json", JSON);
    let with = |field: &str, path: &str| {
        let project = format!(
            "tables: {{ t: {{ columns: {{ v: text, up: {{ table: t }} }} }} }}\nflows: {{ f: {{ \
             source: {{ file: {{ path: in.json, row_path: data.items }} }}, maps: [{{ table: t, fields: {} }}] }} }}",
            serde_json::json!({ field: path })
        );
        folder.runner(&project)
    };
    with("v", "id").unwrap().load("f", &Load::default()).unwrap();
    let trial = |field: &str, path: &str| {
        let options = Transform { dry_run: true, ..Transform::default() };
        with(field, path)
            .and_then(|runner| runner.transform(SetNumber(1), options))
            .map_or_else(Some, |it| it.error)
    };
    PATHS.lines().for_each(|path| assert_eq!(trial("v", path), None));
    check(100, (prop_oneof![Just("v".to_owned()), mutants(FIELDS)], mutants(PATHS)), |(field, path)| {
        trial(&field, &path)
            .into_iter()
            .for_each(|error| assert_ne!(error.kind, ErrorKind::System, "{error}"))
    });
}

/// A format, and a value that fits it.
const SPELLINGS: &str = "dd/MM/yyyy HH:mm:ss|31/03/2024 02:30:59
    EEE, d MMM yy h:mm a z|Sun, 31 Mar 24 1:05 PM CET
    yyyyMMdd'T'HHmmss.SSSXXX|99991231T235959.999-11:30
    MMMM d, yyyy 'o''clock'|January 1, 0001 o'clock
    HH:mm|23:59
    excel|45382.99999
    unix|-1711850000
    unix_ms|253402207200000
    #,##0.00|-1,234,567.89
    |2024-10-27T02:30:00.123456+02:00
    |P1DT2H30M";

#[test]
fn a_format_reads_a_value_as_canonical_text_or_refuses_it() {
    use Kind::{Date, DateTime, Decimal, Duration, Float, Integer, Time};
    let convert = |kind, format: &str, zone: &str, value: &str| {
        let format = Some(format.to_owned()).filter(|format| !format.is_empty());
        let style = Style { format, timezone: Some(zone.into()), ..Style::default() };
        let converter = Converter::new(&Column::new("v", kind), &style).ok()?;
        converter.convert(Cell::Text(value), &mut String::new()).ok().map(|it| it.text.to_owned())
    };
    check(3000, (mutants(SPELLINGS), select(&["UTC", "Europe/Berlin", "-11:00"][..])), |(line, zone)| {
        let Some((format, value)) = line.split_once('|').filter(|(_, value)| !value.trim().is_empty()) else {
            return;
        };
        for kind in [Date, DateTime, Time, Duration, Integer, Decimal, Float] {
            if let Some(text) = convert(kind, format, zone, value).filter(|text| !text.is_empty()) {
                assert_eq!(convert(kind, "", "UTC", &text), Some(text), "{kind}");
            }
        }
    });
}

/// It leaves chunks of every kind that a local run has.
const FLOW: &str = "
tables:
  device: { columns: { name: text, serial: text, cost: integer } }
  tag: { columns: { name: { type: text, max_length: 3 } } }
ranks: [{ table: device, columns: { cost: [f] } }]
flows:
  f:
    source: { file: in.csv }
    maps:
      - table: device
        fields: { name: name, serial: serial, cost: cost }
        identity: { source_key: id, properties: { serial: { kind: serial, weight: 50 } } }
      - { table: tag, coalesce: name, fields: { name: 'tags[*]' }, absent: delete, max_absent: 100% }
";

/// Leaves set 1 with only its failed rows, 2 processed and 3 loaded.
fn store_with_chunks(folder: &Folder) {
    let day = |rows: &str, command| {
        folder.write("in.csv", format!("id,name,serial,cost,tags\n{rows}")).run(command)
    };
    folder.write("rowlift.yaml", FLOW);
    day("1,a,SN1001,1,red\n2,b,SN1002,x,old\n3,c,SN1003,3,\n", "run").exits(3);
    folder.run("clean --keep-staged 0s").exits(0);
    folder.store().run("UPDATE device SET serial = 'SN1001'").unwrap();
    let rows =
        "1,A,SN1001,2,\"[\"\"red\"\",\"\"green\"\"]\"\n4,d,SN1001,4,new\n5,e,SN1005,y,\n6,f,SN1006,6,\n";
    day(rows, "run").exits(3);
    day(&format!("{rows}7,g,SN1007,7,,surplus\n"), "load").exits(0);
}

/// All that reads chunks. Gives the errors.
fn read_everything(folder: &Folder, runner: &Runner) -> Vec<rowlift_model::Error> {
    let mut results = Vec::new();
    for number in [1, 2, 3].map(SetNumber) {
        let set = runner.set(number).unwrap();
        results.push(runner.details(&set, 10).map(drop));
        results.push(runner.write_failed(&set, &folder.path("failed.csv"), false).map(drop));
        for map in &set.maps {
            let filter = RowFilter { map: Some(&map.map), outcome: None, cursor: Cursor::From(0), size: 10 };
            results.push(runner.row_page(&set, &filter).map(drop));
        }
    }
    results.push(records(runner, "u_f", Query::default()).map(drop));
    results.push(runner.held(None).map(drop));
    results.push(runner.undo(SetNumber(2), true).map(drop));
    for (number, failed) in [(2, true), (3, false)] {
        let report =
            runner.transform(SetNumber(number), Transform { dry_run: true, failed, ..Transform::default() });
        results.push(report.and_then(|report| report.error.map_or(Ok(()), Err)));
    }
    results.into_iter().filter_map(Result::err).collect()
}

#[test]
fn a_damaged_chunk_is_read_or_refused() {
    let folder = Folder::new();
    store_with_chunks(&folder);
    let sound = std::fs::read(folder.path("rowlift.db")).unwrap();
    let ids = dump(&folder.store(), "rowlift_chunk", "id kind");
    assert_eq!(read_everything(&folder, &folder.runner(FLOW).unwrap()), []);
    // Adding a little keeps a length, a digit or a count nearly right, and so gets past the first checks.
    let edits =
        prop::collection::vec((any::<Index>(), prop_oneof![1..5_u8, 252..=255_u8, any::<u8>()]), 1..3);
    check(
        40,
        (select(ids.clone()), prop::option::weighted(0.1, select(ids)), edits),
        |(chunk, other, edits)| {
            let id = |chunk: &str| chunk.split('|').next().unwrap().parse::<i64>().unwrap();
            let store = folder.write("rowlift.db", &sound).store();
            let mut data = store.get(id(other.as_ref().unwrap_or(&chunk))).unwrap();
            for (place, step) in edits.into_iter().filter(|_| other.is_none()) {
                let at = place.index(data.len().max(1));
                data.iter_mut().skip(at).take(1).for_each(|byte| *byte = byte.wrapping_add(step));
            }
            let hex: String = data.iter().map(|byte| format!("{byte:02x}")).collect();
            store.run(format!("UPDATE rowlift_chunk SET data = x'{hex}' WHERE id = {}", id(&chunk))).unwrap();
            read_everything(&folder, &folder.runner(FLOW).unwrap());
        },
    );
}

#[test]
fn a_set_whose_staged_rows_do_not_add_up_is_not_transformed() {
    let folder = Folder::example();
    folder.run("load --file people-day2.csv").exits(0);
    folder.run("load").exits(0);
    let longer = "UPDATE rowlift_chunk SET data = (SELECT data FROM rowlift_chunk WHERE set_number = 1)";
    for damage in [longer, "DELETE FROM rowlift_chunk"] {
        folder.store().run(damage).unwrap();
        folder.run("transform 2").exits(1).says(&["damaged", "nothing written"]);
    }
}
