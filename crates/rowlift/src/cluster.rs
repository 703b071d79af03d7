//! The project's cluster, which only a build with the `cluster` feature can reach.

pub use build::{of, work};

#[cfg(feature = "cluster")]
mod build {
    use std::sync::Arc;

    use rowlift_cluster::{Hiring, Temporal};
    use rowlift_model::{Error, Result, time_text};
    use rowlift_project::Project;
    use rowlift_runner::Cluster;

    use crate::output;
    use crate::session::Session;

    fn temporal(project: &Arc<Project>) -> Option<Arc<Temporal>> {
        Some(Arc::new(Temporal::new(project.clone(), project.config.cluster.clone()?)))
    }

    pub fn of(project: &Arc<Project>) -> Result<Option<Arc<dyn Cluster>>> {
        Ok(temporal(project).map(|temporal| temporal as _))
    }

    pub fn work(session: &Session, site: Option<String>, slots: usize) -> Result<()> {
        let project = session.checked_project()?;
        let temporal = temporal(&project).ok_or_else(|| {
            Error::usage(format!(
                "{} has no `cluster`, so there is nothing to work for",
                project.file.display()
            ))
            .help("add one, such as `cluster: { temporal: \"localhost:7233\" }`")
        })?;
        if let Some(site) = site.as_deref().filter(|site| !project.sites().contains(site)) {
            return Err(Error::usage(format!("no flow has `site: {site}`")).suggest(site, project.sites()));
        }
        let mut runner = session.runner(project)?;
        if site.is_none() {
            runner.cluster = Some(temporal.clone());
            runner.arm_triggers().and_then(|()| runner.keep_schedules())?;
        }
        drop(runner);
        session.catch_signals();
        let log = |line: &str| output::note(&time_text(jiff::Timestamp::now()), line);
        rowlift_cluster::work(&temporal, Hiring { site, slots, log }, &session.watch)
    }
}

#[cfg(not(feature = "cluster"))]
mod build {
    use std::sync::Arc;

    use rowlift_model::{Error, Result};
    use rowlift_project::Project;
    use rowlift_runner::Cluster;

    use crate::session::Session;

    fn lacking() -> Error {
        Error::usage("this build of Rowlift cannot work in a cluster")
            .help("build it with `cargo install --locked --path crates/rowlift --features cluster`")
    }

    pub fn of(project: &Arc<Project>) -> Result<Option<Arc<dyn Cluster>>> {
        let located = || project.locate(rowlift_model::Problem::new(&["cluster"], lacking()));
        Project::refuse(project.config.cluster.iter().map(|_| located()).collect()).map(|()| None)
    }

    pub fn work(_: &Session, _site: Option<String>, _slots: usize) -> Result<()> {
        Err(lacking())
    }
}
