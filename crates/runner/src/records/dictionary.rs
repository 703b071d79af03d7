//! `sys_db_object`, `sys_dictionary` and `sys_choice`: Rowlift's tables as ServiceNow's clients discover them.

use rowlift_model::Kind::{Boolean, Integer, Text};
use rowlift_model::{Batch, Cell, Column, Kind, Reference, Result, SYS_CHOICE, SYS_ID, Table, Target};

use crate::runner::{Runner, named_id};

const TABLES: &str = "sys_db_object";
const COLUMNS: &str = "sys_dictionary";
pub const SCHEMA_TABLES: [&str; 3] = [TABLES, COLUMNS, SYS_CHOICE];

fn describe(name: &str) -> Option<Table> {
    let (display, columns): (_, &[(&str, Kind)]) = match name {
        TABLES => ("label", &[("label", Text), ("super_class", Kind::Reference), ("is_extendable", Boolean)]),
        COLUMNS => (
            "column_label",
            &[
                ("element", Text),
                ("column_label", Text),
                ("internal_type", Text),
                ("max_length", Integer),
                ("reference", Text),
                ("default_value", Text),
                ("mandatory", Boolean),
                ("read_only", Boolean),
                ("unique", Boolean),
                ("display", Boolean),
                ("primary", Boolean),
                ("active", Boolean),
            ],
        ),
        SYS_CHOICE => (
            "label",
            &[
                ("element", Text),
                ("value", Text),
                ("label", Text),
                ("sequence", Integer),
                ("inactive", Boolean),
                ("language", Text),
                ("dependent_value", Text),
            ],
        ),
        _ => return None,
    };
    let column = |&(name, kind): &(&str, Kind)| Column {
        reference: (name == "super_class").then(|| Reference { table: TABLES.into(), column: SYS_ID.into() }),
        ..Column::new(name, kind)
    };
    let columns = [(SYS_ID, Kind::Reference), ("name", Text)].iter().chain(columns).map(column).collect();
    Some(Table {
        name: name.into(),
        columns,
        identity: vec![0],
        display: Some(display.into()),
        ..Table::default()
    })
}

/// One of the three tables, with its records about the `readable` tables. None for any other name.
pub(crate) fn dictionary(
    runner: &Runner,
    name: &str,
    readable: &dyn Fn(&str) -> bool,
) -> Result<Option<(Table, Batch)>> {
    let Some(listing) = describe(&name.to_ascii_lowercase()) else { return Ok(None) };
    let mut records = Batch::new(listing.columns.len());
    for declared in runner.store.declarations()?.iter().filter(|declared| readable(&declared.name)) {
        let table = runner.store.describe(&declared.name)?;
        let mut add = |key: &str, values: &[(&str, &str)]| {
            let id = named_id(&listing.name, &format!("{}\0{key}", table.name));
            let all = [&[(SYS_ID, id.as_str()), ("name", &table.name)], values].concat();
            records.extend(listing.columns.iter().map(|column| {
                let value = all.iter().find(|(name, value)| *name == column.name && !value.is_empty());
                Cell::from(value.map(|(_, value)| *value).or((column.kind == Boolean).then_some("false")))
            }));
        };
        match listing.name.as_str() {
            TABLES => add("", &[("label", &label(&table.name))]),
            COLUMNS => columns(&table, &mut add),
            _ => choices(&table, &mut add),
        }
    }
    Ok(Some((listing, records)))
}

/// Takes what tells a record from the table's others, and its values.
type Add<'a> = &'a mut dyn FnMut(&str, &[(&str, &str)]);

fn columns(table: &Table, add: Add<'_>) {
    add("", &[("internal_type", "collection"), ("active", "true")]);
    let truth = |holds: bool| if holds { "true" } else { "false" };
    for column in &table.columns {
        let values = [
            ("element", column.name.as_str()),
            ("column_label", &label(&column.name)),
            ("internal_type", internal_type(column)),
            ("max_length", &column.max_length.map(|most| most.to_string()).unwrap_or_default()),
            ("reference", column.reference.as_ref().map_or("", |to| &to.table)),
            ("default_value", column.default.as_deref().unwrap_or("")),
            ("mandatory", truth(column.required)),
            ("read_only", truth(table.is_stamp(column))),
            ("unique", truth(column.unique)),
            ("display", truth(table.display.as_ref() == Some(&column.name))),
            ("primary", truth(column.name == SYS_ID)),
            ("active", "true"),
        ];
        add(&column.name, &values);
    }
}

fn choices(table: &Table, add: Add<'_>) {
    for column in &table.columns {
        for (sequence, choice) in column.choices.iter().enumerate() {
            let values = [
                ("element", column.name.as_str()),
                ("value", &choice.value),
                ("label", &choice.label),
                ("sequence", &sequence.to_string()),
                ("language", "en"),
            ];
            add(&format!("{}\0{}", column.name, choice.value), &values);
        }
    }
}

fn internal_type(column: &Column) -> &'static str {
    match column.kind {
        Kind::Reference if column.reference.is_none() => "GUID",
        Kind::Reference => "reference",
        // ServiceNow's `integer` has 32 bits.
        Kind::Integer => "longint",
        Kind::Decimal => "decimal",
        Kind::Float => "float",
        Kind::Boolean => "boolean",
        Kind::Date => "glide_date",
        Kind::DateTime => "glide_date_time",
        Kind::Duration => "glide_duration",
        Kind::Choice => "choice",
        Kind::List => "glide_list",
        Kind::Json => "json",
        _ => "string",
    }
}

/// `Hired on` for `hired_on`.
fn label(name: &str) -> String {
    let words = name.replace('_', " ");
    words.chars().take(1).flat_map(char::to_uppercase).chain(words.chars().skip(1)).collect()
}
