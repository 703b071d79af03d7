//! The tables in which Rowlift's own records can be read, under ServiceNow's names.

use rowlift_model::Kind::{Boolean, DateTime, Integer, Text};
use rowlift_model::{Cell, Column, Declaration, Kind, Reference, Result, SYS_ID};

use crate::database::Database;
use crate::statement::{Param, Statement};

fn declare(name: &str, display: &str, plain: &[(&str, Kind)], references: &[(&str, &str)]) -> Declaration {
    let reference = |&(name, table): &(&str, &str)| Column {
        reference: Some(Reference { table: table.into(), column: SYS_ID.into() }),
        ..Column::new(name, Kind::Reference)
    };
    let columns =
        plain.iter().map(|&(name, kind)| Column::new(name, kind)).chain(references.iter().map(reference));
    Declaration { name: name.into(), display: Some(display.into()), columns: columns.collect() }
}

pub fn system_tables() -> Vec<Declaration> {
    let set = [
        ("number", Text),
        ("sequence", Integer),
        ("state", Text),
        ("table_name", Text),
        ("name", Text),
        ("description", Text),
        ("active", Boolean),
        ("delete_after_processing", Boolean),
        ("row_count", Integer),
        ("run_time", Integer),
        ("started_on", DateTime),
        ("completed_on", DateTime),
        ("source_table", Text),
        ("total_rows_processed", Integer),
        ("total_rows_ignored", Integer),
        ("total_rows_inserted", Integer),
        ("total_rows_updated", Integer),
        ("is_kept", Boolean),
        ("details", Text),
    ];
    let history = [
        ("map", Text),
        ("target_table", Text),
        ("state", Text),
        ("started", DateTime),
        ("completed", DateTime),
    ];
    let counts =
        ["total", "inserts", "updates", "unchanged", "ignored", "errors"].map(|name| (name, Integer));
    let audit =
        ["tablename", "documentkey", "fieldname", "oldvalue", "newvalue", "user"].map(|name| (name, Text));
    let source = ["name", "type", "import_set_table_name", "location"].map(|name| (name, Text));
    let map = [
        ("name", Text),
        ("source_table", Text),
        ("target_table", Text),
        ("order", Integer),
        ("active", Boolean),
    ];
    let trigger = [("name", Text), ("schedule", Text), ("next_action", DateTime), ("last_run", DateTime)];
    let attachment = [
        ("file_name", Text),
        ("content_type", Text),
        ("size_bytes", Integer),
        ("size_compressed", Integer),
        ("compressed", Boolean),
        ("table_name", Text),
        ("table_sys_id", Kind::Reference),
        ("hash", Text),
        ("state", Text),
    ];
    vec![
        Declaration::choices(),
        declare(rowlift_model::SYS_ATTACHMENT, "file_name", &attachment, &[]),
        declare(
            "sys_import_set",
            "name",
            &set,
            &[("data_source", "sys_data_source"), ("schedule_id", "sys_trigger")],
        ),
        declare(
            "sys_transform_history",
            "map",
            &[&history[..], &counts].concat(),
            &[("import_set", "sys_import_set")],
        ),
        declare("sys_audit", "newvalue", &audit, &[]),
        declare("sys_data_source", "name", &source, &[]),
        declare("sys_transform_map", "name", &map, &[]),
        declare("sys_trigger", "name", &trigger, &[]),
    ]
}

impl Database {
    /// Writes a record of a system table, in place of any with that `sys_id`.
    pub fn record(
        &self,
        table: &str,
        sys_id: &str,
        (now, user): (&str, &str),
        values: &[(&str, Option<String>)],
    ) -> Result<()> {
        let dialect = self.dialect;
        let declared =
            system_tables().into_iter().find(|declared| declared.name == table).unwrap_or_default().table();
        let changing = [("sys_updated_on", Some(now)), ("sys_updated_by", Some(user))];
        let changing: Vec<(&str, Option<&str>)> =
            values.iter().map(|(name, value)| (*name, value.as_deref())).chain(changing).collect();
        let all = [
            &changing[..],
            &[(SYS_ID, Some(sys_id)), ("sys_created_on", Some(now)), ("sys_created_by", Some(user))],
        ]
        .concat();
        let names: Vec<String> = all.iter().map(|(name, _)| dialect.quote(name)).collect();
        let mut statement =
            Statement::new(dialect, format!("INSERT INTO {table} ({}) VALUES (", names.join(", ")));
        for (at, &(name, value)) in all.iter().enumerate() {
            let kind = declared.columns[declared.column(name)?].kind;
            statement.push(if at == 0 { "" } else { ", " }).bind(Param::Value(kind, Cell::from(value)));
        }
        statement
            .push(&format!(") ON CONFLICT (sys_id) DO UPDATE SET sys_mod_count = {table}.sys_mod_count + 1"));
        names[..changing.len()]
            .iter()
            .for_each(|name| _ = statement.push(&format!(", {name} = excluded.{name}")));
        self.driver().execute(&statement)
    }
}
