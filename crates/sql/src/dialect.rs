//! The few places where the databases' SQL differs.

use rowlift_model::{Column, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
}

impl Dialect {
    pub fn quote(self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// A table's name as a map gives it.
    pub fn table(self, name: &str) -> String {
        self.quote(name)
    }

    /// The placeholder of a statement's parameter, counted from 1.
    pub fn placeholder(self, _number: usize) -> String {
        "?".into()
    }

    /// The type of a column that Rowlift creates.
    pub fn column_type(self, kind: Kind) -> &'static str {
        match kind {
            Kind::Integer | Kind::Boolean | Kind::Duration => "INTEGER",
            Kind::Float => "REAL",
            Kind::Binary => "BLOB",
            _ => "TEXT",
        }
    }

    /// The same in a user's database, where only the declared type tells a later import what the column holds.
    pub fn plain_column_type(self, column: &Column, _is_key: bool) -> &'static str {
        match column.kind {
            Kind::Boolean => "BOOLEAN",
            Kind::Date => "DATE",
            Kind::DateTime => "DATETIME",
            // With TEXT in its name, SQLite keeps every digit.
            Kind::Decimal => "DECIMAL TEXT",
            kind => self.column_type(kind),
        }
    }

    /// A primary key that the database numbers, in the order of the inserts.
    pub fn serial_key(self) -> &'static str {
        "INTEGER PRIMARY KEY AUTOINCREMENT"
    }

    pub fn blob_type(self) -> &'static str {
        "BLOB"
    }

    /// The defaults that let other clients insert into Rowlift's tables: a `sys_id`, and the time.
    pub fn system_defaults(self) -> (&'static str, &'static str) {
        ("(lower(hex(randomblob(16))))", "CURRENT_TIMESTAMP")
    }

    /// A quoted text column as it is indexed and compared with a folded key; none if no index can do that.
    pub fn folded(self, column: &str) -> Option<String> {
        Some(format!("{column} COLLATE NOCASE"))
    }

    /// True of a quoted text column that [`Dialect::folded`] does not fold as the engine does: one that is not
    /// ASCII, or has a space or control character at either end.
    pub fn is_odd(self, column: &str) -> String {
        format!(
            "length({column}) <> length(CAST({column} AS BLOB)) OR {column} < '!' OR substr({column}, -1) < '!'"
        )
    }

    /// What follows a table's name to make a query use this partial index.
    pub fn use_index(self, index: &str) -> String {
        format!(" INDEXED BY {}", self.quote(index))
    }

    /// Whether the database's `=` finds every stored value of this kind that the engine would call equal.
    pub fn compares_exactly(self, kind: Kind, is_own_table: bool) -> bool {
        matches!(kind, Kind::Integer | Kind::Reference | Kind::Duration)
            || (is_own_table && matches!(kind, Kind::Date | Kind::Boolean))
    }

    /// The statements that give a quoted column a type that holds all of its values and more.
    pub fn widen(self, table: &str, column: &str, from: Kind, to: Kind) -> Vec<String> {
        let value = match from {
            Kind::Boolean => {
                format!("CASE {column} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {column} END")
            }
            _ => column.to_owned(),
        };
        if self.column_type(from) == self.column_type(to) {
            return Vec::new();
        }
        vec![
            format!("ALTER TABLE {table} ADD COLUMN rowlift_wider {}", self.column_type(to)),
            format!("UPDATE {table} SET rowlift_wider = {value}"),
            format!("ALTER TABLE {table} DROP COLUMN {column}"),
            format!("ALTER TABLE {table} RENAME COLUMN rowlift_wider TO {column}"),
        ]
    }
}
