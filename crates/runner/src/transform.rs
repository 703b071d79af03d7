//! Transforms a loaded set: all of its maps, in one transaction for each database.

use std::collections::BTreeSet;
use std::time::Instant;

use indexmap::IndexSet;
use rowlift_engine::{Context, Job, Packed, Plan, Spellings, Transformed, compile};
use rowlift_model::names::{counted, grouped, listed};
use rowlift_model::{
    ChunkKind, Error, ErrorKind, ImportSet, MapConfig, MapReport, Origin, Phase, Problem, Result, SetNumber,
    State, Store, Target,
};
use rowlift_project::{Flow, Project, SourceConfig, secrets};
use rowlift_sql::SetFilter;

use crate::commit::Databases;
use crate::details::Details;
use crate::import::Import;
use crate::load::Load;
use crate::runner::{Runner, flow_scope, now};

#[derive(Debug, Clone, Copy)]
pub struct Transform {
    /// Whether all is rolled back.
    pub dry_run: bool,
    /// Whether only the failed rows of a processed set are run.
    pub failed: bool,
    /// The changes to show of a dry run.
    pub sample: usize,
    /// The records in one write. It changes no result.
    pub window: usize,
}

impl Default for Transform {
    fn default() -> Self {
        Self { dry_run: false, failed: false, sample: 10, window: rowlift_engine::WINDOW }
    }
}

pub struct Report {
    /// With the counts of this run, even one that was rolled back.
    pub set: ImportSet,
    pub details: Details,
    pub dry_run: bool,
    /// Why the set was not loaded, or nothing was written.
    pub error: Option<Error>,
}

impl Report {
    /// Of a set that was not transformed.
    pub fn of_load(set: ImportSet) -> Self {
        Self { error: set.error.clone().map(Error::input), set, details: Details::default(), dry_run: false }
    }
}

/// What the maps did, within the open transactions.
#[derive(Default)]
pub(crate) struct Work {
    pub chunks: Vec<Packed>,
    /// The rule that forbids the commit, if one does.
    pub stop: Option<Error>,
}

const SPELLING: &str = "spelling ";

impl Runner {
    /// Loads a flow's source and transforms the set.
    pub fn run(&self, name: &str, load: &Load, transform: Transform) -> Result<Report> {
        let hold = self.hold_flow(name)?;
        let ran = self.run_held(name, load, transform);
        drop(hold);
        if transform.dry_run { ran } else { self.announced(name, ran) }
    }

    fn run_held(&self, name: &str, load: &Load, transform: Transform) -> Result<Report> {
        let flow = self.project.flow(name)?;
        if flow.maps.iter().any(|map| map.connection.is_some()) {
            Project::refuse(
                self.check_connected(name, flow)?
                    .into_iter()
                    .map(|problem| self.project.locate(problem))
                    .collect(),
            )?;
        }
        self.carry_on(self.load_held(name, load)?, transform)
    }

    /// Transforms a set that has just been loaded, unless it repeats one that a crash cut short.
    pub(crate) fn carry_on(&self, mut set: ImportSet, transform: Transform) -> Result<Report> {
        if set.state != State::Loaded || set.targets.is_empty() {
            return Ok(Report::of_load(set));
        }
        let states = &[State::Processed, State::Partial];
        let last = self
            .store
            .sets(SetFilter { flow: Some(&set.flow), states, limit: Some(1), ..SetFilter::default() })?
            .pop();
        let is_repeat = |last: &ImportSet| {
            last.was_interrupted
                && last.doubts.is_empty()
                && (&last.digest, &last.layout) == (&set.digest, &set.layout)
                && last.places == set.places
        };
        let Some(last) = last.filter(|last| is_repeat(last) && !transform.dry_run) else {
            return self.transform_set(set.number, transform);
        };
        self.store.transaction(|| {
            self.cancel(
                &mut set,
                &format!(
                    "it has the same rows as {}, which was interrupted and has been finished instead",
                    last.number
                ),
            )
        })?;
        if last.state == State::Partial {
            return self.transform_set(last.number, transform);
        }
        let mut last = self.edit(last.number, |last| last.was_interrupted = false)?;
        last.notices.push(format!(
            "an interrupted run had already written these rows as {}; they were not written again",
            last.number
        ));
        Ok(Report { details: self.details(&last, 0)?, set: last, dry_run: false, error: None })
    }

    /// An error is one that came before the transform began; any later is in the report.
    pub fn transform(&self, number: SetNumber, options: Transform) -> Result<Report> {
        let report = self.transform_set(number, options)?;
        // The set of an `import` is named after its table, which a flow may be too.
        if options.dry_run || report.set.request.is_some() {
            return Ok(report);
        }
        self.announced(&report.set.flow.clone(), Ok(report))
    }

    fn transform_set(&self, number: SetNumber, options: Transform) -> Result<Report> {
        let start = Instant::now();
        self.recover()?;
        let (_claim, before) = self.claim(number)?;
        check_state(&before, options.failed)?;
        let import: Option<Import> = before
            .request
            .as_deref()
            .map(serde_json::from_str)
            .transpose()
            .map_err(|error| Error::system(error.to_string()))?;
        let flow = match &import {
            Some(import) => import.flow(),
            None => self.project.flow(&before.flow)?.clone(),
        };
        if flow.maps.is_empty() {
            return Err(Error::usage(format!("the flow `{}` has no maps, so it only stages", before.flow))
                .help("add one under `maps`"));
        }
        for connection in flow.maps.iter().filter_map(|map| map.connection.as_deref()) {
            self.address_for(&before, connection)?;
        }
        if options.failed && flow.maps.iter().any(|map| map.absent.is_some()) {
            self.refuse_if_outdated(&before)?;
        }
        let mut set =
            ImportSet { error: None, notices: Vec::new(), places: self.places(&flow)?, ..before.clone() };
        if !before.stands() {
            (set.maps, set.failed_rows, set.targets) =
                (Vec::new(), 0, flow.maps.iter().map(|map| map.table.clone()).collect());
        }
        let mut details = Details::default();
        let result =
            Databases::open(self, flow.maps.iter().map(|map| map.connection.as_deref()), import.is_some())
                .and_then(|databases| {
                    if !before.stands() && !options.dry_run {
                        self.save_alone(&ImportSet { state: State::Processing, ..set.clone() })?;
                    }
                    let mut transforming = Transforming {
                        runner: self,
                        databases: &databases,
                        before: &before,
                        set: &mut set,
                        flow,
                        options,
                    };
                    let result = transforming.run(import.as_ref(), start, &mut details);
                    result.inspect_err(|_| databases.rollback())
                });
        let error = match result {
            Ok(stop) => stop,
            Err(error) => {
                (set, details) = (self.after_failure(before, &error), Details::default());
                Some(error)
            }
        };
        Ok(Report { set, details, dry_run: options.dry_run, error })
    }

    /// A retry could bring back a record that a newer reading of the whole source has retired, or left out.
    fn refuse_if_outdated(&self, set: &ImportSet) -> Result<()> {
        let newer = self.store.sets(SetFilter {
            flow: Some(&set.flow),
            after: Some(set.number),
            ..SetFilter::default()
        })?;
        let is_whole = |newer: &&ImportSet| {
            newer.stands() && newer.origin == Origin::Complete && newer.places == set.places
        };
        newer.iter().find(is_whole).map_or(Ok(()), |newer| {
            Err(Error::stopped(format!(
                "{} has since read the whole source, so the failed rows of {} are out of date",
                newer.number, set.number
            ))
            .help(format!("retry those of {} instead", newer.number)))
        })
    }

    /// Notes the error on the set, as far as the store still takes writes; recovery does the rest.
    pub(crate) fn after_failure(&self, before: ImportSet, error: &Error) -> ImportSet {
        let mut set = self.store.set(before.number).unwrap_or(before);
        set.error = Some(secrets::redact(&error.to_string()));
        if set.state == State::Processing {
            set.state = State::Loaded;
        }
        if error.kind != ErrorKind::Busy {
            _ = self.save_alone(&set).and_then(|()| self.resolve_doubts(&mut set));
        }
        set
    }
}

fn check_state(set: &ImportSet, failed: bool) -> Result<()> {
    let (number, state) = (set.number, set.state);
    let refuse = |message: String, help: &str| Err(Error::stopped(message).help(help));
    match state {
        _ if !set.active => refuse(
            format!("{number} is not active"),
            &format!("run `rowlift edit {number} --active true` first"),
        ),
        _ if !set.undone.is_empty() => refuse(
            format!("{number} has been undone, or partly so"),
            "finish the undo if need be, and load the source again",
        ),
        _ if !set.doubts.is_empty() => Err(crate::commit::in_doubt(set)),
        State::Processed if failed && set.failed_rows == 0 => {
            refuse(format!("{number} has no failed rows"), "there is nothing to retry")
        }
        State::Processed if failed => Ok(()),
        State::Processed => refuse(
            format!("{number} is processed already; only a loaded set can be transformed"),
            "--failed retries its failed rows",
        ),
        State::Loaded | State::Partial if failed => refuse(
            format!("{number} is {state}, so it has no failed rows to retry yet"),
            "transform it without --failed",
        ),
        State::Loaded | State::Partial if set.staged => Ok(()),
        _ => refuse(
            format!("{number} is {state}; only a loaded set can be transformed"),
            "load the source again",
        ),
    }
}

pub(crate) struct Transforming<'a> {
    pub runner: &'a Runner,
    pub databases: &'a Databases<'a>,
    pub before: &'a ImportSet,
    pub set: &'a mut ImportSet,
    pub flow: Flow,
    pub options: Transform,
}

impl Transforming<'_> {
    /// Returns the rule that stopped the run, if one did.
    fn run(
        &mut self,
        import: Option<&Import>,
        start: Instant,
        details: &mut Details,
    ) -> Result<Option<Error>> {
        let (runner, store) = (self.runner, &self.runner.store);
        runner.watch.begin(Phase::Waiting, 0);
        // Adding a column shuts a server's readers out until the commit, so it gets a commit of its own.
        if !self.options.dry_run && runner.alters_tables(&self.flow)? {
            store.transaction(|| runner.declare_tables(&self.flow))?;
        }
        self.databases.begin()?;
        runner.declare_tables(&self.flow)?;
        let mut spellings = Spellings::new();
        if let Some(import) = import {
            let map = runner.prepare_import(import, self.databases, self.set, &mut spellings)?;
            self.flow.maps = vec![map];
        }
        let is_done = |map: &MapConfig| self.set.maps.iter().any(|report| report.map == map.name());
        // A retry is for the maps that have run, a resumption for those that have not.
        let maps: Vec<MapConfig> =
            self.flow.named_maps().into_iter().filter(|map| is_done(map) == self.options.failed).collect();
        let tables = self.lock(&maps)?;
        let doubts = self.databases.doubts(self.before, store.last_chunk(self.set.number)?, false);
        let Work { chunks, stop } = self.run_maps(&maps, &mut spellings)?;

        let put = || chunks.iter().try_for_each(|(chunk, data)| store.put(chunk, data).map(drop));
        let clear = || {
            [ChunkKind::Outcomes, ChunkKind::Failures]
                .into_iter()
                .try_for_each(|kind| store.remove_chunks(self.set.number, kind))
        };
        if !self.before.stands() {
            clear()?;
        }
        put()?;
        if stop.is_some() || self.options.dry_run {
            doubts.iter().try_for_each(|doubt| runner.drop_outdated(self.before.number, doubt))?;
            *details = runner.details_in(
                self.set,
                if stop.is_some() { 0 } else { self.options.sample },
                Some(self.databases),
            )?;
            self.databases.rollback();
            self.set.error = stop.as_ref().map(Error::to_string);
            // The trial's outcomes are kept, so that `show` can explain them.
            if !self.before.stands() {
                store.transaction(|| clear().and_then(|()| put()).and_then(|()| runner.save(self.set)))?;
            }
            return Ok(stop);
        }
        for (name, spelling) in &spellings {
            store.remember(&flow_scope(&self.set.flow), &format!("{SPELLING}{name}"), Some(spelling))?;
        }
        runner.watch.advance(0)?;
        runner.watch.begin(Phase::Committing, 0);
        self.set.run_time += start.elapsed().as_millis() as u64;
        runner.commit(self.databases, self.set, doubts, &tables)?;
        *details = runner.details(self.set, 0)?;
        Ok(None)
    }

    fn compile(&self, map: &MapConfig) -> Result<Plan, Vec<Problem>> {
        let database = self.databases.of(map);
        let context = Context {
            describe: &|table| database.describe(table),
            layout: Some(&self.set.layout),
            timezone: self.flow.timezone.as_deref().or(self.runner.project.config.timezone.as_deref()),
            copy_empty: self.flow.source.as_ref().is_some_and(SourceConfig::states_whole_records)
                && self.set.origin != Origin::File,
        };
        compile(map, context).map_err(|problems| {
            let at = self
                .flow
                .named_maps()
                .iter()
                .position(|other| other.name() == map.name())
                .unwrap_or(0)
                .to_string();
            problems
                .into_iter()
                .map(|problem| problem.under(&["flows", &self.set.flow, "maps", &at]))
                .collect()
        })
    }

    /// One error for all problems. It is the source's fault, not the project's, if a column is lacking there.
    fn explain(&self, problems: Vec<Problem>) -> Error {
        let kind = problems
            .iter()
            .map(|problem| problem.error.kind)
            .find(|&kind| kind != ErrorKind::Usage)
            .unwrap_or(ErrorKind::Usage);
        let line = |problem: Problem| {
            if self.set.request.is_some() || matches!(self.set.origin, Origin::Push | Origin::Upload) {
                problem.error.to_string()
            } else {
                self.runner.project.locate(problem).to_string()
            }
        };
        Error::new(kind, problems.into_iter().map(line).collect::<Vec<_>>().join("\n"))
    }

    /// Checks all maps before any writes, and locks what they write. Returns the tables that have no key.
    pub fn lock(&mut self, maps: &[MapConfig]) -> Result<Vec<(String, String)>> {
        let (plans, problems): (Vec<_>, Vec<_>) =
            maps.iter().map(|map| self.compile(map)).partition(Result::is_ok);
        if !problems.is_empty() {
            return Err(self.explain(problems.into_iter().filter_map(Result::err).flatten().collect()));
        }
        let plans: Vec<Plan> = plans.into_iter().flatten().collect();
        let written = plans.iter().flat_map(|plan| {
            plan.written_tables().map(|table| (plan.connection.clone().unwrap_or_default(), table))
        });
        self.databases.lock(written.clone().map(|(connection, table)| (connection, table.name.clone())))?;
        self.runner.refuse_while_in_doubt(self.databases, self.set.number)?;
        let read: BTreeSet<usize> = plans.iter().flat_map(Plan::sources).collect();
        let unread: Vec<&String> = self
            .set
            .layout
            .columns
            .iter()
            .enumerate()
            .filter(|(at, _)| !read.contains(at))
            .map(|(_, name)| name)
            .collect();
        if !unread.is_empty() && plans.len() == self.flow.maps.len() {
            self.set.notices.push(format!("no map uses the source's {}", listed(unread)));
        }
        Ok(written
            .filter(|(_, table)| table.identity.is_empty())
            .map(|(connection, table)| (connection, table.name.clone()))
            .collect())
    }

    pub fn run_maps(&mut self, maps: &[MapConfig], settled: &mut Spellings) -> Result<Work> {
        let (runner, number) = (self.runner, self.set.number);
        // Asked for states too, SQLite would go through every processed set, and pushes make very many.
        let mut newer = runner.store.sets(SetFilter { after: Some(number), ..SetFilter::default() })?;
        newer.retain(ImportSet::stands);
        let successor = newer.iter().find(|newer| {
            newer.flow == self.set.flow && newer.request.is_some() == self.set.request.is_some()
        });
        let remembered = runner.store.recall_all(&flow_scope(&self.set.flow))?.into_iter();
        let remembered: Spellings = remembered
            .filter_map(|(name, value)| Some((name.strip_prefix(SPELLING)?.to_owned(), value)))
            .collect();
        let (set, now) = (self.set.clone(), now());
        let job = Job {
            store: &runner.store,
            target: &runner.store,
            set: &set,
            watch: &runner.watch,
            now: &now,
            user: &runner.user,
            is_complete: set.origin == Origin::Complete && !self.options.failed && successor.is_none(),
            is_retry: self.options.failed,
            newer_sets: &newer.iter().map(|newer| newer.number).collect::<Vec<_>>(),
            spellings: &remembered,
            may_settle: !matches!(set.origin, Origin::Increment | Origin::Push) && !self.options.failed,
            window: self.options.window,
        };
        let (mut work, mut rolls, mut failed_rows) = (Work::default(), Vec::new(), Vec::new());
        let mut notices: IndexSet<String> = std::mem::take(&mut self.set.notices).into_iter().collect();
        if let Some(successor) = successor.filter(|_| !self.options.failed) {
            notices.insert(format!(
                "{} of this flow is newer and was processed first; this set's values replace its values",
                successor.number
            ));
        }
        for map in maps {
            // Compiled afresh, since an earlier map may have added records and choices.
            let mut plan = self.compile(map).map_err(|problems| self.explain(problems))?;
            let database = self.databases.of(map);
            plan.place = runner.place(&database.address);
            self.index(&plan, database, false)?;
            let Transformed { report, notices: said, spellings, failed_rows: failed, chunks, roll } =
                rowlift_engine::transform(&mut plan, &Job { target: database, ..job })?;
            runner.watch.begin(Phase::Committing, 0);
            self.index(&plan, database, true)?;
            notices.extend(
                said.into_iter()
                    .map(|notice| if maps.len() > 1 { format!("{}: {notice}", plan.name) } else { notice }),
            );
            if roll.is_some() && !job.is_complete && !job.is_retry {
                let why = if set.origin == Origin::File {
                    "--file was given without --complete"
                } else {
                    "the set is not the latest whole reading of the source"
                };
                notices.insert(format!("`absent` retires nothing, because {why}"));
            }
            self.add_report(report);
            settled.extend(spellings);
            failed_rows.extend(failed);
            work.chunks.extend(chunks);
            rolls.extend(roll.map(|roll| (map, plan, roll)));
        }
        failed_rows.sort_unstable();
        failed_rows.dedup();
        self.set.failed_rows = (failed_rows.len() as u64).max(if self.before.state == State::Partial {
            self.before.failed_rows
        } else {
            0
        });
        work.stop = self.judge_errors();
        // Last map first, so that children go before the parents that they refer to.
        for (map, plan, roll) in rolls.iter().rev() {
            match rowlift_engine::retire(plan, roll, &Job { target: self.databases.of(map), ..job }) {
                Ok(retired) => {
                    self.set
                        .maps
                        .iter_mut()
                        .filter(|report| report.map == plan.name)
                        .for_each(|report| report.counts.retired += retired.records);
                    notices.extend(retired.notices);
                }
                Err(error) if error.kind == ErrorKind::Stopped => {
                    work.stop = work.stop.take().or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        self.set.notices = notices.iter().map(|notice| secrets::redact(notice)).collect();
        Ok(work)
    }

    /// Indexes what a map searches by, in the tables that Rowlift made.
    fn index(&self, plan: &Plan, database: &rowlift_sql::Database, is_filled: bool) -> Result<()> {
        let is_ours = |table: &rowlift_model::Table| table.own || self.databases.has_made(&table.name);
        let mut searches =
            plan.searches().into_iter().filter(|(table, _)| is_ours(table) && !self.options.dry_run);
        searches.try_for_each(|(table, columns)| {
            if is_filled { database.index(table, &columns) } else { database.index_ahead(table, &columns) }
        })
    }

    /// A retry's report takes the place of the earlier one, and keeps what that retired and created.
    fn add_report(&mut self, mut report: MapReport) {
        let Some(earlier) = self.set.maps.iter_mut().find(|earlier| earlier.map == report.map) else {
            return self.set.maps.push(report);
        };
        report.counts.retired = earlier.counts.retired;
        earlier
            .created
            .iter()
            .for_each(|(table, count)| *report.created.entry(table.clone()).or_default() += count);
        *earlier = report;
    }

    fn judge_errors(&self) -> Option<Error> {
        let limit =
            self.flow.max_errors.filter(|limit| limit.is_exceeded(self.set.failed_rows, self.set.rows))?;
        let (failed, rows) = (grouped(self.set.failed_rows), counted(self.set.rows, "row"));
        Some(
            Error::stopped(format!(
                "{failed} of {rows} failed, over the `max_errors` of {limit}; nothing was written"
            ))
            .help("correct the rows, or raise the limit"),
        )
    }
}
