//! Finds keys of other scripts by index, where a table has too many to read them all.
//!
//! A text of *common* characters is folded one character at a time, so the stored spellings of a key differ
//! only in their case, and the index can say which of those exist. A third index lists all other, *rare*, keys.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use rowlift_model::compare::{COMMON, fold_common};
use rowlift_model::{Kind, Result, Table};

use crate::database::Database;
use crate::dialect::Dialect;
use crate::find::KeyIndex;
use crate::statement::Statement;

/// Fewer odd keys than this are read sooner than they are searched.
const MANY_ODD: usize = 1000;
/// The odd keys that can be read in the time that it takes to search for one.
const SEARCH_COST: u64 = 128;
/// Their variants must fit the parameters of one statement.
const MOST_KEYS: u64 = 1000;
/// A key's spellings are multiplied until there are more than this, and then thinned out.
const MOST_UNTRIED: usize = 4;

/// By folded letter: the others that fold into it. The index itself folds ASCII.
static OTHER_CASES: LazyLock<HashMap<char, Vec<char>>> = LazyLock::new(|| {
    let mut cases = HashMap::<char, Vec<char>>::new();
    let cased = COMMON.into_iter().filter(|range| ('\u{80}'..'\u{2000}').contains(range.start()));
    for c in cased.flatten().filter(|&c| fold_common(c) != c) {
        cases.entry(fold_common(c)).or_default().push(c);
    }
    cases
});

/// True of a quoted text column that is odd for another reason than its common characters.
fn is_rare(dialect: Dialect, odd: &str, column: &str) -> String {
    let class = |write: fn(char) -> String| -> String {
        COMMON.iter().map(|range| format!("{}-{}", write(*range.start()), write(*range.end()))).collect()
    };
    match dialect {
        Dialect::Postgres => format!(
            "({odd} AND ({column}::text COLLATE \"C\" ~ E'^ | $|[^{}]' OR length({column}::text) > {}))",
            class(|c| format!("\\\\u{:04x}", u32::from(c))),
            crate::dialect::INDEXED_LENGTH
        ),
        _ => format!(
            "({odd} AND ({column} GLOB '*[^{}]*' OR {column} <> trim({column})))",
            class(String::from)
        ),
    }
}

/// A key, as far as it has been spelt.
struct Spelt<'a> {
    starts: Vec<String>,
    rest: std::str::Chars<'a>,
}

impl Spelt<'_> {
    fn spell_on(&mut self) {
        for c in self.rest.by_ref() {
            let others = OTHER_CASES.get(&c).into_iter().flatten();
            let spell = |c: &char| self.starts.iter().map(|start| format!("{start}{c}")).collect::<Vec<_>>();
            let cased: Vec<String> = others.flat_map(spell).collect();
            self.starts.iter_mut().for_each(|start| start.push(c));
            if !cased.is_empty() {
                self.starts.extend(cased);
                if self.starts.len() > MOST_UNTRIED {
                    return;
                }
            }
        }
    }
}

impl KeyIndex {
    /// Makes the index of rare keys, once there are many odd ones.
    pub fn list_rare(&self, database: &Database, table: &Table) -> Result<()> {
        let (Some(odd), Some(column), false) = (&self.odd, &self.sole, self.lists_rare(database, table)?)
        else {
            return Ok(());
        };
        let (dialect, name) = (database.dialect, database.dialect.table(&table.name));
        let by = dialect.use_index(&self.odd_name);
        let beyond = format!("SELECT 1 FROM {name}{by} WHERE {odd} LIMIT 1 OFFSET {MANY_ODD}");
        if database.rows(&Statement::new(dialect, beyond).probe(), &[Kind::Integer])?.is_empty() {
            return Ok(());
        }
        let rare = is_rare(dialect, odd, column);
        database.run(format!("CREATE INDEX {} ON {name} ((0)) WHERE {rare}", dialect.quote(&self.rare_name)))
    }

    fn lists_rare(&self, database: &Database, table: &Table) -> Result<bool> {
        Ok(database.indexes(&table.name)?.iter().any(|index| index.name == self.rare_name))
    }

    /// Turns folded keys into what the index must be asked for. Returns the name and the condition of the
    /// partial index whose records must be read besides.
    pub fn widen(
        &self,
        database: &Database,
        table: &Table,
        keys: &mut Vec<String>,
    ) -> Result<Option<(&str, String)>> {
        let Some(odd) = &self.odd else { return Ok(None) };
        // SQLite's patterns stop at a NUL.
        let is_worthwhile = keys.len() as u64 <= (table.records / SEARCH_COST).min(MOST_KEYS)
            && !keys.iter().any(|key| key.contains('\0'));
        match &self.sole {
            Some(column) if is_worthwhile && self.lists_rare(database, table)? => {
                *keys = self.variants(database, table, keys)?;
                Ok(Some((&self.rare_name, is_rare(database.dialect, odd, column))))
            }
            _ => Ok(Some((&self.odd_name, odd.clone()))),
        }
    }

    /// Never empty, for the sake of `IN`: a key is a variant of itself.
    fn variants(&self, database: &Database, table: &Table, keys: &[String]) -> Result<Vec<String>> {
        let mut open: Vec<Spelt<'_>> =
            keys.iter().map(|key| Spelt { starts: vec![String::new()], rest: key.chars() }).collect();
        let mut variants = BTreeSet::from_iter(keys.iter().cloned());
        while !open.is_empty() {
            open.iter_mut().for_each(Spelt::spell_on);
            variants
                .extend(open.extract_if(.., |key| key.rest.as_str().is_empty()).flat_map(|key| key.starts));
            let stored =
                self.starts_stored(database, table, open.iter().flat_map(|key| &key.starts).collect())?;
            open.retain_mut(|key| {
                key.starts.retain(|start| stored.contains(start));
                !key.starts.is_empty()
            });
        }
        Ok(Vec::from_iter(variants))
    }

    /// Those of the texts with which some record's key starts.
    fn starts_stored(
        &self,
        database: &Database,
        table: &Table,
        starts: BTreeSet<&String>,
    ) -> Result<BTreeSet<String>> {
        let (dialect, mut stored) = (database.dialect, BTreeSet::new());
        let ranges = Vec::from_iter(starts.into_iter().map(|start| (start, format!("{start}{}", char::MAX))));
        for ranges in ranges.chunks(256) {
            let mut select =
                Statement::new(dialect, "WITH rowlift_range (rowlift_low, rowlift_high) AS (VALUES ");
            for (at, (low, high)) in ranges.iter().enumerate() {
                select.push(if at == 0 { "(" } else { ", (" }).bind(low.as_str().into());
                select.push(", ").bind(high.as_str().into()).push(")");
            }
            let (name, term) = (dialect.table(&table.name), &self.terms[0].1);
            select.push(&format!(
                ") SELECT rowlift_low FROM rowlift_range WHERE (SELECT 1 FROM {name} \
                 WHERE {term} >= rowlift_low AND {term} < rowlift_high ORDER BY {term} LIMIT 1) = 1"
            ));
            let rows = database.rows(&select.probe(), &[Kind::Text])?;
            stored.extend((0..rows.len()).map(|row| rows.get(row, 0).as_str().to_owned()));
        }
        Ok(stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_character_is_a_case_of_its_folded_one() {
        for c in COMMON.into_iter().flatten().filter(|c| !c.is_ascii()) {
            assert!(fold_common(c) == c || OTHER_CASES[&fold_common(c)].contains(&c), "{c:?}");
        }
    }
}
