//! An instance drops a term that it cannot use, and answers with more rows than were asked for, or with none.
//! So each doubtful term is tried first, in ways that need no right to the dictionary.

use indexmap::IndexSet;
use rowlift_model::names::listed;
use rowlift_model::{Error, Result, SYS_ID};
use rowlift_query::{Comparison, Condition, Operator, Query, Term, Value};

use super::config::Api;
use super::instance::{Instance, Trouble};
use super::pages::Listing;

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(super) fn check_table_name(name: &str) -> Result<()> {
    is_name(name).then_some(()).ok_or_else(|| {
        Error::usage(format!("`{name}` cannot be the name of a table"))
            .help("give its name, such as `sys_user`, not its label")
    })
}

/// A name or dot-walk as the instance spells it. Some tools write a `$` before it.
pub(super) fn field_name(written: &str) -> Result<String> {
    let name = written.trim().trim_start_matches('$');
    name.split('.').all(is_name).then(|| name.to_ascii_lowercase()).ok_or_else(|| {
        Error::usage(format!("`{written}` cannot be the name of a field"))
            .help("give its name, such as `assigned_to`, not its label")
    })
}

pub(super) fn parse(text: &str) -> Result<Query> {
    let mut query = Query::parse(text)?;
    for name in query.names_mut() {
        *name = field_name(name)?;
    }
    let is_for_triggers = |condition: &&Condition| {
        matches!(condition.operator, Operator::Changes | Operator::ChangesFrom | Operator::ChangesTo)
    };
    let unusable = conditions(&query).find(is_for_triggers).cloned();
    match unusable {
        Some(condition) => Err(Error::usage(format!(
            "`{}` is for business rules; a read drops it",
            condition.operator.spelling()
        ))
        .help("to read what has changed, use `since`")),
        None => Ok(query),
    }
}

fn conditions(query: &Query) -> impl Iterator<Item = &Condition> {
    query.groups.iter().flatten().flat_map(|term| if let Term::AnyOf(any) = term { &any[..] } else { &[] })
}

/// Tries the terms of queries on one table.
pub(super) struct Examiner<'a> {
    pub instance: &'a Instance,
    pub table: &'a str,
    pub api: Api,
}

impl Examiner<'_> {
    fn listing(&self, query: Query, fields: Vec<String>) -> Listing<'_> {
        Listing::new(self.instance, self.table, query, fields)
    }

    fn has_matches(&self, query: Query) -> Result<bool, Trouble> {
        let listing = self.listing(query, vec![SYS_ID.into()]);
        match self.api {
            Api::Table => Ok(listing.first(1)?.matches() > 0),
            Api::Jsonv2 => Ok(!listing.keys(&listing.query, 100)?.is_empty()),
        }
    }

    /// The fields that some record shows, of these or of all. None if no record shows.
    pub fn shown(&self, names: Vec<String>, sample: usize) -> Result<Option<IndexSet<String>>, Trouble> {
        let listing = self.listing(Query::default(), names);
        let rows = match self.api {
            Api::Table => listing.first(sample)?.rows,
            Api::Jsonv2 => listing.records(&listing.query, sample, false)?,
        };
        Ok((!rows.is_empty())
            .then(|| rows.into_iter().flat_map(|row| row.into_iter().map(|(name, _)| name)).collect()))
    }

    /// No record meets both a condition and its opposite, and each meets one of them or is empty. A dropped term
    /// breaks the first, and one that empties the result the second.
    fn is_used(&self, condition: Condition, opposite: Operator) -> Result<bool, Trouble> {
        let empty = Condition::empty(&condition.field);
        let opposite = Condition { operator: opposite, ..condition.clone() };
        Ok(!self.has_matches(Query::default().and(condition.clone()).and(opposite.clone()))?
            && self.has_matches(Query::default().and_any([condition, opposite, empty]))?)
    }

    fn is_field(&self, name: &str) -> Result<bool, Trouble> {
        self.is_used(Condition::filled(name), Operator::IsEmpty)
    }

    fn unknown_field(&self, name: &str, consequence: &str) -> Error {
        let known = match self.instance.dictionary(self.table) {
            Ok(Some(table)) => table.names(&table.every_column()),
            _ => Vec::from_iter(self.shown(Vec::new(), 1).ok().flatten().unwrap_or_default()),
        };
        let (head, _) = name.split_once('.').unwrap_or((name, ""));
        let error = Error::usage(format!("`{}` has no field `{name}`{consequence}", self.table));
        match known.iter().any(|known| known == head) {
            true => error.help("every step of a dot-walk but the last must be a reference"),
            false => error.suggest(head, known.iter().map(String::as_str)),
        }
    }

    /// Fails on a term or field that the instance would drop. Returns the fields that the account may not read.
    pub fn examine(&self, query: &Query, fields: &[String]) -> Result<Vec<String>> {
        let used: IndexSet<String> = query.clone().names_mut().into_iter().map(|name| name.clone()).collect();
        // Variables and tags are no fields, and differ from record to record.
        let is_plain = |name: &&String| {
            *name != SYS_ID && !name.starts_with("variables.") && !name.starts_with("sys_tags.")
        };
        let names: IndexSet<&String> = used.iter().chain(fields).filter(is_plain).collect();
        let has_others = query.groups.iter().flatten().any(|term| !matches!(term, Term::AnyOf(_)));
        if names.is_empty() && !has_others && conditions(query).next().is_none() {
            return Ok(Vec::new());
        }
        let explain = |trouble| self.instance.explain(self.table, trouble, &used);
        let asked = names.iter().map(|&name| name.clone()).chain([SYS_ID.into()]).collect();
        let shown = match self.shown(asked, 5) {
            // A strict server refuses the whole request; one by one, each name is told apart.
            Err(Trouble::Refused { status: 400, .. }) => None,
            shown => shown.map_err(explain)?,
        };
        if shown.is_none() && !self.has_matches(Query::default()).map_err(explain)? {
            return Ok(Vec::new());
        }
        let mut unreadable = Vec::new();
        for name in
            names.into_iter().filter(|&name| !shown.as_ref().is_some_and(|shown| shown.contains(name)))
        {
            match (self.is_field(name), used.contains(name)) {
                (Ok(true), _) if shown.is_none() => {}
                (Ok(true), true) => {}
                (Ok(true) | Err(Trouble::Refused { status: 403, .. }), false) => {
                    unreadable.push(name.clone())
                }
                (Ok(false) | Err(Trouble::Refused { status: 400, .. }), is_used) => {
                    return Err(self.unknown_field(
                        name,
                        if is_used { ", so the instance would drop that term" } else { "" },
                    ));
                }
                (Err(trouble), _) => return Err(self.instance.explain(self.table, trouble, [name])),
            }
        }
        query.groups.iter().flatten().try_for_each(|term| self.examine_term(term))?;
        self.examine_values(query).map(|()| unreadable)
    }

    /// Fails on a value that does not fit its field, such as a word for a date. One request tries them all.
    pub fn examine_values(&self, query: &Query) -> Result<()> {
        /// Of one list, so that a query that is near its limit can still be tried.
        const MOST_VALUES: usize = 500;
        let contradiction = |condition: &Condition| {
            let values = condition.values.iter().filter(|value| matches!(value, Value::Text(_)));
            let values: Vec<Value> = values.take(MOST_VALUES).cloned().collect();
            let with = |operator| Condition { operator, values: values.clone(), ..condition.clone() };
            let [is, is_not] = match condition.operator {
                _ if values.is_empty() || condition.field == SYS_ID => return None,
                Operator::Is(_) => [Comparison::Equal, Comparison::NotEqual].map(Operator::Is),
                Operator::In | Operator::NotIn | Operator::Between => [Operator::In, Operator::NotIn],
                _ => return None,
            };
            Some((condition.field.clone(), Query::default().and(with(is)).and(with(is_not))))
        };
        let (trials, mut all) =
            (Vec::from_iter(conditions(query).filter_map(contradiction)), Query::default());
        all.groups = trials.iter().flat_map(|(_, trial)| trial.groups.clone()).collect();
        let explain =
            |trouble| self.instance.explain(self.table, trouble, trials.iter().map(|(name, _)| name));
        if trials.is_empty() || (all.encode().is_ok() && !self.has_matches(all).map_err(explain)?) {
            return Ok(());
        }
        for (name, trial) in &trials {
            if self.has_matches(trial.clone()).map_err(explain)? {
                return Err(Error::usage(format!(
                    "the value for `{name}` does not fit that field, so the instance would drop the term"
                ))
                .help("write numbers in plain digits, and times as 2024-03-01 13:45:00"));
            }
        }
        Ok(())
    }

    fn examine_term(&self, term: &Term) -> Result<()> {
        let within = |table: &str, field: &str, terms: &[Term]| {
            check_table_name(table)?;
            let mut query = Query::default();
            query.groups.push(terms.to_vec());
            let query = query.and(Condition::filled(field));
            Examiner { table, ..*self }.examine(&query, &[]).map(drop)
        };
        match term {
            Term::AnyOf(conditions) => {
                conditions.iter().try_for_each(|condition| self.examine_scripts(condition))
            }
            Term::Related { table, field, terms, .. } => within(table, field, terms),
            Term::Join { from, to, terms, .. } => {
                [(from, &[][..]), (to, terms)].into_iter().try_for_each(|(side, terms)| {
                    let (table, field) = side.split_once('.').unwrap_or((side, SYS_ID));
                    within(table, field, terms)
                })
            }
            Term::Search { at, .. } => {
                let mut query = Query::default();
                query.groups.push(vec![Term::Search { words: "zq7xk4wv9jrowlift".into(), at: *at }]);
                match self.has_matches(query)? {
                    true => Err(Error::usage(format!(
                        "`{}` has no text index, so the instance would drop the search",
                        self.table
                    ))
                    .help("search one field with `LIKE`")),
                    false => Ok(()),
                }
            }
            Term::SearchGroup(_) => Ok(()),
        }
    }

    fn examine_scripts(&self, condition: &Condition) -> Result<()> {
        let (operator, opposite) = match condition.operator {
            // Its call is no value, and means nothing elsewhere.
            Operator::DatePart => return Ok(()),
            Operator::In | Operator::NotIn => (Operator::In, Operator::NotIn),
            _ => (Operator::Is(Comparison::Equal), Operator::Is(Comparison::NotEqual)),
        };
        for value in &condition.values {
            let Value::Script(script) = value else { continue };
            if !self
                .is_used(Condition { operator, values: vec![value.clone()], ..condition.clone() }, opposite)?
            {
                return Err(Error::usage(format!(
                    "the instance cannot run `{script}`, so it would drop that term"
                ))
                .help("a query may call only what is allowed in the instance's sandbox"));
            }
        }
        Ok(())
    }
}

impl Instance {
    /// Says what to do about the refusal of a read that filters or sorts by `fields`.
    pub(super) fn explain(
        &self,
        table: &str,
        trouble: Trouble,
        fields: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Error {
        match &trouble {
            Trouble::Refused { message, .. } if message.starts_with("Invalid table") => {
                let names = self.table_names(table);
                Error::usage(format!("there is no table `{table}` in {}", self.place()))
                    .help("give its name, such as `sys_user`, not its label")
                    .suggest(table, names.iter().map(String::as_str))
            }
            Trouble::Refused { status: 403, message, .. }
                if message.starts_with("Insufficient rights to query") =>
            {
                Error::system(format!("the account may not filter or sort `{table}` by {}", listed(fields)))
                    .help("give it the right to read them, or leave them out of the query")
            }
            _ => Error::from(trouble).at(format_args!("`{table}`")),
        }
    }
}
