//! JSONv2, the older API at `/{table}.do?JSONv2`.

use axum::body::Body;
use axum::extract::Path;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use rowlift_model::{Kind, SYS_ID};
use rowlift_query::{Filter, Query};
use rowlift_runner::Runner;
use serde_json::{Map, Value, json};

use super::body::{self, Object, unreadable};
use super::call::Call;
use super::params::{Display, invalid};
use super::read::{MOST_RECORDS, Read, Records};
use super::shape::reply;
use crate::{ApiError, ApiResult};

const SETTINGS: [&str; 6] =
    ["JSONv2", "displayvalue", "displayvariables", "__limit", "__first_row", "__last_row"];

pub async fn serve(call: Call, Path(page): Path<String>, body: Body) -> ApiResult<Response> {
    let table = page.strip_suffix(".do").filter(|_| call.params.has("JSONv2"));
    let table = table.ok_or_else(ApiError::no_such_route)?;
    match act(call, table.into(), body).await {
        Ok(records) => reply(&json!({ "records": records })),
        Err(error) => {
            let (message, reason) = told(&error);
            Ok((error.status, reply(&json!({ "_error": message, "reason": reason }))?).into_response())
        }
    }
}

fn told(error: &ApiError) -> (Value, Value) {
    let mut body = error.body();
    (body["error"]["message"].take(), body["error"]["detail"].take())
}

async fn act(mut call: Call, table: String, body: Body) -> ApiResult<Vec<Value>> {
    let mut stated = Object::new();
    for (name, raw) in body::json::<Object>(&call, body).await? {
        match name.starts_with("sysparm_") || SETTINGS.contains(&name.as_str()) {
            true => call.params.set(&name, &body::text(&raw)?.unwrap_or_default()),
            false => _ = stated.insert(name, raw),
        }
    }
    let implied = if call.params.get("sysparm_sys_id").is_some() { "get" } else { "getRecords" };
    let action = call.params.get("sysparm_action").unwrap_or(implied).to_owned();
    match action.as_str() {
        "get" | "getRecords" | "getKeys" => {
            // A read's other keys are conditions, as in a URL; passing them over would widen it.
            for (name, raw) in &stated {
                call.params.set(name, &body::text(raw)?.unwrap_or_default());
            }
            call.reading(move |call, runner| read(call, runner, &table, &action)).await
        }
        _ if call.method != Method::POST => Err(call.wrong_method()),
        _ => {
            call.account.may_write(&table)?;
            call.writing(move |call, runner| write(&Target { call, runner, table: &table }, &action, &stated))
                .await
        }
    }
}

fn read(call: &Call, runner: &Runner, table: &str, action: &str) -> ApiResult<Vec<Value>> {
    let (params, ids) = (&call.params, [SYS_ID.to_owned()]);
    if action == "get" {
        return Target { call, runner, table }.row(params.required("sysparm_sys_id")?).map(Vec::from_iter);
    }
    let offset = params.number("__first_row")?.unwrap_or(0);
    let until = params.number("__last_row")?.map(|last| last.saturating_sub(offset));
    let limits = [params.number("sysparm_record_count")?, params.number("__limit")?, until];
    // This API has no count by which a client could tell that it got only some, so too many are refused.
    let limit = limits.into_iter().flatten().min().unwrap_or(u64::MAX);
    let filters = SETTINGS.iter().fold(params.clone(), |params, name| params.without(name));
    let filtered = Call { params: filters, ..call.clone() };
    let read = Read { query: filtered.query(runner, table)?, offset, limit, ..Read::all(table) };
    if action == "getKeys" {
        let records = call.records(runner, Read { fields: &ids, ..read })?;
        return Ok((0..records.cells.len()).map(|record| records.value(record, SYS_ID).into()).collect());
    }
    let records = call.records(runner, Read { display: params.display("displayvalue")?, ..read })?;
    Ok((0..records.cells.len()).map(|record| flat(&records, record)).collect())
}

fn flat(records: &Records, record: usize) -> Value {
    let mut row = Map::new();
    for (field, value, shown) in records.values(record) {
        let is_named = field.kind() == Kind::Reference && field.definition().reference.is_some();
        let is_swapped = is_named && records.display == Display::Shown;
        row.insert(field.name.clone(), if is_swapped { shown.into() } else { value.into() });
        row.extend(
            (is_named && records.display == Display::Both)
                .then(|| (format!("dv_{}", field.name), shown.into())),
        );
    }
    row.insert("__status".into(), "success".into());
    row.into()
}

struct Target<'a> {
    call: &'a Call,
    runner: &'a Runner,
    table: &'a str,
}

/// Each record is written alone, and has its own status.
fn write(target: &Target<'_>, action: &str, stated: &Object) -> ApiResult<Vec<Value>> {
    let Target { call, runner, table } = *target;
    call.answer(runner, Read { display: call.params.display("displayvalue")?, ..Read::all(table) }, |_| {
        Ok(())
    })?;
    let insert = |stated: &Object| {
        let id = call.with_fields(stated, |fields| Ok(runner.insert_record(table, fields)?));
        outcome(None, id.and_then(|id| target.row(&id)))
    };
    let update = |id: &String| {
        let done = call.with_fields(stated, |fields| Ok(runner.update_record(table, id, fields)?));
        outcome(Some(id), done.and_then(|_| target.row(id)))
    };
    let delete = |id: &String| {
        let readable = |other: &str| call.account.may_read(other).is_ok();
        let was = target
            .row(id)
            .and_then(|row| Ok(runner.delete_record(table, id, &readable)?.then_some(row).flatten()));
        outcome(Some(id), was)
    };
    match action {
        "insert" => Ok(vec![insert(stated)]),
        "insertMultiple" => {
            let records = stated.get("records").ok_or_else(|| unreadable("Send {\"records\": [...]}"))?;
            let records: Vec<Object> = serde_json::from_str(records.get()).map_err(unreadable)?;
            if records.len() as u64 > MOST_RECORDS {
                return Err(ApiError::bad_request(format!("More than {MOST_RECORDS} records are sent")));
            }
            Ok(target.each(&records, insert))
        }
        "update" => Ok(target.each(&target.chosen()?, update)),
        "deleteMultiple" => Ok(target.each(&target.chosen()?, delete)),
        "deleteRecord" => Ok(vec![delete(&call.params.required("sysparm_sys_id")?.to_owned())]),
        _ => Err(invalid(
            "sysparm_action",
            "get, getRecords, getKeys, insert, insertMultiple, update, deleteRecord or deleteMultiple",
        )),
    }
}

fn outcome(id: Option<&String>, row: ApiResult<Option<Value>>) -> Value {
    row.and_then(|row| row.ok_or_else(ApiError::not_found)).unwrap_or_else(|error| {
        let (message, reason) = told(&error);
        let id = id.map_or("", String::as_str);
        json!({ SYS_ID: id, "__status": "failure", "__error": { "message": message, "reason": reason } })
    })
}

impl Target<'_> {
    fn row(&self, id: &str) -> ApiResult<Option<Value>> {
        let read = Read { display: self.call.params.display("displayvalue")?, ..Read::all(self.table) };
        let records = self.call.record(self.runner, read, id)?;
        Ok((!records.cells.is_empty()).then(|| flat(&records, 0)))
    }

    /// A server that is stopping fails the rest, and says so.
    fn each<T>(&self, items: &[T], write: impl Fn(&T) -> Value) -> Vec<Value> {
        let stopping = || ApiError::bad_request("Not written: the server is stopping");
        let one =
            |item| if self.call.app.is_stopping() { outcome(None, Err(stopping())) } else { write(item) };
        items.iter().map(one).collect()
    }

    /// The ids of the records to write. The query is never lenient, and never empty.
    fn chosen(&self) -> ApiResult<Vec<String>> {
        let params = &self.call.params;
        if let Some((name, _)) = params.filters().find(|(name, _)| !SETTINGS.contains(name)) {
            return Err(
                ApiError::bad_request(format!("Unknown parameter {name}")).detail("Put it in sysparm_query")
            );
        }
        let mut query = Query::parse(params.required("sysparm_query")?)?;
        if let Some(id) = params.get("sysparm_sys_id") {
            query = query.and(rowlift_query::Condition::equals(SYS_ID, id));
        }
        let fields = [SYS_ID.to_owned()];
        let read = Read { query, fields: &fields, limit: u64::MAX, ..Read::all(self.table) };
        let is_all = |filter: &Filter| matches!(filter, Filter::All(parts) if parts.is_empty());
        if self.call.answer(self.runner, read.clone(), |answer| Ok(is_all(&answer.selection.filter)))? {
            return Err(ApiError::bad_request("The query has no condition")
                .detail("To mean every record, write sys_idISNOTEMPTY"));
        }
        let records = self.call.records(self.runner, read)?;
        Ok((0..records.cells.len()).map(|record| records.value(record, SYS_ID).to_owned()).collect())
    }
}
