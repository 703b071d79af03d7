//! Inserts, updates and deletes, a whole batch to a statement.

use std::cmp::Ordering;
use std::ops::Range;

use rowlift_model::{Batch, Cell, Change, Column, Error, Kind, Result, Write};

use super::catalog::{Attribute, Shape};
use super::params::{self, Bound};
use super::{DIALECT, Postgres, copy, exact};
use crate::dialect::shared_identity;
use crate::driver::skipped_by_trigger;
use crate::statement::{Param, Statement};

/// A column that draws on a sequence. All three names are quoted.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Numbered {
    table: String,
    column: String,
    sequence: String,
}

impl Postgres {
    /// Moves a sequence past the numbers that the column holds, and one that it is about to. No rollback
    /// takes that back, so it waits for the commit, or until a number is needed.
    pub(super) fn catch_up(&mut self, numbered: &Numbered, coming: Option<i64>) -> Result<()> {
        let Numbered { table, column, sequence } = numbered;
        let mut statement = Statement::new(
            DIALECT,
            format!("SELECT setval(seqrelid, least(top, seqmax)) FROM (SELECT greatest(max({column}), "),
        );
        statement.bind(coming.map_or(Param::Value(Kind::Integer, Cell::Empty), Param::Integer));
        statement
            .push(&format!("::bigint) AS top FROM {table}) held, pg_sequence WHERE CASE WHEN seqrelid = "));
        statement
            .bind(sequence.as_str().into())
            .push("::regclass AND seqincrement > 0 THEN top >= nextval(seqrelid) END");
        self.connection.rows(&statement, 1).map(drop)
    }
}

/// A column that the change writes.
struct Field<'a> {
    column: &'a Column,
    attribute: &'a Attribute,
    quoted: String,
    cells: Cells<'a>,
    /// How many of the records say nothing about it.
    absent: usize,
}

#[derive(Clone, Copy)]
enum Cells<'a> {
    /// A column of a batch, which starts at this record.
    Of(&'a Batch, usize, usize),
    Constant(&'a str),
}

impl<'a> Field<'a> {
    #[inline]
    fn cell(&self, record: usize) -> Cell<'a> {
        match self.cells {
            Cells::Of(batch, column, first) => batch.get(record - first, column),
            Cells::Constant(text) => Cell::Text(text),
        }
    }
}

struct Writer<'a> {
    change: &'a Change<'a>,
    shape: &'a Shape,
    table: String,
    records: Range<usize>,
    fields: Vec<Field<'a>>,
}

pub fn write(postgres: &mut Postgres, change: &Change<'_>, records: Range<usize>) -> Result<Batch> {
    let shape = postgres.shape(&change.table.name)?;
    let mut writer =
        Writer { change, shape: &shape, table: shape.place.quoted(), records, fields: Vec::new() };
    let varying =
        change.columns.iter().enumerate().map(|(at, &column)| (column, Cells::Of(change.records, at, 0)));
    for (column, cells) in
        varying.chain(change.constants.iter().map(|&(column, text)| (column, Cells::Constant(text))))
    {
        let field = writer.field(column, cells)?;
        if change.write != Write::Delete {
            let cells = writer.records.clone().map(|record| field.cell(record));
            exact::check(&mut postgres.connection, field.attribute, cells)?;
        }
        if field.absent < writer.records.len() {
            writer.fields.push(field);
        }
    }
    match change.write {
        Write::Insert => writer.insert(postgres),
        Write::Update => writer.update(postgres).map(|()| Batch::default()),
        Write::Delete => writer.delete(postgres).map(|()| Batch::default()),
    }
}

/// Arrays of text, which the statement lays side by side as the rows `v`.
#[derive(Default)]
struct Arrays(Vec<Bound<'static>>);

impl Arrays {
    fn add<'a>(&mut self, kind: Kind, cells: impl Iterator<Item = Cell<'a>>) -> String {
        self.0.push(params::array(kind, cells));
        format!("v.c{}", self.0.len())
    }

    /// A cast to a type with a length would cut the value; the assignment that follows this one refuses it.
    fn value(&mut self, field: &Field<'_>, records: &Range<usize>, if_absent: Option<&str>) -> String {
        let cells = || records.clone().map(|record| field.cell(record));
        let base = &field.attribute.base;
        // As text, money would be read by the server's locale.
        let through = if base == "money" { "::numeric" } else { "" };
        let value = format!("{}{through}::{base}", self.add(field.column.kind, cells()));
        let Some(otherwise) = if_absent.filter(|_| field.absent > 0) else { return value };
        let is_said = self.add(Kind::Text, cells().map(|cell| (!cell.is_absent()).then_some("").into()));
        format!("CASE WHEN {is_said} IS NULL THEN ({otherwise})::{base} ELSE {value} END")
    }

    fn rows(&self) -> String {
        let list = |item: fn(usize) -> String| (1..=self.0.len()).map(item).collect::<Vec<_>>().join(", ");
        format!(
            "unnest({}) v({})",
            list(|number| format!("${number}::text[]")),
            list(|number| format!("c{number}"))
        )
    }
}

impl<'a> Writer<'a> {
    fn field(&self, column: usize, cells: Cells<'a>) -> Result<Field<'a>> {
        let column = &self.change.table.columns[column];
        let attribute = self.shape.columns.iter().find(|attribute| attribute.name == column.name);
        let attribute = attribute
            .ok_or_else(|| Error::system(format!("{} has lost its column `{}`", self.table, column.name)))?;
        let field = Field { column, attribute, quoted: DIALECT.quote(&column.name), cells, absent: 0 };
        Ok(Field {
            absent: self.records.clone().filter(|&record| field.cell(record).is_absent()).count(),
            ..field
        })
    }

    fn names(&self) -> String {
        self.fields.iter().map(|field| field.quoted.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn expect_all(&self, written: u64) -> Result<()> {
        match written.cmp(&(self.records.len() as u64)) {
            Ordering::Less => Err(skipped_by_trigger()),
            Ordering::Equal => Ok(()),
            Ordering::Greater => Err(shared_identity(&self.change.table.name)),
        }
    }

    /// Keeps each sequence ahead of the numbers that records bring with them.
    fn mind_sequences(&self, postgres: &mut Postgres) -> Result<()> {
        let keys = if self.change.write == Write::Insert { 0 } else { self.change.table.identity.len() };
        for attribute in &self.shape.columns {
            let Some(sequence) = attribute.sequence.clone() else { continue };
            let numbered =
                Numbered { table: self.table.clone(), column: DIALECT.quote(&attribute.name), sequence };
            let field = self.fields.iter().skip(keys).find(|field| field.column.name == attribute.name);
            let coming = field.and_then(|field| {
                self.records.clone().filter_map(|record| field.cell(record).as_str().parse().ok()).max()
            });
            let draws = self.change.write == Write::Insert && field.is_none_or(|field| field.absent > 0);
            if draws && (postgres.overtaken.remove(&numbered) || coming.is_some()) {
                postgres.catch_up(&numbered, coming)?;
            } else if coming.is_some() {
                postgres.overtaken.insert(numbered);
            }
        }
        Ok(())
    }

    fn insert(self, postgres: &mut Postgres) -> Result<Batch> {
        self.mind_sequences(postgres)?;
        let table = self.change.table;
        let fits = |field: &Field<'_>| {
            field.attribute.wire.as_ref().is_some_and(copy::can_encode)
                && (field.absent == 0 || field.attribute.default.is_none())
        };
        // COPY returns nothing, so each record's identity must be known beforehand, and nothing may change it.
        if self.shape.is_guarded || self.fields.is_empty() || !self.fields.iter().all(fits) {
            return self.insert_returning(postgres, self.records.clone());
        }
        let is_given = |column: &Column| self.fields.iter().any(|field| field.column.name == column.name);
        let is_stored_as_given = |&column: &usize| {
            let column = &table.columns[column];
            let is_text = column.native == "text" || column.native.starts_with("character varying");
            is_given(column) && (is_text || matches!(column.kind, Kind::Integer | Kind::Uuid | Kind::Date))
        };
        if table.identity.iter().all(is_stored_as_given) {
            return self.copy(postgres);
        }
        let serial = self.field(table.identity[0], Cells::Constant(""))?;
        let sequence = serial.attribute.sequence.as_deref().filter(|_| serial.attribute.can_draw);
        let Some(sequence) = sequence.filter(|_| table.identity.len() == 1 && !is_given(serial.column))
        else {
            return self.insert_returning(postgres, self.records.clone());
        };
        let draw = "SELECT nextval(?::regclass) FROM generate_series(1, ?::int)";
        let params = [sequence.into(), (self.records.len() as i64).into()];
        let ids = postgres.connection.rows(&Statement::with(DIALECT, draw, &params), 1)?;
        let mut numbered: Writer<'_> = self;
        numbered.fields.push(Field { cells: Cells::Of(&ids, 0, numbered.records.start), ..serial });
        numbered.copy(postgres)
    }

    fn copy(&self, postgres: &mut Postgres) -> Result<Batch> {
        let table = self.change.table;
        let typed: Vec<_> =
            self.fields.iter().filter_map(|field| Some((field, field.attribute.wire.as_ref()?))).collect();
        // A constant is encoded once.
        let constants: Vec<Option<Vec<u8>>> = typed
            .iter()
            .map(|(field, of)| {
                let (Cells::Constant(text), mut bytes) = (field.cells, Vec::new()) else { return None };
                copy::push_cell(&mut bytes, of, Cell::Text(text)).map(|()| bytes)
            })
            .collect();
        let mut end = self.records.start;
        let pieces = copy::pieces(typed.len(), self.records.clone(), |out, record| {
            for ((field, of), constant) in typed.iter().zip(&constants) {
                match constant {
                    Some(bytes) => out.extend_from_slice(bytes),
                    None => copy::push_cell(out, of, field.cell(record))?,
                }
            }
            end = record + 1;
            Some(())
        });
        let text = format!("COPY {} ({}) FROM STDIN (FORMAT binary)", self.table, self.names());
        if postgres.connection.copy_in(&text, pieces)? != (end - self.records.start) as u64 {
            return Err(skipped_by_trigger());
        }
        let mut identities = Batch::new(table.identity.len());
        if !table.own {
            let named = |&column: &usize| {
                self.fields.iter().find(|field| field.column.name == table.columns[column].name)
            };
            let key: Vec<&Field<'_>> = table.identity.iter().filter_map(named).collect();
            (self.records.start..end)
                .for_each(|record| identities.extend(key.iter().map(|field| field.cell(record))));
        }
        if end < self.records.end {
            let rest = self.insert_returning(postgres, end..self.records.end)?;
            (0..rest.len()).for_each(|record| identities.extend(rest.row(record)));
        }
        Ok(identities)
    }

    fn insert_returning(&self, postgres: &mut Postgres, records: Range<usize>) -> Result<Batch> {
        let (table, mut arrays) = (self.change.table, Arrays::default());
        let values: Vec<String> = self
            .fields
            .iter()
            .map(|field| arrays.value(field, &records, field.attribute.default.as_deref()))
            .collect();
        let mut text = match values.is_empty() {
            true => format!("INSERT INTO {} SELECT FROM generate_series(1, {})", self.table, records.len()),
            // Undo restores a record under its old number, even where nobody else may choose one.
            false => format!(
                "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
                self.table,
                self.names(),
                values.join(", "),
                arrays.rows()
            ),
        };
        let (written, identities) = if table.own || table.identity.is_empty() {
            (postgres.connection.execute(&text, arrays.0)? as usize, Batch::default())
        } else {
            let key: Vec<String> =
                table.identity.iter().map(|&column| DIALECT.selected(&table.columns[column])).collect();
            text.extend([" RETURNING ", &key.join(", ")]);
            let identities = postgres.connection.collect(&text, arrays.0, key.len())?;
            (identities.len(), identities)
        };
        if written == records.len() { Ok(identities) } else { Err(skipped_by_trigger()) }
    }

    /// The condition that pairs the table `t` with the rows `v`, and the fields that are not of the identity.
    fn pairing(&self, arrays: &mut Arrays) -> Result<(String, &[Field<'a>])> {
        let split =
            self.fields.split_at_checked(self.change.table.identity.len()).filter(|(key, _)| !key.is_empty());
        let (key, rest) =
            split.ok_or_else(|| Error::system(format!("a record of {} has no identity", self.table)))?;
        let equal = |field: &Field<'_>| {
            let (column, value) = (&field.quoted, arrays.value(field, &self.records, None));
            match field.column.kind {
                // `citext` and some collations take `ab` for `AB`. IS TRUE leaves the join to the indexed `=`.
                Kind::Text => format!(
                    "t.{column} = {value} AND (t.{column}::text COLLATE \"C\" = {value}::text) IS TRUE"
                ),
                _ => format!("t.{column} = {value}"),
            }
        };
        Ok((key.iter().map(equal).collect::<Vec<_>>().join(" AND "), rest))
    }

    fn update(&self, postgres: &mut Postgres) -> Result<()> {
        self.mind_sequences(postgres)?;
        let mut arrays = Arrays::default();
        let (pairing, changed) = self.pairing(&mut arrays)?;
        if changed.is_empty() {
            return Ok(());
        }
        let assign = |field: &Field<'_>| {
            format!(
                "{} = {}",
                field.quoted,
                arrays.value(field, &self.records, Some(&format!("t.{}", field.quoted)))
            )
        };
        let assignments = changed.iter().map(assign).collect::<Vec<_>>().join(", ");
        let text =
            format!("UPDATE {} t SET {assignments} FROM {} WHERE {pairing}", self.table, arrays.rows());
        self.expect_all(postgres.connection.execute(&text, arrays.0)?)
    }

    fn delete(&self, postgres: &mut Postgres) -> Result<()> {
        let mut touch = |verb: &str, join: &str| {
            let mut arrays = Arrays::default();
            let (pairing, _) = self.pairing(&mut arrays)?;
            let text = format!("{verb} FROM {} t {join} {} WHERE {pairing}", self.table, arrays.rows());
            postgres.connection.execute(&text, arrays.0)
        };
        let deleted = touch("DELETE", "USING")?;
        // A record may have gone already, by a cascade from one before it.
        if deleted < self.records.len() as u64 && touch("SELECT", ",")? == 0 {
            return Ok(());
        }
        self.expect_all(deleted)
    }
}
