//! `import` and `init`: tables and maps that follow from a file.

use rowlift_model::Target;

use crate::support::Folder;

fn types(folder: &Folder, table: &str) -> String {
    let table = folder.store().describe(table).unwrap();
    let columns = table.columns.iter().filter(|column| !column.name.starts_with("sys_"));
    columns.map(|column| format!("{} {}", column.name, column.kind)).collect::<Vec<_>>().join(", ")
}

const ASSETS: &str = "Asset No,Zip,Phone,Qty,Cost (€),Cost ($),Bought,Seen,Due,Sold\n\
    1,01234,+15550100,4,1.50,2,2024-03-01,2024-03-01 13:45:00,03/04/2024,true\n\
    2,99999,+15550101,12,20,3,2024-03-02,2024-03-01T10:00:00+02:00,05/06/2024,false\n";

#[test]
fn types_are_settled_only_where_no_value_changes() {
    let folder = Folder::new();
    folder
        .write("a.csv", ASSETS)
        .run("import a.csv --into asset --key Asset~No")
        .exits(0)
        .says(&["`Due` stays text", "--date-format"]);
    assert_eq!(
        types(&folder, "asset"),
        "asset_no text, zip text, phone text, qty integer, cost_eur decimal, cost_usd integer, bought date, seen datetime, due text, sold boolean"
    );
    assert_eq!(
        folder.table("asset", "zip cost_eur seen"),
        ["01234|1.50|2024-03-01 13:45:00", "99999|20|2024-03-01 08:00:00"]
    );
    folder.run("import a.csv --into dated --key asset_no --date-format dd/MM/yyyy").exits(0);
    assert_eq!(folder.table("dated", "due"), ["2024-04-03", "2024-06-05"]);
}

#[test]
fn a_later_file_adds_columns_and_cannot_lose_digits() {
    let folder = Folder::new();
    folder.write("a.csv", ASSETS).run("import a.csv --into asset --key asset_no").exits(0);
    folder.write("b.csv", "Cost ($),ASSET-NO,qty,Room,Cost (€)\n9,1,4,12,1.5\n3,2,007,13,20\n");
    folder.run("import b.csv --into asset --key asset_no").exits(3).says(&[
        "added `room`",
        "1 updated",
        "\"007\"",
    ]);
    assert_eq!(folder.table("asset", "asset_no cost_eur cost_usd room"), ["1|1.50|9|12", "2|20|3|"]);
}

#[test]
fn records_are_appended_only_when_asked() {
    let folder = Folder::new();
    folder.pipe("import - --into log", "a,b\n1,x\n").exits(0);
    folder.write("a.csv", "a,b\n1,x\n").run("import a.csv --into log").exits(2).says(&["--append"]);
    folder.run("import a.csv --into log --append").exits(0);
    assert_eq!(folder.table("log", "a b"), ["1|x", "1|x"]);
}

#[test]
fn a_dry_run_makes_no_table_and_can_be_applied() {
    let folder = Folder::new();
    folder
        .write("a.csv", "Tag,Where\nA1,Oslo\n")
        .run("import a.csv --into t --key tag --map site=Where --dry-run")
        .exits(0)
        .says(&["site: \"Oslo\""]);
    assert!(folder.store().table("t").unwrap().is_none());
    folder.run("transform 1").exits(0);
    assert_eq!(folder.table("t", "tag site"), ["A1|Oslo"]);
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    folder.write("a.csv", "serial,name\n1,x\n");
    folder.run("import a.csv --into t --key seriel").exits(1).says(&["did you mean `serial`"]);
    folder.run("import a.csv --into sys_import_set --append").exits(2).says(&["Rowlift's own"]);
    assert_ne!(folder.run("import gone.csv --into t").says(&["gone.csv"]).status, 0);
    assert!(folder.store().table("t").unwrap().is_none());
}

#[test]
fn names_and_values_stay_text_in_sql() {
    let folder = Folder::new();
    folder.write(
        "a.csv",
        "order,select,sys_id\n\"x'); DROP TABLE t;--\",?1,0123456789abcdef0123456789abcdef\n",
    );
    folder.run("import a.csv --into t\"?; --key order").exits(0);
    folder.run("import a.csv --into t\"?; --key order").exits(0).says(&["1 unchanged"]);
    assert_eq!(
        folder.table("t\"?;", "order select sys_id"),
        ["x'); DROP TABLE t;--|?1|0123456789abcdef0123456789abcdef"]
    );
}

#[test]
fn init_drafts_a_project_that_runs() {
    let folder = Folder::new();
    folder
        .write("My Assets.csv", ASSETS.replace("03/04", "23/04").replace("Zip", "\"Zip: ${x} #1\""))
        .run("init My~Assets.csv")
        .exits(0);
    folder.run("run").exits(0).says(&["2 inserted"]);
    folder.run("run").exits(0).says(&["2 unchanged"]);
    assert_eq!(
        folder.table("my_assets", "asset_no zip_x_1 due"),
        ["1|01234|2024-04-23", "2|99999|2024-06-05"]
    );
    assert_eq!(folder.read(".gitignore"), "rowlift.db*\n");
    folder.run("init").exits(2).says(&["exists already"]);
    folder.run("init --project other.yaml").exits(0);
    folder.run("check --project other.yaml").exits(0);
}

#[test]
fn a_header_keeps_its_column() {
    let folder = Folder::new();
    let import = |csv| folder.pipe("import - --into t --key id", csv);
    import("id,Growth %,Growth,Cost ($),a b,A-B\n1,1,2,3,4,5\n").exits(0);
    import("id,A-B,Growth %,Cost (€)\n1,50,10,9\n").exits(0).says(&["added `cost_eur`"]);
    assert_eq!(folder.table("t", "growth_pct growth cost cost_eur a_b a_b_2"), ["10|2|3|9|50|4"]);
    folder
        .pipe("import - --into t --key code", "code,Growth\n1,2\n")
        .exits(1)
        .says(&["no record could match"]);
}
