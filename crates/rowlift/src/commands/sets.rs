use rowlift_model::names::grouped;
use rowlift_model::{Counts, ImportSet, Result};
use rowlift_query::Query;
use rowlift_runner::Runner;
use rowlift_runner::summary;

use crate::session::{Session, Status};
use crate::{output, report};

#[derive(clap::Args)]
pub struct Args {
    /// An encoded query on sys_import_set, such as 'table_name=people^started_onONToday'
    query: Option<String>,
    /// The sets to list; 0 is all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let limit = Some(self.limit).filter(|&limit| limit > 0);
        let query = Query::parse(self.query.as_deref().unwrap_or(""))?;
        let runner = Runner::existing(session.project()?, session.watch.clone())?;
        let sets = runner.map(|runner| runner.sets(query, limit)).transpose()?.unwrap_or_default();
        if session.json {
            sets.iter().for_each(|set| output::json(&summary::record_json(set)));
        } else if sets.is_empty() {
            output::say(if self.query.is_some() {
                "No import set matches."
            } else {
                "There are no import sets."
            });
        } else {
            let header = [
                "set",
                "state",
                "name",
                "started (UTC)",
                "rows",
                "inserted",
                "updated",
                "unchanged",
                "ignored",
                "held",
                "failed",
                "time",
            ];
            output::table(header, sets.iter().map(row));
        }
        if limit == Some(sets.len()) {
            output::note("notice", format!("these are the first {}; --limit 0 lists all", sets.len()));
        }
        Ok(Status::Well)
    }
}

fn row(set: &ImportSet) -> Vec<String> {
    let Counts { inserted, updated, unchanged, ignored, held, errors, .. } = set.counts();

    let counts = [inserted, updated, unchanged, ignored, held, errors]
        .map(|count| if set.has_run() { grouped(count) } else { String::new() });
    let state = if set.active { set.state.to_string() } else { format!("{}, inactive", set.state) };
    let head = [set.number.to_string(), state, set.name.clone(), set.started_on.clone(), grouped(set.rows)];
    head.into_iter().chain(counts).chain([report::seconds(set.run_time)]).collect()
}
