//! REST and Data Stream sources as the project file has them.

use indexmap::IndexMap;
use rowlift_model::{Error, FileFormat, FileSource, Script};
use schemars::JsonSchema;
use serde::Deserialize;

/// A request, and how to read its pages. An entry of `data_streams` is the same. `{{name}}` in a request stands for
/// an input, a variable or a value of paging.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "REST source")]
pub struct RestSource {
    /// An `http` connection.
    pub connection: String,
    /// It is added to the connection's URL.
    #[serde(default)]
    pub path: String,
    /// Default: POST with a body, and otherwise GET.
    pub method: Option<Verb>,
    /// Query parameters. Rowlift encodes their values.
    #[serde(default)]
    pub query: IndexMap<String, String>,
    /// Headers. Secrets belong in the connection.
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// JSON, XML or a form.
    pub body: Option<String>,
    /// The `SOAPAction` header.
    pub soap_action: Option<String>,

    /// The values that a flow may give, with their defaults. One without must be given.
    #[serde(default)]
    pub inputs: IndexMap<String, Option<String>>,
    /// Runs once. It reads `inputs`, and what it puts in `outputs` can be used as `{{name}}`.
    pub pre_script: Option<Script>,

    /// How to ask for the next page. Default: by the `Link` header, if there is one.
    pub paging: Option<Paging>,
    /// Values that change from page to page.
    #[serde(default)]
    pub variables: IndexMap<String, Variable>,
    /// Where a page states how many rows there are in all, or `none`.
    pub total: Option<String>,
    /// Where a page states whether another follows.
    pub more: Option<String>,
    /// Whether an only page that lacks the cursor or link is all there is, as some servers leave it out of their last.
    #[serde(default)]
    pub omits_next: bool,

    /// The column that tells which rows have changed since the last run.
    pub since: Option<String>,
    /// The query parameter that takes the watermark. Or put `{{since}}` in the request.
    pub since_param: Option<String>,
    /// What `{{since}}` is while there is no watermark.
    pub since_start: Option<String>,
    /// How the watermark is sent: `seconds`, `milliseconds` or a `strftime` pattern. Default: as the stamps are
    /// written.
    pub since_format: Option<String>,
    /// How far before the watermark a read starts: a length of time (default `5m`), or for numbers a count (default
    /// 100).
    pub look_back: Option<String>,

    /// Default: what the reply says.
    pub format: Option<FileFormat>,
    /// Such as `windows-1252`. Default: what the reply says.
    pub encoding: Option<String>,
    /// Of delimited text: one character, or `tab`. Default: detected.
    pub delimiter: Option<String>,
    /// Where the rows are in JSON or XML.
    #[serde(alias = "splitter")]
    #[schemars(extend("aliases" = ["splitter"]))]
    pub row_path: Option<String>,
    /// Whether a page with nothing at `row_path` is empty, whatever else it holds.
    #[serde(default)]
    pub omits_empty: bool,
    /// Whether nested objects and elements become columns. Default: `true`.
    pub expand: Option<bool>,
    /// Whether arrays and repeated elements are left out.
    #[serde(default)]
    pub discard_arrays: bool,
    /// Stages each whole record in one column, `data`.
    #[serde(default)]
    pub single_column: bool,
    /// Makes rows of each line, in place of a `format`.
    pub parse_script: Option<Script>,
    /// Makes a row of each item: it reads `inputs.sourceItem` and fills `outputs.targetObject`.
    pub item_script: Option<Script>,
    /// Rows in a staged batch. Default: 1,000.
    pub batch_size: Option<usize>,
}

/// Whichever it is, the request must only read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(title = "Method")]
pub enum Verb {
    /// A GET request.
    #[serde(alias = "GET")]
    #[schemars(extend("aliases" = ["GET"]))]
    Get,
    /// A POST request.
    #[serde(alias = "POST")]
    #[schemars(extend("aliases" = ["POST"]))]
    Post,
}

/// How a REST source gets from one page to the next.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(title = "Paging")]
pub enum Paging {
    /// By the number of rows to skip.
    Offset(ByOffset),
    /// By the page's number.
    Page(ByPage),
    /// By a value that each page gives.
    Cursor(ByCursor),
    /// By an address that each page gives.
    Link(ByLink),
    /// By a script that changes `variables` after each page, and sets `variables.getNextPage`.
    Script(Script),
    /// One request, whatever its reply says.
    None,
}

impl Paging {
    pub fn script(&self) -> Option<&Script> {
        if let Paging::Script(script) = self { Some(script) } else { None }
    }
}

/// It ends at the total, or else at an empty page.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Paging by offset")]
pub struct ByOffset {
    /// The rows to ask for.
    pub limit: u64,
    /// The query parameter for that.
    pub limit_param: String,
    /// The query parameter for the offset.
    pub offset_param: String,
    /// The first offset.
    #[serde(alias = "offset")]
    #[schemars(extend("aliases" = ["offset"]))]
    pub start: u64,
    /// What the offset grows by. Default: `rows`.
    pub step: Step,
}

impl Default for ByOffset {
    fn default() -> Self {
        Self {
            limit: 100,
            limit_param: "limit".into(),
            offset_param: "offset".into(),
            start: 0,
            step: Step::Rows,
        }
    }
}

/// What an offset grows by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(title = "Step")]
pub enum Step {
    /// The rows received. Right for a server that caps its pages; one that hides rows then sends some twice, but
    /// none is missed.
    Rows,
    /// The rows asked for. Right for a server that hides rows after paging.
    Limit,
}

/// It ends at the last page or the total, or else at an empty page.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Paging by number")]
pub struct ByPage {
    /// The rows to ask for.
    pub limit: Option<u64>,
    /// The query parameter for that.
    pub limit_param: String,
    /// The query parameter for the page's number.
    pub page_param: String,
    /// The first page's number.
    pub start: u64,
    /// Where a page states how many pages there are.
    pub pages: Option<String>,
}

impl Default for ByPage {
    fn default() -> Self {
        Self { limit: None, limit_param: "limit".into(), page_param: "page".into(), start: 1, pages: None }
    }
}

/// It takes one of `path`, `header` and `last_row`, and ends where there is no cursor.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Paging by cursor")]
pub struct ByCursor {
    /// Where a page states the cursor.
    pub path: Option<String>,
    /// The header that holds it.
    pub header: Option<String>,
    /// Its path within the page's last row.
    pub last_row: Option<String>,
    /// The query parameter that takes it.
    pub cursor_param: String,
    /// The rows to ask for.
    pub limit: Option<u64>,
    /// The query parameter for that.
    pub limit_param: String,
}

impl Default for ByCursor {
    fn default() -> Self {
        let (cursor_param, limit_param) = ("cursor".into(), "limit".into());
        Self { path: None, header: None, last_row: None, cursor_param, limit: None, limit_param }
    }
}

/// It ends where there is no link.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Paging by link")]
pub struct ByLink {
    /// Where a page states the next one's address. Default: the `Link` header.
    pub path: Option<String>,
}

/// A text that changes from page to page.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Variable")]
pub struct Variable {
    /// Its first value.
    pub initial: String,
    /// Where each page states its next value.
    pub next: Option<String>,
}

impl RestSource {
    pub fn row_options(&self) -> FileSource {
        FileSource {
            path: "-".into(),
            format: self.format,
            encoding: self.encoding.clone(),
            delimiter: self.delimiter.clone(),
            row_path: self.row_path.clone(),
            expand: self.expand,
            discard_arrays: self.discard_arrays,
            single_column: self.single_column,
            parse_script: self.parse_script.clone(),
            batch_size: self.batch_size,
            ..FileSource::default()
        }
    }

    /// For people. The query is left out, since a variable may have put a key in it.
    pub fn location(&self) -> String {
        let path = self.path.split('?').next().filter(|path| !path.is_empty());
        path.map_or(self.connection.clone(), |path| format!("{path} at {}", self.connection))
    }

    /// What decides which rows are read. A watermark holds only while this stays the same.
    pub fn selection(&self) -> String {
        let script = self.pre_script.as_ref().map(|script| &script.text);
        format!(
            "{:?}",
            (
                &self.path,
                &self.query,
                &self.headers,
                &self.body,
                &self.inputs,
                script,
                &self.row_path,
                &self.since
            )
        )
    }
}

/// A flow's use of one of the project's `data_streams`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Data Stream source")]
pub struct DataStreamSource {
    /// The stream.
    pub name: String,
    /// Values for the stream's inputs.
    #[serde(default)]
    pub inputs: IndexMap<String, String>,
    /// In place of the stream's own.
    pub connection: Option<String>,
    /// In place of the stream's own.
    pub single_column: Option<bool>,
    /// In place of the stream's own.
    pub batch_size: Option<usize>,
    /// The stream with these settings laid over it.
    #[serde(skip)]
    pub request: Box<RestSource>,
}

impl DataStreamSource {
    pub fn resolve(&mut self, streams: &IndexMap<String, RestSource>) {
        let Some(mut request) = streams.get(&self.name).cloned() else { return };
        request.inputs.extend(self.inputs.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        *self.request = RestSource {
            connection: self.connection.clone().unwrap_or(request.connection),
            single_column: self.single_column.unwrap_or(request.single_column),
            batch_size: self.batch_size.or(request.batch_size),
            ..request
        };
    }

    /// Each mistake, with the key that has it.
    pub fn check(&self, streams: &IndexMap<String, RestSource>) -> Vec<(&'static str, Error)> {
        let Some(stream) = streams.get(&self.name) else {
            let error = Error::usage(format!("there is no data stream `{}`", self.name))
                .help("add it under `data_streams`");
            return vec![("name", error.suggest(&self.name, streams.keys().map(String::as_str)))];
        };
        let unknown = self.inputs.keys().filter(|name| !stream.inputs.contains_key(*name)).map(|name| {
            Error::usage(format!("`{}` has no input `{name}`", self.name))
                .help("add it to the stream's `inputs`")
                .suggest(name, stream.inputs.keys().map(String::as_str))
        });
        unknown.chain(self.request.lacking_inputs()).map(|error| ("inputs", error)).collect()
    }
}
