use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rowlift_model::Cell;
use serde_json::json;

use crate::support::*;
use crate::{failed_rows, sheets};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Rows of a key and two awkward values.
fn rows() -> impl Strategy<Value = Vec<Vec<String>>> {
    let value = || "([a,;\"' \t\r\n<>&\\\\=é🚀-]|_x000D_){0,6}";
    prop::collection::vec((value(), value()), 1..6)
        .prop_map(|rows| rows.into_iter().map(|(a, b)| vec!["k1".to_owned(), a, b]).collect())
}

/// The start of a file, each row as written, and the end.
fn written(format: &str, rows: &[Vec<String>], line_end: &str) -> (String, String, &'static str) {
    let each = |row: fn(&[String]) -> String| rows.iter().map(|values| row(values) + line_end).collect();
    match format {
        "csv" => {
            fn quoted(value: &str) -> String {
                let bare = !value.contains([',', '"', '\r', '\n']);
                if bare { value.to_owned() } else { format!("\"{}\"", value.replace('"', "\"\"")) }
            }
            (
                format!("k,a,b{line_end}"),
                each(|row| format!("k1,{},{}", quoted(&row[1]), quoted(&row[2]))),
                "",
            )
        }
        "jsonl" => (String::new(), each(|row| json!({"k": "k1", "a": row[1], "b": row[2]}).to_string()), ""),
        _ => {
            fn escaped(value: &str) -> String {
                value
                    .chars()
                    .map(|c| if "<&\"\t\r\n".contains(c) { format!("&#{};", c as u32) } else { c.into() })
                    .collect()
            }
            (
                "<r>".into(),
                each(|row| format!("<i k='k1' a=\"{}\"><b>{}</b></i>", escaped(&row[1]), escaped(&row[2]))),
                "</r>",
            )
        }
    }
}

fn line_breaks(text: &str) -> u32 {
    text.replace("\r\n", "\n").matches(['\r', '\n']).count() as u32
}

const PIECES: [&str; 28] = [
    "a",
    "é",
    "1",
    " ",
    ",",
    ";",
    "\"",
    "'",
    "\r",
    "\n",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ":",
    "{\"a\":",
    "<",
    ">",
    "/",
    "=",
    "&",
    "<a>",
    "</a>",
    "<a ",
    "<!",
    "<![CDATA[",
    "sep=",
];

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn what_is_written_is_read(
        rows in rows(), format in select(&["csv", "jsonl", "xml"][..]), line_end in select(&["\n", "\r\n", "\r"][..])
    ) {
        let (start, body, end) = written(format, &rows, line_end);
        prop_assert_eq!(read(&format!("a.{format}"), start + &body + end).rows, rows);
    }

    #[test]
    fn a_cut_document_is_refused(rows in rows(), cut in any::<Index>(), xml in any::<bool>()) {
        let (start, body, end) = written("xml", &rows, "");
        let (name, whole) = if xml { ("a.xml", start + &body + end) } else { ("a.json", json!([{"a": rows}]).to_string()) };
        let outcome = try_read(name, &whole.as_bytes()[..cut.index(whole.len())], json!({}));
        prop_assert!(outcome.is_err());
    }
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn no_text_makes_a_reader_panic(pieces in prop::collection::vec(select(&PIECES[..]), 0..24)) {
        let text = pieces.concat();
        for (name, start) in [("a.csv", ""), ("a.json", ""), ("a.jsonl", "{\"a\":"), ("a.xml", ""), ("a.xml", "<r><i")] {
            if let Err(error) = read_once(name, start.to_owned() + &text, json!({}), 3) {
                prop_assert!(error.message.starts_with(name));
            }
        }
        rowlift_formats::check(&options("a", json!({"row_path": text})));
    }
}

proptest! {
    #![proptest_config(config(24))]

    /// Blank lines push the rows across the edge of the reader's window.
    #[test]
    fn the_window_changes_neither_cells_nor_lines(
        rows in rows(), format in select(&["csv", "jsonl", "xml"][..]), edge in any::<Index>()
    ) {
        let (start, body, end) = written(format, &rows, "\r\n");
        let gap = (9 << 17) - start.len() - edge.index(body.len());
        let padding = (" ".repeat(998) + "\r\n").repeat(gap / 1000 - 1) + &" ".repeat(gap % 1000 + 998) + "\r\n";
        let name = format!("a.{format}");
        let others = json!({"row_path": if format == "xml" { "/r/i" } else { "//" }});
        let near = read_with(&name, format!("{start}{body}{end}"), others.clone());
        let far = read_once(&name, format!("{start}{padding}{body}{end}"), others, 2).unwrap();
        prop_assert_eq!(far.rows, rows);
        prop_assert_eq!(far.lines, near.lines.iter().map(|line| line + line_breaks(&padding)).collect::<Vec<_>>());
    }

    #[test]
    fn failed_rows_come_back_unaltered(rows in rows()) {
        let folder = tempfile::tempdir().unwrap();
        let cells: Vec<Vec<Cell<'_>>> = rows.iter().map(|row| row.iter().map(|value| Cell::Text(value)).collect()).collect();
        let failed: Vec<(&[Cell<'_>], &[String])> = cells.iter().map(|row| (&row[..], &[][..])).collect();
        for (name, raw) in failed_rows::KINDS {
            failed_rows::write(&folder.path().join(name), raw, &["k", "a", "b"], &failed).unwrap();
            let staged = read_in(folder.path(), name, json!({})).unwrap();
            prop_assert_eq!(&staged.fails(&[]).rows, &rows);
        }
    }

    #[test]
    fn a_changed_xlsx_is_refused_or_reads_the_same(place in any::<Index>(), byte in any::<u8>()) {
        let mut book = sheets::xlsx("", &[("name='S'", "<row><c t='s'><v>0</v></c></row><row><c s='1'><v>45352</v></c></row>")]);
        let (whole, place) = (read("a.xlsx", &book), place.index(book.len()));
        book[place] = byte;
        if let Ok(changed) = try_read("a.xlsx", &book, json!({})) {
            prop_assert_eq!(changed.table(), whole.table());
        }
    }
}
