//! The checks of the sources that call HTTP connections or run scripts.

use rowlift_connectors::rest::{Paging, RestSource};
use rowlift_model::{Error, Problem, Script};

use crate::config::{Config, SourceConfig};
use crate::project::Project;

type Mistakes = Vec<(&'static str, Error)>;

pub fn problems(project: &Project) -> Vec<Problem> {
    let under = |path: &[&str], mistakes: Mistakes| {
        Vec::from_iter(mistakes.into_iter().map(|(key, error)| Problem::new(&[key], error).under(path)))
    };
    let streams = project.config.data_streams.iter();
    let streams =
        streams.flat_map(|(name, stream)| under(&["data_streams", name], of_request(project, stream)));
    let sources = project.config.flows.iter().filter_map(|(name, flow)| Some((name, flow.source.as_ref()?)));
    let sources = sources.flat_map(|(name, source)| {
        under(&["flows", name, "source", source.kind()], of_source(project, source))
    });
    streams.chain(sources).collect()
}

fn of_source(project: &Project, source: &SourceConfig) -> Mistakes {
    let mut mistakes = Mistakes::new();
    match source {
        SourceConfig::Rest(rest) => {
            mistakes.extend(of_request(project, rest));
            mistakes.extend(rest.lacking_inputs().map(|error| ("inputs", error)));
        }
        SourceConfig::DataStream(stream) => {
            mistakes.extend(stream.check(&project.config.data_streams));
            mistakes
                .extend(stream.connection.iter().filter_map(|name| not_http("connection", project, name)));
        }
        SourceConfig::Script(script) => {
            mistakes
                .extend(script.connections.iter().filter_map(|name| not_http("connections", project, name)));
            mistakes.extend(rowlift_formats::check(&script.row_options()));
        }
        _ => {}
    }
    mistakes
}

fn of_request(project: &Project, request: &RestSource) -> Mistakes {
    request.check().into_iter().chain(not_http("connection", project, &request.connection)).collect()
}

/// The scripts of all sources and streams.
pub fn scripts(config: &Config) -> Vec<&Script> {
    fn of_request(request: &RestSource) -> Vec<&Script> {
        let paging = request.paging.as_ref().and_then(Paging::script);
        [&request.pre_script, &request.parse_script, &request.item_script]
            .into_iter()
            .flatten()
            .chain(paging)
            .collect()
    }
    let of_sources = config.flows.values().flat_map(|flow| match &flow.source {
        Some(SourceConfig::File(file)) => file.parse_script.iter().collect(),
        Some(SourceConfig::Rest(request)) => of_request(request),
        Some(SourceConfig::Script(script)) => vec![&script.loader],
        _ => Vec::new(),
    });
    of_sources.chain(config.data_streams.values().flat_map(of_request)).collect()
}

fn not_http(key: &'static str, project: &Project, name: &str) -> Option<(&'static str, Error)> {
    project.require_connection("http", name).err().map(|error| (key, error))
}
