//! The OpenAPI document. Tests hold it to the router's paths, and to the role that each operation takes.

use serde_json::{Map, Value, json};

use crate::Role::{self, Admin, ImportAdmin, ImportSetLoader, ImportTransformer, Reader};

/// Its method, path, least role, status on success, summary, query parameters, and what it is sent.
type Operation = (&'static str, &'static str, Option<Role>, u16, &'static str, &'static [&'static str], Sent);

#[derive(Clone, Copy)]
enum Sent {
    Nothing,
    /// By its name among the schemas.
    Json(&'static str),
    Form(&'static str),
    Multipart(&'static str),
    Bytes,
}

const SHAPE: &str = "sysparm_fields sysparm_display_value sysparm_exclude_reference_link";
const PAGE: &str = "sysparm_query sysparm_limit sysparm_offset sysparm_no_count sysparm_suppress_pagination_header sysparm_tiny";
const INPUT: &str = "sysparm_input_display_value";
const STATS: &str = "sysparm_query sysparm_count sysparm_avg_fields sysparm_min_fields sysparm_max_fields \
    sysparm_sum_fields sysparm_group_by sysparm_having sysparm_order_by sysparm_display_value";
const JSON_V2: &str = "JSONv2! sysparm_action sysparm_sys_id sysparm_query sysparm_record_count displayvalue";

#[rustfmt::skip]
const OPERATIONS: &[Operation] = {
    use Sent::{Bytes, Form, Json, Multipart, Nothing};
    &[
    ("get", "/healthz", None, 200, "Whether the server can read its store", &[], Nothing),
    ("post", "/oauth_token.do", None, 200, "Get a bearer token", &[], Form("Grant")),
    ("get", "/openapi.json", Some(Reader), 200, "This document", &[], Nothing),
    ("get", "/metrics", Some(Admin), 200, "Metrics for Prometheus", &[], Nothing),
    ("get", "/api/rowlift/me", Some(Reader), 200, "The caller's role and limits", &[], Nothing),
    ("get", "/api/rowlift/flows", Some(ImportSetLoader), 200, "List flows", &[], Nothing),
    ("post", "/api/rowlift/flows/{flow}/run", Some(ImportTransformer), 202, "Run a flow, and those after it", &[], Json("Start")),
    ("get", "/api/rowlift/runs", Some(ImportSetLoader), 200, "List this server's latest runs", &[], Nothing),
    ("get", "/api/rowlift/runs/{run}", Some(ImportSetLoader), 200, "A run's progress or results", &[], Nothing),
    ("get", "/api/rowlift/runs/{run}/events", Some(ImportSetLoader), 200, "Watch a run, as server-sent events", &[], Nothing),
    ("post", "/api/rowlift/runs/{run}/cancel", Some(ImportTransformer), 202, "Cancel a run", &[], Nothing),
    ("get", "/api/rowlift/sets/{set}", Some(ImportSetLoader), 200, "A set's counts, failures and first changes", &[], Nothing),
    ("post", "/api/rowlift/sets/{set}/transform", Some(ImportTransformer), 202, "Transform a loaded set, or retry failed rows", &[], Json("Transform")),
    ("post", "/api/rowlift/sets/{set}/undo", Some(ImportAdmin), 202, "Undo a set", &[], Json("Undo")),
    ("get", "/api/now/table/{table}", Some(Reader), 200, "List records", &[PAGE, SHAPE], Nothing),
    ("post", "/api/now/table/{table}", Some(ImportAdmin), 201, "Insert a record", &[SHAPE, INPUT], Json("Record")),
    ("get", "/api/now/table/{table}/{id}", Some(Reader), 200, "Read a record", &[SHAPE], Nothing),
    ("put", "/api/now/table/{table}/{id}", Some(ImportAdmin), 200, "Update the fields sent", &[SHAPE, INPUT], Json("Record")),
    ("patch", "/api/now/table/{table}/{id}", Some(ImportAdmin), 200, "Update the fields sent", &[SHAPE, INPUT], Json("Record")),
    ("delete", "/api/now/table/{table}/{id}", Some(ImportAdmin), 204, "Delete a record", &[], Nothing),
    ("get", "/api/now/stats/{table}", Some(Reader), 200, "Count and aggregate records", &[STATS], Nothing),
    ("post", "/api/now/batch", Some(Reader), 200, "Several requests, each checked on its own", &[], Json("Batch")),
    ("post", "/api/now/tinyurl", Some(Reader), 201, "Get a key for a long URL's parameters", &[], Json("LongUrl")),
    ("get", "/api/now/attachment", Some(Reader), 200, "List attachments", &[PAGE], Nothing),
    ("post", "/api/now/attachment/file", Some(ImportAdmin), 201, "Attach the body to a record", &["table_name! table_sys_id! file_name!"], Bytes),
    ("post", "/api/now/attachment/upload", Some(ImportAdmin), 201, "Attach a form's file to a record", &[], Multipart("AttachmentForm")),
    ("get", "/api/now/attachment/{id}", Some(Reader), 200, "An attachment's metadata", &[], Nothing),
    ("delete", "/api/now/attachment/{id}", Some(ImportAdmin), 204, "Delete an attachment", &[], Nothing),
    ("get", "/api/now/attachment/{id}/file", Some(Reader), 200, "Download an attachment", &[], Nothing),
    ("get", "/{table}.do", Some(Reader), 200, "Read through JSONv2", &[JSON_V2], Nothing),
    ("post", "/{table}.do", Some(Reader), 200, "Any JSONv2 action; those that write take import_admin", &[JSON_V2], Json("Record")),
    ("post", "/api/now/import/{staging}", Some(ImportTransformer), 201, "Push a row", &[], Json("Record")),
    ("post", "/api/now/import/{staging}/insertMultiple", Some(ImportTransformer), 201, "Push several rows", &["multi_import_set_id"], Json("Records")),
    ("get", "/api/now/import/{staging}/{id}", Some(ImportSetLoader), 200, "A pushed row's results", &[], Nothing),
    ("post", "/sys_import.do", Some(ImportSetLoader), 200, "Post a file; transforming it takes import_transformer", &["sysparm_import_set_tablename! sysparm_transform_after_load"], Multipart("FileForm")),
    ]
};

fn named(schema: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{schema}") })
}

fn schemas() -> Value {
    let (text, any) = (json!({ "type": "string" }), json!({ "type": "object" }));
    let file = json!({ "type": "string", "format": "binary" });
    let object = |properties: Value| json!({ "type": "object", "properties": properties });
    let list = |items: &Value| json!({ "type": "array", "items": items });
    let flags = |names: &[&str]| {
        let flag = |name: &&str| ((*name).to_owned(), json!({ "type": "boolean", "default": false }));
        json!({ "type": "object", "additionalProperties": false, "properties": Map::from_iter(names.iter().map(flag)) })
    };
    let header = object(json!({ "name": text, "value": text }));
    let item =
        object(json!({ "id": text, "method": text, "url": text, "headers": list(&header), "body": text }));
    json!({
        "Result": object(json!({ "result": {} })),
        "Error": object(json!({
            "error": object(json!({ "message": text, "detail": { "type": "string", "nullable": true } })),
            "status": { "type": "string", "enum": ["failure"] },
        })),
        "Grant": object(json!({
            "grant_type": { "type": "string", "enum": ["password", "refresh_token", "client_credentials"] },
            "username": text, "password": text, "refresh_token": text, "client_id": text, "client_secret": text,
        })),
        "Start": flags(&["wait", "dry_run", "full"]),
        "Transform": flags(&["wait", "dry_run", "failed"]),
        "Undo": flags(&["wait", "dry_run"]),
        "Record": any,
        "Records": object(json!({ "records": list(&any) })),
        "Batch": object(json!({ "batch_request_id": text, "rest_requests": list(&item) })),
        "LongUrl": object(json!({ "url": text })),
        "AttachmentForm": object(json!({ "table_name": text, "table_sys_id": text, "uploadFile": file })),
        "FileForm": object(json!({ "file": file })),
    })
}

fn describe(&(method, path, role, status, summary, query, sent): &Operation) -> Value {
    let parameter = |name: &str, place: &str, required: bool| json!({ "name": name, "in": place, "required": required, "schema": { "type": "string" } });
    let in_path = path.split('{').filter_map(|part| Some(parameter(part.split_once('}')?.0, "path", true)));
    let names = query.iter().flat_map(|names| names.split_whitespace());
    let in_query = names.map(|name| parameter(name.trim_end_matches('!'), "query", name.ends_with('!')));
    let content = |kind: &str, schema: Value| json!({ kind: { "schema": schema } });
    let binary = json!({ "type": "string", "format": "binary" });
    let reply = match path.rsplit('/').next().unwrap_or(path) {
        _ if status == 204 => json!({}),
        "metrics" => content("application/openmetrics-text", json!({ "type": "string" })),
        "events" => content("text/event-stream", json!({ "type": "string" })),
        "file" if method == "get" => content("*/*", binary.clone()),
        _ => content("application/json", named("Result")),
    };
    let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !["", "api"].contains(word));
    let mut operation = json!({
        "operationId": std::iter::once(method).chain(words).collect::<Vec<_>>().join("_"),
        "summary": summary,
        "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
        "responses": {
            status.to_string(): { "description": "Success", "content": reply },
            "default": { "description": "A refusal or failure", "content": content("application/json", named("Error")) },
        },
    });
    if status == 202 && matches!(sent, Sent::Json(_)) {
        operation["responses"]["200"] =
            json!({ "description": "With `wait`, the ended run", "content": reply });
    }
    match role {
        Some(role) => operation["x-role"] = role.name().into(),
        None => operation["security"] = json!([]),
    }
    let body = match sent {
        Sent::Nothing => return operation,
        Sent::Json(schema) => content("application/json", named(schema)),
        Sent::Form(schema) => content("application/x-www-form-urlencoded", named(schema)),
        Sent::Multipart(schema) => content("multipart/form-data", named(schema)),
        Sent::Bytes => content("*/*", binary),
    };
    operation["requestBody"] = json!({ "content": body });
    operation
}

pub fn document() -> Value {
    let mut paths = json!({});
    for operation @ (method, path, ..) in OPERATIONS {
        paths[*path][*method] = describe(operation);
    }
    json!({
        "openapi": "3.0.3",
        "info": {
            "title": "Rowlift",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Each path under /api/now is also served under /api/now/v1 and /api/now/v2. \
                `x-role` is the least role that an operation takes.",
        },
        "security": [{ "basic": [] }, { "bearer": [] }, { "apiKey": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "basic": { "type": "http", "scheme": "basic" },
                "bearer": { "type": "http", "scheme": "bearer" },
                "apiKey": { "type": "apiKey", "in": "header", "name": "x-sn-apikey" },
            },
            "schemas": schemas(),
        },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_document_has_exactly_the_routers_paths() {
        let shape = |path: &str| {
            let parts = path.split('/').filter(|part| !["v1", "v2"].contains(part));
            parts.map(|part| if part.starts_with('{') { "{}" } else { part }).collect::<Vec<_>>().join("/")
        };
        // A router tells its paths only in this way.
        let listing = format!("{:?}", crate::routes::api().merge(crate::routes::open()));
        let paths =
            listing.split('"').filter(|text| text.starts_with('/') && *text != "/" && !text.contains('*'));
        let documented: BTreeSet<_> = super::OPERATIONS.iter().map(|operation| shape(operation.1)).collect();
        assert_eq!(paths.map(shape).collect::<BTreeSet<_>>(), documented);
    }
}
