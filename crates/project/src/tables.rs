//! `tables:` as users write it, and the declarations that it comes to.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use rowlift_engine::convert::{Converter, Style};
use rowlift_model::{Choice, Column, Declaration, Error, Kind, Problem, Reference, Result, STAMPS, SYS_ID};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// PostgreSQL cuts a longer name without a word.
const LONGEST_NAME: usize = 63;

/// A table of the store. It also gets `sys_id` and the other system columns.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Table")]
pub struct TableConfig {
    /// By name. New ones are added to the table, and none is ever dropped.
    columns: IndexMap<String, ColumnConfig>,
    /// The column by which a plain reference to this table is looked up. Default: `name`.
    display: Option<String>,
}

/// A column of a table in the store.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Column")]
struct ColumnConfig {
    /// What its values are. Default: `text`, unless `choices` or `table` implies another.
    #[serde(rename = "type")]
    kind: Option<Kind>,
    /// Whether a new record must have a value, and no row may clear it.
    required: bool,
    /// Whether no two records may share a value, compared as keys are.
    unique: bool,
    /// In characters. A longer value fails its row.
    max_length: Option<usize>,
    /// The value for a new record whose row gives none.
    default: Option<String>,
    /// The prefix of a running number, such as `INC` for `INC0000001`.
    auto_number: Option<String>,
    /// The values of a choice: a list, or values with their labels.
    choices: Option<Choices>,
    /// What a reference, or each item of a list, refers to.
    table: Option<String>,
}

/// A list of values, or values with their labels.
#[derive(Debug)]
struct Choices(Vec<Choice>);

impl<'de> Deserialize<'de> for Choices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Choices(Vec::new()))
    }
}

impl JsonSchema for Choices {
    fn schema_name() -> Cow<'static, str> {
        "Choices".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "title": "Choices",
            "description": "A list such as `[work, home]`, or values with their labels: `{ on_leave: On leave }`.",
            "type": ["array", "object"],
            "items": { "type": "string" },
            "additionalProperties": { "type": ["string", "null"] },
        })
    }
}

impl<'de> Visitor<'de> for Choices {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list such as [work, home], or values with labels")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut values: A) -> Result<Self, A::Error> {
        while let Some(value) = values.next_element::<String>()? {
            self.0.push(Choice { label: value.clone(), value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((value, label)) = entries.next_entry::<String, Option<String>>()? {
            self.0.push(Choice { label: label.unwrap_or_else(|| value.clone()), value });
        }
        Ok(self)
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty()
        || name.len() > LONGEST_NAME
        || name.contains(|c: char| c == '.' || c.is_control())
    {
        return Err(
            Error::usage(format!("`{name}` cannot be a name")).help("use 1 to 63 bytes, without a dot")
        );
    }
    Ok(())
}

/// Whether a table of this name in the store may be made or written.
pub fn check_table_name(name: &str) -> Result<()> {
    let lower = name.to_ascii_lowercase();
    let is_system = rowlift_sql::system_tables().iter().any(|table| table.name == lower)
        || ["sys_import_set_row", "sys_db_object", "sys_dictionary"].contains(&lower.as_str());
    if is_system || rowlift_model::names::is_internal(&lower) {
        return Err(
            Error::usage(format!("`{name}` is kept for Rowlift's own records")).help("choose another name")
        );
    }
    check_name(name)
}

pub fn check_column_name(name: &str) -> Result<()> {
    if STAMPS.iter().chain([&SYS_ID]).any(|system| system.eq_ignore_ascii_case(name)) {
        return Err(Error::usage(format!("every table has `{name}` already")).help("leave it out"));
    }
    check_name(name)
}

impl TableConfig {
    /// The declaration is as near as can be had, whatever the problems.
    pub fn declare(&self, name: &str, problems: &mut Vec<Problem>) -> Declaration {
        let mut declaration = Declaration { name: name.to_owned(), display: None, columns: Vec::new() };
        problems.extend(check_table_name(name).err().map(|error| Problem::new(&["tables", name], error)));
        for (column_name, config) in &self.columns {
            let mut report = |key: &str, error| {
                problems.push(Problem::new(&["tables", name, "columns", column_name, key], error))
            };
            if let Err(error) = check_column_name(column_name) {
                report("", error);
            } else if let Some(twin) =
                declaration.columns.iter().find(|other| other.name.eq_ignore_ascii_case(column_name))
            {
                report(
                    "",
                    Error::usage(format!("`{column_name}` and `{}` differ only in case", twin.name))
                        .help("rename one"),
                );
            } else {
                declaration.columns.push(config.declare(column_name, &mut report));
            }
        }
        if let Some(display) = &self.display {
            let table = declaration.table();
            match table.column(display) {
                Ok(column) => declaration.display = Some(table.columns[column].name.clone()),
                Err(error) => problems.push(Problem::new(&["tables", name, "display"], error)),
            }
        }
        declaration
    }
}

impl ColumnConfig {
    fn declare(&self, name: &str, report: &mut dyn FnMut(&str, Error)) -> Column {
        let implied = [(self.choices.is_some(), Kind::Choice), (self.table.is_some(), Kind::Reference)]
            .into_iter()
            .find(|(is_set, _)| *is_set);
        let kind = self.kind.or(implied.map(|(_, kind)| kind)).unwrap_or_default();
        let fits = [
            ("choices", self.choices.is_some(), kind == Kind::Choice),
            ("table", self.table.is_some(), matches!(kind, Kind::Reference | Kind::List)),
            ("max_length", self.max_length.is_some(), matches!(kind, Kind::Text | Kind::Choice)),
            ("auto_number", self.auto_number.is_some(), kind == Kind::Text),
            ("unique", self.unique, !matches!(kind, Kind::List | Kind::Json)),
        ];
        for (key, ..) in fits.into_iter().filter(|(_, is_set, fits)| *is_set && !fits) {
            report(
                key,
                Error::usage(format!("a column of type {kind} takes no `{key}`"))
                    .help("remove it, or change the type"),
            );
        }
        if kind == Kind::Reference && self.table.is_none() {
            report(
                "",
                Error::usage(format!("the reference `{name}` does not say what it refers to"))
                    .help("write { type: reference, table: NAME }"),
            );
        }
        let clashes = [
            ("required", self.required),
            ("default", self.default.is_some()),
            ("max_length", self.max_length.is_some()),
        ];
        for (key, _) in clashes.into_iter().filter(|(_, is_set)| *is_set && self.auto_number.is_some()) {
            report(key, Error::usage(format!("an auto-numbered column takes no `{key}`")).help("remove it"));
        }
        let mut column = Column {
            required: self.required,
            unique: self.unique || self.auto_number.is_some(),
            auto_number: self.auto_number.as_deref().map(|prefix| prefix.trim().to_owned()),
            max_length: self.max_length,
            choices: self.choices.as_ref().map(|choices| choices.0.clone()).unwrap_or_default(),
            reference: self.table.clone().map(|table| Reference { table, column: SYS_ID.into() }),
            ..Column::new(name, kind)
        };
        if let Some(default) = &self.default {
            match Converter::new(&column, &Style::default())
                .and_then(|converter| rowlift_engine::constant(&converter, &column, default))
            {
                Ok(default) => column.default = default,
                Err(error) => report("default", error),
            }
        }
        column
    }
}
