//! Rows that the instance itself matches: posts to a staging table, and to the identification engine.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Duration;

use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use rowlift_model::{Delivery, Error, Mint, Outgoing, Posted, SYS_CREATED_ON, time_text};
use rowlift_query::{Comparison, Condition, Query};
use serde_json::{Value, json};

use super::Row;
use super::instance::{Call, Instance, Trouble};
use super::pages::{Listing, id_of};
use super::values::field;
use crate::http::{Method, encode};

pub(super) const DISCOVERY_SOURCE: &str = "discovery_source";
/// After this, a batch that lost its connection has ended too.
const BATCH_TIME: Duration = Duration::from_secs(35);
/// A staging column may be too narrow for its value, but is never narrower than this.
const NARROWEST: usize = 40;

/// The rows that this run knows to be in a staging table, so that none is taken for a later one like it.
#[derive(Default)]
pub(super) struct Arrivals {
    /// The columns that any was sent with.
    columns: IndexSet<String>,
    rows: Vec<(Timestamp, u128)>,
}

impl Arrivals {
    fn digest(&self, row: &Row) -> u128 {
        let values = self.columns.iter().map(|name| (name, field(row, name).trim()));
        let parts = values.filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
            let start: String = value.chars().take(NARROWEST).collect();
            xxhash_rust::xxh3::xxh3_128(format!("{name}={}", start.trim_end()).as_bytes())
        });
        parts.fold(0, u128::wrapping_add)
    }

    pub fn note(&mut self, values: &Row) {
        self.columns.extend(values.keys().cloned());
        self.rows.push((Timestamp::now(), self.digest(values)));
    }

    /// How many there are with each digest.
    fn since(&self, start: Timestamp) -> HashMap<u128, usize> {
        let mut counts = HashMap::new();
        for (_, digest) in self.rows.iter().filter(|(time, _)| *time >= start) {
            *counts.entry(*digest).or_default() += 1;
        }
        counts
    }
}

/// How a map's rows reach the instance, as the start of its `table` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Table,
    Import,
    Identify,
}

impl Route {
    /// With the name of the table itself.
    pub fn of(name: &str) -> (Self, &str) {
        match name.split_once('/') {
            Some(("import", table)) => (Self::Import, table),
            Some(("identify", table)) => (Self::Identify, table),
            _ => (Self::Table, name),
        }
    }
}

pub(super) fn import(table: &str, values: Row) -> Call {
    Call::write(Method::POST, format!("/api/now/import/{table}"), Some(values.into()))
}

/// One item to a call, since the engine gives up a whole payload for one bad item. `is_trial` changes nothing.
pub(super) fn identify(class: &str, mut values: Row, is_trial: bool) -> Call {
    let source = encode(field(&values, DISCOVERY_SOURCE));
    values.shift_remove(DISCOVERY_SOURCE);
    let url = format!(
        "/api/now/identifyreconcile{}?sysparm_data_source={source}",
        if is_trial { "/query" } else { "" }
    );
    let body = json!({ "items": [{ "className": class, "values": values }], "relations": [] });
    Call { is_read: is_trial, ..Call::write(Method::POST, url, Some(body)) }
}

fn said(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn unreadable() -> Delivery {
    Delivery::Unknown(Error::system("the instance's reply does not say what became of the row"))
}

/// The reply has an entry for each of the staging table's transform maps, and status 201 even if they failed.
pub(super) fn imported(body: &Value) -> Delivery {
    let Some(entries) = body["result"].as_array() else { return unreadable() };
    let with = |status: &str| entries.iter().find(|entry| entry["status"] == status);
    let is_known =
        |entry: &&Value| ["inserted", "updated", "ignored"].iter().any(|&status| entry["status"] == status);
    if let Some(failed) = entries.iter().find(|entry| !is_known(entry)) {
        let (map, status) =
            (said(&failed["transform_map"]).unwrap_or_default(), said(&failed["status"]).unwrap_or_default());
        let detail = said(&failed["error_message"]).or(said(&failed["status_message"]));
        return Delivery::Refused {
            reason: format!("the instance's transform map `{map}` ended with `{status}`"),
            detail,
        };
    }
    let is_unchanged = |entry: &&Value| entry["status_message"] == "No field values changed";
    let candidates = [
        (Posted::Inserted, with("inserted")),
        (Posted::Updated, with("updated")),
        (Posted::Unchanged, entries.iter().find(is_unchanged)),
        (Posted::Ignored, entries.first()),
    ];
    match candidates.into_iter().find_map(|(outcome, entry)| Some((outcome, entry?))) {
        Some((outcome, entry)) => Delivery::Posted { outcome, record: said(&entry["sys_id"]) },
        None => {
            Delivery::Refused { reason: "the staging table has no active transform map".into(), detail: None }
        }
    }
}

pub(super) fn identified(body: &Value) -> Delivery {
    let item = &body["result"]["items"][0];
    if let Some(error) = item["errors"].get(0) {
        let reason =
            format!("the identification engine refused it: {}", said(&error["error"]).unwrap_or_default());
        return Delivery::Refused { reason, detail: said(&error["message"]) };
    }
    let outcome = match item["operation"].as_str() {
        Some("INSERT") => Posted::Inserted,
        Some("NO_CHANGE") => Posted::Unchanged,
        Some(operation) if operation.starts_with("UPDATE") => Posted::Updated,
        Some(_) => Posted::Ignored,
        None => return unreadable(),
    };
    Delivery::Posted { outcome, record: said(&item["sysId"]) }
}

impl Instance {
    /// An item has arrived if the engine would now change nothing. To send any other again is safe, since the
    /// engine finds by its rules what it made of the first. Those after it go again too, or it would win over them.
    pub(super) fn trace_identified(
        &self,
        class: &str,
        items: Vec<Row>,
    ) -> Result<Vec<Option<Delivery>>, Trouble> {
        let trials: Vec<Call> = items.into_iter().map(|values| identify(class, values, true)).collect();
        let traced = self.calls(&trials).into_iter().map(|called| {
            match called.map(|answer| identified(&answer.body)) {
                Ok(delivery @ Delivery::Posted { outcome: Posted::Unchanged, .. }) => Ok(Some(delivery)),
                Err(trouble) if !trouble.is_denial() => Err(trouble),
                _ => Ok(None),
            }
        });
        let mut traced = traced.collect::<Result<Vec<_>, _>>()?;
        let first_open = traced.iter().position(Option::is_none).unwrap_or(traced.len());
        traced[first_open..].fill(None);
        Ok(traced)
    }

    /// A staged row takes no id of ours, so it is known by its values, among those staged since it was planned.
    pub(super) fn trace_imported(
        &self,
        table: &str,
        posts: &[Outgoing<'_>],
        values: &[Row],
        arrivals: &mut Arrivals,
    ) -> Result<Vec<Option<Delivery>>, Trouble> {
        arrivals.columns.extend(values.iter().flat_map(Row::keys).cloned());
        let mut staged = self.staged(table, posts, values, arrivals);
        if staged.as_ref().is_ok_and(|(ids, _)| ids.contains(&None)) {
            self.wait(
                self.config.timeout.map_or(BATCH_TIME, |timeout| timeout.unsigned_abs().min(BATCH_TIME)),
            )?;
            staged = self.staged(table, posts, values, arrivals);
        }
        let unknown = || Delivery::Refused {
            reason: format!(
                "its reply was lost and `{table}` does not show whether it arrived, so it was not sent again"
            ),
            detail: None,
        };
        let (ids, is_whole) = match staged {
            Err(trouble) if trouble.is_denial() => (vec![None; posts.len()], false),
            staged => staged?,
        };
        ids.iter().zip(values).filter(|(id, _)| id.is_some()).for_each(|(_, values)| arrivals.note(values));
        let ask = |id: &String| Call::get(&format!("/api/now/import/{table}/{}", encode(id)), &[]);
        let mut results = self.calls(&ids.iter().flatten().map(ask).collect::<Vec<_>>()).into_iter();
        let traced = ids.iter().map(|id| match id.as_ref().and_then(|_| results.next()) {
            None => Ok((!is_whole).then(unknown)),
            Some(Err(trouble)) if !trouble.is_denial() => Err(trouble),
            Some(called) => Ok(Some(match called.map(|answer| imported(&answer.body)) {
                Ok(Delivery::Unknown(_)) | Err(_) => unknown(),
                Ok(delivery) => delivery,
            })),
        });
        traced.collect()
    }

    /// For each post, the id of a staged row that has its values; and whether all such rows could be seen.
    fn staged(
        &self,
        table: &str,
        posts: &[Outgoing<'_>],
        values: &[Row],
        arrivals: &Arrivals,
    ) -> Result<(Vec<Option<String>>, bool), Trouble> {
        // This also learns the instance's clock.
        Listing::new(self, table, Query::default(), vec![SYS_CREATED_ON.into()]).first(1)?;
        let planned = posts.iter().filter_map(|post| Timestamp::try_from(Mint::time_of(post.id)?).ok()).min();
        let start = self.on_its_clock(planned.unwrap_or_default()) - SignedDuration::from_secs(1);
        let query =
            Query::default().and(Condition::compares(SYS_CREATED_ON, Comparison::AtLeast, time_text(start)));
        let (mut ids, mut is_readable) = (vec![None; posts.len()], true);
        let mut known = arrivals.since(planned.unwrap_or_default());
        let gaps = Listing::new(self, table, query, Vec::new()).each(&mut |rows| {
            for row in &rows {
                if let Some(count @ 1..) = known.get_mut(&arrivals.digest(row)) {
                    *count -= 1;
                    continue;
                }
                let mut has = |(name, sent): (&String, &Value)| {
                    let (sent, kept) = (sent.as_str().unwrap_or_default().trim(), field(row, name).trim());
                    is_readable &= row.contains_key(name) && id_of(row).is_some();
                    sent == kept || (kept.len() >= NARROWEST && sent.starts_with(kept))
                };
                let open = (0..ids.len()).filter(|&at| ids[at].is_none() && values[at].iter().all(&mut has));
                // A post that leaves a column out also fits the row of one that fills it.
                let open = open.min_by_key(|&at| Reverse(values[at].len()));
                open.into_iter().for_each(|at| ids[at] = id_of(row).map(str::to_owned));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((ids, is_readable && gaps.hidden == 0))
    }
}
