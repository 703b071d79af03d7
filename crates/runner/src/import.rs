//! `import`: the whole job with no project file. Its map, and if need be its table, follow from the set.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use rowlift_engine::convert::{Profile, Verdict};
use rowlift_engine::staging::Staged;
use rowlift_engine::{Headers, Spellings};
use rowlift_model::names::{listed, simplified};
use rowlift_model::{
    Column, Declaration, Error, FieldConfig, FileSource, ImportSet, Kind, Limit, MapConfig, Origin, Result,
    SYS_ID, Table,
};
use rowlift_project::{Flow, SourceConfig, check_column_name, check_table_name};
use rowlift_sql::Database;
use serde::{Deserialize, Serialize};

use crate::commit::Databases;
use crate::load::Label;
use crate::runner::Runner;
use crate::transform::{Report, Transform};

/// What was asked for. It is kept with the set, so that the set can be transformed or retried later.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Import {
    /// Its `fields` are the pairs that were named; its `coalesce` may name columns or headers.
    pub map: MapConfig,
    pub append: bool,
    pub date_format: Option<String>,
    pub number_format: Option<String>,
    pub timezone: Option<String>,
    pub max_errors: Option<Limit>,
}

impl Import {
    pub(crate) fn flow(&self) -> Flow {
        Flow {
            maps: vec![self.map.clone()],
            max_errors: self.max_errors,
            timezone: self.timezone.clone(),
            ..Flow::default()
        }
    }

    fn check_append(&self, database: &Database) -> Result<()> {
        let table = database.table(&self.map.table)?.filter(|_| self.map.coalesce.is_empty() && !self.append);
        if table.map_or(Ok(false), |table| database.has_records(&table.name))? {
            return Err(Error::usage(format!(
                "`{}` has records, and without a key every row would be added to them",
                self.map.table
            ))
            .help("name the key with --coalesce COLUMN, or pass --append"));
        }
        Ok(())
    }

    fn format(&self, kind: Kind) -> Option<String> {
        match kind {
            Kind::Date | Kind::DateTime => self.date_format.clone(),
            Kind::Integer | Kind::Decimal | Kind::Float => self.number_format.clone(),
            _ => None,
        }
    }
}

impl Runner {
    pub fn import(
        &self,
        file: &FileSource,
        mut import: Import,
        label: &Label,
        transform: Transform,
    ) -> Result<Report> {
        Profile::new(import.date_format.as_deref(), import.number_format.as_deref())?;
        import.map.connection = match self.to.as_deref() {
            // The URL is kept without its password.
            Some(to) if !self.project.connection_names().any(|name| name == to) => {
                Some(self.address(to)?.to_string())
            }
            to => to.map(str::to_owned),
        };
        self.recover()?;
        let databases = Databases::open(self, [import.map.connection.as_deref()].into_iter(), true)?;
        let database = databases.of(&import.map);
        if database.address == self.store.address {
            check_table_name(&import.map.table)?;
        }
        import.check_append(database)?;
        import.map.table = database.table(&import.map.table)?.map_or(import.map.table, |table| table.name);
        drop(databases);
        let set = ImportSet {
            flow: import.map.table.clone(),
            name: label.name.clone().unwrap_or_else(|| {
                Path::new(&file.path).file_name().unwrap_or_default().to_string_lossy().into_owned()
            }),
            description: label.description.clone(),
            targets: vec![import.map.table.clone()],
            origin: Origin::File,
            request: Some(serde_json::to_string(&import).map_err(|error| Error::system(error.to_string()))?),
            ..ImportSet::default()
        };
        self.carry_on(self.stage(set, &SourceConfig::File(file.clone()), Path::new(""), None)?, transform)
    }

    /// Within the transform's transactions: makes the table or its new columns, and returns the map.
    pub(crate) fn prepare_import(
        &self,
        import: &Import,
        databases: &Databases<'_>,
        set: &mut ImportSet,
        spellings: &mut Spellings,
    ) -> Result<MapConfig> {
        let (database, name) = (databases.of(&import.map), &import.map.table);
        database.lock(std::slice::from_ref(name))?;
        if !set.stands() {
            import.check_append(database)?;
        }
        let existing = database.table(name)?;
        let declared = database.declaration(name)?;
        // A table that a project declares, or that is the user's, has the columns that its owner gave it.
        let grows = existing.is_none()
            || declared.as_ref().is_some_and(|declared| {
                self.project.declaration(name).is_none()
                    && declared.columns.iter().any(|column| column.inferred)
            });
        let mut pairing = Pairing::new(import, &set.layout.columns, existing.as_ref(), grows)?;
        let key = pairing.key(import)?;
        let mut map = MapConfig { coalesce: key.clone(), automap: Some(false), ..import.map.clone() };
        let verdicts = self.profile(import, set, &pairing.fresh.values().copied().collect::<Vec<_>>())?;
        let mut declaration =
            declared.unwrap_or(Declaration { name: name.clone(), ..Declaration::default() });
        let mut formats = IndexMap::new();
        for ((column, &header), verdict) in pairing.fresh.iter().zip(verdicts) {
            let is_key = key.contains(column);
            // Digits in a key are a name, not an amount; and the first file's keys say little about the next one's.
            let kind = if is_key && !matches!(verdict.kind, Kind::Date | Kind::DateTime) {
                Kind::Text
            } else {
                verdict.kind
            };
            set.notices.extend(
                verdict
                    .doubt
                    .filter(|_| !is_key)
                    .map(|doubt| format!("`{}` stays text: {doubt}", set.layout.columns[header])),
            );
            formats.extend(
                verdict.format.filter(|_| kind == verdict.kind).map(|format| (column.clone(), format)),
            );
            declaration.columns.push(Column { inferred: true, ..Column::new(column, kind) });
        }
        match (&existing, &map.connection) {
            (None, _) if declaration.columns.is_empty() => {
                return Err(Error::stopped("the source has no columns to make a table of"));
            }
            (None, Some(connection)) => {
                database.create_plain(&declaration, &key)?;
                databases.note_made(connection, name);
            }
            (Some(_), _) if pairing.fresh.is_empty() => {}
            (Some(_), _) => {
                set.notices.push(format!("added {} to `{name}`", listed(pairing.fresh.keys())));
                database.declare(&declaration)?;
            }
            (None, None) => database.declare(&declaration)?,
        }
        let table = rowlift_model::Target::describe(database, name)?;
        pairing.pairs.extend(pairing.fresh);
        for (column, header) in pairing.pairs {
            let kind = table
                .position(&column)
                .map(|at| &table.columns[at])
                .filter(|column| column.reference.is_none())
                .map(|column| column.kind);
            let declared = kind.and_then(|kind| import.format(kind));
            spellings.extend(
                formats
                    .get(&column)
                    .or(declared.as_ref())
                    .map(|format| (format!("{name}.{column}"), format.clone())),
            );
            let format = formats.swap_remove(&column).or(declared);
            map.fields.insert(
                column,
                FieldConfig {
                    from: Some(set.layout.columns[header].clone()),
                    format,
                    ..FieldConfig::default()
                },
            );
        }
        let is_written = |column: &&Column| {
            map.fields.keys().any(|field| {
                field.split('.').next().is_some_and(|field| field.eq_ignore_ascii_case(&column.name))
                    || *field == column.name
            })
        };
        let unwritten = table.columns.iter().enumerate().filter(|(at, column)| {
            !table.identity.contains(at) && !table.is_stamp(column) && !column.generated && !column.stamped
        });
        let unwritten: Vec<&String> = unwritten
            .map(|(_, column)| column)
            .filter(|column| !is_written(column))
            .map(|column| &column.name)
            .collect();
        set.notices.extend(
            (!unwritten.is_empty())
                .then(|| format!("the source has nothing for {} of `{name}`", listed(unwritten))),
        );
        Ok(map)
    }

    fn profile(&self, import: &Import, set: &ImportSet, headers: &[usize]) -> Result<Vec<Verdict>> {
        let mut profiles = vec![
            Profile::new(import.date_format.as_deref(), import.number_format.as_deref())?;
            headers.len()
        ];
        if !headers.is_empty() {
            self.watch.begin(rowlift_model::Phase::Checking, set.rows);
            Staged::open(&self.store, set.number)?.each(|rows| {
                profiles.iter_mut().zip(headers).for_each(|(profile, &header)| {
                    crate::preview::see(profile, rows, header, import.map.null_text.as_deref())
                });
                self.watch.advance(rows.cells.len())
            })?;
        }
        Ok(profiles.iter().map(Profile::verdict).collect())
    }
}

/// Which header goes to which column.
struct Pairing<'a> {
    headers: Headers<'a>,
    /// By existing column, or by dotted name: the header's number.
    pairs: IndexMap<String, usize>,
    /// The same for columns yet to be made.
    fresh: IndexMap<String, usize>,
}

impl<'a> Pairing<'a> {
    fn new(import: &Import, names: &'a [String], table: Option<&Table>, grows: bool) -> Result<Self> {
        let mut pairing =
            Self { headers: Headers::new(names), pairs: IndexMap::new(), fresh: IndexMap::new() };
        let mut named = IndexMap::new();
        for (column, config) in &import.map.fields {
            let header = pairing.header(config.from.as_deref().unwrap_or(column))?;
            match table.is_some_and(|table| table.position(column).is_some()) || !grows || column == SYS_ID {
                true => pairing.pairs.insert(column.clone(), header),
                false => check_column_name(column).map(|()| named.insert(header, column.clone()))?.map(|_| 0),
            };
        }
        let natural = column_names(names);
        let columns = table.iter().flat_map(|table| {
            table.columns.iter().filter(|column| !column.generated && !table.is_stamp(column))
        });
        let mut open: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
        open.retain(|column| {
            !pairing
                .pairs
                .keys()
                .any(|named| named.split('.').next().is_some_and(|named| named.eq_ignore_ascii_case(column)))
        });
        let mut used: HashSet<usize> = pairing.pairs.values().chain(named.keys()).copied().collect();
        // First by the names that an import gives, which tell apart headers that differ only in punctuation.
        open.retain(|&column| {
            match natural.iter().position(|name| name == column).filter(|&header| used.insert(header)) {
                Some(header) => pairing.pairs.insert(column.to_owned(), header).is_some(),
                None => true,
            }
        });
        for column in open {
            let is_used = |name: &str| {
                names.iter().position(|other| other == name).is_some_and(|header| used.contains(&header))
            };
            if let Some(header) = pairing.headers.find(column, is_used)?.filter(|&header| used.insert(header))
            {
                pairing.pairs.insert(column.to_owned(), header);
            }
        }
        for header in (0..names.len()).filter(|_| grows) {
            let is_free = |name: &String| {
                !pairing.pairs.contains_key(name) && !named.values().any(|other| other == name)
            };
            match named
                .get(&header)
                .or(Some(&natural[header]).filter(|name| !used.contains(&header) && is_free(name)))
            {
                Some(name) if name == SYS_ID && import.map.connection.is_none() => {
                    pairing.pairs.insert(name.clone(), header)
                }
                Some(name) => pairing.fresh.insert(name.clone(), header),
                None => None,
            };
        }
        Ok(pairing)
    }

    fn header(&self, name: &str) -> Result<usize> {
        let lacking = || {
            Error::stopped(format!("the source has no column `{name}`"))
                .suggest(name, self.headers.names.iter().map(String::as_str))
        };
        self.headers.find(name, |_| false)?.ok_or_else(lacking)
    }

    /// The key's columns, whether the user named them or their headers.
    fn key(&self, import: &Import) -> Result<Vec<String>> {
        let all = || self.pairs.iter().chain(&self.fresh);
        let column = |name: &String| {
            let is_named = |column: &String| {
                column == name || column.split_once('.').is_some_and(|(column, _)| column == name)
            };
            if all().any(|(column, _)| is_named(column)) {
                return Ok(name.clone());
            }
            let header = self.header(name);
            let paired = all()
                .find(|(_, at)| header.as_ref().is_ok_and(|header| header == *at))
                .or_else(|| all().find(|(column, _)| simplified(column) == simplified(name)));
            match paired {
                Some((column, _)) => Ok(column.clone()),
                None => header.map(|_| name.clone()),
            }
        };
        import.map.coalesce.iter().map(column).collect()
    }
}

/// A column's name for each header: `Asset Tag` gives `asset_tag`. The same headers give the same names in any order.
pub(crate) fn column_names(headers: &[String]) -> Vec<String> {
    let words = |header: &str| {
        let lower = header.to_lowercase();
        lower
            .split(|c: char| !c.is_alphanumeric() && (c.is_ascii() || !rowlift_model::names::is_mark(c)))
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    };
    let signs = |header: &str| {
        let named = [
            ('€', " eur "),
            ('$', " usd "),
            ('£', " gbp "),
            ('¥', " jpy "),
            ('%', " pct "),
            ('#', " no "),
            ('+', " plus "),
        ];
        words(&named.iter().fold(header.to_owned(), |header, (sign, word)| header.replace(*sign, word)))
    };
    let plain: Vec<String> = headers.iter().map(|header| words(header)).collect();
    let mut counts = std::collections::HashMap::<&str, usize>::new();
    plain.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let name = |(header, plain): (&String, &String)| {
        let mut name = if plain.is_empty() || counts.get(plain.as_str()) > Some(&1) {
            signs(header)
        } else {
            plain.clone()
        };
        // Room is left for a suffix such as `_12`.
        name.truncate(name.floor_char_boundary(58));
        if rowlift_model::STAMPS.contains(&name.as_str()) { format!("source_{name}") } else { name }
    };
    // Where names still clash, the header that sorts first keeps the plain one.
    let mut order: Vec<(String, &String, usize)> =
        headers.iter().zip(&plain).enumerate().map(|(at, pair)| (name(pair), pair.0, at)).collect();
    order
        .iter_mut()
        .filter(|(name, ..)| name.is_empty())
        .for_each(|(name, _, at)| *name = format!("column_{}", *at + 1));
    order.sort_by_key(|(name, header, _)| (name != *header, (*header).clone()));
    let mut named: Vec<(usize, String)> = order
        .iter()
        .map(|(.., at)| *at)
        .zip(rowlift_model::names::distinct_headers(order.iter().map(|(name, ..)| name)))
        .collect();
    named.sort();
    named.into_iter().map(|(_, name)| name).collect()
}
