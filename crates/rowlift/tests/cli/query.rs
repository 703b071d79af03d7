//! Encoded queries: `query`, `sets`, and a map's `where`.

use serde_json::json;

use crate::support::Folder;

const PROJECT: &str = "
tables:
  item: { columns: { code: text, name: text, cost: decimal, due: date } }
flows:
  stock:
    source: { file: { path: stock.csv } }
    maps:
      - table: item
        coalesce: [code]
        where: Item Type!=test^qty>9
        absent: delete
        max_absent: 100%
";
const HEADER: &str = "Code,Name,Cost,Due,Item Type,QTY\n";

fn stock(rows: &str) -> Folder {
    let folder = Folder::new();
    folder.write("rowlift.yaml", PROJECT).write("stock.csv", format!("{HEADER}{rows}"));
    folder
}

fn csv(folder: &Folder, arguments: &str) -> Vec<String> {
    folder
        .run(&format!("query {arguments} --format csv"))
        .exits(0)
        .out
        .lines()
        .skip(1)
        .map(Into::into)
        .collect()
}

#[test]
fn filtered_rows_are_ignored_whatever_they_hold() {
    let folder =
        stock("a,Kept,1,31/01/2024,real,10\nA,Clash,x,01/31/2024,TEST,many\na,Later,2,,real,9\n,,,,test,\n");
    folder.run("run").exits(0).says(&["1 inserted", "3 ignored", "does not match the map's `where`"]);
    assert_eq!(folder.table("item", "code name cost due"), ["a|Kept|1|2024-01-31"]);
}

#[test]
fn a_filtered_row_is_present_and_an_undecidable_one_fails() {
    let folder = stock("a,A,,,real,10\nb,B,,,real,10\nc,C,,,real,10\n");
    folder.run("run").exits(0);
    folder.write("stock.csv", format!("{HEADER}a,Changed,,,test,10\nb,Changed,,,real,\"1,5\"\n,,,,test,\n"));
    folder.run("run").exits(3).says(&["`where` can compare this only if it is a number"]);
    assert_eq!(folder.table("item", "code name"), ["a|A", "b|B"]);
    assert_eq!(
        csv(
            &folder,
            "u_stock sys_import_set.number=ISET0000002^codeISNOTEMPTY --fields u_code,item_type,sys_import_state"
        ),
        ["a,test,ignored", "b,real,error"]
    );
    assert_eq!(
        csv(
            &folder,
            "sys_import_set_row sys_import_state=error --fields sys_import_line,sys_transform_map.name"
        ),
        ["3,item"]
    );
    let id = csv(&folder, "u_stock ORDERBYDESCcode --fields sys_id --limit 1").remove(0);
    assert_eq!(csv(&folder, &format!("u_stock sys_id={id} --fields name")), ["C"]);
    folder.run("query u_stock qty>9 --count").exits(0).says(&["4"]);
    assert_eq!(folder.run("sets total_rows_ignored>0 --json").exits(0).json()["set"], "ISET0000002");
}

#[test]
fn a_wrong_where_stops_before_any_write() {
    let folder = stock("a,A,,,real,10\n");
    folder.write("rowlift.yaml", PROJECT.replace("qty>9", "qtty>9"));
    folder.run("run").exits(1).says(&["no column `qtty`", "did you mean `QTY`?"]);
    for (wrong, help) in [("qty > 9", "`qty>9`"), ("due>01/02/2024", "write a date as")] {
        folder.write("rowlift.yaml", PROJECT.replace("qty>9", wrong));
        folder.run("check").exits(2).says(&["rowlift.yaml:10", "character 17", help]);
    }
}

#[test]
fn records_are_exported_exactly() {
    let folder = stock("a,=1+1,12345678901234567890.10,2024-03-01,real,10\nb,Åsa,9.5,,real,10\n");
    folder.run("run").exits(0);
    let all = "item ORDERBYDESCcost --fields name,cost,due";
    assert_eq!(csv(&folder, all), ["'=1+1,12345678901234567890.10,2024-03-01", "Åsa,9.5,"]);
    assert_eq!(csv(&folder, "item cost>10 --fields name --raw"), ["=1+1"]);
    folder
        .run(&format!("query {all} --json"))
        .exits(0)
        .says(&[r#"{"name":"=1+1","cost":12345678901234567890.10,"#]);
    folder.run("query item name=åSA").exits(0).says(&["Åsa", "1 record"]);
    assert_eq!(folder.run("query item name=none --format json").out, "[]\n");
    for file in ["out.csv", "out.xlsx", "out.json", "out.jsonl"] {
        folder.run(&format!("query {all} --raw --output {file}")).exits(0);
        let first = folder.run(&format!("preview {file} --format jsonl")).exits(0).lines().remove(0);
        assert_eq!(
            first,
            json!({ "name": "=1+1", "cost": "12345678901234567890.10", "due": "2024-03-01" }),
            "{file}"
        );
    }
    folder.run("query item --output out.parquet").exits(0);
    assert!(std::fs::read(folder.path("out.parquet")).unwrap().ends_with(b"PAR1"));
    folder.run("query item --format csv --output rowlift.db").exits(2).says(&["is a database"]);
}

#[test]
fn unknown_names_and_private_tables_are_refused() {
    let folder = Folder::example();
    folder.run("run").exits(0);
    folder.run("query person nmae=x").exits(2).says(&["did you mean `name`?"]);
    folder.run("query person nmae=x --lenient").exits(0).says(&["dropped", "6 records"]);
    for private in ["rowlift_memory", "ROWLIFT_CHUNK", "person JOINperson.name=rowlift_memory.name!"] {
        folder.run(&format!("query {private}")).exits(2).says(&["not a table that can be queried"]);
    }
    folder.run("sets detailsLIKEx").exits(2).says(&["no field `details`"]);
    assert_eq!(csv(&folder, "sys_import_set --fields data_source.import_set_table_name"), ["u_people"]);
    assert_eq!(csv(&folder, "sys_transform_map target_table=person --fields source_table"), ["u_people"]);
    assert_eq!(csv(&folder, "person number=00104 --fields department --display"), ["Engineering"]);
}
