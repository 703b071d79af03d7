//! Each role against each endpoint, and limited users against each way to reach a table.

use reqwest::blocking::RequestBuilder;
use serde_json::json;

use crate::served::{Ask, Served};
use crate::support::Folder;

const ROLES: [&str; 5] = ["reader", "import_set_loader", "import_transformer", "import_admin", "admin"];

fn project() -> Folder {
    let folder = Folder::example();
    let feed = "  feed:\n    source: push\n    maps: [{ table: site, coalesce: [name], automap: true }]\n";
    folder.write("rowlift.yaml", folder.read("rowlift.yaml") + feed).run("run people").exits(0);
    folder
}

/// Well formed, but about records and runs that do not exist.
fn ask(served: &Served, method: &str, path: &str) -> RequestBuilder {
    let names = [
        ("table", "site"),
        ("flow", "people"),
        ("staging", "u_feed"),
        ("set", "99"),
        ("id", "x"),
        ("run", "x"),
    ];
    let filled =
        names.iter().fold(path.to_owned(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value));
    let query = match path {
        "/{table}.do" => "?JSONv2",
        "/sys_import.do" => "?sysparm_import_set_tablename=u_feed",
        "/api/now/attachment/file" => "?table_name=site&table_sys_id=x&file_name=a.txt",
        _ => "",
    };
    let request = served.anonymous(&method.to_uppercase(), &format!("{filled}{query}"));
    match path {
        "/sys_import.do" | "/api/now/attachment/upload" => {
            request.header("content-type", "multipart/form-data; boundary=b").body("--b--\r\n")
        }
        _ if method == "get" => request,
        _ => request.json(&json!({})),
    }
}

#[test]
fn each_endpoint_takes_the_role_that_the_document_states() {
    let folder = project();
    let keys = ROLES.map(|role| {
        folder.run(&format!("user add {role} --role {role} --no-password")).exits(0);
        folder.run(&format!("user add-key {role}")).out.trim().to_owned()
    });
    let served = folder.serve_with("");
    let document = served.anonymous("GET", "/openapi.json").bearer_auth(&keys[0]).reply().is(200).json();
    let mut open = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let Some(least) = ROLES.iter().position(|role| operation["x-role"] == *role) else {
                open.push(path);
                continue;
            };
            assert_eq!(ask(&served, method, path).reply().status, 401, "{method} {path}");
            for (rank, key) in keys.iter().enumerate() {
                let reply = ask(&served, method, path).bearer_auth(key).reply();
                let is_let_in = ![401, 403, 405, 500].contains(&reply.status);
                let is_right = if rank < least { reply.status == 403 } else { is_let_in };
                assert!(is_right, "{} {method} {path}: {} {}", ROLES[rank], reply.status, reply.text);
            }
        }
    }
    assert_eq!(open, ["/healthz", "/oauth_token.do"]);
}

#[test]
fn a_reader_sees_no_import_records_and_nobody_sees_the_stores_own() {
    let folder = project();
    folder.write("tags.csv", "name\nred\n").run("import tags.csv --into tag --key name").exits(0);
    folder.run("import tags.csv --into u_colour --key name").exits(0);
    let served = folder.user("ann --role reader").user("lou --role import_set_loader").serve();
    let read = |user, table: &str| served.request_as(user, "GET", &format!("/api/now/table/{table}")).reply();
    for table in ["tag", "u_colour", "person"] {
        read("ann", table).is(200);
    }
    for table in ["u_people", "u_tag", "sys_import_set", "SYS_IMPORT_SET", "sys_import_set_row", "sys_audit"]
    {
        read("ann", table).is(403);
        read("lou", table).is(200);
    }
    for table in
        ["rowlift_memory", "ROWLIFT_MEMORY", "main.rowlift_memory", "main.sys_import_set", "sqlite_master"]
    {
        read("admin", table).is(403);
    }
    let write = "/site.do?JSONv2&sysparm_action=insert";
    served.request_as("ann", "POST", write).json(&json!({ "name": "x" })).reply().is(403);
    let overridden =
        served.request_as("ann", "POST", "/api/now/table/site/x").header("x-http-method-override", "DELETE");
    overridden.reply().is(403);
    let transformed = "/sys_import.do?sysparm_import_set_tablename=u_feed&sysparm_transform_after_load=true";
    let form = served
        .request_as("lou", "POST", transformed)
        .header("content-type", "multipart/form-data; boundary=b");
    form.body("--b--\r\n").reply().is(403);
}

#[test]
fn a_limited_user_reaches_no_other_table_by_any_path() {
    let folder = project();
    let served = folder.user("ann --role import_admin --table person --flow feed").serve();
    let sites = folder.table("site", "name");
    let get = |path: &str| served.request_as("ann", "GET", path).reply();
    let is_clean = |text: &str| !sites.iter().any(|site| text.contains(site));
    assert!(!is_clean(&served.get("/api/now/table/person?sysparm_display_value=all").text));
    for path in [
        "/api/now/table/person?sysparm_display_value=all",
        "/api/now/table/person?sysparm_display_value=true&sysparm_fields=site,manager.site",
        "/api/now/stats/person?sysparm_count=true&sysparm_group_by=site&sysparm_display_value=true",
        "/person.do?JSONv2&displayvalue=all",
        "/api/now/table/u_feed",
    ] {
        assert!(is_clean(&get(path).is(200).text), "{path}");
    }
    for path in [
        "table/site",
        "table/u_people",
        "table/sys_import_set_row",
        "stats/site?sysparm_count=true",
        "table/person?sysparm_fields=site.name",
        "table/person?sysparm_query=site.nameSTARTSWITHa",
        "table/person?sysparm_query=ORDERBYsite.name",
        "table/person?site.name=a",
        "table/person?sysparm_query=JOINperson.site=site.sys_id!nameSTARTSWITHa",
        "table/person?sysparm_query=RLQUERYsys_import_set.data_source,>=1^ENDRLQUERY",
        "stats/person?sysparm_count=true&sysparm_group_by=site.name",
        "stats/person?sysparm_max_fields=site.name",
    ] {
        let reply = get(&format!("/api/now/{path}"));
        assert!([400, 403].contains(&reply.status), "{path}: {} {}", reply.status, reply.text);
    }
    // These must not even tell whether a site of that name exists.
    let count = |path: String| get(&path).json()["result"].as_array().map_or(0, Vec::len);
    assert_eq!(count(format!("/api/now/table/person?site={}", sites[0])), 0);
    assert_eq!(count(format!("/api/now/table/person?sysparm_query=siteLIKE{}", sites[0])), 0);
    assert_eq!(count("/api/now/table/sys_db_object".into()), 1);

    let item = |method, url| json!({ "id": "1", "method": method, "url": url });
    let items = [
        item("GET", "/api/now/table/site"),
        item("POST", "/api/now/import/u_people"),
        item("GET", "/metrics"),
    ];
    let post = |path: &str, body| served.request_as("ann", "POST", path).json(&body).reply();
    let batch = post("/api/now/batch", json!({ "rest_requests": items })).is(200).json();
    assert_eq!([0, 1, 2].map(|at| batch["serviced_requests"][at]["status_code"].clone()), [403, 403, 400]);
    post("/api/now/table/site", json!({ "name": "x" })).is(403);
    post("/api/rowlift/flows/people/run", json!({})).is(403);
    post("/api/rowlift/sets/1/undo", json!({})).is(404);
    get("/api/rowlift/sets/1").is(404);
    assert!(!get("/api/rowlift/flows").is(200).text.contains("people"));
    post("/api/now/import/u_feed", json!({ "name": "Oslo" })).is(201);
    assert_eq!(get("/api/rowlift/sets/2").is(200).json()["result"].get("changes"), None);
}
