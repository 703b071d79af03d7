//! Directories, against OpenLDAP with some of Active Directory's attributes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowlift_connectors::ldap::{Syntax, canonical};
use serde_json::{Value, json};

use super::servers::{Server, Share, person};
use crate::support::Folder;

const PERSON: &str = "tables: { person: { columns: { cn: text, title: text } } }\n";
const MAPS: &str = "maps: [{ table: person, coalesce: [cn], absent: delete }]";

fn flow(share: &Share, source: &str, rest: &str) -> String {
    let source = format!("ldap: {{ connection: far, base: '{}', {source} }}", share.base());
    format!("{}flows: {{ f: {{ source: {{ {source} }}, {rest} }} }}\n", Server::Ldaps.project())
}

#[test]
fn a_search_is_paged_and_a_size_limit_cancels_it() {
    let (folder, share) = (Folder::new(), Share::new());
    share.enter(&(0..1001).map(|n| person(&format!("p{n}"), "")).collect::<String>());
    let project = flow(&share, "scope: one", MAPS) + PERSON;
    assert_eq!(folder.write("rowlift.yaml", &project).run("run --json").exits(0).json()["inserted"], 1001);
    let limited = folder.write("rowlift.yaml", project.replace("cn=reader", "cn=limited")).run("run --json");
    assert_eq!(limited.exits(1).says(&["size limit"]).json()["state"], "cancelled");
    folder
        .write("rowlift.yaml", project.replace("base: 'ou=", "base: 'ou=no"))
        .run("run")
        .exits(1)
        .says(&["has no entry"]);
    folder.run("run --set password=").exits(2).says(&["not empty"]);
    assert_eq!(folder.table("person", "cn").len(), 1001);
}

#[test]
fn values_are_staged_as_text_that_types_can_read() {
    let (folder, share) = (Folder::new(), Share::new());
    share.enter(
        &(person(r"Bo", "manager: CN=DOE\\2C J, BASE\nuserAccountControl: 66050\naccountExpires: 9223372036854775807\nseeAlso: cn=x,BASE")
            + &person(
                r"Doe\, J",
                "objectGUID:: AAECAwQFBgcICQoLDA0ODw==\nobjectSid:: AQIAAAAAAAUgAAAAIAIAAA==\nthumbnailPhoto: abc\n\
                 accountExpires: 133537743001234567\nwhenChanged: 20240301134500.0Z\nuserAccountControl: 512\n\
                 mail: b@x\nmail: a@x\ngivenName: Jo\nuserPassword: sesame",
            )),
    );
    let table = "tables:
  person:
    columns: { dn: text, id: text, sid: text, photo: text, expires: datetime, changed: datetime, active: boolean,
      mail: text, given: text, see: list, password: text, manager: { type: reference, table: person } }";
    let maps = "maps: [{ table: person, coalesce: [dn], fields: { dn: dn, id: objectGUID, sid: objectSid,
      photo: thumbnailPhoto, expires: accountExpires, changed: whenChanged, active: accountEnabled, mail: mail,
      given: givenname, see: seeAlso, password: userPassword, manager.dn: manager } }]";
    folder.write(
        "rowlift.yaml",
        flow(&share, "filter: objectClass=person, lists: seealso, batch_size: 1", maps) + table,
    );
    folder.run("run").exits(0).says(&["several values of `mail`"]);
    let base = share.base();
    assert_eq!(
        folder.table("person", "dn manager.dn see"),
        [format!(r#"cn=Bo,{base}|cn=Doe\, J,{base}|["cn=x,{base}"]"#), format!(r"cn=Doe\, J,{base}||")]
    );
    assert_eq!(
        folder.table("person", "id sid photo expires changed active mail given password"),
        [
            r#"03020100-0504-0706-0809-0a0b0c0d0e0f|S-1-5-32-544|YWJj|2024-03-01 13:45:00|2024-03-01 13:45:00|true|["a@x","b@x"]|Jo|"#,
            "|||||false|||"
        ]
    );
}

#[test]
fn an_increment_reads_what_has_changed_and_can_clear_a_field() {
    let (folder, share) = (Folder::new(), Share::new());
    let stamped =
        |cn, day| person(cn, &format!("title: t\nemployeeNumber: {day}\nwhenChanged: 2024030{day}134500.0Z"));
    share.enter(&(stamped("a", 1) + &stamped("b", 2) + &stamped("c", 3)));
    let ask = |since: &str| {
        let source = format!("scope: one, attributes: [cn, title], since: {since}");
        folder.write(
            "rowlift.yaml",
            flow(&share, &source, &MAPS.replace("absent", "copy_empty: true, absent")) + PERSON,
        )
    };
    let rows = || folder.run("run --json").exits(0).json()["rows"].clone();
    ask("whenchanged");
    assert_eq!([rows(), rows()], [3, 1]);
    share.change("dn: cn=a,BASE\nchangetype: modify\ndelete: title\n-\nreplace: whenChanged\nwhenChanged: 20240304000000Z\n");
    assert_eq!(rows(), 2);
    assert_eq!(folder.table("person", "cn title"), ["a|", "b|t", "c|t"]);
    assert_eq!(folder.run("watermark").out.trim(), "2024-03-04T00:00:00Z");

    ask("modifyTimestamp");
    assert_eq!([rows(), rows()], [3, 3]);
    ask("employeeNumber").run("run").exits(0);
    folder.run("run").exits(1).says(&["cannot tell which values of `employeeNumber` are later"]);
}

#[test]
fn only_an_attribute_that_the_server_knows_and_shows_can_clear_a_field() {
    let (folder, share) = (Folder::new(), Share::new());
    share.enter(&person("a", "title: t\ncarLicense: c"));
    let ask = |name: &str| {
        let fields = format!("copy_empty: true, fields: {{ cn: cn, title: {name} }}, absent");
        let source = format!("scope: one, attributes: ['*', {name}]");
        folder.write("rowlift.yaml", flow(&share, &source, &MAPS.replace("absent", &fields)) + PERSON)
    };
    ask("title").run("run").exits(0);
    for command in ["run", "load --test"] {
        ask("titel").run(command).exits(1).says(&["has no attribute `titel`", "did you mean `title`?"]);
    }
    ask("given_name").run("run").exits(1).says(&["did you mean `givenName`?"]);
    ask("surname").run("run").exits(1).says(&["no entry has `surname`, but the server sent `sn`"]);
    ask("carLicense").run("run").exits(0).says(&["whether entries lack `carLicense`"]);
    assert_eq!(folder.table("person", "cn title"), ["a|t"]);
    share.change("dn: cn=a,BASE\nchangetype: modify\ndelete: title\n");
    ask("title").run("run").exits(0).says(&["no entry has `title`"]);
    assert_eq!(folder.table("person", "cn title"), ["a|"]);
}

#[test]
fn a_referral_is_no_row_and_keeps_records_from_being_retired() {
    let (folder, share) = (Folder::new(), Share::new());
    share.enter(&(0..20).map(|n| person(&format!("p{n}"), "")).collect::<String>());
    let run = |more: &str| -> Value {
        folder.write("rowlift.yaml", flow(&share, &format!("filter: (cn=*), {more}"), MAPS) + PERSON);
        let ran = folder.run("run --json").exits(0);
        json!([ran.json()["rows"], ran.json()["retired"], ran.err.contains("only refers")])
    };
    assert_eq!(run(""), json!([20, 0, false]));
    share.change(
        "dn: cn=p0,BASE\nchangetype: delete\n\n\
         dn: ou=away,BASE\nobjectClass: referral\nobjectClass: extensibleObject\nref: ldap://localhost:1/ou=away,dc=other\n",
    );
    assert_eq!(run(""), json!([19, 0, true]));
    assert_eq!(run("ignore_referrals: true"), json!([19, 1, false]));
    folder.write("rowlift.yaml", flow(&share, "", "").replace("base: '", "base: 'ou=away,"));
    folder.run("run").exits(1).says(&["refers to ldap://localhost:1"]);
}

#[test]
fn a_property_stays_text_in_a_filter() {
    let (folder, share) = (Folder::new(), Share::new());
    share.enter(&(person("a", "title: R&D (west) 1") + &person("b", "title: Sales")));
    folder.write("rowlift.yaml", flow(&share, r#"filter: "(&\n (title=${title}*)\n ${more}\n)""#, ""));
    let rows = |title: &str, more: &str| {
        folder.run(&format!("load --json --set title={title} --set more={more}")).exits(0).json()["rows"]
            .clone()
    };
    assert_eq!(
        [rows("R&D~(west)", ""), rows("*", ""), rows("S)(cn=", ""), rows("S", "(cn=b)")],
        [1, 0, 0, 1]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_spelling_of_a_name_is_one_and_no_two_names_are(values in ["[a2é ,+=#\\\\\n]{1,5}", "[a2é ,+=#\\\\\n]{1,5}"]) {
        let in_digits = |value: &str| format!("cn={},o=x", value.bytes().map(|byte| format!("\\{byte:02x}")).collect::<String>());
        let escaped = |c: char| if c.is_alphanumeric() { c.to_string() } else { format!("\\{c}") };
        let spaced = format!("cn = {} , o=x", values[0].chars().map(escaped).collect::<String>());
        let [one, other] = values.each_ref().map(|value| canonical(&in_digits(value)).into_owned());
        prop_assert_eq!(canonical(&spaced), one.as_str());
        prop_assert_eq!(canonical(&one), one.as_str());
        prop_assert_eq!(one == other, values[0] == values[1]);
    }

    #[test]
    fn any_value_becomes_text(bytes in prop_oneof![prop::collection::vec(any::<u8>(), 1..30), "[-0-9.Zé=,\\\\ ]{2,22}".prop_map(String::into_bytes)]) {
        for syntax in [Syntax::Text, Syntax::Dn, Syntax::Guid, Syntax::Sid, Syntax::Time, Syntax::FileTime, Syntax::Binary] {
            prop_assert!(syntax == Syntax::FileTime || !syntax.text(&bytes).is_empty());
            prop_assert!(syntax == Syntax::Dn || !syntax.text(&bytes).contains('\0'));
        }
    }
}
