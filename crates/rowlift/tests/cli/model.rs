//! Holds the engine equal to a plain model that goes one row at a time, on random sets.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use rowlift_model::Counts;

use crate::conformance::on_every_target;
use crate::rig::{Backend, Rig};
use crate::support::Engine;

/// Code, name, quantity, site and boss, as written.
type Row = [&'static str; 5];

#[derive(Debug, Clone, Copy)]
struct Rules {
    site: &'static str,
    boss: &'static str,
    only: &'static str,
    copy_empty: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Person {
    /// Name, quantity, site and boss.
    values: [String; 4],
    active: bool,
}

#[derive(Debug, Clone, Default)]
struct Model {
    people: BTreeMap<String, Person>,
    sites: BTreeSet<String>,
    imported: BTreeSet<String>,
}

fn fold(text: &str) -> String {
    text.trim().to_lowercase()
}

impl Model {
    fn is_ignored(&self, row: &Row, rules: &Rules) -> bool {
        rules.only == if self.people.contains_key(&fold(row[0])) { "insert" } else { "update" }
    }

    /// Fails rows until none that is left depends on a failed one.
    fn failed(&self, rows: &[Row], rules: &Rules) -> Vec<bool> {
        let mut failed: Vec<bool> = rows.iter().map(|row| row[0].is_empty() || row[2] == "x").collect();
        loop {
            let live: Vec<&Row> = rows
                .iter()
                .zip(&failed)
                .filter(|(row, failed)| !**failed && !self.is_ignored(row, rules))
                .map(|(row, _)| row)
                .collect();
            let exists = |code: &str| {
                self.people.contains_key(&fold(code)) || live.iter().any(|row| fold(row[0]) == fold(code))
            };
            let is_lost = |row: &Row| {
                (rules.site == "reject" && !row[3].is_empty() && !self.sites.contains(&fold(row[3])))
                    || (rules.boss == "reject" && !row[4].is_empty() && !exists(row[4]))
            };
            let is_nameless = |row: &Row| {
                let mut names =
                    live.iter().filter(|other| fold(other[0]) == fold(row[0])).map(|other| other[1]);
                if rules.copy_empty {
                    names.next_back() == Some("")
                } else {
                    !self.people.contains_key(&fold(row[0])) && names.all(str::is_empty)
                }
            };
            let open = || (0..rows.len()).filter(|&at| !failed[at] && !self.is_ignored(&rows[at], rules));
            let mut newly: Vec<usize> = open().filter(|&at| is_lost(&rows[at])).collect();
            if newly.is_empty() {
                newly = open().filter(|&at| is_nameless(&rows[at])).collect();
            }
            if newly.is_empty() {
                return failed;
            }
            newly.into_iter().for_each(|at| failed[at] = true);
        }
    }

    fn import(&mut self, rows: &[Row], rules: &Rules, absent: bool) -> Counts {
        let (before, failed) = (self.clone(), self.failed(rows, rules));
        let live: Vec<&Row> = rows
            .iter()
            .zip(&failed)
            .filter(|(row, failed)| !**failed && !before.is_ignored(row, rules))
            .map(|(row, _)| row)
            .collect();
        let written: BTreeSet<String> = live.iter().map(|row| fold(row[0])).collect();
        for row in &live {
            let person = self.people.entry(fold(row[0])).or_default();
            let known = [
                true,
                true,
                before.sites.contains(&fold(row[3])),
                before.people.contains_key(&fold(row[4])) || written.contains(&fold(row[4])),
            ];
            for (at, missing) in ["", "", rules.site, rules.boss].into_iter().enumerate() {
                match (fold(row[at + 1]), known[at], missing) {
                    (value, ..) if value.is_empty() && !rules.copy_empty => {}
                    (value, false, "keep") if !value.is_empty() => {}
                    (_, false, "ignore") => person.values[at].clear(),
                    (value, ..) => person.values[at] = value,
                }
            }
            person.active = true;
        }
        self.sites.extend(
            self.people.values().map(|person| person.values[2].clone()).filter(|site| !site.is_empty()),
        );
        let errors = failed.iter().filter(|&&failed| failed).count();
        let mut counts = Counts {
            errors: errors as u64,
            ignored: (rows.len() - errors - written.len()) as u64,
            ..Counts::default()
        };
        for code in &written {
            *match before.people.get(code) {
                None => &mut counts.inserted,
                Some(was) if *was == self.people[code] => &mut counts.unchanged,
                Some(_) => &mut counts.updated,
            } += 1;
        }
        self.imported.extend(written);
        if absent && rows.iter().all(|row| !row[0].is_empty()) {
            for code in self.imported.iter().filter(|code| rows.iter().all(|row| fold(row[0]) != **code)) {
                counts.retired += u64::from(std::mem::take(&mut self.people.get_mut(code).unwrap().active));
            }
        }
        counts
    }

    fn lines(&self) -> Vec<String> {
        self.people
            .iter()
            .map(|(code, person)| format!("{code}|{}|{}", person.values.join("|"), person.active))
            .collect()
    }
}

fn row() -> impl Strategy<Value = Row> {
    let code = || select(&["a", "A", " b", "b", "c", "d", "e", "f", "g", "é", "É"][..]);
    let sometimes = |weight, value: BoxedStrategy<&'static str>| prop_oneof![weight => value, 1 => Just("")];
    (
        sometimes(25, code().boxed()),
        sometimes(4, select(&["m", "n"][..]).boxed()),
        sometimes(3, select(&["1", "2", "1", "2", "1", "x"][..]).boxed()),
        sometimes(2, select(&["oslo", "OSLO", "rome", "bern"][..]).boxed()),
        sometimes(2, code().boxed()),
    )
        .prop_map(Row::from)
}

fn rules() -> impl Strategy<Value = Rules> {
    let missing = ["create", "create", "reject", "ignore", "keep"];
    (
        select(missing.to_vec()),
        select(missing[2..].to_vec()),
        select(vec!["null", "null", "null", "null", "insert", "update"]),
        any::<bool>(),
    )
        .prop_map(|(site, boss, only, copy_empty)| Rules { site, boss, only, copy_empty })
}

fn check(rig: &Rig, absent: bool, days: Vec<(Rules, Vec<Row>)>) {
    let (mut model, mut done) = (Model::default(), Vec::new());
    for (rules, rows) in days {
        let Rules { site, boss, only, copy_empty } = rules;
        let retire = if absent { "absent: { set: { active: false } }, max_absent: 100%" } else { "" };
        rig.people(&format!(
            "case_sensitive: false, only: {only}, copy_empty: {copy_empty}, fields: {{ active: {{ value: true }}, \
             site.name: {{ from: site, missing: {site} }}, manager.code: {{ from: boss, missing: {boss} }} }}, {retire}"
        ));
        let csv: String = rows.iter().map(|row| format!("{},-\n", row.join(","))).collect();
        let before = rig.everything();
        let report = rig.import(&format!("code,name,qty,site,boss,unused\n{csv}"));
        assert_eq!(report.set.counts(), model.import(&rows, &rules, absent));
        let folded = |table, columns| {
            Vec::from_iter(rig.table(table, columns).iter().map(|line| fold(line)).collect::<BTreeSet<_>>())
        };
        assert_eq!(folded("person", "code name qty site.name manager.code active"), model.lines());
        assert_eq!(
            (folded("site", "name"), rig.table("site", "name").len()),
            (Vec::from_iter(model.sites.clone()), model.sites.len())
        );
        done.push((report, before));
    }
    for (report, before) in done.into_iter().rev() {
        assert_eq!((rig.undo(&report), rig.everything()), (vec![], before));
    }
}

fn agrees_with_the_model(backend: Backend) {
    let cases = if matches!(backend, Backend::Own(Engine::Sqlite) | Backend::Users(Engine::Sqlite)) {
        120
    } else {
        25
    };
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::with_cases(cases)
    };
    let days = prop::collection::vec((rules(), prop::collection::vec(row(), 0..14)), 1..4);
    let rig = RefCell::new(Rig::new(backend));
    let result = TestRunner::new(config).run(
        &(select(vec![1, 3, 1000]), any::<bool>(), days),
        |(size, absent, days)| {
            rig.borrow_mut().reset(size);
            check(&rig.borrow(), absent, days);
            Ok(())
        },
    );
    result.unwrap();
}

on_every_target!(agrees_with_the_model);
