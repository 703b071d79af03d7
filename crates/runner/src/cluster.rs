//! Hands runs to a cluster, and makes reports of what its workers have left in the store.

use rowlift_model::{Error, ErrorKind, ImportSet, Mint, Result, SetNumber, State, Watch};
use rowlift_project::{Condition, Schedule};
use serde::{Deserialize, Serialize};

use crate::load::Load;
use crate::partition::left_partial;
use crate::runner::Runner;
use crate::schedule::{Step, trigger_id};
use crate::transform::{Report, Transform};

pub trait Cluster: Send + Sync {
    /// Has workers carry out a chain, and waits for it. An order that was not run has no ending.
    fn run(&self, chain: &[Order], watch: &Watch) -> Result<Vec<Option<Ending>>>;

    /// Makes these the project's schedules, and no others.
    fn keep_schedules(&self, schedules: &[Scheduled]) -> Result<()>;

    fn workers(&self) -> Result<Vec<Worker>>;
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Worker {
    pub site: Option<String>,
    pub name: String,
}

pub struct Scheduled {
    pub flow: String,
    pub schedule: Schedule,
    pub chain: Vec<Order>,
}

/// What is to be done for one flow. It names things, and holds neither rows nor secrets.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    /// The cluster gives it one for each run.
    pub id: String,
    /// The fingerprint of the project, and the id of the store, that a worker must have.
    pub project: String,
    pub store: String,
    pub user: String,
    pub flow: String,
    pub site: Option<String>,
    /// The earlier order of its chain that must have ended so.
    pub after: Option<(usize, Condition)>,
    pub load: Load,
    /// The set to transform, in place of a load.
    pub set: Option<SetNumber>,
    /// Whether the set has just been loaded elsewhere.
    pub is_fresh: bool,
    pub only_loads: bool,
    pub only_failed: bool,
    /// Whether somebody waits for the report.
    pub is_followed: bool,
    /// The seconds to wait for another run of the flow.
    pub patience: u64,
    /// The seconds that a worker may be silent.
    pub heartbeat_timeout: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    /// The order's.
    pub id: String,
    pub set: Option<SetNumber>,
    pub has_failed_rows: bool,
    pub error: Option<ErrorKind>,
    /// Why no worker carried it out. Other errors may quote a row, and stay in the store.
    pub refusal: Option<Error>,
}

/// What workers have to say beyond the set's record.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Remarks {
    pub error: Option<Error>,
    pub notices: Vec<String>,
}

const REMARKS: &str = "order";

impl Runner {
    pub(crate) fn remarks(&self, order: &str) -> Result<Remarks> {
        let stored = self.store.recall(REMARKS, order)?;
        Ok(stored.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub(crate) fn keep_remarks(&self, order: &str, remarks: &Remarks) -> Result<()> {
        let text = serde_json::to_string(remarks)
            .ok()
            .filter(|_| remarks.error.is_some() || !remarks.notices.is_empty());
        self.store.transaction(|| self.store.remember(REMARKS, order, text.as_deref()))
    }

    /// Tells this store from any other, under whatever address it is reached.
    pub(crate) fn store_id(&self) -> Result<String> {
        let known = || self.store.recall("", "id");
        known()?.map(Ok).unwrap_or_else(|| {
            self.store.transaction(|| {
                self.store.lock(&["rowlift_store_id".into()])?;
                let id = known()?.unwrap_or_else(|| Mint::default().sys_id());
                self.store.remember("", "id", Some(&id)).map(|()| id)
            })
        })
    }

    fn order(&self, flow: &str, load: Load) -> Result<Order> {
        let config = &self.project.config;
        Ok(Order {
            project: self.project.fingerprint.clone(),
            store: self.store_id()?,
            user: self.user.clone(),
            flow: flow.into(),
            site: self.project.flow(flow)?.site.clone(),
            load,
            is_followed: true,
            patience: config.busy_timeout.0.as_secs(),
            heartbeat_timeout: config
                .cluster
                .as_ref()
                .map_or(0, |cluster| cluster.heartbeat_timeout().as_secs()),
            ..Order::default()
        })
    }

    fn is_enabled(&self, flow: &str) -> bool {
        self.project.check_enabled(flow).is_ok()
    }

    /// The orders for `first` and for the flows that come after it, each after its own.
    fn orders(&self, first: &str, load_of: &dyn Fn(&str) -> Load) -> Result<Vec<Order>> {
        let (mut chain, mut waiting) = (Vec::new(), vec![(first, None)]);
        while let Some((flow, after)) = waiting.pop() {
            let next: Vec<_> = self
                .project
                .flows_after(flow)
                .filter(|(next, _)| *next != first && self.is_enabled(next))
                .collect();
            waiting.extend(next.into_iter().rev().map(|(next, when)| (next, Some((chain.len(), when)))));
            chain.push(Order { after, ..self.order(flow, load_of(flow))? });
        }
        Ok(chain)
    }

    /// Runs a flow and those that come after it: in the cluster if there is one, and else as [`Runner::chain`] does.
    pub fn run_chain(
        &self,
        first: &str,
        load_of: &dyn Fn(&str) -> Load,
        watched: &dyn Fn(&mut dyn FnMut()),
        mut tell: impl FnMut(&str, Step<'_>),
    ) {
        let run_one = |flow: &str| within(watched, || self.run(flow, &load_of(flow), Transform::default()));
        let is_for_workers = load_of(first).file.is_none() && self.is_enabled(first);
        let Some(cluster) = self.cluster.as_deref().filter(|_| is_for_workers) else {
            return self.chain(first, run_one, tell);
        };
        let run = || {
            let chain = self.orders(first, load_of)?;
            cluster.run(&chain, &self.watch).map(|endings| (chain, endings))
        };
        let (chain, endings) = match within(watched, run) {
            Ok(ran) => ran,
            Err(error) => return tell(first, Step::Ran(&Err(error))),
        };
        for (order, ending) in chain.iter().zip(endings) {
            match ending {
                Some(ending) => tell(&order.flow, Step::Ran(&self.report_on(ending))),
                None => {
                    let after = order.after.map_or(first, |(earlier, _)| &chain[earlier].flow);
                    tell(&order.flow, Step::NotRun { after });
                }
            }
            // These only tell why they do not run.
            for (next, _) in self.project.flows_after(&order.flow).filter(|(next, _)| !self.is_enabled(next))
            {
                self.chain(next, run_one, &mut tell);
            }
        }
    }

    fn submit(&self, cluster: &dyn Cluster, order: Order) -> Result<Report> {
        let ending = cluster.run(&[order], &self.watch)?.pop().flatten();
        self.report_on(ending.ok_or_else(Error::interrupted)?)
    }

    /// A file that the caller has is read here, and so is a dry run transformed, whose changes are rows.
    pub(crate) fn run_in(
        &self,
        cluster: &dyn Cluster,
        flow: &str,
        load: &Load,
        options: Transform,
    ) -> Result<Report> {
        if load.file.is_none() && !options.dry_run {
            return self.submit(cluster, self.order(flow, load.clone())?);
        }
        let set = self.load(flow, load)?;
        match set.state == State::Loaded && !options.dry_run {
            true => self.submit(
                cluster,
                Order { set: Some(set.number), is_fresh: true, ..self.order(flow, Load::default())? },
            ),
            false => self.carry_on(set, options),
        }
    }

    pub(crate) fn load_in(&self, cluster: &dyn Cluster, flow: &str, load: &Load) -> Result<ImportSet> {
        let Report { set, error, .. } =
            self.submit(cluster, Order { only_loads: true, ..self.order(flow, load.clone())? })?;
        error.filter(|_| set.error.is_none()).map_or(Ok(set), Err)
    }

    pub(crate) fn transform_in(
        &self,
        cluster: &dyn Cluster,
        set: &ImportSet,
        only_failed: bool,
    ) -> Result<Report> {
        self.submit(
            cluster,
            Order { set: Some(set.number), only_failed, ..self.order(&set.flow, Load::default())? },
        )
    }

    /// On a connection of its own, since the database may have restarted while the run lasted.
    fn report_on(&self, ending: Ending) -> Result<Report> {
        let runner = Runner::open(self.project.clone(), Default::default())?;
        let Remarks { error, notices } = runner.remarks(&ending.id)?;
        runner.keep_remarks(&ending.id, &Remarks::default())?;
        let Some(number) = ending.set else {
            return Err(error.or(ending.refusal).unwrap_or_else(Error::interrupted));
        };
        let mut set = runner.store.set(number)?;
        set.notices.extend(notices);
        let is_cancelled = ending.error == Some(ErrorKind::Cancelled) && set.state != State::Processed;
        let stop =
            ending.refusal.or(is_cancelled.then(Error::interrupted)).map(|error| left_partial(&set, error));
        let details = if set.maps.is_empty() { Default::default() } else { runner.details(&set, 0)? };
        Ok(Report { set, details, dry_run: false, error: error.or(stop) })
    }

    /// Brings the cluster's schedules in step with the project file.
    pub fn keep_schedules(&self) -> Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let mut schedules = Vec::new();
        for flow in self.project.config.flows.keys() {
            // `now` is the start of a server, which starts the flow itself.
            let Some(schedule) = self.schedule(flow)?.filter(|it| !matches!(it, Schedule::Now)) else {
                continue;
            };
            let mut chain =
                self.orders(flow, &|_| Load { schedule: Some(trigger_id(flow)), ..Load::default() })?;
            chain.iter_mut().for_each(|order| (order.is_followed, order.user) = (false, "system".into()));
            schedules.push(Scheduled { flow: flow.clone(), schedule, chain });
        }
        cluster.keep_schedules(&schedules)
    }

    /// The sets whose partitions have not ended, the newest first.
    pub fn sets_under_way(&self) -> Result<Vec<ImportSet>> {
        let mut sets =
            self.store.sets(rowlift_sql::SetFilter { states: &[State::Partial], ..Default::default() })?;
        sets.retain(|set| set.under_way().is_some());
        Ok(sets)
    }
}

fn within<T>(watched: &dyn Fn(&mut dyn FnMut()), work: impl Fn() -> Result<T>) -> Result<T> {
    let mut done = Err(Error::interrupted());
    watched(&mut || done = work());
    done
}
