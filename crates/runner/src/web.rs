//! Opens the sources that call HTTP connections or run scripts.

use std::ops::ControlFlow;

use rowlift_connectors::loader::{Loader, ScriptSource};
use rowlift_connectors::rest::{Rest, RestSource};
use rowlift_model::{ImportSet, Origin, Result, Source};
use rowlift_script::source::Circumstances;

use crate::load::TEST_ROWS;
use crate::runner::Runner;

impl Runner {
    pub(crate) fn rest(
        &self,
        config: &RestSource,
        watermark: Option<&str>,
    ) -> Result<Box<dyn Source + Send>> {
        self.scripted(|surroundings| {
            Ok(Box::new(Rest {
                config: config.clone(),
                client: self.http(&config.connection)?,
                watermark: watermark.map(str::to_owned),
                surroundings,
                watch: self.watch.clone(),
            }))
        })
    }

    pub(crate) fn loader(
        &self,
        config: &ScriptSource,
        set: &ImportSet,
        watermark: Option<&str>,
    ) -> Result<Box<dyn Source + Send>> {
        let clients = config.connections.iter().map(|name| Ok((name.clone(), self.http(name)?)));
        self.scripted(|surroundings| {
            Ok(Box::new(Loader {
                config: config.clone(),
                circumstances: Circumstances {
                    name: set.flow.clone(),
                    last_success_import_time: watermark.map(str::to_owned),
                    most_rows: (set.origin == Origin::Test).then_some(TEST_ROWS),
                },
                clients: clients.collect::<Result<_>>()?,
                surroundings,
                watch: self.watch.clone(),
            }))
        })
    }

    pub(crate) fn requests_to(&self, connection: &str) -> Vec<&RestSource> {
        let requests = self.project.config.flows.values().filter_map(|flow| flow.source.as_ref()?.request());
        requests.filter(|request| request.connection == connection).collect()
    }

    /// An API may ask for credentials only on the paths that have data, so each flow's first page is read.
    pub(crate) fn try_http(&self, name: &str) -> Result<()> {
        let sources = self.requests_to(name);
        if sources.is_empty() {
            return self.http(name)?.try_connection(&self.watch);
        }
        sources.into_iter().try_for_each(|source| {
            self.rest(source, None)?.read(1, &mut |_| Ok(ControlFlow::Break(()))).map(drop)
        })
    }

    /// Where these `http` connections lead.
    pub(crate) fn http_places(&self, names: &[String]) -> Result<Vec<String>> {
        names.iter().map(|name| self.http_config(name)?.place()).collect()
    }
}
