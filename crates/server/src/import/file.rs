//! `POST /sys_import.do`: a file as one part of a form.

use std::io::Seek;

use axum::Json;
use axum::extract::Multipart;
use rowlift_model::Error;
use rowlift_runner::{Report, upload_options};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::limits::POSTED_FILE_BYTES;
use crate::table::body::unreadable_form;
use crate::table::call::Call;
use crate::{ApiError, ApiResult};

pub async fn post(call: Call, form: Multipart) -> ApiResult<Json<Value>> {
    let Call { app, account, params, .. } = call;
    let transforms = params.flag("sysparm_transform_after_load")?;
    let staging = params.get("sysparm_import_set_tablename");
    let staging =
        staging.ok_or_else(|| ApiError::bad_request("Missing parameter: sysparm_import_set_tablename"))?;
    let may_use = |flow: &str| if transforms { account.may_run(flow) } else { account.may_load(flow) };
    let flow = super::flow_of(&app, staging, may_use)?.to_owned();
    upload_options(&app.project, &flow)?;
    let (name, mut content) = spool(form).await?;
    let Report { set, error, .. } = app
        .writing(&account, move |runner| {
            content.rewind().map_err(unspooled)?;
            Ok(runner.upload(&flow, &name, Box::new(content), transforms)?)
        })
        .await?;
    if let Some(error) = error {
        return Err(error.at(set.number).into());
    }
    app.metrics.count_rows(&set.flow, set.counts());
    Ok(Json(json!({ "result": {
        "import_set": set.number.to_string(),
        "import_set_id": set.sys_id,
        "staging_table": staging,
        "state": set.state,
        "rows": set.rows,
        "counts": set.counts(),
    } })))
}

fn unspooled(error: std::io::Error) -> Error {
    Error::system(format!("cannot keep a posted file: {error}")).help("check the space in TMPDIR")
}

/// The one file of the form, with its name. It is received whole first, so that a slow or broken
/// upload takes no writer's place and leaves no set.
pub async fn spool(mut form: Multipart) -> ApiResult<(String, std::fs::File)> {
    let unreadable = |error| unreadable_form(&error, POSTED_FILE_BYTES);
    let not_one = || ApiError::bad_request("The form must have exactly one part with a file name");
    let mut spooled = None;
    while let Some(mut part) = form.next_field().await.map_err(unreadable)? {
        let Some(name) = part.file_name().filter(|name| !name.is_empty()).map(label) else { continue };
        if spooled.is_some() {
            return Err(not_one());
        }
        let mut file = tokio::fs::File::from_std(tempfile::tempfile().map_err(unspooled)?);
        while let Some(bytes) = part.chunk().await.map_err(unreadable)? {
            file.write_all(&bytes).await.map_err(unspooled)?;
        }
        file.flush().await.map_err(unspooled)?;
        spooled = Some((name, file.into_std().await));
    }
    spooled.ok_or_else(not_one)
}

/// Fit to be shown in a terminal, with the end that tells the format.
fn label(name: &str) -> String {
    const LONGEST: usize = 200;
    let name: String = name.rsplit(['/', '\\']).next().unwrap_or(name).replace(char::is_control, "");
    name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST))..].to_owned()
}
