//! Finds records: through an index where one is sure to miss no match, else by a scan.
//!
//! Other clients write these tables too, so an index cannot call Rowlift's own folding of keys. Instead one
//! index folds ASCII, and a partial one lists the few records whose key is anything else.

use std::collections::HashSet;

use rowlift_model::{Among, Batch, Cell, Found, Kind, Probe, Result, Search, Table, compare};

use crate::database::Database;
use crate::dialect::Dialect;
use crate::driver::Index;
use crate::statement::Statement;

/// The pair of indexes that serves searches by some columns.
pub struct KeyIndex {
    pub name: String,
    pub odd_name: String,
    /// Each column that it covers, as its place among those searched by, with how it is indexed.
    pub terms: Vec<(usize, String)>,
    /// True of the records that the first index may misplace; none if there is no text among the columns.
    pub odd: Option<String>,
    pub rare_name: String,
    /// The quoted column, if there is only one. No wider key has an index of rare values.
    pub sole: Option<String>,
}

fn is_text(kind: Kind) -> bool {
    matches!(kind, Kind::Text | Kind::Choice)
}

/// A name that is short enough for any database, and the same each time.
pub fn index_name(table: &str, columns: &[String], purpose: &str) -> String {
    let whole = format!("{table}\0{}", columns.join("\0"));
    let readable: String = whole
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' })
        .take(36)
        .collect();
    format!("rowlift_{readable}_{:06x}_{purpose}", xxhash_rust::xxh3::xxh3_64(whole.as_bytes()) >> 40)
}

impl KeyIndex {
    pub fn new(dialect: Dialect, table: &Table, columns: &[usize]) -> Option<Self> {
        let (mut terms, mut odd) = (Vec::new(), Vec::new());
        for (place, column) in columns.iter().map(|&column| &table.columns[column]).enumerate() {
            let quoted = dialect.quote(&column.name);
            // A user's choice is an enum, whose text no index may hold.
            let can_fold = column.kind == Kind::Text || (is_text(column.kind) && table.own);
            if let Some(folded) = dialect.folded(&quoted).filter(|_| can_fold) {
                terms.push((place, folded));
                odd.push(dialect.is_odd(&quoted));
            } else if dialect.compares_exactly(column.kind, table.own) {
                terms.push((place, quoted));
            }
        }
        let stem = index_name(&table.name, &table.names(columns), "");
        let odd = (!odd.is_empty()).then(|| format!("({})", odd.join(" OR ")));
        let sole = (columns.len() == 1).then(|| dialect.quote(&table.columns[columns[0]].name));
        let [name, odd_name, rare_name] = ["key", "odd", "rare_odd"].map(|purpose| [&stem, purpose].concat());
        (!terms.is_empty()).then_some(Self { name, odd_name, terms, odd, rare_name, sole })
    }

    /// Each index's name, with the statement that makes it.
    pub fn statements(&self, dialect: Dialect, table: &Table) -> Vec<(&str, String)> {
        let terms: Vec<&str> = self.terms.iter().map(|(_, term)| term.as_str()).collect();
        let create = |name: &str, terms: &str| {
            format!("CREATE INDEX {} ON {} ({terms})", dialect.quote(name), dialect.table(&table.name))
        };
        let odd = self
            .odd
            .as_ref()
            .map(|odd| (self.odd_name.as_str(), format!("{} WHERE {odd}", create(&self.odd_name, "(0)"))));
        [(self.name.as_str(), create(&self.name, &terms.join(", ")))].into_iter().chain(odd).collect()
    }

    pub fn exists(&self, indexes: &[Index]) -> bool {
        let has = |name: &str| indexes.iter().any(|index| index.name == name);
        has(&self.name) && (self.odd.is_none() || has(&self.odd_name))
    }
}

/// The index that can serve a probe: Rowlift's pair, or any that starts with a column that needs no folding.
fn route(dialect: Dialect, table: &Table, probe: &Probe, indexes: &[Index]) -> Option<KeyIndex> {
    let mut index = KeyIndex::new(dialect, table, &probe.columns)?;
    if !index.exists(indexes) {
        let leads = |place: usize| {
            let column = &table.columns[probe.columns[place]];
            !is_text(column.kind) && indexes.iter().any(|index| index.leading.as_ref() == Some(&column.name))
        };
        index.terms.iter().any(|(place, _)| leads(*place)).then_some(())?;
        index.terms.retain(|(place, _)| !is_text(table.columns[probe.columns[*place]].kind));
        index.odd = None;
    }
    // An empty key matches both NULL and blank text, which `=` does not find.
    let is_filled = |row| index.terms.iter().all(|(place, _)| probe.values.get(row, *place).text().is_some());
    (0..probe.values.len()).all(is_filled).then_some(index)
}

pub fn find(database: &Database, search: &Search<'_>, found: Found<'_>) -> Result<Option<String>> {
    let Search { table, columns, among } = *search;
    let dialect = database.dialect;
    let reader = Reader {
        database,
        select: Statement::select(dialect, table, columns),
        kinds: columns.iter().map(|&column| table.columns[column].kind).collect(),
    };
    let probes = match among {
        Among::All => return reader.read(&reader.select, found).map(|()| None),
        Among::Keys([]) => return Ok(None),
        Among::Keys(probes) => probes,
        Among::Exact(probe) => {
            let term =
                |&column: &usize| (dialect.quote(&table.columns[column].name), table.columns[column].kind);
            return reader
                .matching(&probe.columns.iter().map(term).collect::<Vec<_>>(), &probe.values, "", found)
                .map(|()| None);
        }
    };
    let indexes = database.indexes(&table.name)?;
    let routes: Vec<Option<KeyIndex>> =
        probes.iter().map(|probe| route(dialect, table, probe, &indexes)).collect();
    if let Some((probe, _)) = probes.iter().zip(&routes).find(|(_, route)| route.is_none()) {
        reader.read(&reader.select, found)?;
        return Ok(advice(dialect, table, probe, &indexes));
    }
    let mut seen = HashSet::new();
    let mut once =
        |records: Batch| {
            let identity = |record| {
                records
                    .row(record)
                    .take(table.identity.len())
                    .map(|cell| cell.as_str().to_owned())
                    .collect::<Vec<_>>()
            };
            found(records.select(
                (0..records.len()).filter(|&record| probes.len() == 1 || seen.insert(identity(record))),
            ))
        };
    for (probe, index) in probes.iter().zip(routes.into_iter().flatten()) {
        reader.probe(table, probe, &index, &mut once)?;
    }
    Ok(None)
}

fn advice(dialect: Dialect, table: &Table, probe: &Probe, indexes: &[Index]) -> Option<String> {
    /// Below this, a scan takes no time that anyone would notice.
    const LARGE: u64 = 20_000;
    let index = KeyIndex::new(dialect, table, &probe.columns)
        .filter(|index| !table.own && table.records >= LARGE && !index.exists(indexes))?;
    let statements: Vec<String> =
        index.statements(dialect, table).into_iter().map(|(_, statement)| statement + ";").collect();
    Some(format!(
        "all of `{}` was read to find a few records; this would spare that: {}",
        table.name,
        statements.join(" ")
    ))
}

struct Reader<'a> {
    database: &'a Database,
    select: Statement<'static>,
    kinds: Vec<Kind>,
}

impl Reader<'_> {
    fn read(&self, statement: &Statement<'_>, found: Found<'_>) -> Result<()> {
        self.database.driver().query(statement, &self.kinds, found)
    }

    fn matching(&self, terms: &[(String, Kind)], values: &Batch, and: &str, found: Found<'_>) -> Result<()> {
        let step = if terms.len() == 1 { 1024 } else { 64 };
        for start in (0..values.len()).step_by(step) {
            let mut statement: Statement<'_> = self.select.probe();
            statement
                .push(" WHERE ")
                .any_of(terms, (start..values.len().min(start + step)).map(|row| values.row(row)))
                .push(and);
            self.read(&statement, found)?;
        }
        Ok(())
    }

    fn probe(&self, table: &Table, probe: &Probe, index: &KeyIndex, found: Found<'_>) -> Result<()> {
        let kind = |place: usize| table.columns[probe.columns[place]].kind;
        let fold = |row, place| {
            compare::key(kind(place), probe.values.get(row, place).as_str(), false, &mut String::new())
                .to_owned()
        };
        let keys: std::collections::BTreeSet<Vec<String>> = (0..probe.values.len())
            .map(|row| index.terms.iter().map(|&(place, _)| fold(row, place)).collect())
            .collect();
        let mut parts: Vec<String> = keys.into_iter().flatten().collect();
        let rest = index.widen(self.database, table, &mut parts)?;
        let mut values = Batch::new(index.terms.len());
        values.extend(parts.iter().map(|part| Cell::Text(part)));
        let terms: Vec<(String, Kind)> =
            index.terms.iter().map(|(place, term)| (term.clone(), kind(*place))).collect();
        let Some((listing, odd)) = rest else { return self.matching(&terms, &values, "", found) };
        self.matching(&terms, &values, &format!(" AND NOT {odd}"), found)?;
        let mut statement = self.select.probe();
        self.read(statement.push(&self.database.dialect.use_index(listing)).push(" WHERE ").push(&odd), found)
    }
}
