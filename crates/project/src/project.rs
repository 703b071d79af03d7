//! A project as it is used: the file, with an environment and the command line's settings laid over it.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rowlift_model::names::counted;
use rowlift_model::{Declaration, Error, Problem, Result};
use rowlift_sql::Address;

use crate::config::{Config, Flow, SourceConfig};
use crate::connections::{check_connection, swapped};
use crate::convert::dataflows::{self, Translation};
use crate::expand::{Expander, Lookup, no_secret, variable};
use crate::tree::{self, Located, Node, Place, Value};
use crate::{de, encoded, scripts, secrets, validate};

const DEFAULT_FILE: &str = "rowlift.yaml";
const DEFAULT_STORE: &str = "rowlift.db";
const LARGEST_FILE: u64 = 16 << 20;

/// What the command line says, for every command.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub project: Option<PathBuf>,
    pub store: Option<String>,
    pub environment: Option<String>,
    pub properties: Vec<(String, String)>,
    /// Each connection that leads where another does, with that other.
    pub swaps: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
    pub error: Error,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}: {}", self.file.display(), self.line, self.column, self.error)
    }
}

pub struct Project {
    pub file: PathBuf,
    /// Whether there is a file; without one, all is default.
    pub exists: bool,
    /// What its paths are relative to.
    pub folder: PathBuf,
    pub config: Config,
    pub declarations: Vec<Declaration>,
    /// What can be told from the file alone.
    pub problems: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// Of the file, its scripts, and the settings that change what it means.
    pub fingerprint: String,
    pub(crate) settings: Settings,
    pub(crate) root: Node,
    pub(crate) connections: IndexMap<String, Node>,
    /// Whether the file is a `DataFlowsConfig.xml`.
    pub(crate) is_xml: bool,
}

impl Project {
    pub fn load(settings: &Settings) -> Result<Self> {
        let file = settings.project.clone().unwrap_or(DEFAULT_FILE.into());
        if settings.project.is_none() && !file.exists() {
            return Ok(Self { exists: false, ..Self::parse("", file, settings)? });
        }
        let mut text = String::new();
        let read = std::fs::File::open(&file)
            .and_then(|opened| opened.take(LARGEST_FILE + 1).read_to_string(&mut text));
        match read {
            Ok(size) if size as u64 > LARGEST_FILE => {
                Err(Error::usage(format!("{} is over 16 MiB", file.display())))
            }
            Ok(_) => Self::parse(text.trim_start_matches('\u{feff}'), file, settings),
            Err(error) => Err(Error::usage(format!("cannot read {}: {error}", file.display()))
                .help("check the path, and that it is saved as UTF-8")),
        }
    }

    pub fn parse(text: &str, file: PathBuf, settings: &Settings) -> Result<Self> {
        let is_xml = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
            || (text.trim_start().starts_with('<') && !text.trim_start().starts_with("<<"));
        let (mut root, mut found, remarks) = read(text, &file.to_string_lossy(), is_xml);
        let section = |node: &Node, key: &str| node.child(key).cloned().unwrap_or_default();
        let environments = section(&root, "environments").entries();
        let environment = match &settings.environment {
            Some(name) if found.is_empty() => environments.get(name).cloned().ok_or_else(|| {
                Error::usage(format!("there is no environment `{name}`"))
                    .help("add it under `environments`")
                    .suggest(name, environments.keys().map(String::as_str))
            })?,
            _ => Node::default(),
        };
        let layers = |key| {
            [&root, &environment]
                .into_iter()
                .flat_map(|layer| section(layer, key).entries())
                .collect::<IndexMap<_, _>>()
        };
        let text_of = |(name, node): (String, Node)| {
            if let Value::Text(text) = node.value { Some((name, text)) } else { None }
        };
        let mut properties: IndexMap<String, String> =
            layers("properties").into_iter().filter_map(text_of).collect();
        properties.extend(settings.properties.iter().cloned());
        let connections =
            swapped(layers("connections"), if found.is_empty() { &settings.swaps } else { &[] })?;
        // The other environments' connections are checked too, each with its own properties.
        for layer in environments.values().chain([&root]) {
            let mut properties = properties.clone();
            properties.extend(section(layer, "properties").entries().into_iter().filter_map(text_of));
            section(layer, "connections")
                .entries()
                .into_values()
                .for_each(|node| check_connection(node, &properties, &mut found));
        }
        let folder = file.parent().unwrap_or(Path::new("")).to_owned();
        scripts::read_files(&mut root, &folder, &mut found);
        let fingerprint = fingerprint(text, &mut root, settings);
        let expander = Expander { properties: &properties, variable: &variable, secret: &no_secret };
        if let Value::Map(entries) = &mut root.value {
            let is_late = |key: &str| matches!(key, "properties" | "connections" | "environments" | "store");
            entries
                .iter_mut()
                .filter(|(key, _)| !is_late(key))
                .for_each(|(_, node)| expander.expand_all(node));
        }
        encoded::encode_sources(&mut root, &connections, expander);
        let mut config: Config = de::read(&mut root, &mut found).unwrap_or_default();
        let overlay = settings.environment.as_ref().and_then(|name| config.environments.get(name));
        config.store = overlay.and_then(|overlay| overlay.store.clone()).or(config.store);
        config.properties = properties;
        for flow in config.flows.values_mut() {
            if let Some(SourceConfig::DataStream(stream)) = &mut flow.source {
                stream.resolve(&config.data_streams);
            }
        }
        let (declarations, problems, warnings) = Default::default();
        let mut project = Self {
            file,
            exists: true,
            folder,
            config,
            declarations,
            problems,
            warnings,
            fingerprint,
            settings: settings.clone(),
            root,
            connections,
            is_xml,
        };
        project.adapt_to_bigfix();
        let checked = validate::validate(&project, found.is_empty());
        project.problems = found.into_iter().map(|located| project.diagnostic(located)).collect();
        project
            .problems
            .extend(checked.problems.into_iter().map(|problem| project.locate(problem)).collect::<Vec<_>>());
        project.problems.extend(scripts::syntax_errors(&project.config));
        project.warnings = checked.warnings.into_iter().map(|problem| project.locate(problem)).collect();
        project
            .warnings
            .extend(remarks.into_iter().map(|located| project.diagnostic(located)).collect::<Vec<_>>());
        project.declarations = checked.declarations;
        Ok(project)
    }

    pub(crate) fn diagnostic(&self, (Place { line, column }, error): Located) -> Diagnostic {
        Diagnostic { file: self.file.clone(), line: line.max(1), column: column.max(1), error }
    }

    pub fn locate(&self, problem: Problem) -> Diagnostic {
        self.diagnostic((self.root.nearest(&problem.path).1, problem.error))
    }

    pub fn flow(&self, name: &str) -> Result<&Flow> {
        self.config.flows.get(name).ok_or_else(|| {
            let error = match self.exists {
                true => Error::usage(format!("there is no flow `{name}` in {}", self.file.display())),
                false => self.lacking(),
            };
            error.suggest(name, self.config.flows.keys().map(String::as_str))
        })
    }

    pub fn lacking(&self) -> Error {
        Error::usage(format!("there is no {} here", self.file.display()))
            .help("write one with `rowlift init`, or name one with --project")
    }

    pub fn declaration(&self, table: &str) -> Option<&Declaration> {
        self.declarations.iter().find(|declaration| declaration.name.eq_ignore_ascii_case(table))
    }

    /// A value with its properties, variables and secrets put in.
    pub fn expand(&self, text: &str, secret: Lookup<'_>) -> Result<String> {
        Expander { properties: &self.config.properties, variable: &variable, secret }.expand(text)
    }

    pub fn property(&self, name: &str) -> Option<String> {
        self.expand(self.config.properties.get(name)?, &no_secret).ok()
    }

    pub fn store(&self) -> Result<Address> {
        let address = match (&self.settings.store, &self.config.store) {
            (Some(given), _) => Address::parse(given, Path::new("")),
            (None, store) => Address::parse(
                &self.expand(store.as_deref().unwrap_or(DEFAULT_STORE), &no_secret)?,
                &self.folder,
            ),
        }?;
        address.password().into_iter().for_each(secrets::conceal);
        if !address.can_be_store() {
            return Err(Error::usage(format!("{address} cannot be the store"))
                .help("give a SQLite file or a postgres:// URL"));
        }
        Ok(address)
    }

    /// Fails if this flow, or one that it comes after, has `enabled: false`.
    pub fn check_enabled(&self, name: &str) -> Result<()> {
        let is_off =
            |flow: &&str| self.config.flows.get(*flow).is_some_and(|flow| flow.enabled == Some(false));
        let Some(off) = [name].into_iter().chain(self.flows_before(name)).find(is_off) else { return Ok(()) };
        let why = if off == name {
            "is disabled".into()
        } else {
            format!("comes after `{off}`, which is disabled")
        };
        Err(Error::usage(format!("the flow `{name}` {why}"))
            .help(format!("take `enabled: false` off `{off}`")))
    }

    /// The rows in a staged batch: the project's properties decide, then the source, as in ServiceNow.
    pub fn batch_size(&self, of_source: Option<usize>) -> usize {
        const DEFAULT: usize = 1000;
        let size = self.property(validate::BATCH_SIZE).and_then(|size| size.parse().ok());
        match self.property(validate::USE_BATCH).as_deref() {
            // A batch still ends when its bytes are many.
            Some("false") => 1 << 20,
            Some(_) => size.unwrap_or(DEFAULT),
            None => size.or(of_source).unwrap_or(DEFAULT),
        }
    }

    /// Fails with all of these problems, in the order of their lines.
    pub fn refuse(mut problems: Vec<Diagnostic>) -> Result<()> {
        problems.sort_by_key(|problem| (problem.line, problem.column));
        let lines: Vec<String> = problems.iter().map(Diagnostic::to_string).collect();
        match &problems[..] {
            [] => Ok(()),
            [only] => Err(Error::usage(only.to_string())),
            [first, ..] => Err(Error::usage(format!(
                "{} in {}\n{}",
                counted(lines.len() as u64, "problem"),
                first.file.display(),
                lines.join("\n")
            ))),
        }
    }
}

/// It is the same wherever the project's folder is, and however a checkout ends its lines.
fn fingerprint(text: &str, root: &mut Node, settings: &Settings) -> String {
    let mut digest = xxhash_rust::xxh3::Xxh3::new();
    let mut add = |text: &str| {
        text.lines().chain(["\0"]).for_each(|line| digest.update(format!("{line}\n").as_bytes()))
    };
    add(text);
    root.each_scalar(&mut |node| node.written.iter().for_each(|script| add(&script.text)));
    settings.environment.iter().for_each(|name| add(name));
    for pairs in [&settings.properties, &settings.swaps] {
        let last: std::collections::BTreeMap<_, _> = pairs.iter().cloned().collect();
        last.iter().for_each(|(name, value)| add(&format!("{name}={value}")));
        add("");
    }
    format!("{:032x}", digest.digest128())
}

/// The file's tree, its problems and its warnings.
fn read(text: &str, file: &str, is_xml: bool) -> (Node, Vec<Located>, Vec<Located>) {
    if is_xml {
        let Translation { project, problems, warnings } = dataflows::translate(text);
        return (project.into_node(file, Place::default()), problems, warnings);
    }
    let mut found = Vec::new();
    let root = tree::parse(text, file, &mut found).unwrap_or_else(|mistake| {
        found.push(mistake);
        Node::default()
    });
    (root, found, Vec::new())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Project {
        Project::parse(text, "p.yaml".into(), &Settings::default()).unwrap()
    }

    #[test]
    fn scalars_stay_as_typed() {
        let project = parse("tables: { t: { columns: { c: { choices: [007, NO, 1.10, NULL] } } } }");
        let values: Vec<&str> =
            project.declarations[0].columns[0].choices.iter().map(|choice| choice.value.as_str()).collect();
        assert_eq!(values, ["007", "NO", "1.10", "NULL"]);
    }

    #[test]
    fn a_property_cannot_become_yaml() {
        let settings =
            Settings { properties: vec![("dir".into(), "a, delimiter: x".into())], ..Settings::default() };
        let project = Project::parse(
            "flows: { f: { source: { file: { path: '${dir}/$${x}' } } } }",
            "p.yaml".into(),
            &settings,
        )
        .unwrap();
        assert_eq!(project.config.flows["f"].source.as_ref().unwrap().location(), "a, delimiter: x/${x}");
    }

    #[test]
    fn properties_outrank_a_sources_batch_size() {
        let size = |properties: &str| parse(&format!("properties: {{ {properties} }}")).batch_size(Some(50));
        assert_eq!(size(""), 50);
        assert_eq!(size("glide.import_set_load_usebatch: true, glide.import_set_load_batch_size: 200"), 200);
        assert_eq!(size("glide.import_set_load_usebatch: true"), 1000);
        assert!(size("glide.import_set_load_usebatch: false") > 100_000);
    }

    #[test]
    fn aliases_cannot_swell_without_end() {
        let levels =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
        let project = parse(&format!("a0: &a0 [x]\n{}", levels.collect::<String>()));
        assert!(project.problems[0].error.message.contains("1,000,000"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_mangled_file_is_read_or_its_problems_have_lines(at in 0..230_usize, length in 0..12_usize, junk in "[a-z:{}\\[\\]$*&#,\n -]{0,4}") {
            let mut text = "tables:\n  t:\n    columns: { a: text, b: { type: reference, table: t } }\nflows:\n  f:\n    source:\n      file: { path: x.csv, header_row: 2 }\n    max_errors: 5%\n    maps:\n      - table: t\n        coalesce: [a]\n        absent: { set: { a: x } }\n".to_owned();
            text.replace_range(at..(at + length).min(text.len()), &junk);
            for problem in parse(&text).problems {
                prop_assert!(problem.line <= text.lines().count() + 1 && !problem.error.message.is_empty());
            }
        }
    }
}
