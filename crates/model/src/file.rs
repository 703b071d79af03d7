//! The options of a file source, the same in flags and in the project file.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileSource {
    /// A file, a glob of files, or `-` for standard input.
    pub path: String,
    /// Default: from the file's name.
    pub format: Option<FileFormat>,
    /// One character, or `tab`. Default: detected.
    pub delimiter: Option<String>,
    /// Used when there is no byte order mark. Default: UTF-8.
    pub encoding: Option<String>,
    /// A sheet's name, or its number from 1.
    pub sheet: Option<String>,
    /// Counted from 1, blank lines included.
    pub header_row: Option<u32>,
    /// Where the rows are in JSON or XML.
    pub row_path: Option<String>,
    /// Whether nested objects and elements become columns. Default: true.
    pub expand: Option<bool>,
    #[serde(default)]
    pub discard_arrays: bool,
    /// Stages each whole record in one column, `data`.
    #[serde(default)]
    pub single_column: bool,
    /// Rows in a staged batch.
    pub batch_size: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Csv,
    Tsv,
    Xlsx,
    Xls,
    Ods,
    Json,
    Jsonl,
    Xml,
}
