//! Brings the store's tables up to date with the project's declarations.

use indexmap::IndexSet;
use rowlift_model::{Declaration, Result};
use rowlift_project::Flow;

use crate::runner::Runner;

impl Runner {
    /// The store's tables that a flow writes or refers to, and the declarations of those that the project has.
    fn tables_of(&self, flow: &Flow) -> (Vec<String>, Vec<&Declaration>) {
        let mut names: IndexSet<String> =
            flow.maps.iter().filter(|map| map.connection.is_none()).map(|map| map.table.clone()).collect();
        let mut declarations = Vec::new();
        let mut next = 0;
        while let Some(name) = names.get_index(next) {
            let declaration = self.project.declaration(name);
            let columns = declaration.iter().flat_map(|table| &table.columns);
            names.extend(columns.filter_map(|column| Some(column.reference.as_ref()?.table.clone())));
            declarations.extend(declaration);
            next += 1;
        }
        (Vec::from_iter(names), declarations)
    }

    /// Within a transaction: locks a flow's tables, and makes them or adds what they lack.
    pub(crate) fn declare_tables(&self, flow: &Flow) -> Result<()> {
        let (names, declarations) = self.tables_of(flow);
        self.store.lock(&names)?;
        declarations.into_iter().try_for_each(|declaration| self.store.declare(declaration))
    }

    /// Whether a table that exists is declared with a column that it lacks, or has in another form.
    pub(crate) fn alters_tables(&self, flow: &Flow) -> Result<bool> {
        let known = self.store.declarations()?;
        let is_altered = |wanted: &Declaration| {
            let mut stored = known.iter().filter(|known| known.name == wanted.name);
            stored.any(|stored| wanted.columns.iter().any(|column| !stored.columns.contains(column)))
        };
        Ok(self.tables_of(flow).1.into_iter().any(is_altered))
    }
}
