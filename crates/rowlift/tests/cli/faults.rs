//! Bad files, signals, a full disk and rival runs: the target stays whole, and the next run recovers.

use std::process::{Child, Command};
use std::time::Instant;

use rowlift_model::State;
use rowlift_sql::SetFilter;

use crate::support::{Engine, Folder, Ran, dump, open, wait_until};

const ROWS: usize = 12_000;

struct Job {
    folder: Folder,
    store: String,
}

impl Job {
    /// With the first day imported, and the second as the flow's source.
    fn new(engine: Engine) -> Self {
        let folder = Folder::new();
        let store = engine.scratch(&folder);
        let day = |rows: usize, day: usize| {
            (0..rows)
                .map(|n| format!("K{n},day {day},team {},K{}\n", n % (50 * day), n / 2))
                .collect::<String>()
        };
        folder
            .write("day1.csv", format!("k,v,team,boss\n{}", day(ROWS / 2, 1)))
            .write("day2.csv", format!("k,v,team,boss\n{}", day(ROWS, 2)));
        folder.write(
            "rowlift.yaml",
            format!(
                "store: '{store}'\nbusy_timeout: ${{patience}}\nproperties: {{ patience: 2m }}\n\
                 tables: {{ team: {{ columns: {{ name: text }} }}, t: {{ display: k, columns: {{ k: text, v: text, team: {{ table: team }}, boss: {{ table: t }} }} }} }}\n\
                 flows: {{ f: {{ source: {{ file: day2.csv }}, maps: [{{ table: t, coalesce: k, missing: create }}] }} }}"
            ),
        );
        folder.run("run --file day1.csv").exits(0);
        Self { folder, store }
    }

    fn tables(&self) -> (Vec<String>, Vec<String>) {
        let store = open(&self.store, true);
        (dump(&store, "t", "k v team.name boss.k"), dump(&store, "team", "name"))
    }

    fn states(&self) -> Vec<State> {
        open(&self.store, true).sets(SetFilter::default()).unwrap().iter().map(|set| set.state).collect()
    }

    fn start(&self) -> Child {
        self.folder.command("run --json").spawn().unwrap()
    }

    fn undo_last(&self) {
        let last =
            self.states().len() - self.states().iter().position(|&state| state == State::Processed).unwrap();
        self.folder.run(&format!("undo {last}")).exits(0);
    }
}

fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -s {name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

fn a_kill_at_any_moment_leaves_before_or_after(engine: Engine) {
    const MOMENTS: u32 = 10;
    let job = Job::new(engine);
    let (before, start) = (job.tables(), Instant::now());
    Ran::of(job.start()).exits(0);
    let (length, after) = (start.elapsed(), job.tables());
    job.undo_last();
    for moment in 1..=MOMENTS {
        let mut child = job.start();
        std::thread::sleep(length * moment / MOMENTS);
        child.kill().unwrap();
        child.wait().unwrap();
        let now = job.tables();
        assert!(now == before || now == after, "half written at moment {moment}");
        if now == after {
            job.undo_last();
        }
    }
    Ran::of(job.start()).exits(0);
    assert!(job.tables() == after);
    assert!(
        !job.states()
            .iter()
            .any(|state| matches!(state, State::Loading | State::Processing | State::Partial))
    );
}

fn two_runs_at_once_insert_each_key_once(engine: Engine) {
    let job = Job::new(engine);
    let runs = [job.start(), job.start(), job.start()].map(|child| Ran::of(child).exits(0).json());
    assert_eq!(runs.iter().map(|run| run["inserted"].as_u64().unwrap()).sum::<u64>(), ROWS as u64 / 2);
    assert_eq!((job.tables().0.len(), job.tables().1.len()), (ROWS, 100));
}

fn a_held_lock_gives_busy_and_blocks_no_reader(engine: Engine) {
    let job = Job::new(engine);
    job.folder.run("load").exits(0);
    let holder = open(&job.store, true);
    holder.begin().and_then(|()| holder.lock(&["t".into()])).unwrap();
    job.folder.run("transform 2 --set patience=1s").exits(1).says(&["busy"]);
    job.folder.run("show 1").exits(0);
    holder.rollback();
    job.folder.run("transform 2").exits(0);
}

macro_rules! on_both_stores {
    ($($case:ident)*) => {
        mod sqlite { $(#[test] fn $case() { super::$case(super::Engine::Sqlite) })* }
        mod postgres { $(#[test] fn $case() { super::$case(super::Engine::Postgres) })* }
    };
}

on_both_stores! {
    a_kill_at_any_moment_leaves_before_or_after
    two_runs_at_once_insert_each_key_once
    a_held_lock_gives_busy_and_blocks_no_reader
}

#[test]
fn ctrl_c_rolls_a_transform_back() {
    let job = Job::new(Engine::Sqlite);
    let (before, child, store) = (job.tables(), job.start(), open(&job.store, true));
    wait_until(|| store.sets(SetFilter::default()).unwrap()[0].state == State::Processing);
    signal(&child, "INT");
    Ran::of(child).exits(1).says(&["interrupted"]);
    assert!(job.tables() == before);
    job.folder.run("transform 2").exits(0);
}

#[test]
fn ctrl_c_cancels_a_load_that_waits_for_input() {
    let job = Job::new(Engine::Sqlite);
    let mut child = job.folder.command("run --file -").spawn().unwrap();
    let _open_input = child.stdin.take();
    wait_until(|| job.states()[0] == State::Loading);
    signal(&child, "INT");
    Ran::of(child).exits(1).says(&["interrupted"]);
    assert_eq!(job.states()[0], State::Cancelled);
}

#[test]
fn a_full_disk_leaves_the_target_whole() {
    let job = Job::new(Engine::Sqlite);
    let before = job.tables();
    // A limit on file size fails writes as a full disk does, and needs no privileges. It counts 512-byte blocks.
    for blocks in [100, 400, 1500, 4000] {
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!("ulimit -f {blocks}; exec \"$0\" run"), env!("CARGO_BIN_EXE_rowlift")]);
        Ran::of(job.folder.prepare(limited).spawn().unwrap()).exits(1).says(&["disk"]);
        assert!(job.tables() == before);
    }
    assert_eq!(Ran::of(job.start()).exits(0).json()["inserted"], ROWS / 2);
}

#[test]
fn an_unreadable_file_cancels_the_load_and_names_the_line() {
    let folder = Folder::new();
    folder
        .write("quote.csv", "k,v\n1,a\n2,\"open\n3,c\n")
        .run("import quote.csv --into t --key k")
        .exits(1)
        .says(&["cancelled", "line 3", "quote"]);
    folder
        .write("bytes.csv", b"k,v\n1,a\n2,caf\xe9\n")
        .run("import bytes.csv --into t --key k")
        .exits(1)
        .says(&["line 3", "encoding"]);
    folder.run("transform 1").exits(1).says(&["cancelled"]);
    folder.run("import bytes.csv --into t --key k --encoding windows-1252").exits(0);
    assert_eq!(folder.table("t", "k v"), ["1|a", "2|café"]);
}
