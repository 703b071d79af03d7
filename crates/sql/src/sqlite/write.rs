//! Inserts, updates and deletes.

use std::ops::Range;

use indexmap::IndexMap;
use rowlift_model::{Batch, Cell, Change, Column, Error, ErrorKind, Kind, Result, Write, compare};
use rusqlite::CachedStatement;

use super::catalog::keeps_text;
use super::{Sqlite, values};
use crate::dialect::Dialect;
use crate::statement::{Param, column_list};

const DIALECT: Dialect = Dialect::Sqlite;
const MANY: usize = 32;

pub fn write(sqlite: &Sqlite, change: &Change<'_>, records: Range<usize>) -> Result<Batch> {
    let columns: Vec<&Column> = change.columns.iter().map(|&column| &change.table.columns[column]).collect();
    let writer = Writer { sqlite, change, columns };
    if change.table.own && change.write == Write::Insert {
        // If an index calls a function, a statement of several records first saves a copy of each page that it changes.
        let most = if records.len() < MANY || sqlite.has_added_index(&change.table.name)? { 1 } else { MANY };
        writer.insert_many(records, most).map_err(|error| sqlite.error(error))?;
        return Ok(Batch::default());
    }
    writer.one_by_one(records)
}

struct Writer<'a> {
    sqlite: &'a Sqlite,
    change: &'a Change<'a>,
    columns: Vec<&'a Column>,
}

impl<'a> Writer<'a> {
    /// Up to `most` records a statement, which keeps SQLite's cursors at the end of the table and its primary key.
    fn insert_many(&self, mut records: Range<usize>, most: usize) -> rusqlite::Result<()> {
        let Change { table, constants, .. } = *self.change;
        let width = self.columns.len();
        let all: Vec<usize> =
            constants.iter().map(|(column, _)| *column).chain(self.change.columns.iter().copied()).collect();
        for size in [(512 / width).clamp(1, most), 1] {
            if records.len() < size {
                continue;
            }
            let tuple = |record: usize| {
                let numbers =
                    (0..constants.len()).chain((0..width).map(|at| constants.len() + record * width + at));
                format!(
                    "({})",
                    numbers.map(|number| format!("?{}", number + 1)).collect::<Vec<_>>().join(", ")
                )
            };
            let tuples: Vec<String> = (0..size).map(tuple).collect();
            // The caller's savepoint takes back a partial write, so the statement needs no journal of its own.
            let text = format!(
                "INSERT OR FAIL INTO {} ({}) VALUES {}",
                DIALECT.table(&table.name),
                column_list(DIALECT, table, &all),
                tuples.join(", ")
            );
            let mut statement = self.sqlite.connection.prepare_cached(&text)?;
            for (&(column, value), number) in constants.iter().zip(1..) {
                values::bind(
                    &mut statement,
                    number,
                    Param::Value(table.columns[column].kind, Cell::Text(value)),
                )?;
            }
            while records.len() >= size {
                let mut number = constants.len();
                for record in records.by_ref().take(size) {
                    for (cell, column) in self.change.records.row(record).zip(&self.columns) {
                        number += 1;
                        values::bind(&mut statement, number, Param::Value(column.kind, cell))?;
                    }
                }
                statement.raw_execute()?;
            }
        }
        Ok(())
    }

    /// The first record that draws a number, the key's place, and a number past those that later records bring.
    /// SQLite counts on from there. The whole change counts, since a refusal has it written in parts.
    fn leap(&self, mut records: Range<usize>) -> Result<Option<(usize, usize, i64)>> {
        let Change { table, write, columns, records: all, .. } = *self.change;
        let is_key =
            |&column: &usize| table.identity == [column] && table.columns[column].native == "INTEGER";
        let Some(at) = columns.iter().position(is_key).filter(|_| write == Write::Insert) else {
            return Ok(None);
        };
        let Some(first) = records.find(|&record| all.get(record, at).text().is_none()) else {
            return Ok(None);
        };
        let brought = (first..all.len()).filter_map(|record| all.get(record, at).text()?.parse::<i64>().ok());
        let Some(top) = brought.max() else { return Ok(None) };
        let is_ahead =
            self.sqlite.last_number(&table.name, &self.columns[at].name)?.is_some_and(|last| top > last);
        Ok(top.checked_add(1).filter(|_| is_ahead).map(|number| (first, at, number)))
    }

    /// A statement for each record, in their order, prepared once for each set of columns that records name.
    fn one_by_one(&self, records: Range<usize>) -> Result<Batch> {
        let Change { table, write, .. } = *self.change;
        let failed = |error| self.sqlite.error(error);
        let verb = if self.sqlite.resolves_conflicts(&table.name)? { "OR ABORT " } else { "" };
        let id_kinds: Vec<Kind> = table.identity.iter().map(|&column| table.columns[column].kind).collect();
        let numeric: Vec<bool> = self
            .columns
            .iter()
            .map(|column| {
                matches!(column.kind, Kind::Decimal | Kind::Other | Kind::Json) && !keeps_text(&column.native)
            })
            .collect();
        let mut borrows: Vec<bool> =
            self.columns.iter().map(|column| self.sqlite.borrows_integers(column)).collect::<Result<_>>()?;
        // An identity must be looked for as it was read.
        borrows
            .iter_mut()
            .take(if write == Write::Insert { 0 } else { id_kinds.len() })
            .for_each(|it| *it = false);
        let identity = column_list(DIALECT, table, &table.identity);
        // RETURNING would have SQLite save a copy of each page that each insert changes.
        let (returning, mut read_back) = match write {
            Write::Insert if self.sqlite.keeps_rowids(&table.name)? => {
                let name = DIALECT.table(&table.name);
                let select = format!("SELECT {identity} FROM {name} WHERE _rowid_ = last_insert_rowid()");
                (String::new(), Some(self.sqlite.connection.prepare_cached(&select).map_err(failed)?))
            }
            Write::Insert => (format!(" RETURNING {identity}"), None),
            _ => (String::new(), None),
        };
        let (mut statements, mut current) = (IndexMap::<Vec<bool>, CachedStatement<'a>>::new(), 0);
        let (mut identities, mut named) = (Batch::new(id_kinds.len()), Vec::new());
        let leap = self.leap(records.clone())?;
        for record in records {
            let leap = leap.filter(|&(first, ..)| first == record);
            let cells = self.change.records.row(record);
            named.clear();
            named.extend(
                cells.clone().zip(&self.columns).map(|(cell, column)| {
                    !cell.is_absent() || (write == Write::Insert && !column.has_default)
                }),
            );
            leap.into_iter().for_each(|(_, at, _)| named[at] = true);
            if statements.get_index(current).is_none_or(|(last, _)| *last != named) {
                current = statements.get_index_of(&named).unwrap_or(statements.len());
            }
            if current == statements.len() {
                let text = self.text(&named, verb) + &returning;
                statements
                    .insert(named.clone(), self.sqlite.connection.prepare_cached(&text).map_err(failed)?);
            }
            let statement = &mut statements[current];
            for (at, cell) in cells.enumerate().filter(|(at, _)| named[*at]) {
                let cell = match cell {
                    _ if numeric[at] => as_stored(self.columns[at], cell)?,
                    Cell::Text(text)
                        if borrows[at] && text.parse::<i64>().is_ok_and(|id| id.to_string() == text) =>
                    {
                        Cell::Number(text)
                    }
                    _ => cell,
                };
                values::bind(statement, at + 1, Param::Value(self.columns[at].kind, cell)).map_err(failed)?;
            }
            if let Some((_, at, number)) = leap {
                values::bind(statement, at + 1, Param::Integer(number)).map_err(failed)?;
            }
            for statement in [statement].into_iter().chain(&mut read_back) {
                let mut rows = statement.raw_query();
                while let Some(row) = rows.next().map_err(failed)? {
                    values::push_row(&mut identities, row, &id_kinds, true).map_err(failed)?;
                }
            }
            // A record to delete may have gone already, by a cascade from one before it.
            if self.sqlite.connection.changes() == 0 && write != Write::Delete {
                return Err(Error::new(ErrorKind::Refused, "a trigger skipped the write"));
            }
        }
        Ok(identities)
    }

    /// Each cell's parameter has the cell's number.
    fn text(&self, named: &[bool], verb: &str) -> String {
        let table = self.change.table;
        let name = DIALECT.table(&table.name);
        let id_width = if self.change.write == Write::Insert { 0 } else { table.identity.len() };
        let pairs = |range: Range<usize>| {
            range
                .filter(|&at| named[at])
                .map(|at| (DIALECT.quote(&self.columns[at].name), format!("?{}", at + 1)))
        };
        let equal = |range, glue| {
            pairs(range).map(|(column, param)| format!("{column} = {param}")).collect::<Vec<_>>().join(glue)
        };
        match self.change.write {
            Write::Delete => format!("DELETE FROM {name} WHERE {}", equal(0..id_width, " AND ")),
            Write::Update => format!(
                "UPDATE {verb}{name} SET {} WHERE {}",
                equal(id_width..named.len(), ", "),
                equal(0..id_width, " AND ")
            ),
            Write::Insert => {
                let (columns, params): (Vec<String>, Vec<String>) = pairs(0..named.len()).unzip();
                let values = if columns.is_empty() {
                    "DEFAULT VALUES".into()
                } else {
                    format!("({}) VALUES ({})", columns.join(", "), params.join(", "))
                };
                format!("INSERT {verb}INTO {name} {values}")
            }
        }
    }
}

/// A column that is not declared as text turns whatever looks like a number into one, without a word.
fn as_stored<'a>(column: &Column, cell: Cell<'a>) -> Result<Cell<'a>> {
    let Some((text, float)) = cell
        .text()
        .and_then(|text| Some((text, text.trim().parse::<f64>().ok().filter(|float| float.is_finite())?)))
    else {
        return Ok(cell);
    };
    let meant = compare::value(column.kind, text);
    if meant.parse::<i64>().map_or(float.to_string(), |integer| integer.to_string()) == meant {
        return Ok(Cell::Number(text));
    }
    let fault = match text.chars().filter(char::is_ascii_digit).count() {
        ..=15 => {
            "keeps a number but not its spelling; write it in its shortest form, or declare the column TEXT"
        }
        _ => "holds numbers of about 15 digits; declare it TEXT",
    };
    let reason =
        format!("SQLite would alter this value in `{}`, whose type {} {fault}", column.name, column.native);
    Err(Error::new(ErrorKind::Refused, reason).help(text))
}
