use rowlift_model::names::listed;
use rowlift_model::{Error, Result};
use rowlift_project::Project;
use rowlift_runner::{Load, Transform};

use crate::flags::{LoadFlags, TrialFlags};
use crate::session::{Session, Status};
use crate::{output, report};

#[derive(clap::Args)]
pub struct Args {
    /// May be left out if the project has one flow
    #[arg(value_name = "FLOW")]
    flows: Vec<String>,
    /// Run every flow, in the project's order
    #[arg(long, conflicts_with = "flows")]
    all: bool,
    #[command(flatten)]
    trial: TrialFlags,
    #[command(flatten)]
    load: LoadFlags,
}

/// The flows that were named, or the only one.
pub fn chosen(project: &Project, named: Vec<String>) -> Result<Vec<String>> {
    named.iter().try_for_each(|name| project.flow(name).map(drop))?;
    match Vec::from_iter(project.config.flows.keys().cloned()) {
        _ if !named.is_empty() => Ok(named),
        flows if flows.len() == 1 => Ok(flows),
        flows if flows.is_empty() => {
            Err(Error::usage(format!("{} has no flows", project.file.display()))
                .help("add one under `flows`"))
        }
        flows => {
            Err(Error::usage("the project has several flows").help(format!("name one of {}", listed(flows))))
        }
    }
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let project = session.checked_project()?;
        let flows = chosen(
            &project,
            if self.all { project.config.flows.keys().cloned().collect() } else { self.flows },
        )?;
        if self.load.file.is_some() && flows.len() > 1 {
            return Err(
                Error::usage("--file takes the place of one flow's source").help("name just that flow")
            );
        }
        let (runner, load, transform) =
            (session.runner(project)?, Load::from(self.load), Transform::from(self.trial));
        let mut worst = Status::Well;
        for (at, flow) in flows.iter().enumerate() {
            worst =
                worst.max(report::print(session, &session.watched(|| runner.run(flow, &load, transform))?));
            // A later flow may well depend on this one's records.
            if worst >= Status::Failed && at + 1 < flows.len() {
                output::note("not run", listed(&flows[at + 1..]));
                break;
            }
        }
        Ok(worst)
    }
}
