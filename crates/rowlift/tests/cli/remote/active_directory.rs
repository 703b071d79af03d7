//! What only Active Directory does, from a stand-in: ranges of values, partitions, and a stamp for each controller.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::Folder;

fn tagged(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [&[tag, 0x82][..], &(content.len() as u16).to_be_bytes(), &content].concat()
}

fn text(text: &str) -> Vec<u8> {
    tagged(4, &[text.as_bytes()])
}

fn entry(dn: &str, attributes: &[(&str, &[&str])]) -> Vec<u8> {
    let attribute = |(name, values): &(&str, &[&str])| {
        tagged(
            0x30,
            &[
                &text(name),
                &tagged(0x31, &[&values.iter().flat_map(|value| text(value)).collect::<Vec<_>>()]),
            ],
        )
    };
    tagged(0x64, &[&text(dn), &tagged(0x30, &[&attributes.iter().flat_map(attribute).collect::<Vec<_>>()])])
}

/// `answer` gives the entries for a search, which it is shown as text. It takes no login, and does not page.
fn project(source: &str, answer: impl Fn(&str) -> Vec<Vec<u8>> + Send + 'static) -> Folder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 4096];
            while let Ok(length @ 1..) = stream.read(&mut request) {
                let start = if request[1] < 0x80 { 2 } else { 2 + usize::from(request[1] & 0x7f) };
                let done = tagged(0x65, &[&[0x0a, 1, 0], &text(""), &text("")]);
                let replies = answer(&String::from_utf8_lossy(&request[..length])).into_iter().chain([done]);
                let replies = replies.flat_map(|reply| tagged(0x30, &[&request[start..start + 3], &reply]));
                _ = stream.write_all(&replies.collect::<Vec<_>>());
            }
        }
    });
    let folder = Folder::new();
    folder.write(
        "rowlift.yaml",
        format!(
            "connections: {{ dc: {{ ldap: 'ldap://{address}' }} }}
tables: {{ team: {{ columns: {{ dn: text, member: list }} }} }}
flows:
  f:
    source: {{ ldap: {{ connection: dc, base: dc=corp, {source} }} }}
    maps: [{{ table: team, coalesce: [dn] }}]"
        ),
    );
    folder
}

fn ranged(last: &'static str) -> Folder {
    project("", move |asked| match asked {
        _ if asked.contains("member;range=2-*") => {
            vec![entry("cn=g", &[("member;range=2-3", &["cn=b", "cn=d"])])]
        }
        _ if asked.contains("member;range=4-*") => vec![entry("cn=g", &[(last, &["cn=a"])])],
        _ => vec![
            entry("cn=g", &[("member;range=0-1", &["cn=e", "cn=c"]), ("member", &[])]),
            tagged(0x73, &[&text("ldap://localhost/DC=DomainDnsZones,DC=corp")]),
        ],
    })
}

#[test]
fn ranges_are_fetched_until_the_last() {
    let folder = ranged("member;range=4-*");
    assert!(!folder.run("run").exits(0).err.contains("refers"));
    assert_eq!(folder.table("team", "member"), [r#"["cn=a","cn=b","cn=c","cn=d","cn=e"]"#]);
    for last in ["member;range=2-3", "member;range=4-2", "cn"] {
        ranged(last).run("run").exits(1).says(&["beyond 4 values"]);
    }
}

#[test]
fn a_watermark_holds_only_for_its_controller() {
    let state = Arc::new(Mutex::new(("one", false)));
    let seen = state.clone();
    let folder = project("since: uSNChanged", move |asked| {
        let (controller, was_increment) = &mut *seen.lock().unwrap();
        *was_increment = asked.contains("4900");
        vec![match asked {
            _ if asked.contains("dsServiceName") => entry("", &[("dsServiceName", &["cn=NTDS Settings"])]),
            _ if asked.contains("invocationId") => {
                entry("cn=NTDS Settings", &[("invocationId", &[controller])])
            }
            _ => entry("cn=g", &[("uSNChanged", &[if *controller == "one" { "5000" } else { "70" }])]),
        }]
    });
    (0..2).for_each(|_| _ = folder.run("run").exits(0));
    assert_eq!(std::mem::replace(&mut *state.lock().unwrap(), ("two", true)), ("one", true));
    folder.run("run").exits(0).says(&["another domain controller"]);
    assert!(!state.lock().unwrap().1);
    assert_eq!(folder.run("watermark").out.trim(), "70 on two");
}

#[test]
fn a_watermark_does_not_pass_what_changed_during_the_search() {
    let folder = project("since: uSNChanged", |asked| {
        vec![match asked.contains("highestCommittedUSN") {
            true => entry("", &[("highestCommittedUSN", &["1000"])]),
            false => entry("cn=g", &[("uSNChanged", &["5000"])]),
        }]
    });
    folder.run("run").exits(0);
    assert_eq!(folder.run("watermark").out.trim(), "1000");
}

#[test]
fn with_no_schema_to_read_an_attribute_that_no_entry_has_clears_nothing() {
    let folder = project("attributes: [member]", |asked| match asked {
        _ if asked.contains("member") => vec![entry("cn=g", &[("member", &["cn=a"])])],
        _ if asked.contains("membre") => vec![entry("cn=g", &[])],
        _ => Vec::new(),
    });
    folder.run("run").exits(0);
    let mistyped = (folder.read("rowlift.yaml").replace("[member]", "[membre]"))
        .replace("[dn] }", "[dn], copy_empty: true, fields: { dn: dn, member: membre } }");
    folder.write("rowlift.yaml", mistyped).run("run").exits(0).says(&["whether entries lack `membre`"]);
    assert_eq!(folder.table("team", "member"), [r#"["cn=a"]"#]);
    let folder = project("attributes: [commonName]", |_| vec![entry("cn=g", &[("cn", &["g"])])]);
    folder.run("run").exits(1).says(&["no entry has `commonName`, but the server sent `cn`"]);
}
