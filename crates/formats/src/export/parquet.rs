//! Parquet, a row group at a time. A decimal is text, since Parquet's own has one scale for a whole column.

use std::io::Write;
use std::sync::Arc;

use jiff::civil::{self, DateTime};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use rowlift_model::{Batch, Cell, Column, Error, Kind, Result, compare};

use crate::write::{TableWriter, unwritable};

const GROUP_BYTES: usize = 4 * Batch::FULL;

pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    columns: Vec<Column>,
    /// None until the header has come.
    group: Option<Batch>,
}

/// The kind as which a column is written.
fn written_kind(column: &Column) -> Kind {
    let is_wide = column.range.is_some_and(|(_, greatest)| greatest > i64::MAX.into());
    let is_fine = column.kind == Kind::DateTime && column.scale.is_some_and(|digits| digits > 6);
    if is_wide || is_fine { Kind::Text } else { column.kind }
}

fn field(column: &Column) -> Result<Arc<Type>> {
    let (physical, logical) = match written_kind(column) {
        Kind::Integer | Kind::Duration => (Physical::INT64, None),
        Kind::Float => (Physical::DOUBLE, None),
        Kind::Boolean => (Physical::BOOLEAN, None),
        Kind::Date => (Physical::INT32, Some(LogicalType::Date)),
        Kind::DateTime => (Physical::INT64, Some(LogicalType::timestamp(!column.zoneless, TimeUnit::MICROS))),
        _ => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let builder = Type::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
    builder.with_logical_type(logical).build().map(Arc::new).map_err(unwritable)
}

/// How many steps of so many nanoseconds after 1970 a time is; none if that would round it.
fn since_1970<T: TryFrom<i128>>(text: &str, step: i128) -> Option<T> {
    let text = compare::value(Kind::DateTime, text);
    // A civil time would drop an offset without a word.
    let time: DateTime = text.parse().ok().filter(|_| !text.get(10..).unwrap_or("").contains(['+', '-']))?;
    let nanoseconds = time.duration_since(civil::date(1970, 1, 1).into()).as_nanos();
    (nanoseconds % step == 0).then(|| (nanoseconds / step).try_into().ok())?
}

/// One column of a group.
struct Values<'a> {
    group: &'a Batch,
    place: usize,
    column: &'a Column,
}

impl Values<'_> {
    fn write<T: DataType>(
        &self,
        writer: &mut SerializedColumnWriter<'_>,
        read: impl Fn(&str) -> Option<T::T>,
    ) -> Result<()> {
        let (mut values, mut levels) = (Vec::new(), Vec::new());
        for text in (0..self.group.len()).map(|row| self.group.get(row, self.place).text()) {
            let value = text.and_then(&read);
            if let Some(text) = text.filter(|text| value.is_none() && !text.is_empty()) {
                let Column { name, kind, .. } = self.column;
                return Err(Error::input(format!(
                    "`{name}` holds `{text}`, which Parquet cannot store as {kind}"
                ))
                .help("correct the record, or write CSV or JSON"));
            }
            levels.push(i16::from(value.is_some()));
            values.extend(value);
        }
        writer.typed::<T>().write_batch(&values, Some(&levels), None).map(drop).map_err(unwritable)
    }
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(output: W, columns: &[Column]) -> Result<Self> {
        let fields = columns.iter().map(field).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("record").with_fields(fields).build().map_err(unwritable)?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let file = SerializedFileWriter::new(output, schema.into(), properties.into()).map_err(unwritable)?;
        Ok(Self { file, columns: columns.to_vec(), group: None })
    }

    fn write_group(&mut self) -> Result<()> {
        const DAY: i128 = 86_400_000_000_000;
        let Some(group) = self.group.as_mut().filter(|group| !group.is_empty()).map(Batch::take) else {
            return Ok(());
        };
        let mut writers = self.file.next_row_group().map_err(unwritable)?;
        for (place, column) in self.columns.iter().enumerate() {
            let Some(mut writer) = writers.next_column().map_err(unwritable)? else { break };
            let (values, to) = (Values { group: &group, place, column }, &mut writer);
            match written_kind(column) {
                Kind::Integer | Kind::Duration => values.write::<Int64Type>(to, |text| text.parse().ok()),
                Kind::Float => values.write::<DoubleType>(to, |text| text.parse().ok()),
                Kind::Boolean => values.write::<BoolType>(to, |text| text.parse().ok()),
                Kind::Date => values.write::<Int32Type>(to, |text| since_1970(text, DAY)),
                Kind::DateTime => values.write::<Int64Type>(to, |text| since_1970(text, 1000)),
                _ => values.write::<ByteArrayType>(to, |text| Some(text.into())),
            }?;
            writer.close().map_err(unwritable)?;
        }
        writers.close().map(drop).map_err(unwritable)
    }
}

impl<W: Write + Send> TableWriter for ParquetWriter<W> {
    fn write(&mut self, cells: &[Cell<'_>]) -> Result<()> {
        let Some(group) = &mut self.group else {
            self.group = Some(Batch::new(cells.len()));
            return Ok(());
        };
        group.extend(cells.iter().copied());
        if group.bytes() >= GROUP_BYTES { self.write_group() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write_group()?;
        self.file.into_inner().map_err(unwritable)?.flush().map_err(unwritable)
    }
}
