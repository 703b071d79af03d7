//! The Table API and its kin, over HTTP.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::served::{Ask, Reply, Served};
use crate::support::{Engine, Folder, open};

const PROJECT: &str = "
timezone: Europe/Oslo
tables:
  team:
    columns: { name: text }
  ticket:
    display: number
    columns:
      number: { type: text, auto_number: T }
      title: { type: text, required: true, max_length: 40 }
      state: { choices: { 1: New, 2: In Progress }, default: 1 }
      cost: decimal
      due: datetime
      effort: duration
      tags: list
      team: { table: team }
  spare:
    columns: { name: text }
flows:
  tickets:
    source: { file: { path: in.csv } }
    maps: [{ table: ticket, automap: true, fields: { team: { missing: create } } }]
";

const TICKETS: &str = "title,state,cost,due,effort,tags,team
a,2,10.50,2031-03-09T17:05:00Z,27h,\"x,y\",Ops
b,1,2,,,,Ops
c,1,30,,,,Dev
d,1,,,,,
e,2,1,,,,Dev
";

const TABLE: &str = "/api/now/table/ticket";

fn desk(settings: &str) -> (Folder, Served) {
    let folder = Folder::new();
    folder.write("rowlift.yaml", format!("{settings}{PROJECT}")).write("in.csv", TICKETS).run("run").exits(0);
    folder.user("ann --role import_admin --table ticket").user("bob --role reader");
    let served = folder.serve();
    (folder, served)
}

fn result(reply: Reply) -> Value {
    reply.is(200).json()["result"].take()
}

/// One field of each record, with commas between.
fn each(records: &Value, field: &str) -> String {
    let values = records.as_array().unwrap().iter().map(|record| record[field].as_str().unwrap());
    values.collect::<Vec<_>>().join(",")
}

fn titles(served: &Served, params: &str) -> String {
    each(&result(served.get(&format!("{TABLE}?{params}"))), "title")
}

fn id_of(served: &Served, table_and_filter: &str) -> String {
    each(&result(served.get(&format!("/api/now/table/{table_and_filter}"))), "sys_id")
}

#[test]
fn values_have_servicenows_shapes() {
    let (_folder, served) = desk("");
    let (a, ops) = (id_of(&served, "ticket?title=a"), id_of(&served, "team?name=Ops"));
    let link = format!("{}/api/now/table/team/{ops}", served.url);
    let read = |more: &str| result(served.get(&format!("{TABLE}/{a}?sysparm_fields={more}")));
    let fields = "state,due,effort,tags,team,team.name";
    assert_eq!(
        read(&format!("{fields}&sysparm_display_value=False&sysparm_view=")),
        json!({ "state": "2", "due": "2031-03-09 17:05:00", "effort": "1970-01-02 03:00:00", "tags": "x,y",
                "team": { "link": link, "value": ops }, "team.name": "Ops" })
    );
    assert_eq!(
        read(&format!("{fields}&sysparm_display_value=true")),
        json!({ "state": "In Progress", "due": "2031-03-09 18:05:00", "effort": "1 Day 3 Hours", "tags": "x, y",
                "team": { "display_value": "Ops", "link": link }, "team.name": "Ops" })
    );
    assert_eq!(
        read("state,team&sysparm_display_value=all&sysparm_exclude_reference_link=true"),
        json!({ "state": { "display_value": "In Progress", "value": "2" },
                "team": { "display_value": "Ops", "value": ops } })
    );
    assert_eq!(
        result(served.get(&format!("{TABLE}?title=d&sysparm_fields=team,cost"))),
        json!([{ "team": "", "cost": "" }])
    );

    // What was read can be sent back, and changes nothing.
    let whole = read("");
    assert_eq!(result(served.request("PUT", &format!("{TABLE}/{a}")).json(&whole).reply()), whole);

    assert_eq!(titles(&served, "state=in+progress&team=Dev"), "e");
    assert_eq!(titles(&served, &format!("team={ops}&sysparm_query=cost>2^NQtitle=c")), "a");
    assert_eq!(titles(&served, "team="), "d");
    assert_eq!(result(served.get("/api/now/v2/table/spare")), json!([]));
    served.get("/api/now/v1/table/spare").is(404);
    served.get(&format!("{TABLE}/{ops}")).is(404).says("No Record found");
    served.get("/api/now/table/tikket").is(400).says("Invalid table tikket");
    for wrong in
        ["sysparm_query=titel=a", "titel=a", "sysparm_fields=titel", "sysparm_limit=-1", "sysparm_no_count=2"]
    {
        served.get(&format!("{TABLE}?{wrong}")).is(400);
    }
    assert_eq!(
        each(&result(served.get("/api/now/table/u_tickets?sysparm_limit=2")), "sys_import_state"),
        "inserted,inserted"
    );
}

fn pages_are_counted_and_linked(engine: Engine) {
    let scratch = Folder::new();
    let url = engine.scratch(&scratch);
    let (_folder, served) = desk(&format!("store: '{url}'"));
    let page = served.get(&format!("{TABLE}?sysparm_fields=title&sysparm_limit=2&sysparm_offset=2"));
    let link = |offset: u32, rel: &str| {
        format!(
            "<{}{TABLE}?sysparm_fields=title&sysparm_offset={offset}&sysparm_limit=2>;rel=\"{rel}\"",
            served.url
        )
    };
    assert_eq!(
        page.header("link"),
        [link(0, "first"), link(0, "prev"), link(4, "next"), link(4, "last")].join(",")
    );
    assert_eq!(
        (page.header("x-total-count").to_owned(), each(&result(page), "title")),
        ("5".into(), "c,d".into())
    );
    for (params, has_count) in [("", true), ("sysparm_limit=1&sysparm_no_count=true", false)] {
        let headers = served.get(&format!("{TABLE}?{params}")).is(200).headers;
        assert_eq!((headers.contains_key("link"), headers.contains_key("x-total-count")), (false, has_count));
    }

    // Remembered counts follow the cursor, the filter, and every write, whoever makes it.
    let ids = id_of(&served, "ticket");
    let counts = |filter: &str| {
        let cursors = ["0"].into_iter().chain(ids.split(','));
        let count = |id| {
            let page = served
                .get(&format!("{TABLE}?sysparm_limit=1&sysparm_query={filter}sys_id>{id}^ORDERBYsys_id"));
            page.is(200).header("x-total-count").to_owned()
        };
        cursors.map(count).collect::<String>()
    };
    assert_eq!([counts(""), counts(""), counts("state=1^")], ["543210", "543210", "332100"]);
    served.post(TABLE, &json!({ "title": "f" })).is(201);
    assert_eq!(counts(""), "654321");
    open(&url, true).run("DELETE FROM ticket WHERE title = 'c'").unwrap();
    assert_eq!(counts(""), "543321");

    let tiny = served.post(
        "/api/now/tinyurl",
        &json!({ "url": format!("{}{TABLE}?sysparm_query=state%3D2", served.url) }),
    );
    let key = tiny.is(201).json()["result"].as_str().unwrap().replace("ticket_list.do?", "");
    assert_eq!([titles(&served, &key), titles(&served, &format!("{key}&sysparm_offset=1"))], ["a,e", "e"]);
    served.get(&format!("{TABLE}?sysparm_tiny=unknown")).is(400);

    let stats = |params: &str| result(served.get(&format!("/api/now/stats/ticket?{params}")));
    assert_eq!(
        stats("sysparm_count=true&sysparm_avg_fields=cost&sysparm_max_fields=cost,title&state=New"),
        json!({ "stats": { "count": "3", "avg": { "cost": "2.0000" }, "max": { "cost": "2", "title": "f" } } })
    );
    assert_eq!(
        stats(
            "sysparm_sum_fields=cost&sysparm_group_by=team.name&sysparm_having=max^cost^>^0&sysparm_order_by=SUM^cost^DESC"
        ),
        json!([{ "stats": { "sum": { "cost": "12.5" } }, "groupby_fields": [{ "field": "team.name", "value": "Ops" }] },
               { "stats": { "sum": { "cost": "1" } }, "groupby_fields": [{ "field": "team.name", "value": "Dev" }] }])
    );
    let ops = id_of(&served, "team?name=Ops");
    assert_eq!(
        stats(
            "sysparm_count=true&sysparm_query=title=a&sysparm_group_by=state,team&sysparm_display_value=all"
        ),
        json!([{ "stats": { "count": "1" }, "groupby_fields": [
            { "field": "state", "value": "2", "display_value": "In Progress" },
            { "field": "team", "value": ops, "display_value": "Ops" }] }])
    );
    served.get("/api/now/stats/ticket?sysparm_sum_fields=title").is(400).says("cannot be added up");
}

#[test]
fn pages_are_counted_and_linked_on_sqlite() {
    pages_are_counted_and_linked(Engine::Sqlite);
}

#[test]
fn pages_are_counted_and_linked_on_postgres() {
    pages_are_counted_and_linked(Engine::Postgres);
}

#[test]
fn a_page_past_the_limit_is_refused_and_not_cut() {
    let (folder, served) = desk("");
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10001) \
                INSERT INTO spare (name) SELECT i FROM n";
    folder.store().run(fill).unwrap();
    let spare = |params: &str| served.get(&format!("/api/now/table/spare?sysparm_fields=name&{params}"));
    let first = spare("");
    assert!(first.header("link").contains("sysparm_offset=10000&sysparm_limit=10000>;rel=\"next\""));
    assert_eq!(result(first).as_array().unwrap().len(), 10_000);
    spare("sysparm_limit=99999").is(400).says("more than 10,000 records");
    assert_eq!(result(spare("sysparm_limit=99999&sysparm_offset=9999")).as_array().unwrap().len(), 2);
    served.get("/spare.do?JSONv2&sysparm_action=getKeys").is(400).says("_error");
}

#[test]
fn writes_are_checked_and_stamped() {
    let (folder, served) = desk("");
    let send = |method: &str, path: &str, body: &str| {
        served.request(method, path).header("content-type", "application/json").body(body.to_owned()).reply()
    };
    let made = send(
        "POST",
        TABLE,
        r#"{"title": "f", "cost": 0.12345678901234567890123, "tags": ["p,q"], "team": "dev"}"#,
    );
    let path = made.header("location").replace(&served.url, "");
    let record = made.is(201).json()["result"].take();
    assert_eq!(
        ["number", "cost", "tags", "sys_created_by"].map(|field| record[field].as_str().unwrap()),
        ["T0000006", "0.12345678901234567890123", "[\"p,q\"]", "admin"]
    );
    let local = format!("{path}?sysparm_input_display_value=true&sysparm_fields=due,cost,sys_mod_count");
    assert_eq!(
        result(send("PATCH", &local, "{'due': '2031-03-09 18:05:00', 'cost': null}")),
        json!({ "due": "2031-03-09 17:05:00", "cost": "", "sys_mod_count": "1" })
    );
    let before = folder.table("ticket", "*");
    for (params, body, status, part) in [
        ("", r#"{"title": "x", "cost": "ten"}"#, 403, "field `cost`"),
        ("", r#"{"title": "x", "titel": "y"}"#, 400, "no column `titel`"),
        ("", r#"[{"title": "x"}, {"title": "y"}]"#, 400, "Exception while reading request"),
        ("", "{'title': 'x', 'cost': 0.1}", 400, "Exception while reading request"),
        ("?sysparm_fields=titel", r#"{"title": "x"}"#, 400, "titel"),
    ] {
        send("POST", &format!("{TABLE}{params}"), body).is(status).says(part);
    }
    served.request("POST", TABLE).form(&[("title", "x")]).reply().is(415);
    send("PUT", &format!("{TABLE}/{}", "0".repeat(32)), r#"{"title": "x"}"#).is(404);
    for table in
        ["sys_import_set", "u_tickets", "sys_choice", "sys_attachment", "sys_dictionary", "rowlift_memory"]
    {
        send("POST", &format!("/api/now/table/{table}"), "{}").is(403);
    }
    let dev = format!("/api/now/table/team/{}", id_of(&served, "team?name=Dev"));
    send("DELETE", &dev, "").is(403).says("ticket.team");
    assert_eq!(folder.table("ticket", "*"), before);

    let quiet =
        served.request("PATCH", &path).header("x-no-response-body", "true").json(&json!({ "state": 2 }));
    assert_eq!(quiet.reply().is(200).text, "");
    served.request("POST", &path).header("x-http-method-override", "delete").reply().is(204);
    send("DELETE", &path, "").is(404);
}

fn batch(served: &Served, user: &str, items: &[(&str, &str, &str)]) -> Vec<(u64, String)> {
    let item = |(id, (method, url, body)): (usize, &(&str, &str, &str))| json!({ "id": id, "method": method, "url": url, "body": BASE64_STANDARD.encode(body) });
    let body = json!({ "batch_request_id": 7, "rest_requests": items.iter().enumerate().map(item).collect::<Vec<_>>() });
    let reply = served.request_as(user, "POST", "/api/now/v1/batch").json(&body).reply().is(200).json();
    assert_eq!((&reply["batch_request_id"], &reply["unserviced_requests"]), (&json!("7"), &json!([])));
    let outcome = |item: &Value| {
        let body = BASE64_STANDARD.decode(item["body"].as_str().unwrap()).unwrap();
        (item["status_code"].as_u64().unwrap(), String::from_utf8(body).unwrap())
    };
    reply["serviced_requests"].as_array().unwrap().iter().map(outcome).collect()
}

#[test]
fn every_table_that_a_request_reaches_is_checked() {
    let (_folder, served) = desk("lenient_queries: true");
    let ann = |path: &str| served.request_as("ann", "GET", path).reply();
    let (ops, b) = (id_of(&served, "team?name=Ops"), id_of(&served, "ticket?title=b"));
    for path in [
        "table/team",
        "table/unknown",
        "table/sys_import_set",
        "table/ticket?sysparm_fields=team.name",
        "table/ticket?team.name=Ops",
        "table/ticket?sysparm_query=team.name=Ops",
        "table/ticket?sysparm_query=teamLIKEOp",
        "table/ticket?sysparm_query=ORDERBYteam",
        "table/ticket?sysparm_query=JOINticket.title=team.name",
        "table/ticket?sysparm_query=JOINticket.title=sys_attachment.file_name",
        "attachment?sysparm_query=JOINsys_attachment.state=sys_attachment.state",
        "stats/ticket?sysparm_count=true&sysparm_group_by=team.name",
        "stats/ticket?sysparm_max_fields=team.name",
    ] {
        assert_eq!(ann(&format!("/api/now/{path}")).status, 403, "{path}");
    }
    ann("/team.do?JSONv2").is(403);
    let shown = result(ann(&format!("{TABLE}/{b}?sysparm_display_value=all")));
    assert_eq!(shown["team"]["display_value"], ops);
    for table in ["sys_db_object", "sys_dictionary", "sys_choice"] {
        let names = each(&result(ann(&format!("/api/now/table/{table}"))), "name");
        assert!(names.split(',').all(|name| name == "ticket"), "{names}");
    }

    let items = [
        ("POST", TABLE, r#"{"title": "f", "team": "Ops"}"#),
        ("POST", TABLE, r#"{"title": "g"}"#),
        ("GET", "/api/now/table/team", ""),
        ("GET", "/api/now/table/ticket?title=g&sysparm_fields=sys_created_by", ""),
        ("POST", "/api/now/v1/batch", r#"{"rest_requests": []}"#),
        ("GET", "/api/rowlift/me", ""),
    ];
    let done = batch(&served, "ann", &items);
    assert_eq!(done.iter().map(|(status, _)| *status).collect::<Vec<_>>(), [403, 201, 403, 200, 400, 400]);
    assert_eq!(done[3].1, r#"{"result":[{"sys_created_by":"ann"}]}"#);
    assert_eq!(batch(&served, "bob", &items[1..2])[0].0, 403);
    for (method, path) in [("PATCH", format!("{TABLE}/{b}")), ("DELETE", format!("{TABLE}/{b}"))] {
        served.request_as("bob", method, &path).reply().is(403);
    }
    served.request_as("bob", "POST", "/ticket.do?JSONv2&sysparm_action=insert").reply().is(403);
    served.request_as("bob", "GET", "/api/now/table/u_tickets").reply().is(403);

    // Leniency is for reads alone.
    assert_eq!(titles(&served, "sysparm_query=titel=a^state=2&sysparm_fields=title,titel&nope=1"), "a,e");
    served.post("/ticket.do?JSONv2&sysparm_action=deleteMultiple&sysparm_query=titel=a", &json!({})).is(400);
    served.get(&format!("{TABLE}/%00")).is(404);
}

#[test]
fn attachments_follow_their_records() {
    let (_folder, served) = desk("");
    let (ops, b) = (id_of(&served, "team?name=Ops"), id_of(&served, "ticket?title=b"));
    let upload = |user: &str, table: &str, id: &str| {
        let path =
            format!("/api/now/attachment/file?table_name={table}&table_sys_id={id}&file_name=%C3%A5.html");
        served.request_as(user, "POST", &path).header("content-type", "text/html").body("<p>").reply()
    };
    let hidden = upload("admin", "team", &ops).is(201).json()["result"].take();
    upload("ann", "team", &ops).is(403);
    upload("bob", "ticket", &b).is(403);
    upload("ann", "ticket", &ops).is(404);
    upload("ann", "ticket", "").is(400);
    let part =
        |head: &str, value: &str| format!("--x\r\nContent-Disposition: form-data; {head}\r\n\r\n{value}\r\n");
    let form = part("name=\"table_name\"", "ticket")
        + &part("name=\"table_sys_id\"", &b)
        + &part("name=\"uploadFile\"; filename=\"n.txt\"", "note");
    let request = served.request_as("ann", "POST", "/api/now/attachment/upload");
    request
        .header("content-type", "multipart/form-data; boundary=x")
        .body(form + "--x--\r\n")
        .reply()
        .is(201);

    let path = format!("/api/now/attachment/{}", hidden["sys_id"].as_str().unwrap());
    let file = served.request_as("bob", "GET", &format!("{path}/file")).reply().is(200);
    assert_eq!((file.text.as_str(), file.header("content-type")), ("<p>", "text/html"));
    assert!(file.header("content-disposition").starts_with("attachment;"));
    assert_eq!(serde_json::from_str::<Value>(file.header("x-attachment-metadata")).unwrap(), hidden);
    for (method, path) in [("GET", &path), ("GET", &format!("{path}/file")), ("DELETE", &path)] {
        served.request_as("ann", method, path).reply().is(404);
    }
    served.request_as("bob", "DELETE", &path).reply().is(403);
    let names = |user: &str| {
        each(&result(served.request_as(user, "GET", "/api/now/attachment").reply()), "file_name")
    };
    assert_eq!([names("ann"), names("bob")], ["n.txt", "\u{e5}.html,n.txt"]);
    served.request("DELETE", &format!("{TABLE}/{b}")).reply().is(204);
    served.request("DELETE", &path).reply().is(204);
    assert_eq!(names("bob"), "");
}

#[test]
fn jsonv2_reads_and_writes() {
    let (_folder, served) = desk("");
    let act = |body: Value| served.post("/ticket.do?JSONv2", &body).is(200).json()["records"].take();
    let rows = served
        .get("/ticket.do?JSONv2&sysparm_query=state=1&displayvalue=all&__first_row=1&__last_row=2")
        .json();
    assert_eq!([each(&rows["records"], "title"), each(&rows["records"], "dv_team")], ["c", "Dev"]);
    let keys = act(json!({ "sysparm_action": "getKeys", "sysparm_record_count": 1 }));
    assert_eq!(keys, json!([id_of(&served, "ticket?title=a")]));
    assert_eq!(each(&act(json!({ "sysparm_sys_id": keys[0], "displayvalue": true })), "team"), "Ops");
    assert_eq!(each(&act(json!({ "state": 2 })), "title"), "a,e");
    let made =
        act(json!({ "sysparm_action": "insertMultiple", "records": [{ "title": "f" }, { "cost": 1 }] }));
    assert_eq!(each(&made, "__status"), "success,failure");
    assert_eq!(
        each(&act(json!({ "sysparm_action": "update", "sysparm_query": "state=2", "cost": 5 })), "cost"),
        "5,5"
    );
    for query in ["", "ORDERBYtitle"] {
        served
            .post("/ticket.do?JSONv2&sysparm_action=deleteMultiple", &json!({ "sysparm_query": query }))
            .is(400);
    }
    served.get("/ticket.do?JSONv2&sysparm_action=deleteMultiple&sysparm_query=state=1").is(405);
    assert_eq!(
        each(&act(json!({ "sysparm_action": "deleteMultiple", "sysparm_query": "state=1" })), "title"),
        "b,c,d,f"
    );
    act(json!({ "sysparm_action": "deleteRecord", "sysparm_sys_id": keys[0] }));
    assert_eq!(titles(&served, ""), "e");
}

#[test]
fn the_schema_can_be_discovered() {
    let (_folder, served) = desk("");
    let read = |path: &str| result(served.get(&format!("/api/now/table/{path}")));
    assert_eq!(
        read("sys_db_object?name=spare&sysparm_fields=label,super_class.name"),
        json!([{ "label": "Spare", "super_class.name": "" }])
    );
    let columns = read("sys_dictionary?sysparm_query=name=ticket^elementINtitle,team,due^active=true");
    assert_eq!(
        ["element", "internal_type", "max_length", "reference", "mandatory"]
            .map(|field| each(&columns, field)),
        ["title,due,team", "string,glide_date_time,reference", "40,,", ",,team", "true,false,false"]
    );
    assert_eq!(each(&read("sys_choice?name=ticket&element=state"), "label"), "New,In Progress");
}
