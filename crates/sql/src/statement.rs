//! Builds SQL text. Names are always quoted and values always bound, so users' text stays text.

use rowlift_model::{Cell, Kind, Table};

use crate::dialect::Dialect;

#[derive(Debug, Clone, Copy)]
pub enum Param<'a> {
    /// Canonical text, which the driver sends as its kind needs.
    Value(Kind, Cell<'a>),
    Integer(i64),
    Blob(&'a [u8]),
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Param::Value(Kind::Text, Cell::Text(text))
    }
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Param::Integer(number)
    }
}

#[derive(Debug, Clone)]
pub struct Statement<'a> {
    dialect: Dialect,
    pub text: String,
    pub params: Vec<Param<'a>>,
    /// Whether it looks for a few records, so that an index serves it better than a scan.
    pub is_probe: bool,
    /// Whether what it reads may be written back, and so must keep what canonical text cannot say.
    pub is_verbatim: bool,
}

impl<'a> Statement<'a> {
    /// Text that has no parameters yet, and in which any names are quoted already.
    pub fn new(dialect: Dialect, text: impl Into<String>) -> Self {
        Self { dialect, text: text.into(), params: Vec::new(), is_probe: false, is_verbatim: false }
    }

    /// Fixed text with a `?` for each parameter.
    pub fn with(dialect: Dialect, text: &'static str, params: &[Param<'a>]) -> Self {
        let mut pieces = text.split('?');
        let mut statement = Self::new(dialect, pieces.next().unwrap_or(""));
        params.iter().zip(pieces).for_each(|(&param, piece)| _ = statement.bind(param).push(piece));
        statement
    }

    pub fn select(dialect: Dialect, table: &Table, columns: &[usize]) -> Self {
        let selected: Vec<String> =
            columns.iter().map(|&column| dialect.selected(&table.columns[column])).collect();
        let text = format!("SELECT {} FROM {}", selected.join(", "), dialect.table(&table.name));
        Self { is_verbatim: true, ..Self::new(dialect, text) }
    }

    /// A copy that is to look for a few records.
    pub fn probe(&self) -> Self {
        Self { is_probe: true, ..self.clone() }
    }

    /// The parameters that are text.
    pub fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.params.iter().filter_map(|param| match param {
            Param::Value(_, cell) => cell.text(),
            _ => None,
        })
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub fn bind(&mut self, param: Param<'a>) -> &mut Self {
        self.params.push(param);
        let placeholder = self.dialect.placeholder(self.params.len());
        self.push(&placeholder)
    }

    /// Adds a condition that holds where `terms` have the values of any one of `rows`.
    pub fn any_of<R: IntoIterator<Item = Cell<'a>>>(
        &mut self,
        terms: &[(String, Kind)],
        rows: impl IntoIterator<Item = R>,
    ) -> &mut Self {
        let is_single = terms.len() == 1;
        self.push(&if is_single { format!("{} IN (", terms[0].0) } else { "(".into() });
        for (number, row) in rows.into_iter().enumerate() {
            self.push(if number == 0 {
                ""
            } else if is_single {
                ", "
            } else {
                " OR "
            });
            for (part, ((term, kind), cell)) in terms.iter().zip(row).enumerate() {
                if !is_single {
                    self.push(if part == 0 { "" } else { " AND " }).push(term).push(" = ");
                }
                self.bind(Param::Value(*kind, cell));
            }
        }
        self.push(")")
    }
}

pub fn column_list(dialect: Dialect, table: &Table, columns: &[usize]) -> String {
    columns.iter().map(|&column| dialect.quote(&table.columns[column].name)).collect::<Vec<_>>().join(", ")
}
