//! BigFix sources, and maps into BigFix, whose tables are the project's `analyses`.

use rowlift_connectors::bigfix::{AnalysisConfig, COMPUTER_ID};
use rowlift_model::{Absent, Column, Error, Kind, MapConfig, Only, Problem, SYS_ID, Table};

use crate::config::SourceConfig;
use crate::project::Project;

impl Project {
    pub(crate) fn writes_bigfix(&self, map: &MapConfig) -> bool {
        map.connection.as_deref().is_some_and(|name| self.connection_kind(name) == Some("bigfix"))
    }

    /// A remote table as far as the project tells, so that a map into it can be checked without a connection.
    /// None if the map may hold references or choices, of which only the system knows.
    pub fn outline(&self, map: &MapConfig) -> Option<Table> {
        let analysis = self.config.analyses.get(&map.table).filter(|_| self.writes_bigfix(map));
        let (id, names): (_, Vec<&String>) = match analysis {
            Some(analysis) if map_problems(map, analysis).is_empty() => (
                COMPUTER_ID,
                analysis.properties.iter().map(|own| &own.name).chain(&analysis.compared).collect(),
            ),
            None if self.is_xml => (SYS_ID, map.fields.keys().collect()),
            _ => return None,
        };
        let columns = [id].into_iter().chain(names.into_iter().map(String::as_str));
        let columns = columns.map(|name| Column::new(name, Kind::Text)).collect();
        Some(Table { name: map.table.clone(), columns, identity: vec![0], remote: true, ..Table::default() })
    }

    /// Settles what BigFix leaves no choice about: only agents make computers, and only the analysis's own
    /// properties can be written.
    pub(crate) fn adapt_to_bigfix(&mut self) {
        let mut flows = std::mem::take(&mut self.config.flows);
        for map in flows.values_mut().flat_map(|flow| &mut flow.maps) {
            let is_ours = self.writes_bigfix(map);
            let Some(analysis) = self.config.analyses.get_mut(&map.table).filter(|_| is_ours) else {
                continue;
            };
            let properties = map.identity.iter_mut().flat_map(|identity| &mut identity.properties);
            properties.filter(|(name, _)| !analysis.has(name)).for_each(|(_, each)| each.write = Some(false));
            for name in keys(map) {
                let is_known = |known: &str| known.eq_ignore_ascii_case(name);
                if !(analysis.has(name)
                    || is_known(COMPUTER_ID)
                    || analysis.compared.iter().any(|it| is_known(it)))
                {
                    analysis.compared.push(name.clone());
                }
            }
            if keys(map).next().is_some() || map.identity.is_some() {
                map.only.get_or_insert(Only::Update);
            }
        }
        self.config.flows = flows;
    }
}

/// The columns by which a map finds computers.
fn keys(map: &MapConfig) -> impl Iterator<Item = &String> {
    map.coalesce.iter().chain(map.identity.iter().flat_map(|identity| identity.properties.keys()))
}

pub(crate) fn problems(project: &Project) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, analysis) in &project.config.analyses {
        let at = |(at, error): (usize, Error)| {
            Problem::new(&["analyses", name, "properties", &at.to_string()], error)
        };
        problems.extend(analysis.check().into_iter().map(at));
    }
    for (name, flow) in &project.config.flows {
        if let Some(SourceConfig::Bigfix(source)) = &flow.source {
            let (connection, mut found) = (&source.connection, source.check());
            found.extend(
                project.require_connection("bigfix", connection).err().map(|error| ("connection", error)),
            );
            let at = |(key, error)| Problem::new(&["flows", name, "source", "bigfix", key], error);
            problems.extend(found.into_iter().map(at));
        }
        for (at, map) in flow.maps.iter().enumerate().filter(|(_, map)| project.writes_bigfix(map)) {
            let found = match project.config.analyses.get(&map.table) {
                Some(analysis) => map_problems(map, analysis),
                None => vec![Problem::new(
                    &["table"],
                    AnalysisConfig::lacking(&map.table, &project.config.analyses),
                )],
            };
            problems.extend(found.into_iter().map(|it| it.under(&["flows", name, "maps", &at.to_string()])));
        }
    }
    problems
}

fn map_problems(map: &MapConfig, analysis: &AnalysisConfig) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut refuse = |path: &[&str], message: &str, help: &str| {
        problems.push(Problem::new(path, Error::usage(message).help(help)));
    };
    if map.coalesce.is_empty() && map.identity.is_none() {
        refuse(
            &["table"],
            "a computer is never created, so the map must find one",
            "add `coalesce` or `identity`",
        );
    }
    if map.only == Some(Only::Insert) {
        refuse(&["only"], "a computer is never created", "remove `only`");
    }
    let cleared = match &map.absent {
        Some(Absent::Delete) => {
            refuse(&["absent"], "a computer is never deleted", "clear its values with `absent: { set: … }`");
            None
        }
        Some(Absent::Set(values)) => Some(values.keys()),
        None => None,
    };
    let written = map.fields.keys().filter(|name| !keys(map).any(|key| key.eq_ignore_ascii_case(name)));
    let written = written.map(|name| (vec!["fields", name], name));
    let cleared = cleared.into_iter().flatten().map(|name| (vec!["absent", "set", name], name));
    for (path, name) in written.chain(cleared).filter(|(_, name)| !analysis.has(name)) {
        let own = analysis.properties.iter().map(|property| property.name.as_str());
        let error =
            Error::usage(format!("`{name}` is not a property of `{}`, so it cannot be written", map.table));
        problems.push(Problem::new(&path, error.suggest(name, own)));
    }
    problems
}
