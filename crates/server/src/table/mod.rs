//! ServiceNow's APIs over tables: Table, Aggregate, Batch, Attachment, JSONv2 and `tinyurl`.

mod attachment;
mod batch;
pub(crate) mod body;
pub(crate) mod call;
mod jsonv2;
pub(crate) mod params;
pub(crate) mod read;
mod records;
pub(crate) mod shape;
mod stats;
mod tiny;

use axum::Router;
use axum::routing::{get, post};
use rowlift_runner::Counts;

use crate::App;
use crate::routes::API_ROOTS;

/// What these APIs keep from one request to the next.
#[derive(Default)]
pub struct Memory {
    counts: Counts,
    tiny: tiny::Queries,
}

pub fn routes() -> Router<App> {
    let mut router = Router::new().route("/{page}", get(jsonv2::serve).post(jsonv2::serve));
    for root in API_ROOTS {
        let at = |path: &str| format!("{root}{path}");
        let record = get(records::one).put(records::one).patch(records::one).delete(records::one);
        // A POST may stand for any other method, through `X-HTTP-Method-Override`.
        router = router
            .route(&at("/table/{table}"), get(records::many).post(records::many))
            .route(&at("/table/{table}/{id}"), record.post(records::one))
            .route(&at("/stats/{table}"), get(stats::serve))
            .route(&at("/batch"), post(batch::serve))
            .route(&at("/tinyurl"), post(tiny::shorten))
            .route(&at("/attachment"), get(attachment::list))
            .route(&at("/attachment/file"), post(attachment::upload))
            .route(&at("/attachment/upload"), post(attachment::upload_form))
            .route(
                &at("/attachment/{id}"),
                get(attachment::one).delete(attachment::one).post(attachment::one),
            )
            .route(&at("/attachment/{id}/file"), get(attachment::download));
    }
    router
}
