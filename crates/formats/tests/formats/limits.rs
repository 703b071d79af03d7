use std::io::{Cursor, Read, repeat};

use serde_json::json;

use crate::sheets::{ods, xlsx};
use crate::support::*;

#[test]
fn a_row_that_never_ends_is_refused() {
    for (name, start) in
        [("a.csv", "a,b\n1,"), ("a.csv", "a,b\n1,\""), ("a.json", "[\n{\"a\":\""), ("a.xml", "<r>\n<i><a>")]
    {
        let endless = Box::new(Cursor::new(start).chain(repeat(b'x')));
        let mut source = rowlift_formats::open_stream(&options(name, json!({})), name, endless).unwrap();
        assert_says(&drain(&mut *source, 10).unwrap_err(), &["line 2", "limit of 32 MiB"]);
    }
}

#[test]
fn too_many_columns_are_refused() {
    let names = |count| (0..count).map(|n| format!("c{n}")).collect::<Vec<_>>();
    assert_eq!(read("a.csv", names(16_384).join(",")).reading.layout.columns.len(), 16_384);
    refused("a.csv", names(16_385).join(","), &["16,384 columns"]);
    refused("a.json", format!("[{{\"{}\":1}}]", names(16_385).join("\":1,\"")), &["16,384 columns"]);
    refused("a.xlsx", xlsx("", &[("name='S'", "<row><c r='ZZZZ1'><v>1</v></c></row>")]), &["16,384 columns"]);
}

#[test]
fn deep_nesting_is_refused() {
    for (start, end) in [("[{\"a\":", "}]"), ("{\"a\":", "}")] {
        for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
            let deep = [start, &open.repeat(100_000), "1", &close.repeat(100_000), end].concat();
            refused("a.json", deep, &["128 levels"]);
        }
    }
    refused("a.xml", "<a>".repeat(100_000), &["128 levels"]);
    refused("a.gz", gzip(gzip(gzip(gzip("a")))), &["archives are nested"]);
}

#[test]
fn repeats_that_a_workbook_only_claims_get_no_memory() {
    let row = |attribute: &str, cell: &str| ods(&format!("<t:table-row {attribute}>{cell}</t:table-row>"));
    refused(
        "a.ods",
        row("t:number-rows-repeated='4000000000'", "<t:table-cell o:value='1'/>"),
        &["past the end"],
    );
    refused(
        "a.ods",
        row("", "<t:table-cell o:value='1' t:number-columns-repeated='4000000000'/>"),
        &["columns"],
    );
    refused("a.ods", row("", "<t:table-cell><x:p><x:s x:c='4000000000'/></x:p></t:table-cell>"), &["32 MiB"]);
}
