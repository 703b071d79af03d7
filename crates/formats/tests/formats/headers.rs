use serde_json::json;

use crate::support::*;

#[test]
fn titles_are_skipped_with_a_notice() {
    let tables = ["tag,site,qty\nA1,North,4\nA2,South,7\n", "name,city,team\nAnn,Oslo,Red\nBo,Rome,Blue\n"];
    let titles = [
        "Asset report\n",
        "Assets\n\n",
        "Asset report,,\n,,\n",
        "Asset report, first quarter\nPrinted 2 April, 2024\n\n",
        "# Exported: 2024-04-02\n# Source: HR\n",
        "Report:,Assets\nOwner:,Ann\n\n",
        "\n\n\"Asset report\nfor April\"\n\n",
    ];
    for table in tables {
        for title in titles {
            for delimiter in [",", ";", "\t"] {
                let text = title.replace(",,", &delimiter.repeat(2)).replace(":,", &format!(":{delimiter}"))
                    + &table.replace(',', delimiter);
                let staged =
                    try_read("a.csv", &text, json!({})).unwrap_or_else(|error| panic!("{text}{error}"));
                assert_eq!(staged.notes("title line").table(), read("a.csv", table).table(), "{text}");
            }
        }
    }
    read("a.csv", "Place,,Money,\nsite,room,cost,tax\nOslo,4,9,1\n")
        .is(&["site|room|cost|tax", "Oslo|4|9|1"]);
}

#[test]
fn data_is_never_taken_for_a_title() {
    read("a.csv", "a,b,c,d\nx,,,\n\ny,,,\nk,l,m,n\n").is(&["a|b|c|d", "x|||", "y|||", "k|l|m|n"]);
    read("a.csv", "id,name,,,\n1,Ann,x,y,z\n").is(&["id|name|column_3|column_4|column_5", "1|Ann|x|y|z"]);
    read("a.csv", "name,city\nLee,Ann,Oslo\nRoy,Bo,Rome\n").fails(&[(2, "3 values"), (3, "3 values")]);
    read("a.csv", "name, city\nAnn,Oslo\nBo,Rome\n").is(&["name|city", "Ann|Oslo", "Bo|Rome"]);
    read("a.csv", "name,qty\nAnn,lots\nBo,4\nCy,5\n").is(&["name|qty", "Ann|lots", "Bo|4", "Cy|5"]);
    read("a.csv", ",name\n,name\n").is(&["name", "name"]);
    read("a.csv", "tag,mass\n,kg\nA1,4\n")
        .is(&["tag|mass", "|kg", "A1|4"])
        .notes("line 2: it was read as a row");
    read("a.csv", "1,2024-03-01\n2,2024-03-02\n").notes("looks like a value");
}

#[test]
fn a_doubtful_header_is_asked_for() {
    for text in [
        "name\nLee, Ann\nRoy, Bo\n",
        "site,code\nNorth,N\n\ntag,site,qty\nA1,N,4\nA2,N,5\n",
        "Exported,2024-04-02\n\nname,qty\nAnn,4\n",
        "Assets, first quarter\nname,qty\nAnn,4\n",
        "Item,,Money\ntag,model,qty\nA1,Screen,4\n",
        "Team list\n\nname\nAnn\nBo\n",
        "Asset report,,\n1,2,3\n4,5,6\n",
    ] {
        refused("a.csv", text, &["cannot tell which line is the header", "`header_row`"]);
    }
}

#[test]
fn header_row_counts_lines_and_applies_before_the_delimiter_is_detected() {
    let text = "\"A, B, C\r\n\r\na;b\r\n1;2\r\n";
    assert_eq!(read_with("a.csv", text, json!({"header_row": 3})).is(&["a|b", "1|2"]).lines, [4]);
    refused_with("a.csv", text, json!({"header_row": 2}), &["line 2", "blank", "line 3"]);
    refused_with("a.csv", text, json!({"header_row": 9}), &["nothing on or after line 9"]);
}

#[test]
fn unnamed_columns_at_the_edges_count_only_if_they_hold_values() {
    read("a.csv", " a ,a,\n1,2,3\n").is(&["a|a_2|column_3", "1|2|3"]);
    read("a.csv", ",,,,\n,a,,b,\n,1,,2,\n").is(&["a|column_3|b", "1||2"]);
    let late = read("a.csv", format!("a,b,\n{}3,4,late\n", "1,2,\n".repeat(100)));
    assert_eq!((&*late.table()[0], &*late.table()[101]), ("a|b|column_3", "3|4|late"));
}
