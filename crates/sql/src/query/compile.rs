//! From a bound query to a statement. No filter is ever negated, so a `NULL` can only fail a test.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;
use rowlift_model::{Cell, Kind, Result, Table};
use rowlift_query::{
    Aggregation, DAY, Field, Filter, Function, LONGEST_MONTH, Measure, Related, Selection, Test,
};

use super::comparable::Comparable;
use super::narrow;
use super::phrases::{CalendarPart, Phrases};
use crate::database::Database;
use crate::statement::{Param, Statement};

/// Stands on both sides of a parameter's number until the text is whole, as joins are written before the
/// conditions that need them. No name can hold it.
const MARK: char = '\0';

/// The values that a statement's marks stand for.
#[derive(Default)]
pub struct Values {
    marked: Vec<(Kind, String)>,
    /// Of keys, for SQLite's functions to search.
    pub lists: Vec<HashSet<String>>,
}

impl Values {
    pub fn mark(&mut self, kind: Kind, text: impl Into<String>) -> String {
        self.marked.push((kind, text.into()));
        format!("{MARK}{}{MARK}", self.marked.len() - 1)
    }

    pub fn list(&mut self, keys: HashSet<String>) -> String {
        self.lists.push(keys);
        (self.lists.len() - 1).to_string()
    }
}

pub struct Compiler<'a> {
    database: &'a Database,
    phrases: Phrases,
    zone: &'a TimeZone,
    pub values: Values,
    aliases: usize,
}

/// One `FROM`, which grows as fields need more tables.
struct Scope {
    from: String,
    /// By the referring columns that lead to each table.
    aliases: HashMap<Vec<usize>, String>,
}

impl Scope {
    fn alias(&self) -> &str {
        self.aliases.get(&[][..]).map_or("", String::as_str)
    }
}

/// In halves, since databases limit how deep an expression may be.
fn joined(parts: &[String], word: &str) -> String {
    match parts {
        [] => format!("1 = {}", u8::from(word == "AND")),
        [only] => format!("({only})"),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            format!("({} {word} {})", joined(left, word), joined(right, word))
        }
    }
}

impl<'a> Compiler<'a> {
    pub fn new(database: &'a Database, selection: &'a Selection) -> Self {
        Self {
            database,
            phrases: Phrases(database.dialect),
            zone: &selection.zone,
            values: Values::default(),
            aliases: 0,
        }
    }

    pub fn statement(&self, text: &str) -> Statement<'_> {
        let mut statement = Statement::new(self.database.dialect, "");
        for (place, piece) in text.split(MARK).enumerate() {
            match piece
                .parse()
                .ok()
                .filter(|_| place % 2 == 1)
                .and_then(|at: usize| self.values.marked.get(at))
            {
                Some((kind, value)) => statement.bind(Param::Value(*kind, Cell::Text(value))),
                None => statement.push(piece),
            };
        }
        statement
    }

    pub fn select(&mut self, selection: &Selection) -> Result<String> {
        let table = &selection.table;
        let mut scope = self.scope(table);
        let filter = self.narrowed(&mut scope, table, &selection.filter)?;
        let columns: Vec<String> =
            selection.fields.iter().map(|field| self.selected(&mut scope, field)).collect();
        let mut order = Vec::new();
        for sort in &selection.order {
            order.push(self.comparable(&mut scope, &sort.field).sorted(sort.descending));
        }
        for identity in table.identity.iter().map(|&column| Field::of(table, column)) {
            order.push(self.column(&mut scope, &identity));
        }
        let order = if order.is_empty() { String::new() } else { format!(" ORDER BY {}", order.join(", ")) };
        let select = format!("SELECT {} FROM {} WHERE {filter}{order}", columns.join(", "), scope.from);
        // Under any limit, SQLite sorts by filling a tree, which for many records is far slower.
        if selection.limit.is_none() && selection.offset == 0 {
            return Ok(select);
        }
        let [limit, offset] = [selection.limit.unwrap_or(u64::MAX), selection.offset]
            .map(|number| self.values.mark(Kind::Integer, number.min(i64::MAX as u64 / 2).to_string()));
        Ok(format!("{select} LIMIT {limit} OFFSET {offset}"))
    }

    pub fn aggregate(&mut self, selection: &Selection, aggregation: &Aggregation) -> Result<String> {
        let mut scope = self.scope(&selection.table);
        let filter = self.narrowed(&mut scope, &selection.table, &selection.filter)?;
        let by: Vec<Comparable> =
            aggregation.group_by.iter().map(|field| self.comparable(&mut scope, field)).collect();
        let mut columns: Vec<String> =
            by.iter().map(|field| field.extreme(false)).chain(["count(*)".into()]).collect();
        let mut counts = Vec::new();
        for (function, field) in &aggregation.figures {
            let field = self.comparable(&mut scope, field);
            let count = format!("count({})", field.or_null(&field.key));
            columns.push(match function {
                Function::Count => count.clone(),
                Function::Sum | Function::Average => field.sum(),
                Function::Least | Function::Greatest => field.extreme(*function == Function::Greatest),
            });
            counts.push(count);
        }
        let keys: Vec<String> = by.iter().map(|field| field.or_null(&field.key)).collect();
        let order: Vec<String> = keys.iter().map(|key| self.phrases.sorted(key, false)).collect();
        let grouping = match keys.is_empty() {
            true => String::new(),
            false => format!(" GROUP BY {} ORDER BY {}", keys.join(", "), order.join(", ")),
        };
        Ok(format!(
            "SELECT {} FROM {} WHERE {filter}{grouping}",
            [columns, counts].concat().join(", "),
            scope.from
        ))
    }

    fn new_alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    fn scope(&mut self, table: &Table) -> Scope {
        let alias = self.new_alias();
        let from = format!("{} {alias}", self.database.dialect.table(&table.name));
        Scope { from, aliases: HashMap::from([(Vec::new(), alias)]) }
    }

    /// Joins the tables on the way to it, unless an earlier field has.
    fn column(&mut self, scope: &mut Scope, field: &Field) -> String {
        let (dialect, route) = (self.database.dialect, field.route());
        let mut alias = scope.alias().to_owned();
        for (step, hop) in field.hops.iter().enumerate() {
            if !scope.aliases.contains_key(&route[..=step]) {
                let next = self.new_alias();
                let (to, from) = (dialect.quote(&hop.table.columns[hop.to].name), dialect.quote(&hop.name));
                let table = dialect.table(&hop.table.name);
                scope.from.push_str(&format!(" LEFT JOIN {table} {next} ON {next}.{to} = {alias}.{from}"));
                scope.aliases.insert(route[..=step].to_vec(), next);
            }
            alias.clone_from(&scope.aliases[&route[..=step]]);
        }
        format!("{alias}.{}", dialect.quote(&field.definition().name))
    }

    fn selected(&mut self, scope: &mut Scope, field: &Field) -> String {
        let (dialect, column) = (self.database.dialect, field.definition());
        dialect.selected(column).replace(&dialect.quote(&column.name), &self.column(scope, field))
    }

    fn comparable(&mut self, scope: &mut Scope, field: &Field) -> Comparable {
        let column = self.column(scope, field);
        Comparable::new(self.phrases, field, column)
    }

    fn narrowed(&mut self, scope: &mut Scope, table: &Table, filter: &Filter) -> Result<String> {
        let candidates = narrow::by_key(self.database, table, scope.alias(), filter, &mut self.values)?;
        let exact = self.filter(scope, filter)?;
        Ok(candidates.map_or(exact.clone(), |candidates| format!("{candidates} AND {exact}")))
    }

    fn filter(&mut self, scope: &mut Scope, filter: &Filter) -> Result<String> {
        match filter {
            Filter::All(filters) | Filter::Any(filters) => {
                let parts =
                    filters.iter().map(|filter| self.filter(scope, filter)).collect::<Result<Vec<_>>>()?;
                Ok(joined(&parts, if matches!(filter, Filter::All(_)) { "AND" } else { "OR" }))
            }
            Filter::Test(field, test) => Ok(self.test(scope, field, test)),
            Filter::Related(related) => self.related(scope, related),
        }
    }

    fn test(&mut self, scope: &mut Scope, field: &Field, test: &Test) -> String {
        let field = self.comparable(scope, field);
        let holds = match test {
            Test::Empty => return format!("NOT ({})", field.is_filled()),
            Test::Filled => return field.is_filled(),
            Test::Compare(comparison, value) => field.compared(*comparison, value, &mut self.values),
            Test::Among { values, negated } => field.among(values, *negated, &mut self.values),
            Test::Contains { place, text, negated } => {
                format!(
                    "{}({})",
                    if *negated { "NOT " } else { "" },
                    field.contains(*place, text, &mut self.values)
                )
            }
            Test::Against(comparison, other) => {
                let (ours, theirs) = field.beside(&self.comparable(scope, other));
                format!("{ours} {} {theirs}", comparison.symbol())
            }
            Test::Part(measure, comparison, amount) => {
                let amount = self.values.mark(Kind::Integer, amount.to_string());
                format!("{} {} {amount}", self.measure(&field, *measure), comparison.symbol())
            }
            Test::Gap { measure, later, comparison, amount } => {
                let (later, amount) =
                    (self.comparable(scope, later), self.values.mark(Kind::Integer, amount.to_string()));
                format!(
                    "{} - {} {} {amount}",
                    self.measure(&later, *measure),
                    self.measure(&field, *measure),
                    comparison.symbol()
                )
            }
        };
        field.guarded(&holds)
    }

    fn measure(&mut self, field: &Comparable, measure: Measure) -> String {
        let seconds = field.seconds(measure.is_local().then_some(self.zone), &mut self.values);
        let phrases = self.phrases;
        let part = |part| phrases.calendar(part, &seconds);
        let months = || format!("({} * 12 + {} - 1)", part(CalendarPart::Year), part(CalendarPart::Month));
        match measure {
            Measure::Hour => phrases.quotient(&format!("({seconds} % {DAY})"), 3600),
            Measure::Weekday => format!("(({} + 1) % 7)", phrases.quotient(&seconds, DAY)),
            Measure::Week => part(CalendarPart::Week),
            Measure::Month => part(CalendarPart::Month),
            Measure::Quarter => phrases.quotient(&format!("({} + 2)", part(CalendarPart::Month)), 3),
            Measure::Year => part(CalendarPart::Year),
            Measure::Period(unit) if unit.is_monthly() => phrases.quotient(&months(), unit.length()),
            Measure::Period(unit) => phrases.quotient(&seconds, unit.length()),
            Measure::Seconds => seconds,
            Measure::MonthClock => {
                format!(
                    "({} * {LONGEST_MONTH} + {} * {DAY} + {seconds} % {DAY})",
                    months(),
                    part(CalendarPart::Day)
                )
            }
        }
    }

    /// Counts once for all records: references have no index, so a count for each would scan for each.
    fn related(&mut self, scope: &mut Scope, related: &Related) -> Result<String> {
        let mut inner = self.scope(&related.theirs.table);
        let filter = self.narrowed(&mut inner, &related.theirs.table, &related.filter)?;
        let (ours, theirs) =
            self.comparable(scope, &related.ours).beside(&self.comparable(&mut inner, &related.theirs));
        let (alias, count) = (self.new_alias(), self.values.mark(Kind::Integer, related.count.to_string()));
        scope.from.push_str(&format!(
            " LEFT JOIN (SELECT {theirs} AS held, count(*) AS holders FROM {} WHERE {filter} GROUP BY 1) {alias} \
             ON {alias}.held = {ours}",
            inner.from
        ));
        Ok(format!("coalesce({alias}.holders, 0) {} {count}", related.comparison.symbol()))
    }
}
