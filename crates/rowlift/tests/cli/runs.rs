//! Starting, watching, cancelling and undoing through the server, and stopping it meanwhile.

use serde_json::{Value, json};

use crate::served::Served;
use crate::support::{Folder, wait_until};

const RUN: &str = "/api/rowlift/flows/people/run";

fn ended(served: &Served, path: &str, mut options: Value) -> Value {
    options["wait"] = true.into();
    served.post(path, &options).is(200).json()["result"].take()
}

/// The run's path.
fn start(served: &Served) -> String {
    served.post(RUN, &json!({})).is(202).header("location").to_owned()
}

#[test]
fn a_flow_is_tried_run_shown_and_undone() {
    let folder = Folder::example();
    let served = folder.serve();
    served.post(RUN, &json!({ "file": "people-day2.csv" })).is(400).says("unknown field");
    served.post(&format!("{RUN}?dry_run=true"), &json!({})).is(400);
    served.post("/api/rowlift/flows/nobody/run", &json!({})).is(404);
    let trial = ended(&served, RUN, json!({ "dry_run": true }));
    assert_eq!(folder.table("person", "number"), [""; 0]);

    let run = ended(&served, "/api/rowlift/sets/1/transform", json!({}));
    let people = folder.table("person", "sys_created_by");
    assert_eq!((&run["state"], people[0].as_str()), (&json!("succeeded"), "admin"));
    assert_eq!([&trial, &run].map(|run| run["results"][0]["inserted"].clone()), [people.len(); 2]);
    assert_eq!(served.get("/api/rowlift/sets/ISET0000001").json()["result"]["state"], "processed");
    let inserted = format!("rowlift_rows_total{{flow=\"people\",outcome=\"inserted\"}} {}", people.len());
    served.get("/metrics").says(&inserted).says("route=\"/api/rowlift/sets/{set}\",status=\"200\"} 1");

    assert_eq!(ended(&served, "/api/rowlift/sets/1/undo", json!({}))["results"][0]["state"], "undone");
    assert_eq!(folder.table("person", "number"), [""; 0]);
    let again = ended(&served, "/api/rowlift/sets/1/undo", json!({}));
    assert_eq!(again["state"], "failed");
    assert!(again["results"][0]["error"].as_str().unwrap().contains("undone already"));
    assert_eq!(served.stop(), Some(0));
    let log: Vec<Value> =
        folder.read("serve.log").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().any(|line| line["path"] == RUN && line["user"] == "admin" && line["status"] == 200));
}

#[test]
fn a_waiting_run_blocks_no_reader_nor_overlaps_and_can_be_cancelled() {
    let folder = Folder::example();
    let served = folder.serve();
    let writer = folder.store();
    writer.begin().unwrap();
    let run = start(&served);
    served.post(RUN, &json!({})).is(409).says(&run);
    assert_eq!(served.get(&run).json()["result"]["progress"]["phase"], "waiting");
    served.get("/api/now/table/person").is(200);
    let events = served.request("GET", &format!("{run}/events")).send().unwrap();
    served.post(&format!("{run}/cancel"), &json!({})).is(202);
    let events = events.text().unwrap();
    assert!(events.contains("event: end") && events.contains(r#""state":"cancelled""#), "{events}");
    served.post(&format!("{run}/cancel"), &json!({})).is(409);
    writer.rollback();
    assert_eq!(folder.table("person", "number"), [""; 0]);
    assert_eq!(ended(&served, RUN, json!({}))["state"], "succeeded");
}

#[test]
fn a_signal_lets_a_run_finish_and_a_second_rolls_it_back() {
    for is_impatient in [false, true] {
        let folder = Folder::example();
        let served = folder.serve();
        let writer = folder.store();
        writer.begin().unwrap();
        start(&served);
        served.signal();
        wait_until(|| folder.read("serve.log").contains("stopping"));
        if is_impatient {
            served.signal()
        } else {
            writer.rollback()
        }
        assert_eq!(served.wait(), Some(0));
        writer.rollback();
        assert_eq!(folder.table("person", "number").is_empty(), is_impatient);
    }
}

#[test]
fn a_scheduled_run_is_listed_and_stays_cancelled() {
    let folder = Folder::example();
    let scheduled = folder.read("rowlift.yaml").replace("  people:\n", "  people:\n    schedule: now\n");
    let scheduled =
        scheduled.replace("file: { path: people.csv }", "sql: { connection: other, query: ENDLESS }");
    let endless =
        "'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS name FROM n'";
    let connection = "connections:\n  other: { sqlite: { path: other.db } }\n";
    folder.write("other.db", "").write("rowlift.yaml", scheduled.replace("ENDLESS", endless) + connection);
    let served = folder.serve();
    let newest = || served.get("/api/rowlift/runs").json()["result"][0].take();
    wait_until(|| newest()["user"] == "system");
    let id = newest()["id"].take();
    served.post(&format!("/api/rowlift/runs/{}/cancel", id.as_str().unwrap()), &json!({})).is(202);
    wait_until(|| newest()["state"] == "cancelled");
    assert_eq!(folder.table("sys_trigger", "name next_action"), ["people|"]);
}
