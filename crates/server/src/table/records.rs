//! The Table API.

use axum::body::Body;
use axum::extract::Path;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rowlift_runner::Runner;

use super::body::{self, Object};
use super::call::Call;
use super::read::{MOST_RECORDS, Read, Records};
use super::shape::{record_url, result};
use crate::{ApiError, ApiResult};

/// Clients and proxies refuse a much longer header.
const LONGEST_LINKS: usize = 32_000;

pub async fn many(call: Call, Path(table): Path<String>, body: Body) -> ApiResult<Response> {
    match call.method {
        Method::GET => call.reading(move |call, runner| list(call, runner, &table)).await,
        Method::POST => write(call, table, None, body).await,
        _ => Err(call.wrong_method()),
    }
}

pub async fn one(call: Call, Path((table, id)): Path<(String, String)>, body: Body) -> ApiResult<Response> {
    match call.method {
        Method::GET => call.reading(move |call, runner| record(call, runner, &table, &id)).await,
        Method::PUT | Method::PATCH => write(call, table, Some(id), body).await,
        Method::DELETE => {
            call.account.may_write(&table)?;
            call.writing(move |call, runner| {
                call.answer(runner, Read::all(&table), |_| Ok(()))?;
                let is_gone =
                    runner.delete_record(&table, &id, &|other| call.account.may_read(other).is_ok())?;
                is_gone.then(|| StatusCode::NO_CONTENT.into_response()).ok_or_else(ApiError::not_found)
            })
            .await
        }
        _ => Err(call.wrong_method()),
    }
}

fn links_base(call: &Call) -> ApiResult<Option<&str>> {
    Ok((!call.params.flag("sysparm_exclude_reference_link")?).then_some(&call.base))
}

fn list(call: &Call, runner: &Runner, table: &str) -> ApiResult<Response> {
    let (fields, base) = (call.params.list("sysparm_fields"), links_base(call)?);
    let read =
        Read { fields: &fields, display: call.params.display("sysparm_display_value")?, ..Read::all(table) };
    page(call, runner, read, |records| match records.cells.is_empty() && call.version() == "/v1" {
        true => Err(ApiError::not_found()),
        false => result(records.shaped(base).collect::<Vec<_>>()),
    })
}

/// The page that the request asks for, with its count and links. `read` has the default limit.
pub fn page(
    call: &Call,
    runner: &Runner,
    read: Read<'_>,
    shape: impl FnOnce(&Records) -> ApiResult<Response>,
) -> ApiResult<Response> {
    let offset = call.params.number("sysparm_offset")?.unwrap_or(0);
    let limit = call.params.number("sysparm_limit")?.unwrap_or(read.limit);
    let has_links = !call.params.flag("sysparm_suppress_pagination_header")?;
    let read = Read { query: call.query(runner, read.table)?, offset, limit, ..read };
    if call.params.flag("sysparm_no_count")? {
        return shape(&call.records(runner, read)?);
    }
    let (records, total) = call.counted(runner, read)?;
    let links = has_links.then(|| links(call, offset, limit.min(MOST_RECORDS), total)).flatten();
    if links.as_ref().is_some_and(|links| links.len() > LONGEST_LINKS) {
        return Err(ApiError::bad_request("Pagination not supported")
            .detail("The query is too long for links; add sysparm_suppress_pagination_header=true"));
    }
    let links = links.map(|links| [(header::LINK, links)]);
    Ok(([("x-total-count", total)], links, shape(&records)?).into_response())
}

/// None if there is only one page.
fn links(call: &Call, offset: u64, limit: u64, total: u64) -> Option<String> {
    (limit > 0 && (offset > 0 || total > limit)).then_some(())?;
    let kept = call.params.clone().without("sysparm_offset").without("sysparm_limit").encode();
    let start = format!("{}{}?{kept}{}", call.base, call.path, if kept.is_empty() { "" } else { "&" });
    let pages = [
        ("first", Some(0)),
        ("prev", (offset > 0).then(|| offset.saturating_sub(limit))),
        ("next", offset.checked_add(limit).filter(|&next| next < total)),
        ("last", Some(total.saturating_sub(1) / limit * limit)),
    ];
    let link = |(rel, offset): (&str, Option<u64>)| {
        Some(format!("<{start}sysparm_offset={}&sysparm_limit={limit}>;rel=\"{rel}\"", offset?))
    };
    Some(pages.into_iter().filter_map(link).collect::<Vec<_>>().join(","))
}

fn record(call: &Call, runner: &Runner, table: &str, id: &str) -> ApiResult<Response> {
    let (fields, display) =
        (call.params.list("sysparm_fields"), call.params.display("sysparm_display_value")?);
    let read = Read { query: call.parse("")?, fields: &fields, display, ..Read::all(table) };
    let records = call.record(runner, read, id)?;
    result(records.shaped(links_base(call)?).next().ok_or_else(ApiError::not_found)?)
}

/// Updates the record with this id, or else inserts one.
async fn write(call: Call, table: String, id: Option<String>, body: Body) -> ApiResult<Response> {
    call.account.may_write(&table)?;
    let stated: Object = body::json(&call, body).await?;
    call.writing(move |call, runner| {
        // Whatever is wrong with the reply that is asked for must show before anything is written.
        let (fields, display) =
            (call.params.list("sysparm_fields"), call.params.display("sysparm_display_value")?);
        let read = Read { query: call.parse("")?, fields: &fields, display, ..Read::all(&table) };
        links_base(call).and_then(|_| call.answer(runner, read, |_| Ok(())))?;
        let written = call.with_fields(&stated, |fields| match &id {
            None => Ok(runner.insert_record(&table, fields)?),
            Some(id) => {
                runner.update_record(&table, id, fields)?.then(|| id.clone()).ok_or_else(ApiError::not_found)
            }
        })?;
        let reply =
            match call.header("x-no-response-body").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
                true => ().into_response(),
                false => record(call, runner, &table, &written)?,
            };
        let location = [(header::LOCATION, record_url(&call.base, &table, &written))];
        Ok(if id.is_some() { reply } else { (StatusCode::CREATED, location, reply).into_response() })
    })
    .await
}
