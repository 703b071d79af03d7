//! What a set did as JSON, the same from the command line and the server.

use rowlift_engine::Undone;
use rowlift_model::names::counted;
use rowlift_model::{Error, ImportSet, Partition};
use rowlift_project::secrets::redact;
use serde_json::{Map, Value, json};

use crate::{Details, Report};

fn merged(parts: impl IntoIterator<Item = Value>) -> Map<String, Value> {
    parts
        .into_iter()
        .filter_map(|part| if let Value::Object(members) = part { Some(members) } else { None })
        .flatten()
        .collect()
}

fn partitions_json(set: &ImportSet) -> Value {
    let Some(partitioning) = &set.partitioning else { return Value::Null };
    let one = |it: &Partition| json!({ "state": it.state, "rows": it.rows, "worker": it.worker });
    json!({ "partitions": partitioning.partitions.iter().map(one).collect::<Vec<_>>() })
}

fn summary_json(set: &ImportSet) -> Map<String, Value> {
    let head = json!({ "set": set.number.to_string(), "state": set.state, "rows": set.rows });
    merged([head, json!(set.counts()), json!({ "maps": set.maps }), partitions_json(set)])
}

/// The summary with the columns of `sys_import_set`.
pub fn record_json(set: &ImportSet) -> Map<String, Value> {
    let typed = |(name, text): (&str, Option<String>)| {
        let is_text = !(name.starts_with("total_")
            || matches!(name, "row_count" | "run_time" | "active" | "delete_after_processing"));
        (
            name.to_owned(),
            text.map_or(
                Value::Null,
                |text| if is_text { text.into() } else { text.parse().unwrap_or_default() },
            ),
        )
    };
    let columns = Value::Object(set.columns().into_iter().map(typed).collect());
    merged([
        summary_json(set).into(),
        json!({ "sys_id": set.sys_id }),
        columns,
        json!({ "source": set.source, "error": set.error }),
    ])
}

pub fn with_details(summary: Map<String, Value>, details: &Details) -> Map<String, Value> {
    let mut details = merged([json!(details)]);
    details.retain(|_, value| *value != json!([]) && *value != json!({}));
    merged([summary.into(), details.into()])
}

pub fn undo_json(set: &ImportSet, undone: &Undone, dry_run: bool) -> Map<String, Value> {
    let (removed, restored) =
        if undone.conflicting == 0 { (undone.removed, undone.restored) } else { (0, 0) };
    merged([
        json!({ "set": set.number.to_string(), "state": set.state, "removed": removed, "restored": restored }),
        json!({ "conflicting": undone.conflicting, "conflicts": undone.conflicts, "dry_run": dry_run }),
    ])
}

/// None if the undo met no conflict.
pub fn undo_refusal(set: &ImportSet, undone: &Undone) -> Option<Error> {
    let (number, records) = (set.number, counted(undone.conflicting, "record"));
    let message = format!("{number} cannot be undone because of conflicts in {records}; nothing was changed");
    (undone.conflicting > 0).then(|| Error::stopped(message))
}

impl Report {
    pub fn json(&self) -> Map<String, Value> {
        let mut line = with_details(summary_json(&self.set), &self.details);
        line.extend(self.dry_run.then(|| ("dry_run".into(), true.into())));
        line.extend(self.error.as_ref().map(|error| ("error".into(), redact(&error.to_string()).into())));
        line
    }
}
