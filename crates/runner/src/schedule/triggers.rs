//! Schedules as the store keeps them, in `sys_trigger`, so that they outlast a server and are shared by several.

use jiff::Timestamp;
use rowlift_model::{Among, ErrorKind, Result, Search, State, Target, read_time, time_text};
use rowlift_project::Schedule;
use rowlift_sql::SetFilter;

use super::Step;
use crate::clean::Cleaned;
use crate::load::Load;
use crate::runner::{Runner, named_id, now};
use crate::transform::{Report, Transform};

const TRIGGERS: &str = "sys_trigger";

struct Trigger {
    flow: String,
    schedule: String,
    next: Option<Timestamp>,
}

impl Trigger {
    fn due(&self) -> Option<Timestamp> {
        self.next.filter(|&next| next <= Timestamp::now())
    }
}

pub(crate) fn trigger_id(flow: &str) -> String {
    named_id(TRIGGERS, flow)
}

impl Runner {
    pub(crate) fn schedule(&self, flow: &str) -> Result<Option<Schedule>> {
        let config = self.project.config.flows.get(flow).and_then(|flow| flow.schedule.as_ref());
        let config = config.filter(|_| self.project.check_enabled(flow).is_ok());
        config.map(|config| config.read()).transpose()
    }

    fn triggers(&self) -> Result<Vec<Trigger>> {
        let table = self.store.describe(TRIGGERS)?;
        let columns = [table.column("name")?, table.column("schedule")?, table.column("next_action")?];
        let mut triggers = Vec::new();
        self.store.find(&Search { table: &table, columns: &columns, among: Among::All }, &mut |records| {
            triggers.extend((0..records.len()).map(|record| {
                let [flow, schedule, next] = [0, 1, 2].map(|at| records.get(record, at).as_str());
                Trigger { flow: flow.into(), schedule: schedule.into(), next: read_time(next) }
            }));
            Ok(())
        })?;
        Ok(triggers)
    }

    /// Within a transaction.
    fn arm(
        &self,
        flow: &str,
        schedule: Option<&Schedule>,
        next: Option<Timestamp>,
        ran: Option<Timestamp>,
    ) -> Result<()> {
        let mut values = vec![
            ("name", Some(flow.to_owned())),
            ("schedule", schedule.map(Schedule::to_string)),
            ("next_action", next.map(time_text)),
        ];
        values.extend(ran.map(|ran| ("last_run", Some(time_text(ran)))));
        self.store.record(TRIGGERS, &trigger_id(flow), (&now(), &self.user), &values)
    }

    /// As a server starts. A schedule that has not changed keeps its time, so a missed run is still due.
    pub fn arm_triggers(&self) -> Result<()> {
        let flows = &self.project.config.flows;
        if flows.values().all(|flow| flow.schedule.is_none()) && self.triggers()?.is_empty() {
            return Ok(());
        }
        self.store.transaction(|| {
            self.store.lock(&[TRIGGERS.into()])?;
            let (known, now) = (self.triggers()?, Timestamp::now());
            // The record of a schedule that has gone stays, since sets refer to it.
            for trigger in known.iter().filter(|trigger| !trigger.schedule.is_empty()) {
                if self.schedule(&trigger.flow)?.is_none() {
                    self.arm(&trigger.flow, None, None, None)?;
                }
            }
            for flow in flows.keys() {
                let Some(schedule) = self.schedule(flow)? else { continue };
                let is_armed = |trigger: &Trigger| {
                    trigger.flow == *flow
                        && trigger.schedule == schedule.to_string()
                        && trigger.next.is_some()
                };
                if !known.iter().any(is_armed) {
                    // A cluster counts its intervals from there.
                    let start = if self.cluster.is_some() { Timestamp::UNIX_EPOCH } else { now };
                    self.arm(flow, Some(&schedule), schedule.next(start, now).or(Some(now)), None)?;
                }
            }
            Ok(())
        })
    }

    /// By flow: when its schedule is next due.
    pub fn next_runs(&self) -> Result<Vec<(String, Timestamp)>> {
        Ok(self.triggers()?.into_iter().filter_map(|trigger| Some((trigger.flow, trigger.next?))).collect())
    }

    /// The flows whose time has come.
    pub fn due_flows(&self) -> Result<Vec<String>> {
        // A cluster keeps the time itself.
        let is_kept_here = |schedule| self.cluster.is_none() || matches!(schedule, Schedule::Now);
        let is_ours =
            |flow: &String| self.schedule(flow).is_ok_and(|schedule| schedule.is_some_and(is_kept_here));
        let due = self.triggers()?.into_iter().filter(|trigger| trigger.due().is_some());
        Ok(due.map(|trigger| trigger.flow).filter(is_ours).collect())
    }

    /// Runs a flow's chain if it is due and no other server has taken it. The trigger moves on only
    /// afterwards, so a chain that is cut short stays due, and goes on from where it was.
    pub fn fire(&self, first: &str, mut tell: impl FnMut(&str, Step<'_>)) -> Result<()> {
        let Some(_hold) = self.try_hold(&format!("trigger {first}"))? else { return Ok(()) };
        let due = self.triggers()?.iter().find(|trigger| trigger.flow == first).and_then(Trigger::due);
        let (Some(due), Some(schedule)) = (due, self.schedule(first)?) else { return Ok(()) };
        let (start, id) = (Timestamp::now(), trigger_id(first));
        let load = Load { schedule: Some(id.clone()), ..Load::default() };
        let mut is_put_off = false;
        let run = |flow: &str| {
            let ran = match self.ran_since(flow, &id, due)?.filter(|_| !matches!(schedule, Schedule::Now)) {
                Some(report) => Ok(report),
                None => self.run(flow, &load, Transform::default()),
            };
            let error = ran.as_ref().map_or_else(Some, |report| report.error.as_ref());
            is_put_off |= error.is_some_and(|error| error.kind == ErrorKind::Cancelled)
                || ran.as_ref().is_err_and(|error| error.kind == ErrorKind::Busy);
            ran
        };
        self.chain(first, run, &mut tell);
        if is_put_off || self.watch.advance(0).is_err() {
            return Ok(());
        }
        let next = schedule.next(due, Timestamp::now());
        self.store.transaction(|| self.arm(first, Some(&schedule), next, Some(start)))
    }

    /// Moves a flow's trigger on, if it is the one by which a cluster has just started the flow.
    pub(crate) fn note_firing(&self, flow: &str, trigger: Option<&str>) -> Result<()> {
        let is_own =
            |schedule: &Schedule| trigger == Some(&trigger_id(flow)) && !matches!(schedule, Schedule::Now);
        let Some(schedule) = self.schedule(flow)?.filter(is_own) else { return Ok(()) };
        let now = Timestamp::now();
        let next = schedule.next(Timestamp::UNIX_EPOCH, now);
        self.store.transaction(|| self.arm(flow, Some(&schedule), next, Some(now)))
    }

    /// Moves a due flow on to its next time without running it.
    pub fn skip_due(&self, flow: &str) -> Result<()> {
        let due = self.triggers()?.iter().find(|trigger| trigger.flow == flow).and_then(Trigger::due);
        let (Some(due), Some(schedule)) = (due, self.schedule(flow)?) else { return Ok(()) };
        self.store.transaction(|| self.arm(flow, Some(&schedule), schedule.next(due, Timestamp::now()), None))
    }

    /// The run that this firing has already made, before it was cut short.
    fn ran_since(&self, flow: &str, trigger: &str, due: Timestamp) -> Result<Option<Report>> {
        const LOOKED_AT: usize = 100;
        let filter = SetFilter { flow: Some(flow), limit: Some(LOOKED_AT), ..SetFilter::default() };
        let newest =
            self.store.sets(filter)?.into_iter().find(|set| set.schedule.as_deref() == Some(trigger));
        let has_ended = |state: State, only_stages: bool| {
            matches!(state, State::Processed | State::Undone) || (state == State::Loaded && only_stages)
        };
        Ok(newest
            .filter(|set| set.started_on >= time_text(due) && has_ended(set.state, set.targets.is_empty()))
            .map(|set| Report { error: None, ..Report::of_load(set) }))
    }

    /// Retention as the project sets it. None if another server is at it.
    pub fn retain(&self) -> Result<Option<Cleaned>> {
        let config = &self.project.config;
        self.try_hold("retention")?
            .map(|_hold| self.clean(config.keep_staged, config.keep_undo, false))
            .transpose()
    }
}
