//! The Attachment API. An attachment can be read or written by whoever can its record.

use axum::body::{Body, Bytes};
use axum::extract::multipart::MultipartRejection;
use axum::extract::{Multipart, Path};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rowlift_model::{SYS_ATTACHMENT, SYS_ID};
use rowlift_runner::{Attachment, Runner};
use serde_json::{Map, Value};

use super::body::{self, unreadable};
use super::call::Call;
use super::read::{Read, Records};
use super::records::page;
use super::shape::{encoded, result};
use crate::limits::ATTACHMENT_BYTES;
use crate::{ApiError, ApiResult};

const DEFAULT_LIMIT: u64 = 1000;
const ANY_TYPE: &str = "application/octet-stream";

fn download_link(call: &Call, id: &str) -> String {
    format!("{}/api/now{}/attachment/{}/file", call.base, call.version(), encoded(id))
}

fn metadata(call: &Call, records: &Records, record: usize) -> Value {
    let values = records.values(record).map(|(field, value, _)| (field.name.clone(), value.into()));
    let link = download_link(call, records.value(record, SYS_ID));
    values.chain([("download_link".into(), link.into())]).collect::<Map<_, _>>().into()
}

fn find(call: &Call, runner: &Runner, id: &str) -> ApiResult<Records> {
    let records = call.record(runner, Read::all(SYS_ATTACHMENT), id)?;
    if records.cells.is_empty() { Err(ApiError::not_found()) } else { Ok(records) }
}

pub async fn list(call: Call) -> ApiResult<Response> {
    call.reading(|call, runner| {
        page(call, runner, Read { limit: DEFAULT_LIMIT, ..Read::all(SYS_ATTACHMENT) }, |records| {
            result((0..records.cells.len()).map(|record| metadata(call, records, record)).collect::<Vec<_>>())
        })
    })
    .await
}

pub async fn one(call: Call, Path(id): Path<String>) -> ApiResult<Response> {
    match call.method {
        Method::GET => {
            call.reading(move |call, runner| result(metadata(call, &find(call, runner, &id)?, 0))).await
        }
        Method::DELETE => {
            call.account.require(crate::Role::ImportAdmin)?;
            call.writing(move |call, runner| {
                let found = find(call, runner, &id)?;
                call.account.may_write(found.value(0, "table_name"))?;
                runner.remove_attachment(found.value(0, SYS_ID))?;
                Ok(StatusCode::NO_CONTENT.into_response())
            })
            .await
        }
        _ => Err(call.wrong_method()),
    }
}

pub async fn download(call: Call, Path(id): Path<String>) -> ApiResult<Response> {
    call.reading(move |call, runner| {
        let found = find(call, runner, &id)?;
        let data = runner.attachment_data(found.value(0, SYS_ID))?.ok_or_else(ApiError::not_found)?;
        // A browser must never run what somebody uploaded as a page of this server.
        let headers = [
            ("content-type", found.value(0, "content_type").to_owned()),
            (
                "content-disposition",
                format!("attachment; filename*=UTF-8''{}", encoded(found.value(0, "file_name"))),
            ),
            ("content-security-policy", "sandbox".into()),
            ("x-content-type-options", "nosniff".into()),
            ("x-attachment-metadata", in_ascii(&metadata(call, &found, 0))),
        ];
        Ok((headers, data).into_response())
    })
    .await
}

/// JSON that a header can hold.
fn in_ascii(value: &Value) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.to_string().encode_utf16().map(escape).collect()
}

pub async fn upload(call: Call, body: Body) -> ApiResult<Response> {
    call.account.require(crate::Role::ImportAdmin)?;
    call.account.may_write(call.params.required("table_name")?)?;
    let content_type = call.header("content-type").unwrap_or(ANY_TYPE).to_owned();
    attach(call, content_type, body::bytes(body, ATTACHMENT_BYTES).await?).await
}

pub async fn upload_form(mut call: Call, form: Result<Multipart, MultipartRejection>) -> ApiResult<Response> {
    call.account.require(crate::Role::ImportAdmin)?;
    let failed = |error| body::unreadable_form(&error, ATTACHMENT_BYTES);
    let (mut form, mut file) = (form.map_err(unreadable)?, None);
    while let Some(part) = form.next_field().await.map_err(failed)? {
        match (part.name().unwrap_or("").to_owned(), part.file_name()) {
            (_, Some(_)) if file.is_some() => {
                return Err(ApiError::bad_request("The form has several files").detail("Send one at a time"));
            }
            (_, Some(file_name)) => {
                call.params.set("file_name", file_name);
                let content_type = part.content_type().unwrap_or(ANY_TYPE).to_owned();
                file = Some((content_type, part.bytes().await.map_err(failed)?));
            }
            (name, None) if name.starts_with("table_") => {
                call.params.set(&name, &part.text().await.map_err(failed)?)
            }
            _ => {}
        }
    }
    let (content_type, data) = file.ok_or_else(|| ApiError::bad_request("Missing parameter: uploadFile"))?;
    call.account.may_write(call.params.required("table_name")?)?;
    attach(call, content_type, data).await
}

async fn attach(call: Call, content_type: String, data: Bytes) -> ApiResult<Response> {
    call.writing(move |call, runner| {
        let (table, record) = (call.params.required("table_name")?, call.params.required("table_sys_id")?);
        let file = Attachment {
            file_name: call.params.required("file_name")?,
            content_type: &content_type,
            data: &data,
        };
        call.answer(runner, Read::all(table), |_| Ok(()))?;
        let id = runner.attach(table, record, file)?.ok_or_else(ApiError::not_found)?;
        let reply = result(metadata(call, &find(call, runner, &id)?, 0))?;
        Ok((StatusCode::CREATED, [(header::LOCATION, download_link(call, &id))], reply).into_response())
    })
    .await
}
