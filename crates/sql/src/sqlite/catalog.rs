//! Reads a table's columns, keys and indexes.

use rowlift_model::{Batch, Column, Kind, Reference, Referrer, Result, Table};

use super::Sqlite;
use crate::dialect::{Dialect, not_a_table};
use crate::driver::{Catalog, Index};
use crate::statement::Statement;

/// Whether a column of this declared type stores text as it is, by SQLite's rules of affinity.
pub fn keeps_text(declared: &str) -> bool {
    let has = |part| declared.contains(part);
    !has("INT")
        && (has("CHAR")
            || has("CLOB")
            || has("TEXT")
            || has("BLOB")
            || declared.is_empty()
            || declared == "ANY")
}

/// What a declared type says that a column is for.
fn column(name: &str, declared: &str) -> Column {
    const KINDS: [(&str, Kind); 18] = [
        ("BOOL", Kind::Boolean),
        ("DATETIME", Kind::DateTime),
        ("TIMESTAMP", Kind::DateTime),
        ("DATE", Kind::Date),
        ("TIME", Kind::Time),
        ("DECIMAL", Kind::Decimal),
        ("NUMERIC", Kind::Decimal),
        ("MONEY", Kind::Decimal),
        ("POINT", Kind::Other),
        ("INTERVAL", Kind::Other),
        ("INT", Kind::Integer),
        ("JSON", Kind::Json),
        ("CHAR", Kind::Text),
        ("CLOB", Kind::Text),
        ("TEXT", Kind::Text),
        ("BLOB", Kind::Binary),
        ("UUID", Kind::Uuid),
        ("REAL", Kind::Float),
    ];
    let native = declared.to_ascii_uppercase();
    let floats = [("FLOA", Kind::Float), ("DOUB", Kind::Float)];
    let kind = KINDS
        .iter()
        .chain(&floats)
        .find(|(part, _)| native.contains(part))
        .map_or(Kind::Other, |(_, kind)| *kind);
    let sizes: Vec<u32> =
        native.split(['(', ',', ')']).skip(1).filter_map(|size| size.trim().parse().ok()).collect();
    let mut column = Column { native, ..Column::new(name, kind) };
    match (kind, &sizes[..]) {
        (Kind::Text, &[length]) => column.max_length = Some(length as usize),
        (Kind::Decimal, &[precision, scale]) => {
            (column.precision, column.scale) = (Some(precision), Some(scale))
        }
        _ => {}
    }
    column
}

impl Sqlite {
    fn ask(&self, text: &'static str, name: &str, width: usize) -> Result<Vec<Vec<String>>> {
        let mut all = Vec::new();
        self.read(
            &Statement::with(Dialect::Sqlite, text, &[name.into()]),
            &vec![Kind::Text; width],
            &mut |rows: Batch| {
                all.extend(
                    (0..rows.len()).map(|row| rows.row(row).map(|cell| cell.as_str().to_owned()).collect()),
                );
                Ok(())
            },
        )?;
        Ok(all)
    }

    /// Whether a constraint says ON CONFLICT, by which the table would drop or replace records in silence.
    pub(super) fn resolves_conflicts(&self, table: &str) -> Result<bool> {
        Ok(!self
            .ask("SELECT 1 FROM sqlite_schema WHERE name = ? AND sql LIKE '%ON%CONFLICT%'", table, 1)?
            .is_empty())
    }

    /// Whether a record that has just been inserted is sure to be there, under `last_insert_rowid()`.
    pub(super) fn keeps_rowids(&self, table: &str) -> Result<bool> {
        let select = "SELECT 1 FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND (type = 'trigger' OR sql LIKE '%ROWID%')";
        Ok(self.ask(select, table, 1)?.is_empty())
    }

    pub(super) fn has_added_index(&self, table: &str) -> Result<bool> {
        let select = "SELECT 1 FROM sqlite_schema WHERE type = 'index' AND tbl_name = ? COLLATE NOCASE AND sql NOTNULL";
        Ok(!self.ask(select, table, 1)?.is_empty())
    }

    fn has_update_trigger(&self, table: &str) -> Result<bool> {
        let select =
            "SELECT upper(sql) FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE";
        // Only its text tells a trigger's event, which comes before any statement of its body.
        Ok(self.ask(select, table, 1)?.concat().iter().any(|text| {
            text.split_whitespace().find(|word| matches!(*word, "INSERT" | "UPDATE" | "DELETE"))
                == Some("UPDATE")
        }))
    }

    /// Whether this is a foreign key with no type, whose parent column would make an integer of `1`.
    pub(super) fn borrows_integers(&self, column: &Column) -> Result<bool> {
        let is_untyped = matches!(column.native.as_str(), "" | "ANY");
        let Some(parent) = column.reference.as_ref().filter(|_| is_untyped) else { return Ok(false) };
        let columns = self.ask("SELECT name, upper(type) FROM pragma_table_xinfo(?)", &parent.table, 2)?;
        Ok(columns.iter().any(|row| row[0].eq_ignore_ascii_case(&parent.column) && !keeps_text(&row[1])))
    }

    /// The number after which the table gives its next one; none if its primary key is not the rowid.
    pub(super) fn last_number(&self, table: &str, key: &str) -> Result<Option<i64>> {
        if !self.ask("SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'", table, 1)?.is_empty() {
            return Ok(None);
        }
        let (table_name, key) = (Dialect::Sqlite.table(table), Dialect::Sqlite.quote(key));
        let select = format!("SELECT coalesce(max({key}), 0) FROM {table_name}");
        let held: i64 =
            self.connection.query_row(&select, [], |row| row.get(0)).map_err(|error| self.error(error))?;
        if self.ask("SELECT 1 FROM sqlite_schema WHERE name = ?", "sqlite_sequence", 1)?.is_empty() {
            return Ok(Some(held));
        }
        // AUTOINCREMENT never gives a deleted record's number again.
        let used = self.ask("SELECT seq FROM sqlite_sequence WHERE name = ?", table, 1)?.concat();
        Ok(used.iter().filter_map(|number| number.parse().ok()).chain([held]).max())
    }

    /// A table's foreign keys, each as the table that it points at and its pairs of columns.
    fn foreign_keys(&self, table: &str) -> Result<Vec<Referrer>> {
        let rows = self.ask(
            "SELECT k.id, coalesce((SELECT name FROM sqlite_schema WHERE type = 'table' AND name = k.\"table\" COLLATE NOCASE), k.\"table\"), k.\"from\", \
             coalesce(k.\"to\", (SELECT name FROM pragma_table_info(k.\"table\") WHERE pk = k.seq + 1)) \
             FROM pragma_foreign_key_list(?) k ORDER BY k.id, k.seq",
            table,
            4,
        )?;
        let key = |parts: &[Vec<String>]| Referrer {
            table: parts[0][1].clone(),
            columns: parts.iter().map(|part| (part[2].clone(), part[3].clone())).collect(),
        };
        Ok(rows.chunk_by(|a, b| a[0] == b[0]).map(key).collect())
    }

    fn estimate(&self, table: &str, has_rowid: bool) -> Result<u64> {
        // The span of rowids takes two steps. It overstates a table with sparse ids, which costs only time.
        let name = Dialect::Sqlite.table(table);
        let text = match has_rowid {
            true => {
                format!("SELECT (SELECT max(_rowid_) FROM {name}) - (SELECT min(_rowid_) FROM {name}) + 1.0")
            }
            false => format!("SELECT count(*) + 0.0 FROM {name}"),
        };
        let records: Option<f64> =
            self.connection.query_row(&text, [], |row| row.get(0)).map_err(|error| self.error(error))?;
        Ok(records.unwrap_or(0.0) as u64)
    }
}

impl Catalog for Sqlite {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self
            .ask(
                "SELECT name FROM sqlite_schema WHERE type = ? AND name NOT LIKE 'sqlite!_%' ESCAPE '!'",
                "table",
                1,
            )?
            .concat())
    }

    fn describe(&mut self, name: &str) -> Result<Option<Table>> {
        let listed = self.ask(
            "SELECT name, wr, type FROM pragma_table_list WHERE schema = 'main' AND name = ? COLLATE NOCASE",
            name,
            3,
        )?;
        let Some([name, without_rowid, sort]) = listed.first().map(Vec::as_slice) else { return Ok(None) };
        match sort.as_str() {
            "table" => {}
            "view" => return Err(not_a_table(name, "a view")),
            "virtual" => return Err(not_a_table(name, "a virtual table")),
            _ => return Err(not_a_table(name, "part of a virtual table")),
        }
        let has_rowid = without_rowid == "0";
        let mut table =
            Table { name: name.clone(), records: self.estimate(name, has_rowid)?, ..Table::default() };
        let (mut key, has_update_trigger) = (Vec::new(), self.has_update_trigger(name)?);
        for row in self.ask(
            "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo(?)",
            name,
            6,
        )? {
            let default = row[3].to_ascii_uppercase();
            key.extend(
                row[4]
                    .parse::<u32>()
                    .ok()
                    .filter(|&place| place > 0)
                    .map(|place| (place, table.columns.len())),
            );
            table.columns.push(Column {
                required: (row[2] == "1" || row[4] != "0") && row[5] == "0",
                has_default: !default.is_empty(),
                // A default alone acts only on an insert, so a later change is somebody's edit.
                stamped: has_update_trigger
                    && ["CURRENT_", "'NOW'", "UNIXEPOCH"].iter().any(|clock| default.contains(clock)),
                generated: row[5] != "0",
                ..column(&row[0], &row[1])
            });
        }
        key.sort_unstable();
        table.identity = key.into_iter().map(|(_, column)| column).collect();
        if let (&[only], true) = (&table.identity[..], has_rowid) {
            table.columns[only].has_default |= table.columns[only].native == "INTEGER";
        }
        // A key with no type may hold a number or its text, and could not be found again from text alone.
        if has_rowid
            && (table.identity.is_empty()
                || table.identity.iter().any(|&column| table.columns[column].kind == Kind::Other))
        {
            table.identity = vec![table.columns.len()];
            table.columns.push(Column { generated: true, has_default: true, ..column("_rowid_", "INTEGER") });
        }
        let unique = "SELECT c.name FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c WHERE i.\"unique\" AND i.origin <> 'pk' AND c.key";
        for name in self.ask(unique, name, 1)?.concat() {
            table.position(&name).into_iter().for_each(|column| table.columns[column].unique = true);
        }
        for key in self.foreign_keys(name)? {
            if let [(from, to)] = &key.columns[..]
                && let Some(column) = table.position(from)
            {
                table.columns[column].reference = Some(Reference { table: key.table, column: to.clone() });
            }
        }
        let guarded = "SELECT 1 FROM sqlite_schema WHERE tbl_name = ? AND (type = 'trigger' OR sql LIKE 'CREATE UNIQUE%' OR sql LIKE '%CHECK%(%' OR sql LIKE '%REFERENCES%')";
        table.refuses_nothing = table.position(rowlift_model::SYS_MOD_COUNT).is_some()
            && table.columns.iter().skip(1).all(|column| !column.required && !column.unique)
            && self.ask(guarded, name, 1)?.is_empty();
        Ok(Some(table))
    }

    fn foreign_keys_to(&mut self, table: &str) -> Result<Vec<Referrer>> {
        let mut referrers = Vec::new();
        for other in self.tables()? {
            let keys = self.foreign_keys(&other)?.into_iter().filter(|key| key.table == table);
            referrers.extend(keys.map(|key| Referrer { table: other.clone(), ..key }));
        }
        Ok(referrers)
    }

    fn indexes(&mut self, table: &str) -> Result<Vec<Index>> {
        let listed = "SELECT i.name, (SELECT name FROM pragma_index_info(i.name) WHERE seqno = 0 AND NOT i.partial) FROM pragma_index_list(?) i";
        let mut rows = self.ask(listed, table, 2)?;
        // An integer primary key is the table's own order, and is not listed.
        rows.extend(self.ask("SELECT '', name FROM pragma_table_info(?) WHERE pk = 1", table, 2)?);
        Ok(rows
            .into_iter()
            .map(|row| Index {
                name: row[0].clone(),
                leading: Some(row[1].clone()).filter(|name| !name.is_empty()),
            })
            .collect())
    }
}
