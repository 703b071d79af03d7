//! A scratch folder in which to run the binary, and scratch databases.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rowlift_model::{Among, Search, Target};
use rowlift_project::{Project, Settings};
use rowlift_runner::Runner;
use rowlift_sql::{Address, Database, Opening};
use serde_json::Value;

pub struct Folder(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a copy of the example project.
    pub fn example() -> Self {
        let folder = Self::new();
        for name in ["rowlift.yaml", "people.csv", "people-day2.csv"] {
            std::fs::copy(
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name),
                folder.path(name),
            )
            .unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The arguments are split at spaces; `~` stands for a space within one.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowlift"));
        command.args(arguments.split_whitespace().map(|argument| argument.replace('~', " ")));
        self.prepare(command)
    }

    pub fn prepare(&self, mut command: Command) -> Command {
        command
            .current_dir(self.0.path())
            .env_remove("ROWLIFT_STORE")
            .env_remove("ROWLIFT_KEY")
            .env("ROWLIFT_KEY_FILE", self.path("key"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.pipe(arguments, "")
    }

    pub fn pipe(&self, arguments: &str, input: &str) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran::of(child)
    }

    /// Of this project, within the test's own process.
    pub fn runner(&self, project: &str) -> rowlift_model::Result<Runner> {
        let project = format!("store: '{}'\n{project}", self.path("rowlift.db").display());
        let project = Project::parse(&project, self.path("rowlift.yaml"), &Settings::default())?;
        Project::refuse(project.problems.clone())?;
        Runner::open(Arc::new(project), Arc::default())
    }

    pub fn store(&self) -> Database {
        open(&self.path("rowlift.db").display().to_string(), true)
    }

    /// Some columns of a table in the store, as in [`dump`].
    pub fn table(&self, table: &str, columns: &str) -> Vec<String> {
        dump(&self.store(), table, columns)
    }
}

impl Ran {
    pub fn of(child: std::process::Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(
                self.out.contains(part) || self.err.contains(part),
                "no {part:?} in:\n{}{}",
                self.out,
                self.err
            );
        }
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

pub fn open(url: &str, as_store: bool) -> Database {
    let opening =
        Opening { as_store, create: true, patience: Duration::from_secs(60), cancelled: Default::default() };
    Database::open(&Address::parse(url, Path::new("")).unwrap(), &opening).unwrap()
}

fn read(database: &Database, table: &str, names: &[&str]) -> Vec<Vec<Option<String>>> {
    let table = database.describe(table).unwrap();
    let columns = if names == ["*"] {
        table.every_column()
    } else {
        names.iter().map(|name| table.column(name).unwrap()).collect()
    };
    let mut records = Vec::new();
    let mut keep = |batch: rowlift_model::Batch| {
        records.extend(
            (0..batch.len()).map(|row| batch.row(row).map(|cell| cell.text().map(str::to_owned)).collect()),
        );
        Ok(())
    };
    database.find(&Search { table: &table, columns: &columns, among: Among::All }, &mut keep).unwrap();
    records
}

/// A table's records, sorted, each as its values with `|` between. `site.name` follows a reference; `*` is all.
pub fn dump(database: &Database, table: &str, columns: &str) -> Vec<String> {
    let paths: Vec<(&str, Option<&str>)> = columns
        .split(' ')
        .map(|path| path.split_once('.').map_or((path, None), |(column, by)| (column, Some(by))))
        .collect();
    let mut records = read(database, table, &paths.iter().map(|(column, _)| *column).collect::<Vec<_>>());
    let described = database.describe(table).unwrap();
    for (at, (column, by)) in
        paths.iter().enumerate().filter_map(|(at, (column, by))| Some((at, (column, (*by)?))))
    {
        let to = described.columns[described.column(column).unwrap()].reference.clone().unwrap();
        let names: std::collections::HashMap<_, _> = read(database, &to.table, &[&to.column, by])
            .into_iter()
            .map(|pair| (pair[0].clone(), pair[1].clone()))
            .collect();
        for record in records.iter_mut().filter(|record| record[at].is_some()) {
            record[at] = names.get(&record[at]).cloned().unwrap_or(Some("DANGLING".into()));
        }
    }
    let mut lines: Vec<String> = records
        .into_iter()
        .map(|record| record.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("|"))
        .collect();
    lines.sort();
    lines
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    MySql,
}

impl Engine {
    /// The URL of a new, empty database.
    pub fn scratch(self, folder: &Folder) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("t{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let variable = match self {
            Engine::Sqlite => return folder.path(&format!("{name}.db")).display().to_string(),
            Engine::Postgres => "ROWLIFT_TEST_POSTGRES",
            Engine::MySql => "ROWLIFT_TEST_MYSQL",
        };
        let url = std::env::var(variable)
            .unwrap_or_else(|_| panic!("{variable} is not set; run the tests with scripts/test"));
        open(&url, false).run(format!("CREATE DATABASE {name}")).unwrap();
        let (base, query) = url.split_once('?').unwrap_or((&url, ""));
        format!(
            "{}/{name}{}{query}",
            base.rsplit_once('/').unwrap().0,
            if query.is_empty() { "" } else { "?" }
        )
    }

    /// The connection in a project file.
    pub fn connection(self, url: &str) -> String {
        match self {
            Engine::Sqlite => format!("{{ sqlite: {{ path: '{url}' }} }}"),
            Engine::Postgres => format!("{{ postgres: {{ url: '{url}' }} }}"),
            Engine::MySql => format!("{{ mysql: {{ url: '{url}' }} }}"),
        }
    }

    pub fn serial_key(self) -> &'static str {
        match self {
            Engine::Sqlite => "INTEGER PRIMARY KEY",
            Engine::Postgres => "integer GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
            Engine::MySql => "int AUTO_INCREMENT PRIMARY KEY",
        }
    }
}

/// Whether the tests that take a sample of many cases are to take all, or far more.
pub fn is_thorough() -> bool {
    std::env::var_os("ROWLIFT_TEST_THOROUGH").is_some()
}

#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}
