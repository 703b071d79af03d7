//! The signed-in user of a request, and all the rules on what each may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use rowlift_model::ImportSet;
use rowlift_project::Project;
use rowlift_runner::{Role, User};
use serde_json::{Map, Value};

use crate::{ApiError, ApiResult};

/// Rowlift's own records. They tell of every flow, and hold staged values.
const IMPORT_TABLES: [&str; 7] = [
    "sys_import_set",
    "sys_import_set_row",
    "sys_transform_history",
    "sys_data_source",
    "sys_transform_map",
    "sys_trigger",
    "sys_audit",
];

/// The gate puts it in the request's extensions; a request made within another needs a clone in its own.
#[derive(Clone)]
pub struct Account {
    pub(crate) user: Arc<User>,
    pub(crate) project: Arc<Project>,
    pub(crate) declared: Arc<[String]>,
}

/// What a table's name stands for.
enum Holding<'a> {
    Records,
    Imports,
    Staged { flow: &'a str },
    Internals,
}

impl Account {
    pub fn name(&self) -> &str {
        &self.user.name
    }

    /// That role, or one above it.
    pub fn require(&self, role: Role) -> ApiResult<()> {
        allow(self.user.role >= role, || {
            format!("This takes the role {role}, and `{}` has {}", self.name(), self.user.role)
        })
    }

    /// Asked for each table that a request reaches, also by a dot-walk, a join or a display value.
    pub fn may_read(&self, table: &str) -> ApiResult<()> {
        let is_named =
            !self.user.is_limited() || self.user.tables.iter().any(|named| named.eq_ignore_ascii_case(table));
        let is_allowed = match self.holding(table) {
            Holding::Records => is_named,
            Holding::Imports => is_named && self.user.role >= Role::ImportSetLoader,
            Holding::Staged { flow } => {
                (is_named || self.has_flow(flow)) && self.user.role >= Role::ImportSetLoader
            }
            Holding::Internals => false,
        };
        allow(is_allowed, || format!("`{}` may not read the table `{table}`", self.name()))
    }

    /// Directly, rather than through a flow.
    pub fn may_write(&self, table: &str) -> ApiResult<()> {
        self.require(Role::ImportAdmin)?;
        self.may_read(table)?;
        allow(matches!(self.holding(table), Holding::Records), || format!("The table `{table}` is read-only"))
    }

    /// Stage rows for the flow, and see its sets.
    pub fn may_load(&self, flow: &str) -> ApiResult<()> {
        self.require(Role::ImportSetLoader)?;
        allow(self.has_flow(flow), || format!("`{}` may not use the flow `{flow}`", self.name()))
    }

    /// Transform the flow's rows, as a push does.
    pub fn may_run(&self, flow: &str) -> ApiResult<()> {
        self.require(Role::ImportTransformer).and_then(|()| self.may_load(flow))
    }

    /// A set of `rowlift import` is named for its table, and is no flow's.
    pub(crate) fn may_see(&self, set: &ImportSet) -> bool {
        self.may_load(&set.flow).is_ok() && (set.request.is_none() || !self.user.is_limited())
    }

    /// That role, with no limit to tables and flows: for what may reach any of them.
    pub(crate) fn require_unlimited(&self, role: Role) -> ApiResult<()> {
        self.require(role)?;
        allow(!self.user.is_limited(), || format!("`{}` is limited to some tables and flows", self.name()))
    }

    fn has_flow(&self, flow: &str) -> bool {
        !self.user.is_limited() || self.user.flows.iter().any(|named| named == flow)
    }

    /// Of a set's JSON. Its changes and conflicts quote records of any table that the flow reaches.
    pub(crate) fn visible_part(&self, mut set: Map<String, Value>) -> Map<String, Value> {
        set.retain(|name, _| !(self.user.is_limited() && ["changes", "conflicts"].contains(&name.as_str())));
        set
    }

    fn holding<'a>(&self, table: &'a str) -> Holding<'a> {
        // SQLite finds a table whatever the case of its name.
        let starts =
            |prefix: &str| table.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        let is_declared = || {
            self.project.declaration(table).is_some()
                || self.declared.iter().any(|name| name.eq_ignore_ascii_case(table))
        };
        match table {
            _ if rowlift_model::names::is_internal(table) => Holding::Internals,
            _ if IMPORT_TABLES.iter().any(|name| name.eq_ignore_ascii_case(table)) => Holding::Imports,
            _ if is_declared() => Holding::Records,
            // A schema's name would lead round these rules, and to other people's tables.
            _ if starts("pg_") || starts("pragma_") || table.contains(['.', '"']) => Holding::Internals,
            // Also of a flow that has left the project, and of `rowlift import`.
            _ if starts("u_") => Holding::Staged { flow: &table["u_".len()..] },
            _ => Holding::Records,
        }
    }
}

fn allow(is_allowed: bool, why_not: impl FnOnce() -> String) -> ApiResult<()> {
    if is_allowed { Ok(()) } else { Err(ApiError::forbidden(why_not())) }
}

impl<S: Sync> FromRequestParts<S> for Account {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(ApiError::unauthenticated)
    }
}
