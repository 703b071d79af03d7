//! Load by script: a script inserts the rows, and may call the HTTP connections that its source names.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};

use indexmap::IndexMap;
use rowlift_formats::Pages;
use rowlift_model::{
    Error, ErrorKind, FileSource, Parsed, Reading, Result, Script, Sink, Source, Watch, time_text,
};
use rowlift_script::source::{Answer, Call, Circumstances, Loading, Surroundings};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::{Client, Method, Reply, Request, UNSURE_END, parse_url};
use crate::rest::page;

const ROWS_AHEAD: usize = 64;
const LARGEST_REPLY: usize = 64 << 20;

/// A script that makes the rows.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Script source")]
pub struct ScriptSource {
    /// Runs once, and calls `import_set_table.insert(row)` for each row.
    pub loader: Script,
    /// The only `http` connections that it may call.
    #[serde(default)]
    pub connections: Vec<String>,
    /// Whether it reads only what has changed. Default: whether it names `last_success_import_time`.
    pub incremental: Option<bool>,
    /// Whether nested objects and elements become columns. Default: `true`.
    pub expand: Option<bool>,
    /// Whether arrays and repeated elements are left out.
    #[serde(default)]
    pub discard_arrays: bool,
    /// Stages each whole record in one column, `data`.
    #[serde(default)]
    pub single_column: bool,
    /// Rows in a staged batch. Default: 1,000.
    pub batch_size: Option<usize>,
}

impl ScriptSource {
    pub fn is_incremental(&self) -> bool {
        self.incremental.unwrap_or(self.loader.text.contains("last_success_import_time"))
    }

    pub fn row_options(&self) -> FileSource {
        let Self { expand, discard_arrays, single_column, batch_size, .. } = *self;
        FileSource {
            path: "-".into(),
            expand,
            discard_arrays,
            single_column,
            batch_size,
            ..FileSource::default()
        }
    }
}

pub struct Loader {
    pub config: ScriptSource,
    pub circumstances: Circumstances,
    pub clients: IndexMap<String, Client>,
    pub surroundings: Surroundings,
    pub watch: Arc<Watch>,
}

impl Source for Loader {
    fn read(&mut self, batch_size: usize, sink: Sink<'_>) -> Result<Reading> {
        let started = time_text(jiff::Timestamp::now());
        let mut pages = Pages::new(&self.config.row_options(), None, batch_size, sink)?;
        let (rows, inserted) = sync_channel(ROWS_AHEAD);
        let is_unsure = Arc::new(AtomicBool::new(false));
        let outside = Outside {
            rows,
            clients: self.clients.clone(),
            watch: self.watch.clone(),
            is_unsure: is_unsure.clone(),
        };
        let (surroundings, script, circumstances) =
            (self.surroundings.clone(), self.config.loader.clone(), self.circumstances.clone());
        let running =
            std::thread::spawn(move || surroundings.load(&script, &circumstances, Rc::new(outside)));
        for row in inserted {
            if pages.add(Parsed::Rows(row), "")?.is_break() {
                return pages.finish(ControlFlow::Break(()));
            }
        }
        running.join().map_err(|_| Error::system("the loader script stopped"))??;
        let mut reading = pages.finish(ControlFlow::Continue(()))?;
        if is_unsure.load(Relaxed) {
            reading.notices.push(format!("{UNSURE_END}; no record counts as absent, and no watermark moves"));
            return Ok(Reading { has_hidden_rows: true, ..reading });
        }
        Ok(Reading { watermark: self.config.is_incremental().then_some(started), ..reading })
    }
}

struct Outside {
    rows: SyncSender<String>,
    clients: IndexMap<String, Client>,
    watch: Arc<Watch>,
    /// Whether a reply may have been cut short unseen.
    is_unsure: Arc<AtomicBool>,
}

impl Outside {
    fn answer(&self, reply: &Reply) -> Result<Answer> {
        page::refuse_web_page(reply)?;
        let answer = page::answer(reply, None)?;
        // A part of JSON or XML does not parse.
        let has_own_end = answer.status == 204 || answer.body.trim_start().starts_with(['{', '[', '<']);
        self.is_unsure.fetch_or(!has_own_end && !reply.has_sure_end(), Relaxed);
        Ok(answer)
    }

    fn client(&self, call: &Call) -> Result<&Client> {
        let origin = parse_url(&call.endpoint).ok().map(|url| url.origin().ascii_serialization());
        let mut fitting = self.clients.iter().filter(|(name, client)| match &call.connection {
            Some(named) => named == *name,
            None => origin.as_ref().is_none_or(|origin| *origin == client.origin()),
        });
        match (fitting.next(), fitting.next(), call.connection.as_ref().or(origin.as_ref())) {
            (Some((_, client)), None, _) => Ok(client),
            (Some(_), Some(_), _) => {
                Err(Error::stopped("the call fits more than one of the source's connections")
                    .help("name one, as in `new sn_ws.RESTMessageV2('name')`"))
            }
            (None, _, wanted) => {
                let wanted = wanted.map_or("anything".into(), |wanted| format!("`{wanted}`"));
                Err(Error::stopped(format!("the script may not call {wanted}"))
                    .help("list an `http` connection that leads there under the source's `connections`"))
            }
        }
    }
}

impl Loading for Outside {
    fn insert(&self, row: String) -> Result<()> {
        self.rows.send(row).map_err(|_| Error::new(ErrorKind::Cancelled, "no more rows are wanted"))
    }

    fn call(&self, call: Call) -> Result<Answer> {
        let client = self.client(&call)?;
        let method: Method = call
            .method
            .parse()
            .map_err(|_| Error::stopped(format!("`{}` is not an HTTP method", call.method)))?;
        let mut request = Request::new(method, call.endpoint);
        if let Some(body) = call.body {
            request = request.body(page::content_type_of(&body), body);
        }
        request = call.query.iter().fold(request, |request, (name, value)| request.query(name, value));
        request = call.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let failure = match client.send_buffered(&request, &self.watch, LARGEST_REPLY) {
            Ok(reply) => return self.answer(&reply),
            Err(failure) => failure,
        };
        match failure.refusal() {
            Some(refusal) if matches!(refusal.status.as_u16(), 400 | 404 | 409 | 410 | 416 | 422) => {
                Ok(Answer {
                    status: refusal.status.as_u16(),
                    headers: page::header_texts(&refusal.headers),
                    body: refusal.body.clone(),
                    error: Some(failure.error.message.clone()),
                })
            }
            // No script may catch these, and leave a set that looks complete.
            _ => Err(Error { kind: ErrorKind::System, ..failure.error }),
        }
    }
}
