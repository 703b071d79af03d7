//! Creates Rowlift's tables and keeps them in step with their declarations. Nothing is dropped or narrowed.

use rowlift_model::names::grouped;
use rowlift_model::{
    Choice, Column, Declaration, Error, Kind, Result, SYS_CHOICE, SYS_CREATED_ON, SYS_ID, SYS_MOD_COUNT,
    SYS_UPDATED_ON, Table,
};

use crate::database::Database;
use crate::dialect::Dialect;
use crate::find::{KeyIndex, index_name};
use crate::statement::{Statement, column_list};
use crate::store::system_tables;

impl Database {
    /// The declarations of the tables that Rowlift has made for users, and that still exist.
    pub fn declarations(&self) -> Result<Vec<Declaration>> {
        if !self.is_store {
            return Ok(Vec::new());
        }
        let rows = self.rows(
            &Statement::new(self.dialect, "SELECT declaration FROM rowlift_table ORDER BY name"),
            &[Kind::Text],
        )?;
        let read = |row| {
            serde_json::from_str(rows.get(row, 0).as_str())
                .map_err(|error| Error::system(format!("`rowlift_table` is damaged: {error}")))
        };
        let mut declarations: Vec<Declaration> = (0..rows.len()).map(read).collect::<Result<_>>()?;
        let tables = self.table_names()?;
        declarations.retain(|declaration| tables.contains(&declaration.name));
        Ok(declarations)
    }

    /// The declaration of one of Rowlift's tables, its system tables included.
    pub fn declaration(&self, name: &str) -> Result<Option<Declaration>> {
        let mut known =
            self.declarations()?.into_iter().chain(system_tables().into_iter().filter(|_| self.is_store));
        Ok(known.find(|declaration| declaration.name.eq_ignore_ascii_case(name)))
    }

    /// None if there is no such table.
    pub fn table(&self, name: &str) -> Result<Option<Table>> {
        let declaration = self.declaration(name)?;
        let stored = self.stored(declaration.as_ref().map_or(name, |declaration| &declaration.name))?;
        let (Some(declaration), Some(stored)) = (declaration, &stored) else { return Ok(stored) };
        let mut table =
            Table { records: stored.records, refuses_nothing: stored.refuses_nothing, ..declaration.table() };
        table.columns.retain(|column| stored.position(&column.name).is_some());
        for column in &stored.columns {
            match table.position(&column.name) {
                // A declaration may change a name's case, which PostgreSQL minds.
                Some(at) => {
                    (table.columns[at].name, table.columns[at].native) =
                        (column.name.clone(), column.native.clone())
                }
                // Somebody added it by hand; undo must still see what it holds.
                None => table.columns.push(Column {
                    undeclared: true,
                    required: false,
                    has_default: false,
                    ..column.clone()
                }),
            }
        }
        if table.columns.iter().any(|column| column.kind == Kind::Choice) {
            self.add_created_choices(&mut table)?;
        }
        Ok(Some(table))
    }

    fn add_created_choices(&self, table: &mut Table) -> Result<()> {
        let select = "SELECT element, value, label FROM sys_choice WHERE name = ? ORDER BY sys_id";
        let rows = self
            .rows(&Statement::with(self.dialect, select, &[table.name.as_str().into()]), &[Kind::Text; 3])?;
        for column in table.columns.iter_mut().filter(|column| column.kind == Kind::Choice) {
            let declared: Vec<String> =
                column.choices.iter().map(|choice| choice.value.to_lowercase()).collect();
            let created = (0..rows.len()).map(|row| [0, 1, 2].map(|at| rows.get(row, at).as_str()));
            let created = created.filter(|[element, value, _]| {
                *element == column.name && !declared.contains(&value.to_lowercase())
            });
            column.choices.extend(
                created
                    .map(|[_, value, label]| Choice { value: value.into(), label: label.into() })
                    .collect::<Vec<_>>(),
            );
        }
        Ok(())
    }

    /// Makes the table, or adds what it lacks. The caller holds its lock.
    pub fn declare(&self, wanted: &Declaration) -> Result<()> {
        self.check_fits(wanted, wanted.table().columns.len())?;
        let known = self.declaration(&wanted.name)?;
        let stored = self.stored(&wanted.name)?;
        let mut merged = wanted.clone();
        match (&known, stored) {
            (_, None) => self.create_own(wanted)?,
            (None, Some(_)) => {
                return Err(Error::usage(format!(
                    "the store has a table `{}` that Rowlift did not make",
                    wanted.name
                ))
                .help("take it out of `tables:` to import into it as it is, or declare another name"));
            }
            (Some(known), Some(stored)) => {
                for column in &wanted.columns {
                    self.fit_column(known, &stored, column)?;
                }
                let is_dropped = |column: &&Column| {
                    !wanted.columns.iter().any(|kept| kept.name.eq_ignore_ascii_case(&column.name))
                };
                let dropped = known.columns.iter().filter(is_dropped);
                merged.columns.extend(dropped.map(|column| Column {
                    undeclared: true,
                    required: false,
                    default: None,
                    auto_number: None,
                    ..column.clone()
                }));
            }
        }
        if known.as_ref() == Some(&merged) {
            return Ok(());
        }
        self.keep_unique(&merged)?;
        for column in merged.columns.iter().filter(|column| column.auto_number.is_some()) {
            // Each new number is first looked for among those that records have.
            self.index(&merged.table(), std::slice::from_ref(&column.name))?;
        }
        let json = serde_json::to_string(&merged).map_err(|error| Error::system(error.to_string()))?;
        self.execute("DELETE FROM rowlift_table WHERE name = ?", &[merged.name.as_str().into()])?;
        self.execute(
            "INSERT INTO rowlift_table (name, declaration) VALUES (?, ?)",
            &[merged.name.as_str().into(), json.as_str().into()],
        )
    }

    /// `width` counts the columns that Rowlift adds too.
    fn check_fits(&self, declaration: &Declaration, width: usize) -> Result<()> {
        let (name, most) = (&declaration.name, self.dialect.most_columns());
        if width > most {
            let [width, most] = [width, most].map(|count| grouped(count as u64));
            return Err(Error::usage(format!(
                "`{name}` would have {width} columns, and {} allows {most}",
                self.address
            ))
            .help("declare a narrower table in the project file, and map only the columns that it needs"));
        }
        let mut names = declaration.columns.iter().map(|column| &column.name).chain([&declaration.name]);
        names.find(|name| self.dialect.cuts(name)).map_or(Ok(()), |name| {
            Err(Error::usage(format!("the name `{name}` is too long for {}", self.address))
                .help("use one of at most 63 bytes"))
        })
    }

    pub(crate) fn create_own(&self, declaration: &Declaration) -> Result<()> {
        let (dialect, (new_id, now)) = (self.dialect, self.dialect.system_defaults());
        let define = |column: &Column| {
            let more = match column.name.as_str() {
                SYS_ID => format!(" NOT NULL DEFAULT {new_id} PRIMARY KEY"),
                SYS_CREATED_ON | SYS_UPDATED_ON => format!(" DEFAULT {now}"),
                SYS_MOD_COUNT => " DEFAULT 0".into(),
                _ => String::new(),
            };
            format!("{} {}{more}", dialect.quote(&column.name), dialect.column_type(column.kind))
        };
        let columns: Vec<String> = declaration.table().columns.iter().map(define).collect();
        self.run(format!(
            "CREATE TABLE {} ({}){}",
            dialect.table(&declaration.name),
            columns.join(", "),
            dialect.table_options()
        ))?;
        if declaration.name != SYS_CHOICE && !declaration.name.starts_with("sys_") {
            // Choices that were created for an earlier table of this name went with it.
            self.execute("DELETE FROM sys_choice WHERE name = ?", &[declaration.name.as_str().into()])?;
        }
        Ok(())
    }

    fn fit_column(&self, known: &Declaration, stored: &Table, column: &Column) -> Result<()> {
        let (table, name) = (self.dialect.table(&known.name), self.dialect.quote(&column.name));
        if stored.position(&column.name).is_none() {
            return self.run(format!(
                "ALTER TABLE {table} ADD COLUMN {name} {}",
                self.dialect.column_type(column.kind)
            ));
        }
        let old = known.columns.iter().find(|old| old.name.eq_ignore_ascii_case(&column.name));
        let Some(old) = old.filter(|old| (old.kind, &old.reference) != (column.kind, &column.reference))
        else {
            return Ok(());
        };
        let is_wider = matches!(
            (old.kind, column.kind),
            (Kind::Integer, Kind::Decimal)
                | (Kind::Text, Kind::Choice)
                | (
                    Kind::Choice
                        | Kind::Integer
                        | Kind::Decimal
                        | Kind::Boolean
                        | Kind::Date
                        | Kind::DateTime,
                    Kind::Text
                )
        );
        let filled =
            Statement::new(self.dialect, format!("SELECT 1 FROM {table} WHERE {name} IS NOT NULL LIMIT 1"));
        if !is_wider && !self.rows(&filled, &[Kind::Integer])?.is_empty() {
            let describe = |it: &Column| {
                it.reference
                    .as_ref()
                    .map_or(it.kind.to_string(), |to| format!("{} to `{}`", it.kind, to.table))
            };
            return Err(Error::usage(format!(
                "`{}.{}` holds values as {}, and cannot become {}",
                known.name,
                column.name,
                describe(old),
                describe(column)
            ))
            .help("declare it as it is, or add a column with another name"));
        }
        // Rowlift's indexes depend on the type; the next transform makes those that it needs again.
        let indexes = self.indexes(&known.name)?;
        for index in indexes.iter().filter(|index| index.name.starts_with("rowlift_")) {
            self.run(format!("DROP INDEX {}", self.dialect.quote(&index.name)))?;
        }
        self.dialect
            .widen(&table, &name, old.kind, column.kind)
            .into_iter()
            .try_for_each(|statement| self.run(statement))
    }

    /// The engine enforces `unique` on imports; these indexes do so on other clients.
    fn keep_unique(&self, declaration: &Declaration) -> Result<()> {
        let (dialect, indexes) = (self.dialect, self.indexes(&declaration.name)?);
        for column in &declaration.columns {
            let name = index_name(&declaration.name, std::slice::from_ref(&column.name), "unique");
            let quoted = dialect.quote(&column.name);
            let term = if matches!(column.kind, Kind::Text | Kind::Choice) {
                dialect.caseless(&quoted)
            } else {
                quoted.clone()
            };
            let filled =
                if column.kind == Kind::Text { format!(" WHERE {quoted} <> ''") } else { String::new() };
            match (column.unique, indexes.iter().any(|index| index.name == name)) {
                (false, true) => self.run(format!("DROP INDEX {}", dialect.quote(&name)))?,
                (true, false) => {
                    let create = format!(
                        "CREATE UNIQUE INDEX {} ON {} ({term}){filled}",
                        dialect.quote(&name),
                        dialect.table(&declaration.name)
                    );
                    self.run(create).map_err(|error| match error.kind {
                        rowlift_model::ErrorKind::Refused => Error::stopped(format!(
                            "`{}.{}` cannot be unique: some records share a value",
                            declaration.name, column.name
                        ))
                        .help("make them distinct first"),
                        _ => error,
                    })?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes the indexes by which a small set finds its records. A new table is best indexed once it is full.
    pub fn index(&self, table: &Table, columns: &[String]) -> Result<()> {
        self.make_indexes(table, columns, true)
    }

    /// Makes only the partial index, which a server keeps up for less than it costs to build afterwards.
    pub fn index_ahead(&self, table: &Table, columns: &[String]) -> Result<()> {
        if self.dialect == Dialect::Sqlite { Ok(()) } else { self.make_indexes(table, columns, false) }
    }

    fn make_indexes(&self, table: &Table, columns: &[String], is_filled: bool) -> Result<()> {
        let columns = columns.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        let Some(index) = KeyIndex::new(self.dialect, table, &columns) else { return Ok(()) };
        let existing = self.indexes(&table.name)?;
        let lacking = index.statements(self.dialect, table).into_iter().filter(|(name, _)| {
            (is_filled || *name == index.odd_name) && !existing.iter().any(|index| index.name == *name)
        });
        lacking.into_iter().try_for_each(|(_, statement)| self.run(statement))?;
        if is_filled && table.own { index.list_rare(self, table) } else { Ok(()) }
    }

    /// Makes a table in a user's database, with no system columns. Its primary key is `key`, or else a number.
    pub fn create_plain(&self, declaration: &Declaration, key: &[String]) -> Result<()> {
        self.check_fits(declaration, declaration.columns.len() + usize::from(key.is_empty()))?;
        let dialect = self.dialect;
        let table = Table { columns: declaration.columns.clone(), ..Table::default() };
        let key = key.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        let define = |(at, column): (usize, &Column)| {
            format!(
                "{} {}",
                dialect.quote(&column.name),
                dialect.plain_column_type(column, key.contains(&at))
            )
        };
        let mut parts: Vec<String> = table.columns.iter().enumerate().map(define).collect();
        match key[..] {
            [] => parts.insert(0, format!("rowlift_id {}", dialect.serial_key())),
            _ => parts.push(format!("PRIMARY KEY ({})", column_list(dialect, &table, &key))),
        }
        self.run(format!(
            "CREATE TABLE {} ({}){}",
            dialect.table(&declaration.name),
            parts.join(", "),
            dialect.table_options()
        ))
    }
}
