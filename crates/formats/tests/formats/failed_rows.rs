use std::path::Path;

use rowlift_formats::FailedRowsWriter;
use rowlift_model::{Cell, ErrorKind, Result};
use serde_json::json;

use crate::sheets::xlsx;
use crate::support::*;

pub const KINDS: [(&str, bool); 3] = [("f.xlsx", false), ("f.csv", false), ("f.CSV", true)];

pub fn write(path: &Path, raw: bool, columns: &[&str], rows: &[(&[Cell<'_>], &[String])]) -> Result<()> {
    let columns: Vec<String> = columns.iter().map(|name| (*name).to_owned()).collect();
    let mut writer = FailedRowsWriter::create(path, &columns, raw)?;
    rows.iter().try_for_each(|(cells, extra)| writer.write("it is wrong", cells, extra))?;
    writer.finish()
}

#[test]
fn every_kind_of_cell_comes_back_whatever_the_options_of_the_flow() {
    let cells = [
        Cell::Text("=1+1"),
        Cell::Text("'=x"),
        Cell::Number("1.234"),
        Cell::Text("1.234"),
        Cell::Absent,
        Cell::Empty,
    ];
    let flow =
        json!({"delimiter": ";", "header_row": 4, "sheet": "Data", "encoding": "latin1", "format": "json"});
    let folder = tempfile::tempdir().unwrap();
    for (name, raw) in KINDS {
        write(&folder.path().join(name), raw, &["@é", "b", "c", "d", "e", "f"], &[(&cells, &[])]).unwrap();
        read_in(folder.path(), name, flow.clone()).unwrap().is(&["@é|b|c|d|e|f", "=1+1|'=x|#1.234|1.234|~|"]);
    }
}

#[test]
fn csv_guards_what_a_spreadsheet_would_run() {
    let folder = tempfile::tempdir().unwrap();
    let (path, cells) = (folder.path().join("f.csv"), ["=A1", "-5", "+47 1", "'x"].map(Cell::Text));
    for (raw, row) in [(false, "'=A1,-5,'+47 1,'x"), (true, "=A1,-5,+47 1,'x")] {
        write(&path, raw, &["a", "b", "c", "d"], &[(&cells, &[])]).unwrap();
        assert_eq!(
            std::fs::read_to_string(&path).unwrap(),
            format!("\u{feff}rowlift_error,a,b,c,d\nit is wrong,{row}\n")
        );
    }
    read("other.csv", "a\n'=A1\n").is(&["a", "'=A1"]);
}

#[test]
fn a_row_that_was_not_corrected_fails_again() {
    let folder = tempfile::tempdir().unwrap();
    for (name, raw) in KINDS {
        write(&folder.path().join(name), raw, &["a"], &[(&[Cell::Text("x")], &["=y".into()])]).unwrap();
        let staged = read_in(folder.path(), name, json!({})).unwrap();
        assert_eq!(staged.fails(&[(2, "2 values but the header has 1")]).faults[0].2, ["=y"]);
    }
    // A spreadsheet pads the header, and may change the delimiter.
    read("f.csv", "rowlift_error;a;\nwhy;x;y\nwhy;z;\n").fails(&[(2, "2 values")]);
}

#[test]
fn a_spreadsheet_error_fails_again_but_text_that_looks_like_one_does_not() {
    let cells = "<row><c><v>1</v></c></row><row><c t='e'><v>#N/A</v></c><c><v>2</v></c></row>";
    let whole = "<row><c><v>3</v></c></row>".repeat(3);
    let staged = read_with(
        "a.xlsx",
        xlsx("", &[("name='S'", &(cells.to_owned() + &whole))]),
        json!({"header_row": 1}),
    );
    let folder = tempfile::tempdir().unwrap();
    for (name, raw) in KINDS {
        let mut writer = FailedRowsWriter::create(&folder.path().join(name), &["a".into()], raw).unwrap();
        for reason in [&staged.faults[0].1, "it is wrong"] {
            writer.write(reason, &[Cell::Text("#N/A")], &[]).unwrap();
        }
        writer.finish().unwrap();
        let again = read_in(folder.path(), name, json!({})).unwrap();
        assert_eq!(again.fails(&[(2, "#N/A")]).rows, [["#N/A"], ["#N/A"]]);
    }
}

#[test]
fn what_cannot_be_written_is_refused_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(write(&folder.path().join("f.json"), false, &["a"], &[]).unwrap_err().kind, ErrorKind::Usage);
    let long = "x".repeat(32_768);
    let error =
        write(&folder.path().join("f.xlsx"), false, &["a"], &[(&[Cell::Text(&long)], &[])]).unwrap_err();
    assert_says(&error, &["f.xlsx: row 2", "32,767", "`.csv`"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
