use serde_json::json;

use crate::support::*;

/// Styles 1 to 7.
const FORMATS: [&str; 7] = [
    "dd/mm/yyyy hh:mm",
    "0 &quot;days&quot;",
    "h:mm AM/PM",
    "[h]:mm",
    "[$-407]mmmm;@",
    "yyyy-mm-dd hh:mm:ss.000",
    "[Red]0.00E+00",
];
const STRINGS: &str = "<si><r><t>do </t></r><r><rPr><b/></rPr><t>not</t></r><rPh><t>x</t></rPh></si><si><t>a_x000D_b_x005F_x000D_</t></si>";

/// A workbook in the namespaces of Strict Open XML. Each sheet is its attributes and its rows.
pub fn xlsx(settings: &str, sheets: &[(&str, &str)]) -> Vec<u8> {
    let relation = |id: &str, kind: &str, target: &str| {
        format!(
            "<Relationship Id='{id}' Type='http://purl.oclc.org/ooxml/officeDocument/relationships/{kind}' Target='{target}'/>"
        )
    };
    let (mut index, mut related, mut parts) = (String::new(), String::new(), Vec::new());
    for (number, (attributes, rows)) in sheets.iter().enumerate() {
        index += &format!("<sheet {attributes} r:id='s{number}'/>");
        related += &relation(&format!("s{number}"), "worksheet", &format!("/xl/Sheet{number}.xml"));
        let sheet = format!(
            "<x:worksheet xmlns:x='http://purl.oclc.org/ooxml/spreadsheetml/main'><x:sheetData>{rows}</x:sheetData></x:worksheet>"
        );
        parts.push((format!("xl/sheet{number}.xml"), sheet));
    }
    related += &(relation("a", "styles", "styles.xml") + &relation("b", "sharedStrings", "strings.xml"));
    let codes: String = (164..)
        .zip(FORMATS)
        .map(|(id, code)| format!("<numFmt numFmtId='{id}' formatCode='{code}'/>"))
        .collect();
    let styles: String = (164..171).chain([14]).map(|id| format!("<xf numFmtId='{id}'/>")).collect();
    parts.extend([
        ("xl/workbook.xml".into(), format!("<workbook>{settings}<sheets>{index}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{related}</Relationships>")),
        (
            "xl/styles.xml".into(),
            format!("<styleSheet><numFmts>{codes}</numFmts><cellXfs><xf/>{styles}</cellXfs></styleSheet>"),
        ),
        ("xl/strings.xml".into(), format!("<sst>{STRINGS}</sst>")),
    ]);
    zip(&parts.iter().map(|(name, xml)| (name.as_str(), xml.as_bytes())).collect::<Vec<_>>())
}

/// Rows of text, with `|` between cells.
fn rows(lines: &[&str]) -> String {
    let cell = |text: &str| format!("<c t='inlineStr'><is><t>{text}</t></is></c>");
    lines.iter().map(|line| format!("<row>{}</row>", line.split('|').map(cell).collect::<String>())).collect()
}

fn one_cell(settings: &str, cell: &str) -> Staged {
    read("a.xlsx", xlsx(settings, &[("name='S'", &format!("{}<row>{cell}</row>", rows(&["v"])))]))
}

#[test]
fn stored_numbers_become_what_their_format_makes_of_them() {
    for (style, stored, expected) in [
        (0, "42", "#42"),
        (0, "42.0", "#42"),
        (0, "19.989999999999998", "#19.99"),
        (0, "0.30000000000000004", "#0.3"),
        (0, "59.913868512345678", "#59.91386851234568"),
        (0, "1E+14", "#100000000000000"),
        (0, "1.5E-7", "#0.00000015"),
        (8, "45352", "2024-03-01"),
        (8, "59", "1900-02-28"),
        (8, "-3", "#-3"),
        (1, "45352.416666666664", "2024-03-01 10:00:00"),
        (1, "45352.9999999", "2024-03-02"),
        (2, "45352", "#45352"),
        (3, "0.5729166666666666", "13:45:00"),
        (4, "4.25", "102:00:00"),
        (5, "45352", "2024-03-01"),
        (6, "45352.000002893517", "2024-03-01 00:00:00.250"),
        (7, "45352", "#45352"),
    ] {
        one_cell("", &format!("<c s='{style}'><v>{stored}</v></c>")).is(&["v", expected]);
    }
    one_cell("", "<c><v>1.2345678901234567E+19</v></c>").notes("15 digits");
}

#[test]
fn only_the_main_flag_sets_the_date_system() {
    let cell = "<c s='8'><v>43890</v></c>";
    one_cell("<workbookPr date1904='1'/><extLst><ext><x15:workbookPr/></ext></extLst>", cell)
        .is(&["v", "2024-03-01"]);
    one_cell("<extLst><ext><x15:workbookPr date1904='1'/></ext></extLst>", cell).is(&["v", "2020-02-29"]);
}

#[test]
fn strings_booleans_and_results_are_read() {
    for (cell, expected) in [
        ("<c t='s'><v>0</v></c>", "do not"),
        ("<c t='s'><v>1</v></c>", "a\rb_x000D_"),
        ("<c t='inlineStr'><v>1.0</v><is><t>1.</t></is></c>", "1."),
        ("<c t='b'><v>0</v></c>", "false"),
        ("<c t='d'><v>2024-03-01T13:45:00.000Z</v></c>", "2024-03-01 13:45:00"),
        ("<c><f>A1*2</f><v>0</v></c>", "#0"),
        ("<c t='str'><f>A1</f><v> Q&amp;A</v></c>", " Q&A"),
    ] {
        one_cell("", cell).is(&["v", expected]);
    }
    one_cell("", "<c t='str'><f>\"\"</f><v></v></c>").is(&["v"]);
}

#[test]
fn errors_and_unsaved_results_fail_their_row() {
    one_cell("", "<c t='e'><f>NA()</f><v>#N/A</v></c>").fails(&[(2, "`v` holds the spreadsheet error #N/A")]);
    one_cell("", "<c><f>1+1</f><v/></c>").fails(&[(2, "no saved result")]).notes("row 2");
    one_cell("<calcPr fullCalcOnLoad='1'/>", "<c><f>1+1</f><v>0</v></c>").fails(&[(2, "no saved result")]);
}

#[test]
fn a_table_is_found_under_titles_and_beside_margins() {
    let sheet = rows(&["", "|Asset report", "", "|tag|site", "|A1|North", "|A2|", "|A3|East|note"]);
    let staged = read(
        "a.xlsx",
        xlsx(
            "",
            &[(
                "name='S'",
                &sheet.replacen(
                    "<row><c t='inlineStr'><is><t></t></is></c><c t='inlineStr'><is><t>A2",
                    "<row hidden='1'><c r='B6' t='inlineStr'><is><t>A2",
                    1,
                ),
            )],
        ),
    );
    assert_eq!(staged.table(), ["tag|site", "A1|North", "A2|", "A3|East"]);
    assert_eq!(staged.fails(&[(7, "give the column a header")]).notes("row 6: a hidden").lines, [5, 6, 7]);
}

#[test]
fn the_sheet_is_the_one_named_or_the_first_visible_with_values() {
    let (first, second) = (rows(&["a|b", "1|2"]), rows(&["c|d", "3|4"]));
    let book = xlsx(
        "",
        &[
            ("name='Old' state='hidden'", &second),
            ("name='Blank'", ""),
            ("name='R&amp;D'", &first),
            ("name='1'", &second),
        ],
    );
    assert_eq!(
        read("a.XLSX", &book).is(&["a|b", "1|2"]).notes("`sheet`").fact("other sheets"),
        "Old, Blank, 1"
    );
    for (wanted, name) in [("r&d", "R&D"), ("3", "R&D"), ("1", "1"), ("Old", "Old")] {
        assert_eq!(read_with("a", &book, json!({"sheet": wanted})).fact("sheet"), name);
    }
    refused_with("a.xlsx", &book, json!({"sheet": "Servers"}), &["no sheet `Servers`", "`R&D`"]);
    let covered =
        xlsx("", &[("name='Start'", &rows(&["Exported today", "by Ann"])), ("name='Data'", &first)]);
    refused("a.xlsx", covered, &["`Start`", "`Data`", "`sheet`"]);
}

#[test]
fn what_is_no_whole_workbook_is_named() {
    let book = xlsx("", &[("name='S'", &rows(&["a"]))]);
    refused("a.xlsx", &book[..book.len() - 30], &["damaged or incomplete"]);
    refused(
        "a.xlsx",
        xlsx("", &[("name='S'", "<row><c t='s'><v>9</v></c></row>")]),
        &["sheet `S`: row 1", "damaged"],
    );
    refused("a.xls", "<html><body><table><tr><td>a</td></tr></table>", &["HTML"]);
    refused("a.xls", "a\tb\n1\t2\n", &["no workbook", "`format`"]);
    refused("a.xls", &XLS[..700], &["workbook"]);
}

pub const XLS: &[u8] = include_bytes!("fixtures/assets-1904.xls");

#[test]
fn xls_is_read_like_xlsx() {
    let staged = read("a.xls", XLS);
    assert_eq!(
        staged.table(),
        ["tag|cost|bought|spare", "007|#19.99|2024-03-01 10:00:00|true", "Zürich|#42||#N/A"]
    );
    assert_eq!(staged.fails(&[(5, "#N/A")]).fact("sheet"), "Assets");
}

pub fn ods(rows: &str) -> Vec<u8> {
    let content = format!(
        "<o:document-content><o:automatic-styles><s:style s:name='h'><s:table-properties t:display='false'/></s:style>\
         </o:automatic-styles><o:body><o:spreadsheet><t:table t:name='Old' t:style-name='h'><t:table-row><t:table-cell>\
         <x:p>old</x:p></t:table-cell></t:table-row></t:table><t:table t:name='Data'>{rows}</t:table></o:spreadsheet>\
         </o:body></o:document-content>"
    );
    zip(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("content.xml", content.as_bytes()),
    ])
}

#[test]
fn ods_is_read_like_xlsx() {
    let staged = read(
        "a.ods",
        ods(
            "<t:table-header-rows><t:table-row><t:table-cell t:number-columns-repeated='4'><x:p>a</x:p></t:table-cell>\
             <t:table-cell t:number-columns-repeated='16380'/></t:table-row></t:table-header-rows>\
             <t:table-row t:number-rows-repeated='2'>\
             <t:table-cell o:value-type='currency' o:value='1234.5'><x:p>1.234,50 €</x:p></t:table-cell>\
             <t:table-cell o:value-type='date' o:date-value='2024-03-01T00:00:00'/>\
             <t:table-cell o:value-type='time' o:time-value='PT13H45M00S'/>\
             <t:table-cell><o:annotation><x:p>no</x:p></o:annotation><x:p>x<x:s x:c='2'/>y</x:p><x:p>z</x:p></t:table-cell>\
             </t:table-row><t:table-row><t:covered-table-cell/>\
             <t:table-cell o:value-type='string' o:string-value='' c:value-type='error'><x:p>#DIV/0!</x:p></t:table-cell>\
             </t:table-row><t:table-row t:number-rows-repeated='1048570'><t:table-cell/></t:table-row>",
        ),
    );
    let row = "#1234.5|2024-03-01|13:45:00|x  y\nz";
    assert_eq!(staged.table(), ["a|a_2|a_3|a_4", row, row, "|#DIV/0!||"]);
    assert_eq!(staged.fails(&[(4, "#DIV/0!")]).fact("other sheets"), "Old");
}
