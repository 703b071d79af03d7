//! A read that may have missed rows never passes for a complete one.

use serde_json::{Value, json};

use super::site::{Answer, Site};
use super::{imported, items, project, project_text, rest};
use crate::support::Folder;

const KEPT: &str = "`absent` retires nothing";

/// A page of two rows, with these values beside them.
fn page(mut around: Value) -> Answer {
    around["items"] = items([1, 2]);
    Answer::json(around)
}

#[test]
fn the_values_after_the_rows_of_a_streamed_reply_count() {
    let site = Site::start(|asked| {
        // Blanks are the quickest to read.
        let blanks = " ".repeat(1 << 20);
        let rows = |row: &str, between: &str| vec![format!("{row}{blanks}"); 33].join(between);
        let json = |end: &str| {
            Answer::ok("application/json", format!(r#"{{"items":[{}],{end}}}"#, rows(r#"{"id":1}"#, ",")))
        };
        match &*asked.target {
            "/json" => json(r#""next":"last""#),
            "/failed" => json(r#""errors":[{"message":"gave up"}]"#),
            "/xml" => {
                Answer::ok("text/xml", format!("<p>{}<next>a</next></p>", rows("<i><id>1</id></i>", "")))
            }
            _ => Answer::json(json!({ "items": items([2]) })),
        }
    });
    let folder = rest(&site.url, "path: json, paging: { link: next }");
    assert_eq!(folder.run("load f --json").exits(0).json()["rows"], 34);
    rest(&site.url, "path: xml, row_path: i").run("load f").exits(1).says(&["`p.next` points to more rows"]);
    rest(&site.url, "path: failed, row_path: items").run("load f").exits(1).says(&["gave up"]);
}

#[test]
fn a_way_to_more_rows_that_is_not_followed_cancels_the_set() {
    let site = Site::start(|asked| match &*asked.target {
        "/url" => page(json!({ "next_page_url": "/url?page=2" })),
        "/nested" => page(json!({ "meta": { "after": "b" } })),
        _ => page(json!({})).header("link", "</more>; rel=next"),
    });
    for (options, sign) in [
        ("path: url", "`next_page_url` points"),
        ("path: nested, paging: { cursor: after }", "`meta.after` points"),
        ("path: header, paging: { link: next }", "`Link` points"),
    ] {
        rest(&site.url, options).run("run f").exits(1).says(&[sign]);
    }
}

#[test]
fn a_sign_of_more_rows_keeps_every_record() {
    let script = "paging: { script: variables.getNextPage = false }";
    for (around, options, sign) in [
        (json!({ "total_pages": 5 }), "", "`total_pages` is 5"),
        (json!({ "isLast": false }), "", "`isLast` is false"),
        (json!({ "incomplete_results": true }), "", "`incomplete_results` is true"),
        (json!({ "has_more": true }), script, "`has_more` is true"),
        (json!({ "next": "b" }), "paging: none", "`next` is set"),
        (json!({ "after": "b" }), "paging: { cursor: { path: afer, limit: 2 } }", "the only page is full"),
    ] {
        let site = Site::start(move |_| page(around.clone()));
        rest(&site.url, options).run("run f").exits(0).says(&[sign, KEPT]);
    }
    for (around, options) in
        [(json!({ "total_pages": 1, "last": true }), ""), (json!({ "pages": 9 }), "total: none")]
    {
        let site = Site::start(move |_| page(around.clone()));
        assert!(!rest(&site.url, options).run("run f").exits(0).err.contains(KEPT));
    }
}

#[test]
fn a_way_on_that_was_never_found_retires_nothing_and_holds_the_watermark() {
    let site = Site::start(|asked| match asked.query("cursor").or(asked.query("at")) {
        None => page(json!({ "resume": "?at=b", "n": 2, "goes_on": false })).header("x-resume", "b"),
        Some(_) => Answer::json(json!({ "items": items([3]) })),
    });
    let with = |options: &str| rest(&site.url, &format!("since: id, since_param: from, {options}"));
    let right = with("paging: { cursor: resume }");
    assert!(!right.run("run f").exits(0).err.contains(KEPT));
    for mistyped in [
        "paging: { cursor: resmue }",
        "paging: { cursor: { path: resmue, limit: 500 } }",
        "paging: { cursor: { header: x-resmue } }",
        "paging: { link: resmue }",
        "query: { at: '{{at}}' }, variables: { at: { next: resume }, getNextPage: { next: resmue } }",
        "query: { at: '{{at}}' }, variables: { at: { next: resmue } }, paging: { script: variables.getNextPage = !!variables.at }",
    ] {
        right.write("rowlift.yaml", with(mistyped).read("rowlift.yaml"));
        right.run("run f --full").exits(0).says(&["resmue`, so there may be more", "watermark stays", KEPT]);
        assert_eq!(right.table("t", "id"), ["1", "2", "3"]);
    }
    for proof in ["total: n", "more: goes_on", "omits_next: true"] {
        let folder = with(&format!("paging: {{ cursor: after }}, {proof}"));
        assert!(!folder.run("run f").exits(0).err.contains(KEPT));
        assert_eq!(folder.run("watermark f").out.trim(), "2");
    }
}

#[test]
fn pages_that_count_from_zero_and_a_total_that_counts_nothing_are_noticed() {
    let site = Site::start(|asked| match asked.query("page").or(asked.query("offset")).as_deref() {
        Some("0") => page(json!({ "n": 2 })).header("x-total-count", "0"),
        Some("1") => page(json!({ "n": 2 })),
        Some("2") if asked.query("offset").is_some() => Answer::json(json!({ "items": items([3]) })),
        _ => Answer::json(json!({ "n": 2, "items": [] })),
    });
    rest(&site.url, "paging: { page: { pages: n } }").run("run f").exits(0).says(&["`start: 0`", KEPT]);
    assert_eq!(imported(&rest(&site.url, "paging: offset")), "1 2 3");
}

#[test]
fn an_empty_page_with_another_code_is_not_the_end() {
    let site = Site::start(|asked| match asked.query("page").unwrap() == "1" {
        true => page(json!({ "code": 0, "message": "fine" })),
        false => Answer::json(json!({ "code": 4029, "message": "slow down", "items": null })),
    });
    let options = "row_path: items, paging: page";
    rest(&site.url, options).run("run f").exits(1).says(&["page 2", "`code` is `4029`", "slow down"]);
    assert_eq!(imported(&rest(&site.url, &format!("{options}, omits_empty: true"))), "1 2");
}

#[test]
fn an_error_is_no_empty_page_to_a_parse_script() {
    let site = Site::start(|_| Answer::json(json!({ "error": "expired" })));
    let script = "parse_script: 'JSON.parse(line).items?.forEach(result.addRow)'";
    rest(&site.url, script).run("run f").exits(1).says(&["with an error: expired"]);
}

#[test]
fn a_number_that_the_server_gives_leads_past_an_empty_page() {
    let site = Site::start(|asked| {
        Answer::json(match asked.query("at").as_deref() {
            None => json!({ "items": items([1]), "to": 17 }),
            Some("17") => json!({ "items": [], "to": 40 }),
            Some(_) => json!({ "items": items([2]) }),
        })
    });
    let options = "query: { at: '{{at}}' }, variables: { at: { next: to }, getNextPage: { next: to } }";
    assert_eq!(imported(&rest(&site.url, options)), "1 2");
}

#[test]
fn lines_of_no_stated_length_retire_nothing() {
    let site = Site::start(|asked| match &*asked.target {
        "/json" => Answer::json(items([1])).without_length(),
        _ => Answer::ok("text/csv", "id\n1\n").without_length(),
    });
    let loader = "script: { connections: [api], loader: \"import_set_table.insert({ id: new sn_ws.RESTMessageV2().execute().getBody()[3] })\" }";
    for folder in [rest(&site.url, "path: csv"), project(&site.url, loader)] {
        folder.run("run f").exits(0).says(&["stated no length", KEPT]);
    }
    assert!(!rest(&site.url, "path: json").run("run f").exits(0).err.contains(KEPT));
}

#[test]
fn a_watermark_does_not_pass_an_item_that_a_script_failed_on() {
    let site = Site::start(|_| Answer::json(items([1, 2])));
    let script =
        "var item = JSON.parse(inputs.sourceItem); if (item.id == 1) throw 1; outputs.targetObject = item";
    let folder = rest(&site.url, &format!("since: id, since_param: from, item_script: '{script}'"));
    folder.run("run f").exits(3).says(&["the watermark stays"]);
    folder.run("watermark f").says(&["has no watermark"]);
}

#[test]
fn a_watermark_in_unix_time_stays_behind_the_start_of_the_read() {
    let site =
        Site::start(|_| Answer::json(json!([{ "id": 1, "at": jiff::Timestamp::now().as_millisecond() }])));
    let (folder, before) = (rest(&site.url, "since: at, since_param: from"), jiff::Timestamp::now());
    folder.run("run f").exits(0);
    assert!(folder.run("watermark f").out.trim().parse::<i64>().unwrap() < before.as_millisecond());
}

#[test]
fn a_long_token_that_an_error_quotes_is_not_shown_in_part() {
    let site = Site::start(|asked| {
        Answer::json(json!({ "error": format!("{} is stale", asked.header("authorization")) }))
    });
    let (folder, token) = (Folder::new(), "sesame".repeat(60));
    folder.write("rowlift.yaml", project_text(&format!("url: '{}', bearer: {token}", site.url), "rest: api"));
    assert!(!folder.run("run f").exits(1).says(&["Bearer ***"]).err.contains("sesame"));
}

#[test]
fn a_key_in_a_sources_own_query_is_not_shown() {
    let site = Site::start(|asked| Answer::status(400).body(json!({ "message": asked.target }).to_string()));
    rest(&site.url, "query: { api_key: open/sesame }").run("run f").exits(1).says(&["/?api_key=***\n"]);
}

#[test]
fn a_line_of_text_is_no_empty_page_of_csv() {
    let site = Site::start(|asked| match &*asked.target {
        "/whole?page=1" | "/broken?page=1" => Answer::ok("text/csv", "id,name\n1,a\n"),
        "/whole?page=2" => Answer::ok("text/csv", "id,name\n"),
        _ => Answer::ok("text/csv", "Session expired\n"),
    });
    assert_eq!(imported(&rest(&site.url, "path: whole, paging: page")), "1");
    rest(&site.url, "path: broken, paging: page").run("run f").exits(1).says(&["page 2", "Session expired"]);
    rest(&site.url, "").run("run f").exits(1).says(&["no column `id`"]);
}

#[test]
fn a_file_that_links_to_a_next_page_retires_nothing() {
    let site = Site::start(|_| page(json!({})).header("link", "</more>; rel=next"));
    let folder = project(&site.url, "file: { connection: api, path: a.json }");
    folder.run("run f").exits(0).says(&["only a `rest` source follows", KEPT]);
}
