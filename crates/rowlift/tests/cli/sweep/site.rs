//! A project whose databases can be put back as they were, and made to fail at a chosen call.

use std::cell::RefCell;
use std::collections::HashMap;
use std::process::Command;

use rowlift_model::{Among, Search, Table, Target};

use super::cutter::{Cut, Cutter};
use crate::support::{Engine, Folder, Ran, open};

const DECLARED: &str = "
tables:
  team: { columns: { name: text } }
  person: { columns: { code: text, name: text, team: { table: team }, boss: { table: person } } }
  visit: { columns: { code: text } }
";

const CREATED: [&str; 3] = [
    "CREATE TABLE team (id SERIAL_KEY, name text)",
    "CREATE TABLE person (id SERIAL_KEY, code text, name text, team integer REFERENCES team (id), \
     boss integer REFERENCES person (id))",
    "CREATE TABLE visit (id SERIAL_KEY, code text)",
];

/// `visit` has no key, so it shows rows that are written twice.
const FLOW: &str = "
flows:
  f:
    source: { sql: { connection: hr, table: staff, since: version } }
    maps:
      - table: person
        PLACE
        coalesce: [code]
        fields: { code: code, name: name, team.name: { from: team, missing: create }, boss.code: boss }
        absent: delete
        max_absent: 100%
      - table: visit
        PLACE
        fields: { code: code }
";

const KEEP: &str = "DO $$ DECLARE t text; BEGIN
  CREATE SCHEMA kept;
  FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
    EXECUTE format('CREATE TABLE kept.%1$I AS TABLE public.%1$I', t);
  END LOOP;
END $$";

const RESTORE: &str = "DO $$ DECLARE t text; BEGIN
  SET LOCAL session_replication_role = replica;
  FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
    EXECUTE format(CASE WHEN to_regclass(format('kept.%I', t)) IS NULL THEN 'DROP TABLE %1$I'
      ELSE 'DELETE FROM %1$I; INSERT INTO %1$I OVERRIDING SYSTEM VALUE TABLE kept.%1$I' END, t);
  END LOOP;
END $$";

/// Those of `CREATED`.
const TABLES: [&str; 3] = ["team", "person", "visit"];

/// The system calls by which SQLite reads, writes and commits. Which of the two it syncs by depends on its build.
const CALLS: [&str; 6] = ["pread64", "pwrite64", "fsync", "fdatasync", "ftruncate", "unlink"];

#[derive(Debug, Clone, Copy)]
pub struct Fault {
    call: &'static str,
    /// Among the calls of its name, from 1.
    number: usize,
    /// A server carries the request out, but its reply is lost. With SQLite the process dies, after all
    /// earlier calls have had their effect. Otherwise the call just fails.
    is_late: bool,
    pub commits: bool,
}

/// What the user would see in the databases.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Contents {
    pub records: Vec<String>,
    pub watermarks: Vec<Vec<String>>,
}

pub struct Site {
    pub folder: Folder,
    /// The store, and then the target if that is another database.
    urls: Vec<String>,
    engine: Engine,
    /// To each that is on a server, where a login takes long.
    connections: Vec<Option<rowlift_sql::Database>>,
    cutter: Option<Cutter>,
    /// Describing a table takes far longer than reading it.
    tables: RefCell<HashMap<String, Table>>,
}

fn is_served(url: &str) -> bool {
    url.contains("://")
}

impl Site {
    pub fn new(engine: Engine, is_apart: bool) -> Self {
        let folder = Folder::new();
        // MySQL cannot be the store.
        let store = if engine == Engine::MySql { Engine::Sqlite } else { engine };
        let engines = [store].into_iter().chain(is_apart.then_some(engine));
        let urls: Vec<String> = engines.map(|engine| engine.scratch(&folder)).collect();
        let cutter = urls.iter().find(|url| is_served(url)).map(|url| Cutter::before(url));
        let reached = |url: &str| cutter.as_ref().map_or(url.to_owned(), |cutter| cutter.url(url));
        let mut project =
            format!("store: '{}'\nconnections:\n  hr: {{ sqlite: {{ path: hr.db }} }}\n", reached(&urls[0]));
        if let Some(target) = urls.get(1) {
            project += &format!("  app: {}\n", engine.connection(&reached(target)));
            let target = open(target, false);
            CREATED
                .iter()
                .for_each(|sql| target.run(sql.replace("SERIAL_KEY", engine.serial_key())).unwrap());
        }
        project += if is_apart { "" } else { DECLARED };
        folder.write(
            "rowlift.yaml",
            project + &FLOW.replace("PLACE", if is_apart { "connection: app" } else { "" }),
        );
        let connections = urls.iter().map(|url| is_served(url).then(|| open(url, false))).collect();
        Self { folder, urls, engine, connections, cutter, tables: RefCell::default() }
    }

    /// Gives the source these rows of code, name, team, boss and version, and no others.
    pub fn source(&self, rows: &str) {
        let source = open(&self.folder.path("hr.db").display().to_string(), false);
        let create =
            "CREATE TABLE IF NOT EXISTS staff (code text, name text, team text, boss text, version integer)";
        for sql in [create, "DELETE FROM staff", &format!("INSERT INTO staff VALUES {rows}")] {
            source.run(sql).unwrap();
        }
    }

    fn files(&self) -> impl Iterator<Item = &String> {
        self.urls.iter().filter(|url| !is_served(url))
    }

    /// `of_mysql` is run for each `TABLE_NAME`.
    fn on_servers(&self, of_postgres: &str, of_mysql: &str) {
        let sql = match self.engine {
            Engine::MySql => TABLES.map(|table| of_mysql.replace("TABLE_NAME", table)).join("; "),
            _ => of_postgres.to_owned(),
        };
        self.connections.iter().flatten().for_each(|database| database.run(sql.as_str()).unwrap());
    }

    pub fn keep(&self) {
        self.on_servers(KEEP, "CREATE TABLE kept_TABLE_NAME AS SELECT * FROM TABLE_NAME");
        // A store that is yet to be made has no file.
        self.files().for_each(|file| _ = std::fs::copy(file, format!("{file}.kept")));
    }

    pub fn restore(&self) {
        self.on_servers(
            RESTORE,
            "SET foreign_key_checks = 0; DELETE FROM TABLE_NAME; INSERT INTO TABLE_NAME SELECT * FROM kept_TABLE_NAME",
        );
        for file in self.files() {
            ["", "-wal", "-shm", "-journal"]
                .iter()
                .for_each(|end| _ = std::fs::remove_file(format!("{file}{end}")));
            _ = std::fs::copy(format!("{file}.kept"), file);
        }
    }

    /// A table that is yet to be made has no records.
    fn read(&self, database: usize, table: &str, columns: &str) -> Vec<Vec<String>> {
        let database = match &self.connections[database] {
            Some(connection) => connection,
            None => &open(&self.urls[database], false),
        };
        let (mut records, mut tables) = (Vec::new(), self.tables.borrow_mut());
        if database.has_records(table) == Ok(true) {
            let table = &*tables.entry(table.into()).or_insert_with(|| database.describe(table).unwrap());
            let columns: &Vec<usize> = &columns.split(' ').map(|name| table.column(name).unwrap()).collect();
            let mut keep = |batch: rowlift_model::Batch| {
                records.extend(
                    (0..batch.len())
                        .map(|row| batch.row(row).map(|cell| cell.as_str().to_owned()).collect::<Vec<_>>()),
                );
                Ok(())
            };
            database.find(&Search { table, columns, among: Among::All }, &mut keep).unwrap();
        }
        records.sort();
        records
    }

    /// Ids differ from run to run, so a record goes by its first value.
    pub fn contents(&self) -> Contents {
        let target = self.urls.len() - 1;
        let id = if target == 0 { "sys_id" } else { "id" };
        let read = |table, columns| self.read(target, table, &format!("{id} {columns}"));
        let [teams, people, visits] =
            [read("team", "name"), read("person", "code name team boss"), read("visit", "code")];
        let [team_names, codes] = [&teams, &people].map(|records| {
            records.iter().map(|it| (&*it[0], &*it[1])).chain([("", "none")]).collect::<HashMap<_, _>>()
        });
        let mut records: Vec<String> = people
            .iter()
            .map(|it| format!("{} {} {:?} {:?}", it[1], it[2], team_names.get(&*it[3]), codes.get(&*it[4])))
            .chain(teams.iter().map(|team| format!("team {}", team[1])))
            .chain(visits.iter().map(|visit| format!("visit {}", visit[1])))
            .collect();
        records.sort();
        let mut watermarks = self.read(0, "rowlift_memory", "name value");
        watermarks.retain(|pair| pair[0].starts_with("watermark"));
        Contents { records, watermarks }
    }

    /// How far the store has come, without what differs from run to run.
    pub fn bookkeeping(&self) -> [Vec<Vec<String>>; 4] {
        [
            self.read(0, "rowlift_memory", "scope name value"),
            self.read(0, "rowlift_table", "name"),
            self.read(0, "rowlift_chunk", "set_number kind"),
            self.read(0, "sys_audit", "oldvalue newvalue"),
        ]
    }

    /// The numbers of the sets that have one of these states.
    pub fn sets(&self, states: &[&str]) -> Vec<String> {
        let sets = self.read(0, "sys_import_set", "sequence state").into_iter();
        sets.filter(|set| states.contains(&&*set[1])).map(|set| set[0].clone()).collect()
    }

    /// Only the main thread is traced, which does all the work on the store and targets.
    fn traced(&self, option: &str, arguments: &str) -> Ran {
        let mut strace = Command::new("strace");
        strace.args(["-qq", "-o", "calls.txt", "-e", &format!("trace={}", CALLS.join(",")), "-e", option]);
        for file in self.files() {
            ["", "-wal", "-journal"].iter().for_each(|end| _ = strace.args(["-P", &format!("{file}{end}")]));
        }
        strace.arg(env!("CARGO_BIN_EXE_rowlift")).args(arguments.split(' '));
        Ran::of(self.folder.prepare(strace).spawn().expect("no strace; run the tests with scripts/test"))
    }

    /// Runs a command undisturbed, and lists all that could have gone wrong.
    pub fn faults_of(&self, arguments: &str) -> Vec<Fault> {
        let mut calls = Vec::new();
        if let Some(cutter) = &self.cutter {
            cutter.arm(None);
            self.folder.run(arguments).exits(0);
            calls.extend(
                cutter.arm(None).into_iter().zip(1..).map(|(commits, number)| ("request", number, commits)),
            );
        } else {
            self.traced("signal=none", arguments).exits(0);
            let log = self.folder.read("calls.txt");
            for call in CALLS {
                let made = log.lines().filter(|line| line.starts_with(call)).count();
                let commits = matches!(call, "fsync" | "fdatasync" | "unlink");
                calls.extend((1..=made).map(|number| (call, number, commits)));
            }
        }
        let both =
            |(call, number, commits)| [false, true].map(|is_late| Fault { call, number, is_late, commits });
        // To die at a read is to die at the next write.
        calls.into_iter().flat_map(both).filter(|fault| !(fault.call == "pread64" && fault.is_late)).collect()
    }

    pub fn run_with(&self, Fault { call, number, is_late, .. }: Fault, arguments: &str) -> Ran {
        let Some(cutter) = &self.cutter else {
            let effect = if is_late { "signal=KILL" } else { "error=EIO" };
            return self.traced(&format!("inject={call}:{effect}:when={number}"), arguments);
        };
        cutter.arm(Some(Cut { request: number, is_heard: is_late }));
        let ran = self.folder.run(arguments);
        cutter.arm(None);
        ran
    }
}
