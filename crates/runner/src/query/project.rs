//! `sys_data_source` and `sys_transform_map`, read off the project so that they are never out of date.

use rowlift_model::{Batch, Cell, SYS_ID, Table};

use super::rows::staging_table;
use crate::runner::{Runner, named_id};

pub fn map_id(flow: &str, map: &str) -> String {
    named_id("sys_transform_map", &format!("{flow}\0{map}"))
}

/// None for any other table, and where there is no project file to be true to.
pub fn records(runner: &Runner, table: &Table) -> Option<Batch> {
    let is_maps = table.name == "sys_transform_map";
    (runner.project.exists && (is_maps || table.name == "sys_data_source")).then_some(())?;
    let mut records = Batch::new(table.columns.len());
    let mut add = |values: &[(&str, &str)]| {
        let value = |name: &str| values.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
        records.extend(table.columns.iter().map(|column| Cell::from(value(&column.name))));
    };
    for (name, flow) in &runner.project.config.flows {
        let staging = staging_table(name);
        if is_maps {
            for (map, order) in flow.named_maps().iter().zip(1_usize..) {
                add(&[
                    (SYS_ID, &map_id(name, map.name())),
                    ("name", map.name()),
                    ("source_table", &staging),
                    ("target_table", &map.table),
                    ("order", &(order * 100).to_string()),
                    ("active", "true"),
                ]);
            }
        } else if let Some(source) = &flow.source {
            add(&[
                (SYS_ID, &named_id("sys_data_source", name)),
                ("name", name),
                ("type", source.kind()),
                ("import_set_table_name", &staging),
                ("location", &source.location()),
            ]);
        }
    }
    Some(records)
}
