//! ServiceNow's Import Set API and file post. `docs/push.md` describes them.

pub(crate) mod file;
mod queue;
mod reply;

use axum::body::Body;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use rowlift_model::{Error, Result};
use rowlift_runner::{Push, Receipt, pushed_flow};
use serde_json::json;
use serde_json::value::RawValue;

pub(crate) use self::queue::Queues;
use crate::app::off_thread;
use crate::routes::API_ROOTS;
use crate::table::body::{self, unreadable};
use crate::table::call::Call;
use crate::{ApiError, ApiResult, App};

pub fn routes() -> Router<App> {
    let api = |router: Router<App>, root: &str| {
        router
            .route(&format!("{root}/import/{{staging}}"), post(single))
            .route(&format!("{root}/import/{{staging}}/insertMultiple"), post(multiple))
            .route(&format!("{root}/import/{{staging}}/{{id}}"), get(status))
    };
    API_ROOTS.into_iter().fold(Router::new(), api).route("/sys_import.do", post(file::post))
}

/// The flow whose staging table this is. Who may use the flow is asked first, so that names cannot be probed.
fn flow_of<'a>(
    app: &App,
    staging: &'a str,
    may_use: impl FnOnce(&str) -> ApiResult<()>,
) -> ApiResult<&'a str> {
    let flow = staging.strip_prefix("u_");
    may_use(flow.unwrap_or(staging))?;
    flow.filter(|flow| app.project.config.flows.contains_key(*flow)).ok_or_else(|| {
        ApiError::bad_request(format!("Invalid table {staging}"))
            .detail("A staging table is named `u_` and then the name of its flow")
    })
}

type Reader = fn(&str, Vec<u8>) -> Result<Push>;

/// Ends once the body's rows are durable.
async fn push(call: &Call, staging: &str, body: Body, reader: Reader) -> ApiResult<Receipt> {
    /// Below this, reading is quicker than changing threads.
    const SMALL: usize = 16 << 10;
    let flow = flow_of(&call.app, staging, |flow| call.account.may_run(flow))?;
    pushed_flow(&call.app.project, flow)?;
    let json: Box<RawValue> = body::json(call, body).await?;
    let (is_small, caller) = (json.get().len() <= SMALL, call.account.name().to_owned());
    let refusal =
        |error: Error| unreadable(error.message + &error.help.map_or_default(|help| format!("; {help}")));
    let read = move || reader(&caller, Box::<str>::from(json).into_boxed_bytes().into()).map_err(refusal);
    let push = if is_small { read() } else { off_thread(read).await }?;
    queue::submit(&call.app, &call.account, flow, push).await
}

async fn single(call: Call, Path(staging): Path<String>, body: Body) -> ApiResult<Response> {
    let receipt = push(&call, &staging, body, Push::single).await?;
    let location = reply::link(&call, "import", &staging, &receipt.row_id());
    let body = reply::row(&call, &staging, &receipt);
    Ok((StatusCode::CREATED, [(header::LOCATION, location)], Json(body)).into_response())
}

/// The reply waits for the transform, so `run_after` is met without being read.
async fn multiple(call: Call, Path(staging): Path<String>, body: Body) -> ApiResult<Response> {
    let set = push(&call, &staging, body, Push::multiple).await?.set;
    if let Some(error) = &set.error {
        return Err(
            ApiError::new(StatusCode::CONFLICT, format!("{} wrote nothing", set.number)).detail(error)
        );
    }
    let group = call.params.get("multi_import_set_id").unwrap_or(&set.sys_id);
    let body = json!({ "import_set_id": set.sys_id, "multi_import_set_id": group });
    Ok((StatusCode::CREATED, Json(body)).into_response())
}

async fn status(call: Call, Path((staging, id)): Path<(String, String)>) -> ApiResult<Response> {
    let flow = flow_of(&call.app, &staging, |flow| call.account.may_load(flow))?.to_owned();
    let receipt =
        call.app.blocking(move |runner| runner.receipt(&flow, &id)?.ok_or_else(ApiError::not_found)).await?;
    Ok(Json(reply::row(&call, &staging, &receipt)).into_response())
}
