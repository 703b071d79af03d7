//! The steps before and after a set's partitions, each within the transactions and locks of an ordinary transform.

use indexmap::IndexSet;
use rowlift_engine::{Job, Plan, Spellings, partition};
use rowlift_model::names::counted;
use rowlift_model::{
    ChunkKind, Duty, ErrorKind, MapConfig, MapReport, Origin, Partition, PartitionState, Partitioning,
    Result, Script, State, Store,
};
use rowlift_project::{Flow, Project};
use rowlift_script::glide::{Mentions, memory};
use rowlift_sql::Database;

use crate::maps::{Transforming, Work};

/// Those that run for a flow's rows, and the project's that these can call.
fn scripts<'a>(project: &'a Project, flow: &'a Flow) -> (Vec<&'a Script>, &'a [Script]) {
    let lets = flow.lets.values().flat_map(|field| field.javascript());
    let own: Vec<_> = lets.chain(flow.maps.iter().flat_map(MapConfig::javascript)).collect();
    let shared = if own.is_empty() { &[] } else { &project.config.scripts[..] };
    (own, shared)
}

fn mentions(project: &Project, flow: &Flow) -> Mentions {
    let (own, shared) = scripts(project, flow);
    Mentions::of(own.into_iter().chain(shared))
}

/// Why a flow into databases cannot be split, if it cannot.
pub(crate) fn obstacle(project: &Project, flow: &Flow, plans: &[Plan]) -> Option<String> {
    if flow.maps.windows(2).any(|pair| pair[0].connection != pair[1].connection) {
        return Some("its maps write through several connections".into());
    }
    let includes = project.config.scripts.iter().filter(|_| flow.scripts.post.is_some());
    let post = Mentions::of(flow.scripts.post.iter().chain(includes));
    if ["cancel", "error", "throw"].iter().any(|word| post.names(word)) {
        return Some("its `post` script may stop the run, which must then have written nothing".into());
    }
    let (own, shared) = scripts(project, flow);
    partition::obstacle(plans, &mentions(project, flow)).or_else(|| memory(own.into_iter(), shared.iter()))
}

/// Changes with anything that would give a row another key.
pub(super) fn keys_digest(flow: &Flow) -> String {
    let key = |map: &MapConfig| {
        let sources: Vec<_> =
            map.coalesce.iter().map(|key| map.fields.get(key).map(|field| &field.from)).collect();
        serde_json::json!([map.name(), map.table, map.connection, map.coalesce, map.case_sensitive, sources])
    };
    let keys: serde_json::Value = flow.named_maps().iter().map(key).collect();
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(keys.to_string().as_bytes()))
}

impl Transforming<'_> {
    /// Returns whether it has dealt the rows and committed, so that the partitions are to do the writing.
    pub(crate) fn divide(&mut self, maps: &[MapConfig]) -> Result<bool> {
        let (set, count) = (&*self.set, self.flow.partitions.unwrap_or(1));
        let is_first_run = !self.before.stands() && !self.options.dry_run && set.review.is_none();
        if count < 2 || !is_first_run || set.origin == Origin::Push || set.rows == 0 {
            return Ok(false);
        }
        if !self.databases.remotes().is_empty() {
            // All is decided in one rehearsal, and only the sending is split.
            let idle = Partition { state: PartitionState::Done, ..Partition::default() };
            self.set.partitioning = Some(Partitioning {
                duty: Duty::Send,
                partitions: vec![idle; count],
                ..Partitioning::default()
            });
            return Ok(false);
        }
        let Some(reason) = self.deal(maps, count)? else { return Ok(true) };
        self.set.notices.push(format!("the set was not split into partitions: {reason}"));
        Ok(false)
    }

    /// Returns the reason if it cannot be done.
    fn deal(&mut self, maps: &[MapConfig], count: usize) -> Result<Option<String>> {
        let (runner, flow) = (self.runner, self.flow.clone());
        let mut plans = maps.iter().map(|map| self.plan(map)).collect::<Result<Vec<_>>>()?;
        if let Some(reason) = obstacle(&runner.project, &flow, &plans) {
            return Ok(Some(reason));
        }
        let (circumstances, mentions) = (self.circumstances()?, mentions(&runner.project, &flow));
        let needs_trial =
            flow.max_errors.is_some() || plans.iter().any(|plan| partition::needs_trial(plan, &mentions));
        let timed_until = Some(jiff::Timestamp::now().as_millisecond());
        let mut partitioning =
            Partitioning { digest: keys_digest(&flow), timed_until, ..Partitioning::default() };
        let (mut rows, mut chunks, mut tangled) = (vec![0; count], Vec::new(), 0);
        for (map, plan) in maps.iter().zip(&mut plans) {
            let job = Job { target: self.databases.of(map), ..self.job(&circumstances) };
            let dealt = match partition::deal(plan, &job, count) {
                Ok(dealt) if dealt.may_exceed => return Ok(Some("`absent` may go over its limit".into())),
                Err(error) if matches!(error.kind, ErrorKind::Stopped | ErrorKind::Input) => {
                    return Ok(Some("the spelling of a column could not be settled ahead".into()));
                }
                dealt => dealt?,
            };
            rows.iter_mut().zip(dealt.rows).for_each(|(rows, more)| *rows += more);
            partitioning.spellings.extend(dealt.spellings);
            chunks.push(dealt.chunk);
            tangled += dealt.tangled;
        }
        // Making an index shuts out other writers, which the partitions are to each other.
        plans.iter().try_for_each(|plan| self.index(plan, true))?;
        partitioning.begin_round(if needs_trial { Duty::Try } else { Duty::Write }, &rows);
        let report = |plan: &Plan| MapReport {
            map: plan.name.clone(),
            table: plan.table.name.clone(),
            connection: plan.connection.clone(),
            ..MapReport::default()
        };
        let set = &mut *self.set;
        (set.state, set.partitioning) = (State::Partial, Some(partitioning));
        (set.maps, set.was_interrupted, set.undoable) = (plans.iter().map(report).collect(), true, true);
        if tangled * count as u64 > set.rows {
            let rows = counted(tangled, "row");
            set.notices
                .push(format!("the first partition took the {rows} that may depend on rows with other keys"));
        }
        for kind in [ChunkKind::Outcomes, ChunkKind::Failures, ChunkKind::Partitions] {
            runner.store.remove_chunks(set.number, kind)?;
        }
        chunks.iter().try_for_each(|(chunk, data)| runner.store.put(chunk, data).map(drop))?;
        runner.save(set).and_then(|()| runner.store.commit())?;
        self.databases.made.take();
        self.databases.others.iter().try_for_each(Database::commit).map(|()| None)
    }

    /// What is left once all partitions are written: their outcomes in one, `absent`, and the `post` script.
    pub(crate) fn gather(&mut self, maps: &[MapConfig], settled: &mut Spellings) -> Result<Work> {
        let circumstances = self.circumstances()?;
        let job = self.job(&circumstances);
        let (mut work, mut rolls, mut failed_rows) = (Work::default(), Vec::new(), IndexSet::new());
        let mut notices: IndexSet<String> =
            self.before.notices.iter().chain(&self.set.notices).cloned().collect();
        notices.extend(self.overtaken_notice(&circumstances));
        for map in maps {
            let mut plan = self.plan(map)?;
            let gathered = partition::gather(&mut plan, &Job { target: self.databases.of(map), ..job })?;
            notices.extend(self.absent_notice(map, &job));
            work.chunks.extend(gathered.chunks);
            failed_rows.extend(gathered.failed_rows);
            rolls.extend(gathered.roll.map(|roll| (map, plan, roll)));
        }
        settled.extend(self.set.partitioning.iter().flat_map(|partitioning| partitioning.spellings.clone()));
        (self.set.failed_rows, self.set.was_interrupted) = (failed_rows.len() as u64, false);
        // The set must stay as the partitions left it, which only an error sees to.
        self.wind_up(maps, rolls, job, notices, None)?.map_or(Ok(work), Err)
    }
}
