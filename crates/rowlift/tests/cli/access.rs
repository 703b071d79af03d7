//! Who gets in, and what they may do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::served::{Ask, PASSWORD, Served};
use crate::support::{Folder, wait_until};

const ME: &str = "/api/rowlift/me";

#[test]
fn only_health_answers_without_credentials() {
    let folder = Folder::example();
    let served = folder.serve();
    served.anonymous("GET", "/healthz").reply().is(200);
    let refused = served.anonymous("GET", "/api/rowlift/me").reply().is(401);
    assert_eq!(refused.json()["error"]["message"], "User is not authenticated");
    assert!(refused.header("www-authenticate").starts_with("Basic"));
    served.anonymous("GET", "/api/rowlift/me").basic_auth("admin", Some("wrong")).reply().is(401);
    served.get("/api/rowlift/me").is(200).says("admin");
    served.anonymous("GET", "/nothing/here").reply().is(401);
    served.post("/nothing/here", &json!({})).is(400);
    assert_eq!(served.stop(), Some(0));
}

#[test]
fn a_wrong_address_or_certificate_is_refused() {
    let folder = Folder::example();
    folder.run("serve --listen 127.0.0.1").exits(2).says(&["not an address with a port"]);
    folder
        .run("serve --listen 127.0.0.1:0 --tls-cert people.csv --tls-key people.csv")
        .exits(2)
        .says(&["PEM"]);
}

#[test]
fn tls_uses_the_given_certificate() {
    let folder = Folder::example();
    let mut openssl = folder.prepare(Command::new("openssl"));
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
        -out cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(openssl.args(arguments.split_whitespace()).output().unwrap().status.success());
    let mut served = folder.user("admin --role admin").serve_with("--tls-cert cert.pem --tls-key key.pem");
    assert!(served.url.starts_with("https://127.0.0.1:"));
    assert!(served.request("GET", ME).send().is_err());
    let certificate = reqwest::Certificate::from_pem(folder.read("cert.pem").as_bytes()).unwrap();
    served.client =
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only([certificate]).build().unwrap();
    served.get(ME).is(200);
}

#[test]
fn changes_to_users_and_keys_reach_a_running_server() {
    let folder = Folder::example();
    let served = folder.user("ann --role reader").serve();
    folder.pipe("user add ann --role admin --password-stdin", "x").exits(2).says(&["already"]);
    folder.run("user add a:b --role admin --no-password").exits(2).says(&["cannot be a name"]);
    folder.run("user add bob --role raeder --no-password").exits(2).says(&["reader"]);
    let key = folder.run("user add-key ann").exits(0).out.trim().to_owned();
    let by_key = || served.anonymous("GET", ME).header("x-sn-apikey", &key).reply();
    wait_until(|| by_key().status == 200);
    served.anonymous("GET", ME).bearer_auth(&key).reply().is(200).says("ann");
    served.request_as("ann", "GET", ME).reply().is(200);

    folder.pipe("user edit ann --role import_admin --password-stdin", "pässwörd\n").exits(0);
    wait_until(|| by_key().text.contains("import_admin"));
    served.request_as("ann", "GET", ME).reply().is(401);
    let by_password = || served.anonymous("GET", ME).basic_auth("ann", Some("pässwörd")).reply().status;
    assert_eq!(by_password(), 200);
    assert_eq!(folder.run("user list --json").lines()[1]["keys"], json!(["default"]));

    folder.run("user remove-key ann").exits(0);
    wait_until(|| by_key().status == 401);
    folder.run("user remove ann").exits(0);
    wait_until(|| by_password() == 401);
    assert_eq!(served.stop(), Some(0));
    for name in ["serve.log", "rowlift.db"] {
        let text = String::from_utf8_lossy(&std::fs::read(folder.path(name)).unwrap()).into_owned();
        assert!(![&key, PASSWORD, "pässwörd"].iter().any(|secret| text.contains(secret)), "in {name}");
    }
}

fn grant(served: &Served, form: &[(&str, &str)], status: u16) -> Value {
    served.anonymous("POST", "/oauth_token.do").form(form).reply().is(status).json()
}

#[test]
fn tokens_come_from_each_grant_and_end_with_their_credential() {
    let folder = Folder::example();
    folder.user("ann --role reader");
    let key = folder.run("user add-key ann").out.trim().to_owned();
    let served = folder.serve();
    let with =
        |token: &Value| served.anonymous("GET", ME).bearer_auth(token.as_str().unwrap()).reply().status;
    let first =
        grant(&served, &[("grant_type", "password"), ("username", "ann"), ("password", PASSWORD)], 200);
    assert_eq!((with(&first["access_token"]), with(&first["refresh_token"])), (200, 401));
    // The same token, with the name `admin` in place of `ann`.
    assert_eq!(with(&first["access_token"].as_str().unwrap().replacen("YW5u", "YWRtaW4", 1).into()), 401);
    let refresh =
        [("grant_type", "refresh_token"), ("refresh_token", first["refresh_token"].as_str().unwrap())];
    assert_eq!(with(&grant(&served, &refresh, 200)["access_token"]), 200);
    let client = |id| [("grant_type", "client_credentials"), ("client_id", id), ("client_secret", &key)];
    let by_key = grant(&served, &client("ann"), 200);
    grant(&served, &client("admin"), 401);
    grant(&served, &[("grant_type", "password"), ("username", "ann"), ("password", "no")], 401);
    grant(&served, &[("grant_type", "implicit")], 400);

    folder.pipe("user edit ann --password-stdin", "another").exits(0);
    wait_until(|| with(&first["access_token"]) == 401);
    grant(&served, &refresh, 401);
    assert_eq!(with(&by_key["access_token"]), 200);
}

#[test]
fn failed_sign_ins_are_throttled_but_parallel_good_ones_are_not() {
    let folder = Folder::example();
    let served = folder.user("ann --role reader").serve();
    std::thread::scope(|scope| (0..24).for_each(|_| _ = scope.spawn(|| served.get(ME).is(200))));
    served.request_as("ann", "GET", ME).reply().is(200);
    for guess in 0..10 {
        served.anonymous("GET", ME).basic_auth("ann", Some(guess)).reply().is(401);
    }
    assert_eq!(served.request_as("ann", "GET", ME).reply().is(429).header("retry-after"), "60");
    grant(&served, &[("grant_type", "password"), ("username", "ann"), ("password", PASSWORD)], 429);
    served.get(ME).is(200);
}

#[test]
fn another_sites_page_cannot_use_a_browsers_credentials() {
    let folder = Folder::example();
    let served = folder.serve();
    let run = |name, value: &str| {
        served
            .request("POST", "/api/rowlift/flows/people/run")
            .header(name, value)
            .body(r#"{"wait":true}"#)
            .reply()
    };
    run("sec-fetch-site", "cross-site").is(403);
    run("sec-fetch-site", "same-site").is(403);
    run("origin", "https://other.example").is(403);
    run("origin", "null").is(403);
    assert_eq!(folder.table("person", "number"), [""; 0]);
    assert_eq!(run("origin", &served.url).is(200).header("x-content-type-options"), "nosniff");
}

#[test]
fn what_passes_a_limit_is_refused_in_json() {
    let folder = Folder::example();
    let served = folder.serve();
    let long = format!("/api/now/table/person?sysparm_query=name={}", "x".repeat(33_000));
    assert_eq!(served.get(&long).is(414).json()["status"], "failure");
    let large = served.anonymous("POST", "/oauth_token.do").form(&[("password", "x".repeat(17_000))]);
    assert_eq!(large.reply().is(413).json()["status"], "failure");
    let status = |path: &str, header: &str| {
        let mut stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
        stream.write_all(format!("POST {path} HTTP/1.1\r\nHost: x\r\n{header}\r\n\r\n").as_bytes()).unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_owned()
    };
    // No body is sent, so these answers come from its stated length alone.
    for (path, most) in
        [("/api/now/table/site", 10), ("/api/now/v1/attachment/file", 32), ("/sys_import.do", 1024)]
    {
        let with = |bytes: usize| status(path, &format!("Content-Length: {bytes}"));
        assert_eq!([with(most << 20), with((most << 20) + 1)], ["401", "413"], "{path}");
    }
    assert_eq!(served.request("DELETE", ME).reply().is(405).json()["status"], "failure");
}
