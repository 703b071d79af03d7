use serde_json::json;

use crate::support::*;

#[test]
fn gzip_is_read_to_its_last_member() {
    let bytes = [gzip("a,b\n1,2\n"), gzip("3,4\n")].concat();
    read("a.CSV.GZ", &bytes).is(&["a|b", "1|2", "3|4"]);
    refused("a.csv.gz", &bytes[..bytes.len() - 4], &["gzip data is damaged or incomplete"]);
    read("a.jsonl.gz", gzip("{\"a\":[{\"b\":1}]}")).is(&["a", "[{\"b\":1}]"]);
}

#[test]
fn a_zip_gives_its_one_data_file() {
    let members: [(&str, &[u8]); 4] = [
        ("__MACOSX/._a.csv", b"\0"),
        ("x/.DS_Store", b"\0"),
        ("README.txt", b"hello"),
        ("x/a.csv", b"a,b\n1,2\n"),
    ];
    read("a.zip", zip(&members)).is(&["a|b", "1|2"]).notes("`README.txt`");
    assert_eq!(read("a.zip", zip(&[("a.xls", crate::sheets::XLS)])).fact("format"), "XLS");
    refused("a.zip", zip(&[("a.csv", b"a\n\"")]), &["a.zip: a.csv: line 2"]);
    refused("a.zip", zip(&[]), &["no data file"]);
}

#[test]
fn of_two_data_files_one_must_be_named() {
    let bytes = zip(&[("a.csv", b"a\n1\n"), ("b.csv", b"b\n2\n")]);
    refused("a.zip", &bytes, &["`a.csv`, `b.csv`"]);
    read_with("a.zip", &bytes, json!({"sheet": "b.csv"})).is(&["b", "2"]);
}

#[test]
fn a_wrong_checksum_is_damage() {
    let mut bytes = zip(&[("a.csv", b"a,b\n1,2\n")]);
    let directory = bytes.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
    bytes[14] ^= 1;
    bytes[directory + 16] ^= 1;
    refused("a.zip", bytes, &["zip data is damaged"]);
}
