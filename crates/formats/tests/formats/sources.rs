use std::ops::ControlFlow;
use std::path::Path;

use rowlift_model::{Error, ErrorKind};
use serde_json::json;

use crate::support::*;

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("in [box]").tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[test]
fn a_glob_unites_columns_by_header() {
    let files = [
        ("b.csv", "Cost ($);ID\n5;2\n"),
        ("a.csv", "id,Cost (€)\n1,4\n"),
        ("~$a.csv", "\0"),
        ("c.csv", "id\n"),
    ];
    let staged = read_in(folder(&files).path(), "*.csv", json!({})).unwrap();
    staged.is(&["id|Cost (€)|Cost ($)", "1|4|~", "2|~|5"]).notes("b.csv: it lacks `Cost (€)`");
    let parts: Vec<_> =
        staged.reading.layout.parts.iter().map(|part| (&*part.name, part.first_row)).collect();
    assert_eq!(parts, [("a.csv", 0), ("b.csv", 1), ("c.csv", 2)]);
}

#[test]
fn a_file_is_itself_before_it_is_a_glob() {
    let folder = folder(&[("a[1].csv", "a\n1\n"), ("a1.csv", "b\n\"")]);
    assert!(
        read_in(folder.path(), "a[1].csv", json!({}))
            .unwrap()
            .is(&["a", "1"])
            .reading
            .layout
            .parts
            .is_empty()
    );
    for (path, words) in [
        ("a?.csv", "a1.csv: line 2"),
        ("*.xml", "*.xml: no file"),
        ("a2.csv", "did you mean"),
        (".", "folder"),
    ] {
        assert_says(&read_in(folder.path(), path, json!({})).unwrap_err(), &[words]);
    }
}

#[test]
fn the_sink_can_stop_the_read_or_fail_it() {
    let folder = folder(&[("a.csv", &format!("a\n{}\"", "1\n".repeat(200)))]);
    let mut source = rowlift_formats::open(&options("a.csv", json!({})), folder.path()).unwrap();
    assert_eq!(source.read(5, &mut |_| Ok(ControlFlow::Break(()))).unwrap().layout.columns, ["a"]);
    assert_eq!(source.read(5, &mut |_| Err(Error::system("full"))), Err(Error::system("full")));
}

#[test]
fn the_format_comes_from_the_option_the_name_or_the_content() {
    assert_eq!(read("export", "[id],[name]\n1,2\n").fact("format"), "CSV");
    assert_eq!(read("export", " [{\"a\":1}]").fact("format"), "JSON");
    assert_eq!(read_with("a.csv", "<a><b c='1'/></a>", json!({"format": "xml"})).fact("format"), "XML");
    refused("a.csv", "[{\"a\":1}]", &["JSON", "`format`"]);
    refused("a.csv", "<!DOCTYPE html>\n<html>Sign in", &["HTML"]);
    refused("a.csv", "%PDF-1.7", &["PDF"]);
    read("a.xml", "<r><i><a><![CDATA[<html>]]></a></i></r>").is(&["a", "<html>"]);
    read("a", "<r><i><html>x</html></i></r>").is(&["html", "x"]);
}

#[test]
fn every_bad_option_is_named_without_opening_anything() {
    let bad = options(
        "a.xml",
        json!({"delimiter": "ab", "encoding": "klingon", "header_row": 0, "row_path": "/a[", "batch_size": 0}),
    );
    let problems = rowlift_formats::check(&bad);
    let names: Vec<&str> = problems.iter().map(|(name, _)| *name).collect();
    assert_eq!(names, ["header_row", "batch_size", "row_path", "delimiter", "encoding"]);
    assert_eq!(rowlift_formats::open(&bad, Path::new("")).err().unwrap().kind, ErrorKind::Usage);
    assert_eq!(rowlift_formats::check(&options("a.json", json!({"row_path": "a[0]"}))).len(), 1);
    assert_eq!(
        rowlift_formats::check(&options("-", json!({"delimiter": "tab", "row_path": "//a[@b='c']"}))),
        []
    );
}
