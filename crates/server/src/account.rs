//! The signed-in user of a request, and all the rules on what each may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use rowlift_project::Project;
use rowlift_runner::{Role, User};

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
        let is_named = !self.user.is_limited() || self.user.tables.iter().any(|named| named == table);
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

    fn has_flow(&self, flow: &str) -> bool {
        !self.user.is_limited() || self.user.flows.iter().any(|named| named == flow)
    }

    fn holding(&self, table: &str) -> Holding<'_> {
        // SQLite finds a table whatever the case of its name.
        let name = table.to_ascii_lowercase();
        if name.starts_with("rowlift_") || name.starts_with("sqlite_") {
            return Holding::Internals;
        }
        if IMPORT_TABLES.contains(&name.as_str()) {
            return Holding::Imports;
        }
        let mut flows = self.project.config.flows.keys();
        match name.strip_prefix("u_").and_then(|name| flows.find(|flow| flow.eq_ignore_ascii_case(name))) {
            Some(flow) if self.project.declaration(table).is_none() => Holding::Staged { flow },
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
