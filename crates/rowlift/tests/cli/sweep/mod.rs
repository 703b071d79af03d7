//! Fails the Nth call to the store or target, runs again, and compares with an undisturbed run.
//!
//! The binary has no hooks for it: a relay cuts a server's connection, and `strace` fails SQLite's system calls.

mod cutter;
mod site;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use site::{Contents, Fault, Site};

use crate::support::{Engine, Ran, is_thorough};

const DAY_1: &str =
    "('a', 'Ann', 'red', 'b', 1000), ('b', 'Bob', 'red', NULL, 2000), ('c', 'Cy', 'blue', 'b', 3000)";
/// One changed, one the same, one absent, and one new with a new team.
const DAY_2: &str =
    "('a', 'Anne', 'red', 'd', 4000), ('b', 'Bob', 'red', NULL, 2000), ('d', 'Di', 'green', 'b', 5000)";
const KILLED: i32 = -1;

/// Unless thorough: both faults at each of the last commits, and a few others from all over.
fn chosen(faults: Vec<Fault>) -> Vec<Fault> {
    let (commits, others): (Vec<Fault>, Vec<Fault>) = faults.iter().partition(|fault| fault.commits);
    assert!(!commits.is_empty() && others.len() > 10, "the calls were not seen: {faults:?}");
    if is_thorough() {
        return faults;
    }
    commits
        .into_iter()
        .rev()
        .take(6)
        .chain(others.iter().copied().skip(5).step_by(others.len() / 3 + 1))
        .collect()
}

/// `recover` follows each faulty run, with what the databases held before, and should hold now.
fn sweep(site: &Site, command: &str, recover: impl Fn(&Ran, &Contents, &Contents)) {
    site.keep();
    let before = site.contents();
    site.restore();
    let faults = chosen(site.faults_of(command));
    let after = site.contents();
    assert!(before.records != after.records && before.watermarks != after.watermarks);
    let (mut failed, mut seen) = (0, HashSet::new());
    let mut try_out = |fault: Fault| {
        site.restore();
        let ran = site.run_with(fault, command);
        // Shown if the test fails.
        println!("{fault:?}: status {}\n{}{}", ran.status, ran.out, ran.err);
        let now = site.contents();
        match ran.status {
            0 => assert_eq!(now, after),
            1 | KILLED => failed += 1,
            status => panic!("status {status}"),
        }
        if now.records == before.records {
            assert_eq!(now.watermarks, before.watermarks, "the watermark moved alone");
        } else {
            assert_eq!(now.records, after.records, "half written");
            assert!(!ran.out.contains("nothing written"));
        }
        // The faults within one transaction all leave the same behind, and one recovery stands for them.
        if seen.insert((ran.status, now, site.bookkeeping())) || fault.commits {
            recover(&ran, &before, &after);
        }
    };
    let mut wrong = faults.clone();
    wrong.retain(|&fault| catch_unwind(AssertUnwindSafe(|| try_out(fault))).is_err());
    assert!(wrong.is_empty(), "{wrong:?}");
    assert!(failed > 0, "no fault was felt");
    println!("{} faults, of which {failed} failed the command; {} states", faults.len(), seen.len());
}

fn sweep_a_run(site: &Site) {
    const RUN: &str = "run --full";
    let earlier = site.sets(&["processed"]).len();
    sweep(site, RUN, |ran, before, after| {
        // A run that is killed after its last commit has ended, and another is a new import.
        let has_ended = ran.status == KILLED && site.sets(&["processed"]).len() > earlier;
        if ran.status != 0 && !has_ended {
            site.folder.run(RUN).exits(0);
        }
        assert_eq!(site.contents(), *after);
        assert_eq!(site.sets(&["loading", "processing", "partial"]), [""; 0]);
        let [set] = &site.sets(&["processed"])[earlier..] else { panic!("not one set stands") };
        site.folder.run(&format!("undo {set}")).exits(0);
        assert_eq!(site.contents(), *before);
    });
}

fn a_first_load(site: &Site) {
    site.source(DAY_1);
    sweep_a_run(site);
}

fn reach_day_2(site: &Site) {
    site.source(DAY_1);
    site.folder.run("run").exits(0);
    site.source(DAY_2);
}

fn a_re_import(site: &Site) {
    reach_day_2(site);
    sweep_a_run(site);
}

fn an_undo(site: &Site) {
    reach_day_2(site);
    site.folder
        .run("run --full")
        .exits(0)
        .says(&["1 inserted, 1 updated, 1 unchanged, 1 retired", "1 in team"]);
    sweep(site, "undo 2", |_, _, after| {
        let again = site.folder.run("undo 2");
        if again.status != 0 {
            again.exits(1).says(&["undone already"]);
        }
        assert_eq!(site.contents(), *after);
        assert_eq!(site.sets(&["undone"]), ["2"]);
    });
}

macro_rules! everywhere {
    ($($site:ident: $engine:ident, $is_apart:literal;)*) => {$(
        mod $site {
            use super::{Engine, Site};
            #[test] fn a_first_load() { super::a_first_load(&Site::new(Engine::$engine, $is_apart)) }
            #[test] fn a_re_import() { super::a_re_import(&Site::new(Engine::$engine, $is_apart)) }
            #[test] fn an_undo() { super::an_undo(&Site::new(Engine::$engine, $is_apart)) }
        }
    )*};
}

everywhere! {
    sqlite_store: Sqlite, false;
    sqlite_apart: Sqlite, true;
    postgres_store: Postgres, false;
    postgres_apart: Postgres, true;
    mysql_apart: MySql, true;
}
