//! A pushed row's results, in ServiceNow's shape.

use rowlift_project::secrets::redact;
use rowlift_runner::{Outcome, Receipt, RowResult};
use serde_json::{Value, json};

use crate::table::call::Call;
use crate::table::shape::encoded;

pub fn link(call: &Call, api: &str, table: &str, id: &str) -> String {
    format!("{}/api/now/{api}/{}/{}", call.base, encoded(table), encoded(id))
}

pub fn row(call: &Call, staging: &str, receipt: &Receipt) -> Value {
    let results: Vec<Value> = receipt.results.iter().map(|result| entry(call, result)).collect();
    json!({ "import_set": receipt.set.number.to_string(), "staging_table": staging, "result": results })
}

fn entry(call: &Call, result: &RowResult) -> Value {
    let mut entry = json!({ "transform_map": result.map, "table": result.table });
    // Otherwise a push of a bare key would read a table that the caller may not.
    if let Some((name, value)) =
        result.display.as_ref().filter(|_| call.account.may_read(&result.table).is_ok())
    {
        (entry["display_name"], entry["display_value"]) = (json!(name), json!(value));
    }
    if let Some(id) = &result.record {
        if result.connection.is_none() {
            entry["record_link"] = link(call, "table", &result.table, id).into();
        }
        entry["sys_id"] = json!(id);
    }
    let (status, message) = match result.outcome {
        Outcome::Unchanged => ("ignored", Some("No field values changed".to_owned())),
        Outcome::Open => ("pending", None),
        outcome => (outcome.name(), result.reason.as_deref().map(redact)),
    };
    entry["status"] = status.into();
    if let Some(message) = message {
        entry[if result.outcome == Outcome::Error { "error_message" } else { "status_message" }] =
            message.into();
    }
    entry
}
