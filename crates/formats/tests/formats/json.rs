use serde_json::json;

use crate::support::*;

const DEPOT: &str = r#"{"depot":{"code":"D7","vans":[
 {"plate":"K1","tags":[ "\u00e9" ],"cab":{"seats":2,"keys":[5]},"trips":[{"km":4},{"km":9}]},
 {"plate":"K2","trips":[{"km":1}]}]}}"#;

#[test]
fn numbers_keep_their_digits_and_absent_differs_from_empty() {
    let staged = read(
        "a.json",
        "[{\"a\":9007199254740993,\"b\":1.10},\r\n{\"a\":\"007\",\"b\":null},\n\n{\"b\":\"\",\"c\":true}]",
    );
    staged.is(&["a|b|c", "#9007199254740993|#1.10|~", "007||~", "~||true"]);
    assert_eq!(staged.lines, [1, 2, 4]);
    assert!(!staged.reading.layout.has_header);
}

#[test]
fn paths_are_dotted_or_servicenow_style_or_found_alone() {
    for path in ["depot.vans", "$.depot.vans[*]", "/depot/vans/vans", "/depot/vans"] {
        assert_eq!(read_with("a.json", DEPOT, json!({"row_path": path})).rows, read("a.json", DEPOT).rows);
    }
    assert_eq!(read("a.json", DEPOT).notes("leaving out the values").fact("row path"), "depot.vans");
    read_with("a.json", DEPOT, json!({"row_path": "/depot/vans/vans/trips/trips"}))
        .is(&["km", "#4", "#9", "#1"]);
    assert_eq!(read_with("a.json", DEPOT, json!({"row_path": "//"})).rows.len(), 1);
    read_with("a.json", r#"{"a.b":[{"x":1}]}"#, json!({"row_path": "a.b"})).is(&["x", "#1"]);
    read_with("a.json", r#"{"items":null}"#, json!({"row_path": "items"})).is(&[""]);
    read("a.json", r#"{"id":1,"tags":["a"]}"#).is(&["id|tags", "#1|[\"a\"]"]).notes("one row");
    read("a.json", r#"{"errors":[],"items":[{"a":1}]}"#).is(&["a", "#1"]).notes("`errors`");
    refused("a.json", r#"{"a":[{"x":1}],"b":{"c":[{"y":2}]}}"#, &["`a`, `b.c`", "`row_path`"]);
    refused_with(
        "a.json",
        DEPOT,
        json!({"row_path": "depot.van"}),
        &["matches nothing", "did you mean `vans`"],
    );
    refused_with("a.json", DEPOT, json!({"row_path": "/depot/vans/vans/tags/tags"}), &["line 2", "object"]);
}

#[test]
fn nested_values_follow_the_options() {
    let first = |others| read_with("a.json", DEPOT, others).table()[..2].join("\n");
    assert_eq!(
        first(json!({})),
        "plate|tags|cab.seats|cab.keys|trips\nK1|[\"é\"]|#2|[5]|[{\"km\":4},{\"km\":9}]"
    );
    assert_eq!(first(json!({"discard_arrays": true})), "plate|cab.seats\nK1|#2");
    assert_eq!(first(json!({"discard_arrays": true, "expand": false})), "plate|cab\nK1|{\"seats\":2}");
    assert_eq!(
        read_with("a.json", DEPOT, json!({"single_column": true})).table()[2],
        r#"{"plate":"K2","trips":[{"km":1}]}"#
    );
}

#[test]
fn a_record_that_says_two_things_fails_alone() {
    let lines = [r#"{"a":1,"a":2}"#, r#"{"b.c":1,"b":{"c":2}}"#, r#"{"a":"\ud83d"}"#, "7 ", r#"{"a":3}"#];
    read("a.jsonl", lines.join("\n")).fails(&[
        (1, "`a` appears twice"),
        (2, "`b.c`"),
        (3, "escape"),
        (4, "object"),
    ]);
}

#[test]
fn json_lines_are_known_by_their_content_too() {
    for name in ["a.jsonl", "a.NDJSON", "a.json", "a"] {
        let staged = read(name, "{\"a\":[{\"b\":1}]}\r\n\r\n{}\n{\"c\":2}");
        assert_eq!(staged.is(&["a|c", "[{\"b\":1}]|~", "~|#2"]).notes("line 3").lines, [1, 4]);
    }
}

#[test]
fn a_number_across_the_edge_of_the_window_keeps_its_digits() {
    for (start, end) in [("[{\"a\":", "}]"), ("{\"n\":", ",\"rows\":[{\"a\":-12.50e+3}]}")] {
        for inside in 0..=9 {
            let padding = " ".repeat((1 << 20) - start.len() - inside);
            read("a.json", format!("{start}{padding}-12.50e+3{end}")).is(&["a", "#-12.50e+3"]);
        }
    }
}

#[test]
fn damage_names_its_line() {
    refused("a.json", "[{\"a\":1},\n{\"a\":2}", &["line 2", "not complete"]);
    refused("a.json", "[{\"a\":1},\n{\"a\":NaN}]", &["line 2", "`NaN"]);
    refused("a.json", "[{\"a\":1},\n]", &["line 2", "expected a value"]);
    refused("a.json", "[{\"a\":1}]\nx", &["line 2", "after the end"]);
    refused("a.jsonl", "{\"a\":\"cut\n{\"a\":2}\n", &["line 1", "not valid JSON"]);
    refused("a.json", "// note\n[]", &["line 1", "not valid JSON"]);
    refused("a.json", "[\r{\"a\":1,\r\"b\":007}]", &["line 3", "invalid number"]);
    refused("a.json", "[{\"a\":1}\n{\"a\":2}]", &["line 2", "expected `,` or `]`"]);
    refused("a.json", " ", &["empty"]);
}
