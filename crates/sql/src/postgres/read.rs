//! PostgreSQL as a source.

use std::time::Duration;

use rowlift_model::{Column, Kind, Result};

use super::binary::{self, Decoder};
use super::{DIALECT, Postgres, params};
use crate::address::Endpoint;
use crate::database::Opening;
use crate::dialect::Dialect;
use crate::source::{Outlet, Reader, nested, not_a_query};
use crate::statement::Statement;

impl Postgres {
    pub fn open_to_read(endpoint: &Endpoint, opening: &Opening, timeout: Option<Duration>) -> Result<Self> {
        let mut postgres = Self::open(endpoint, opening)?;
        postgres
            .connection
            .finish("BEGIN READ ONLY; SET LOCAL extra_float_digits = 3; SET LOCAL lock_timeout TO DEFAULT")?;
        postgres.connection.waiter.limit = timeout;
        Ok(postgres)
    }
}

impl Reader for Postgres {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn table(&mut self, name: &str) -> Result<String> {
        Ok(self.locate(name)?.map_or_else(|| DIALECT.table(name), |place| place.quoted()))
    }

    fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let prepared = self.connection.prepare(query)?;
        let columns =
            prepared.columns().iter().map(|column| Column::new(column.name(), binary::kind(column.type_())));
        Some(columns.collect::<Vec<_>>()).filter(|columns| !columns.is_empty()).ok_or_else(not_a_query)
    }

    fn read(&mut self, statement: &Statement<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        let columns = self.columns(&statement.text)?;
        outlet.start(columns.iter().map(|column| &column.name));
        let mut text = statement.text.clone();
        if columns.iter().any(|column| column.kind == Kind::Other) {
            // By place, since two columns may have one name.
            let aliases: Vec<String> = (0..columns.len()).map(|at| format!("c{at}")).collect();
            let selected = |(column, alias): (&Column, &String)| match column.kind {
                Kind::Other => Dialect::printed(alias),
                _ => alias.clone(),
            };
            let selected: Vec<String> = columns.iter().zip(&aliases).map(selected).collect();
            text = format!("SELECT {} FROM {} ({})", selected.join(", "), nested(&text), aliases.join(", "));
        }
        let (mut rows, mut decoder) =
            (self.connection.query(&text, params::of(statement))?, Decoder::default());
        decoder.marks_instants = true;
        outlet.drain(|outlet| {
            self.connection
                .fetch(&mut rows, |row| decoder.push_row(&mut outlet.cells, row).map(|()| outlet.is_full()))
        })
    }
}
