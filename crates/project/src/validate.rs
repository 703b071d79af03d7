//! The checks that need only the project file. Maps are checked against their tables by the runner.

use rowlift_connectors::files::{self, Disposal};
use rowlift_engine::convert::named_zone;
use rowlift_model::{Declaration, Error, MapConfig, Problem};

use crate::config::{Flow, SourceConfig};
use crate::project::Project;
use crate::tables::check_table_name;

pub const USE_BATCH: &str = "glide.import_set_load_usebatch";
pub const BATCH_SIZE: &str = "glide.import_set_load_batch_size";

#[derive(Default)]
pub struct Checked {
    pub declarations: Vec<Declaration>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// `is_whole` is false if mistakes have been cut out, so that what is lacking may only seem so.
pub fn validate(project: &Project, is_whole: bool) -> Checked {
    let mut checked = Checked::default();
    let config = &project.config;
    for (name, table) in &config.tables {
        let declaration = table.declare(name, &mut checked.problems);
        checked.declarations.push(declaration);
    }
    if is_whole {
        checked.problems.extend(crate::ranks::problems(config, &checked.declarations));
    }
    checked.timezone(&["timezone"], config.timezone.as_deref());
    if project.property(USE_BATCH).is_some_and(|value| value.parse::<bool>().is_err()) {
        checked
            .report(&["properties", USE_BATCH], Error::usage(format!("`{USE_BATCH}` must be true or false")));
    }
    if project.property(BATCH_SIZE).is_some_and(|value| value.parse::<std::num::NonZeroUsize>().is_err()) {
        checked.report(
            &["properties", BATCH_SIZE],
            Error::usage(format!("`{BATCH_SIZE}` must be a whole number above 0")),
        );
    }
    checked.problems.extend(crate::scripts::python_problems(config));
    for (name, flow) in &config.flows {
        match &flow.source {
            Some(source) => checked.source(project, name, source),
            None if is_whole => checked.report(
                &["flows", name],
                Error::usage(format!("the flow `{name}` has no `source`"))
                    .help("add one, such as `source: { file: { path: data.csv } }`"),
            ),
            None => {}
        }
        checked.timezone(&["flows", name, "timezone"], flow.timezone.as_deref());
        checked.maps(project, name, flow);
        checked.problems.extend(crate::schedule::problems(project, name, flow));
    }
    checked.problems.extend(crate::web::problems(project));
    checked.problems.extend(crate::bigfix::problems(project));
    crate::cluster::check(project, &mut checked);
    checked
}

impl Checked {
    fn report(&mut self, path: &[&str], error: Error) {
        self.problems.push(Problem::new(path, error));
    }

    fn timezone(&mut self, path: &[&str], zone: Option<&str>) {
        if let Err(error) = named_zone(zone) {
            self.report(path, error);
        }
    }

    /// The connection's kind, or a problem if there is no such connection.
    fn kind<'a>(&mut self, project: &'a Project, path: &[&str], name: &str) -> Option<&'a str> {
        if !project.connection_names().any(|known| known == name) {
            let error =
                Error::usage(format!("there is no connection `{name}`")).help("add it under `connections`");
            self.report(path, error.suggest(name, project.connection_names()));
        }
        project.connection_kind(name)
    }

    fn connection(&mut self, project: &Project, path: &[&str], name: &str) {
        if let Some(kind @ ("http" | "sftp" | "scp" | "ftp" | "ftps" | "ldap" | "oidc")) =
            self.kind(project, path, name)
        {
            self.report(path, Error::usage(format!("`{name}` is an `{kind}` connection, not a database")));
        } else if project.is_servicenow(name) {
            let error = Error::usage(format!("`{name}` is a `servicenow` connection, not a database"));
            self.report(path, error.help("read it with a `servicenow` source"));
        }
    }

    fn source(&mut self, project: &Project, flow: &str, source: &SourceConfig) {
        let at =
            |(key, error): (&str, Error)| Problem::new(&["flows", flow, "source", source.kind(), key], error);
        let maps = project.config.flows.get(flow).map_or(&[][..], |flow| &flow.maps);
        match source {
            SourceConfig::File(file) => {
                let path = ["flows", flow, "source", "file", "connection"];
                let kind = file.connection.as_ref().and_then(|name| self.kind(project, &path, name));
                self.problems
                    .extend(rowlift_formats::check(file).into_iter().chain(files::check(file, kind)).map(at));
                if maps.is_empty() && matches!(Disposal::of(file), Ok(Some(_))) {
                    let error = Error::usage(
                        "the flow has no maps, so it only stages, and its file stays where it is",
                    );
                    self.warnings
                        .push(at((if file.remove_file { "remove_file" } else { "rename_file" }, error)));
                }
            }
            SourceConfig::Ldap(ldap) => {
                let (path, name) = (["flows", flow, "source", "ldap", "connection"], &ldap.connection);
                if self.kind(project, &path, name).is_some_and(|kind| kind != "ldap") {
                    self.report(&path, Error::usage(format!("`{name}` is not an `ldap` connection")));
                }
                self.problems.extend(ldap.check().into_iter().map(at));
                let clears = |map: &MapConfig| {
                    map.copy_empty == Some(true)
                        || map.fields.values().any(|field| field.copy_empty == Some(true))
                };
                if ldap.attributes.is_empty() && maps.iter().any(clears) {
                    let error = Error::usage(
                        "`copy_empty` clears a field only if its attribute is listed under `attributes`",
                    );
                    self.warnings.push(at(("base", error)));
                }
            }
            SourceConfig::Sql(sql) => {
                self.connection(project, &["flows", flow, "source", "sql", "connection"], &sql.connection);
                self.problems.extend(sql.check().into_iter().map(at));
                self.warnings.extend(sql.warnings().into_iter().map(at));
            }
            SourceConfig::Rest(_) | SourceConfig::DataStream(_) | SourceConfig::Script(_) => {}
            SourceConfig::Servicenow(source) => {
                let (name, path) =
                    (&source.connection, ["flows", flow, "source", "servicenow", "connection"]);
                if let Err(error) = project.require_connection("servicenow", name) {
                    self.report(&path, error);
                }
                self.problems.extend(source.check().into_iter().map(at));
                self.warnings.extend(source.warnings().into_iter().map(at));
            }
            SourceConfig::Bigfix(_) | SourceConfig::Push | SourceConfig::Oidc(_) => {}
        }
    }

    fn maps(&mut self, project: &Project, name: &str, flow: &Flow) {
        for (at, map) in flow.maps.iter().enumerate() {
            let number = at.to_string();
            let path = |key| ["flows", name, "maps", &number, key];
            match &map.connection {
                Some(connection) if project.is_servicenow(connection) => {
                    let mistakes = rowlift_connectors::servicenow::check_map(map);
                    mistakes.into_iter().for_each(|(key, error)| self.report(&path(key), error));
                }
                Some(connection) => self.connection(project, &path("connection"), connection),
                None => check_table_name(&map.table)
                    .err()
                    .into_iter()
                    .for_each(|error| self.report(&path("table"), error)),
            }
            if flow.mirrored().is_some() && map.coalesce.is_empty() {
                let error =
                    Error::usage("a mirror's map needs a key, or each run would insert its records again");
                self.report(&path("table"), error.help("add `coalesce: [sys_id]`"));
            }
            let is_twin = |other: &MapConfig| other.name() == map.name();
            let is_tracked = |other: &MapConfig| {
                is_twin(other) && (other.absent.is_some() || other.identity.is_some() || other.name.is_some())
            };
            if flow.maps[..at].iter().any(is_twin) && flow.maps.iter().any(is_tracked) {
                let error = Error::usage(format!(
                    "two maps of this flow are named `{}`, so their records cannot be told apart",
                    map.name()
                ));
                self.report(&path("table"), error.help("give each its own `name:`"));
            }
            if map.absent.is_some() && flow.is_passive() {
                let error = Error::usage(
                    "a push cannot show what is absent, so `absent` acts only with --file and --complete",
                );
                self.warnings.push(Problem::new(&path("absent"), error));
            }
            if map.absent.is_some() && flow.source.as_ref().is_some_and(SourceConfig::is_incremental) {
                let error = Error::usage(
                    "an increment cannot show what is absent, so `absent` acts only on the first run and with --full",
                );
                self.warnings.push(Problem::new(&path("absent"), error));
            }
        }
    }
}
