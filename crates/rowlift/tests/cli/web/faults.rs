//! What goes wrong on the way cancels the set, says why, and moves nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;

use super::site::{Answer, Site};
use super::{imported, items, project, project_text, rest};
use crate::support::Folder;

type Fault = (fn() -> Answer, &'static str);

const FAULTS: [Fault; 16] = [
    (|| Answer::json(json!({ "ok": false, "items": [] })), "`ok` is `false`"),
    (|| Answer::json(json!({ "note": "come back later" })), "matches nothing"),
    (|| Answer::ok("text/xml", "<error><message>Log in</message></error>"), "Log in"),
    (|| Answer::status(202), "not ready"),
    (|| Answer::status(401).body("no such token: hunter2"), "401 Unauthorized"),
    (|| Answer::status(503), "503 Service Unavailable (2 attempts)"),
    (|| Answer::status(400).body(r#"{"error":{"message":"hunter2 may not"}}"#), "*** may not"),
    (|| Answer::ok("text/html", "<!DOCTYPE html><html><form>Log in</form></html>"), "login page"),
    (|| Answer::ok("application/json", "<html>Log in</html>"), "login page"),
    (|| Answer::ok("text/plain", "Please log in"), "neither JSON nor XML"),
    (|| Answer::status(302).header("location", "http://localhost:1/login"), "302 Found"),
    (|| Answer::json(json!({ "error": "hunter2 has expired" })), "*** has expired"),
    (|| Answer::json(json!({ "items": null, "errors": [{ "message": "slow down" }] })), "slow down"),
    (|| Answer::json(json!({ "items": [] })).cut_short(), "cut short"),
    (|| Answer::ok("application/json", r#"{"items":[{"id":3},{"id"#), "the JSON is not complete"),
    (|| Answer::json(json!({ "items": [] })).stalled(), "stalled"),
];

#[test]
fn a_fault_on_a_later_page_moves_no_watermark_and_retires_nothing() {
    let fault = Arc::new(AtomicUsize::new(usize::MAX));
    let chosen = fault.clone();
    let site = Site::start(move |asked| {
        match (FAULTS.get(chosen.load(Relaxed)), asked.query("page").unwrap() == "1") {
            (None, true) => Answer::json(json!({ "items": items([1, 2]) })),
            (None, false) => Answer::status(204),
            (Some(_), true) => Answer::json(json!({ "items": items([7]) })),
            (Some((answer, _)), false) => answer(),
        }
    });
    let folder = Folder::new();
    let connection = format!("url: '{}', bearer: hunter2, retries: 1, timeout: '${{patience}}'", site.url);
    let source = "rest: { connection: api, row_path: items, paging: page, since: id, since_param: from }";
    folder.write("rowlift.yaml", project_text(&connection, source) + "properties: { patience: 1m }");
    assert_eq!(imported(&folder), "1 2");
    for (at, (_, cause)) in FAULTS.iter().enumerate() {
        fault.store(at, Relaxed);
        let patience = if *cause == "stalled" { "1s" } else { "1m" };
        let ran = folder
            .run(&format!("run f --full --json --set patience={patience}"))
            .exits(1)
            .says(&["page 2", cause]);
        assert!(ran.json()["state"] == "cancelled" && !(ran.out + &ran.err).contains("hunter2"), "{cause}");
    }
    assert_eq!(
        (folder.table("t", "id").join(" "), folder.run("watermark f").out),
        ("1 2".into(), "2\n".into())
    );
}

#[test]
fn a_page_that_fails_in_passing_is_asked_for_again() {
    let site = Site::start(|asked| match asked.number {
        0 => Answer::json(items([1])),
        1 => Answer::status(429).header("retry-after", "0"),
        2 => Answer::json(items([2])).cut_short(),
        3 => Answer::json(items([2])),
        _ => Answer::json(items([])),
    });
    assert_eq!(rest(&site.url, "paging: page").run("run f --json").exits(0).json()["rows"], 2);
    assert_eq!(site.targets(), [1, 2, 2, 2, 3].map(|page| format!("/?page={page}")));
}

#[test]
fn an_object_that_holds_no_list_is_no_row_unless_the_source_says_so() {
    let site = Site::start(|asked| Answer::json(json!({ "id": 1, "name": asked.method })));
    rest(&site.url, "").run("run f").exits(1).says(&["no list of objects"]);
    assert_eq!(imported(&rest(&site.url, "row_path: //")), "1");
}

#[test]
fn a_proxy_is_given_its_own_credentials() {
    let site = Site::start(|asked| Answer::json(items([asked.header("proxy-authorization").len() as u64])));
    let mut proxy =
        reqwest::Url::parse(&std::env::var("ROWLIFT_TEST_PROXY").expect("run the tests with scripts/test"))
            .unwrap();
    let password = proxy.password().unwrap().to_owned();
    proxy.set_username("").and(proxy.set_password(None)).unwrap();
    let through = |password: &str| {
        let (folder, proxy) =
            (Folder::new(), format!("{{ url: '{proxy}', username: rowlift, password: '{password}' }}"));
        folder.write(
            "rowlift.yaml",
            project_text(&format!("url: '{}', proxy: {proxy}", site.url), "rest: api"),
        );
        folder
    };
    assert_eq!(imported(&through(&password)), "0");
    assert!(site.asked()[0].head.contains("tinyproxy"));
    assert!(!through("hunter2").run("run f").exits(1).says(&["`proxy`"]).err.contains("hunter2"));
    assert_eq!(site.asked().len(), 1);
}

/// It takes `token0`, then only the one that it gave last.
fn strict_issuer() -> Site {
    Site::start(|asked| match asked.body.contains(&format!("refresh_token=token{}&", asked.number)) {
        true => Answer::json(
            json!({ "access_token": "a", "refresh_token": format!("token{}", asked.number + 1) }),
        ),
        false => Answer::status(400),
    })
}

#[test]
fn a_refresh_token_that_is_good_for_one_use_is_replaced_for_the_next_run() {
    let issuer = strict_issuer();
    let (site, folder) = (Site::start(|_| Answer::json(items([1]))), Folder::new());
    let oauth2 = format!("{{ token_url: '{}', client_id: me, refresh_token: token0 }}", issuer.url);
    folder
        .write("rowlift.yaml", project_text(&format!("url: '{}', oauth2: {oauth2}", site.url), "rest: api"));
    (0..3).for_each(|_| assert_eq!(imported(&folder), "1"));
    assert!(!std::fs::read(folder.path("rowlift.db")).unwrap().windows(6).any(|bytes| bytes == b"token3"));
}

#[test]
fn so_is_the_refresh_token_of_a_webhook() {
    let (issuer, calls) = (strict_issuer(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let hook = Site::start(move |_| {
        counter.fetch_add(1, Relaxed);
        Answer::json(json!({}))
    });
    let oauth2 = format!("{{ token_url: '{}', client_id: me, refresh_token: token0 }}", issuer.url);
    let text = format!(
        "connections: {{ hook: {{ http: {{ url: '{}', oauth2: {oauth2} }} }} }}\n\
         flows: {{ f: {{ source: {{ file: a.csv }}, maps: [{{ table: t }}], webhooks: [{{ connection: hook, on: finished }}] }} }}\n\
         tables: {{ t: {{ columns: {{ n: integer }} }} }}",
        hook.url
    );
    let folder = Folder::new();
    folder.write("rowlift.yaml", text).write("a.csv", "n\n1\n");
    (0..2).for_each(|_| _ = folder.run("run").exits(0));
    assert_eq!(calls.load(Relaxed), 2);
}

#[test]
fn check_tries_the_path_that_a_flow_reads() {
    let site = Site::start(|asked| match &*asked.target {
        "/open" => Answer::json(items([1])),
        "/locked" => Answer::status(401),
        _ => Answer::status(404),
    });
    rest(&site.url, "path: open").run("check --connect").exits(0).says(&["connection `api` works"]);
    rest(&site.url, "path: locked").run("check --connect").exits(1).says(&["rowlift.yaml:2:", "401"]);
    project(&site.url, "push").run("check --connect").exits(0).says(&["connection `api` works"]);
    project(&format!("{}/locked", site.url), "push").run("check --connect").exits(1).says(&["401"]);
}

#[test]
fn check_finds_mistakes_at_their_lines() {
    let source = "rest:\n  connection: apu\n  path: /{{ragion}}\n  inputs: { region: eu }\n  since: changed\n  \
        paging: { cursor: { limit: 0 } }\n  item_script: |\n    var a;\n    if (";
    let said = [
        ":9:9: there is no `http` connection `apu`",
        ":10:9: nothing gives `{{ragion}}` a value",
        ":12:9: the server is never told",
        "`limit` must be at least 1",
        "just one of `path`",
        "rowlift.yaml:16:1: SyntaxError",
    ];
    project("http://127.0.0.1:1", source).run("check").exits(2).says(&said);
}
