//! The Aggregate API.

use axum::extract::Path;
use axum::response::Response;
use jiff::Timestamp;
use rowlift_model::{Batch, Error, Result, Table};
use rowlift_query::{Aggregation, Binder, Caller, Comparison, Condition, Field, Function, Page, Query};
use rowlift_runner::{Answer, Runner};
use serde_json::{Map, Value, json};

use super::call::Call;
use super::params::{Display, Params, invalid};
use super::read::{Read, gather};
use super::shape::{result, wire};
use crate::{ApiError, ApiResult};

const FUNCTIONS: [(&str, Function); 4] = [
    ("avg", Function::Average),
    ("max", Function::Greatest),
    ("min", Function::Least),
    ("sum", Function::Sum),
];
const MOST_COLUMNS: usize = 100;

/// What is asked for. The result has a column for each group field, one for the count, and one for each figure.
struct Stats {
    group_by: Vec<String>,
    has_count: bool,
    /// Those in the reply come first; the rest only filter or sort.
    figures: Vec<(&'static str, Function, String)>,
    replied: usize,
    /// On the result, whose columns are named by their numbers.
    arrangement: Query,
    display: Display,
}

pub async fn serve(call: Call, Path(table): Path<String>) -> ApiResult<Response> {
    call.reading(move |call, runner| aggregate(call, runner, &table)).await
}

fn aggregate(call: &Call, runner: &Runner, table: &str) -> ApiResult<Response> {
    let query = call.query(runner, table)?;
    let stats = Stats::new(&call.params, &query)?;
    let display = if stats.group_by.is_empty() { Display::Stored } else { stats.display };
    let read = Read { query, fields: &stats.group_by, display, ..Read::all(table) };
    let mut groups = call.answer(runner, read, |answer| stats.groups(&answer, display))?;
    match stats.group_by.is_empty() {
        true => result(groups.pop().unwrap_or(json!({ "stats": {} }))),
        false => result(groups),
    }
}

impl Stats {
    fn new(params: &Params, query: &Query) -> ApiResult<Self> {
        let fields = |(name, function)| {
            params
                .list(&format!("sysparm_{name}_fields"))
                .into_iter()
                .map(move |field| (name, function, field))
        };
        let figures: Vec<_> = FUNCTIONS.into_iter().flat_map(fields).collect();
        let mut stats = Self {
            group_by: [params.list("sysparm_group_by"), query.group_by.clone()].concat(),
            has_count: params.flag("sysparm_count")?,
            replied: figures.len(),
            figures,
            arrangement: Query::default(),
            display: params.display("sysparm_display_value")?,
        };
        if !stats.has_count && stats.figures.is_empty() {
            return Err(ApiError::bad_request("No aggregate is asked for")
                .detail("Give sysparm_count=true, or sysparm_avg_fields and the like"));
        }
        for having in params.list("sysparm_having") {
            let condition =
                stats.having(&having).ok_or_else(|| invalid("sysparm_having", "such as count^state^>^5"))?;
            stats.arrangement = stats.arrangement.and(condition);
        }
        for order in [params.list("sysparm_order_by"), params.list("sysparm_orderby")].concat() {
            let (by, descending) = match order.rsplit_once('^') {
                Some((by, way)) if way.eq_ignore_ascii_case("desc") => (by, true),
                Some((by, way)) if way.eq_ignore_ascii_case("asc") => (by, false),
                _ => (order.as_str(), false),
            };
            let (function, field) = by.split_once('^').unwrap_or((by, ""));
            let column =
                stats.group_by.iter().position(|name| name == by).or_else(|| stats.figure(function, field));
            let column = column
                .ok_or_else(|| invalid("sysparm_order_by", "a grouped field, COUNT, or such as AVG^cost"))?;
            let order = if descending { Query::order_by_descending } else { Query::order_by };
            stats.arrangement = order(stats.arrangement, &column.to_string());
        }
        if stats.group_by.len() + stats.figures.len() > MOST_COLUMNS {
            return Err(ApiError::bad_request(format!(
                "More than {MOST_COLUMNS} groups and figures are named"
            )));
        }
        Ok(stats)
    }

    /// Adds a figure that the reply leaves out, and returns its column.
    fn figure(&mut self, function: &str, field: &str) -> Option<usize> {
        if function.eq_ignore_ascii_case("count") {
            return Some(self.group_by.len());
        }
        let (name, function) = FUNCTIONS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(function))?;
        self.figures.push((name, function, field.into()));
        Some(self.group_by.len() + self.figures.len())
    }

    fn having(&mut self, text: &str) -> Option<Condition> {
        use Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
        let [function, field, symbol, value] = text.splitn(4, '^').collect::<Vec<_>>()[..] else {
            return None;
        };
        let comparison =
            [Equal, NotEqual, Less, AtMost, Greater, AtLeast].into_iter().find(|it| it.symbol() == symbol)?;
        Some(Condition::compares(&self.figure(function, field)?.to_string(), comparison, value))
    }

    fn groups(&self, answer: &Answer<'_>, display: Display) -> Result<Vec<Value>> {
        let names: Vec<&str> = self.group_by.iter().map(String::as_str).collect();
        let figures: Vec<_> =
            self.figures.iter().map(|(_, function, field)| (*function, field.as_str())).collect();
        let mut aggregation = answer.aggregation(&names, &figures)?;
        // A display value follows from the stored one, so grouping by it too splits no group.
        let shown =
            answer.selection.fields.iter().filter(|field| display != Display::Stored && field.is_display);
        aggregation.group_by.extend(shown.cloned());
        let mut rows = Batch::default();
        answer.aggregate(&aggregation, &mut |more| gather(&mut rows, more))?;

        // The display values go last, which puts every other column at the number that it is known by.
        let (mut table, shown) = (aggregation.table()?, names.len()..aggregation.group_by.len());
        let places: Vec<usize> =
            (0..table.columns.len()).filter(|at| !shown.contains(at)).chain(shown.clone()).collect();
        table.columns = places.iter().map(|&at| table.columns[at].clone()).collect();
        table.columns.iter_mut().enumerate().for_each(|(at, column)| column.name = at.to_string());
        let rows = self.arrange(table, &rows.project(&places))?;
        Ok((0..rows.len()).map(|row| self.group(answer, &aggregation, &rows, row)).collect())
    }

    fn arrange(&self, table: Table, rows: &Batch) -> Result<Batch> {
        let alone = |name: &str| Err(Error::usage(format!("groups do not refer to `{name}`")));
        let selection =
            Binder::new(table, &alone, &Caller::at(Timestamp::now())).select(&self.arrangement)?;
        let (mut page, mut arranged) = (Page::new(&selection, &|_, _| Ok(()))?, Batch::default());
        page.push(rows, &mut |more| gather(&mut arranged, more))?;
        page.finish(&mut |more| gather(&mut arranged, more))?;
        Ok(arranged)
    }

    fn group(&self, answer: &Answer<'_>, aggregation: &Aggregation, rows: &Batch, row: usize) -> Value {
        let (cell, count) = (|column| rows.get(row, column).as_str(), self.group_by.len());
        let mut stats = Map::new();
        stats.extend(self.has_count.then(|| ("count".into(), cell(count).into())));
        for (at, ((name, _, asked), (_, field))) in
            self.figures[..self.replied].iter().zip(&aggregation.figures).enumerate()
        {
            stats.entry(*name).or_insert(json!({}))[asked] = wire(field, cell(count + 1 + at)).into();
        }
        let field = |(at, field): (usize, &Field)| {
            let (value, name) = (wire(field, cell(at)), &self.group_by[at]);
            let text = cell(count + 1 + self.figures.len() + at);
            let shown = aggregation
                .group_by
                .get(count + at)
                .and_then(|shown| shown.shown(text, &answer.selection.zone));
            match (self.display, shown.as_deref().unwrap_or(text)) {
                (Display::Stored, _) => json!({ "field": name, "value": value }),
                (Display::Shown, shown) => json!({ "field": name, "value": shown }),
                (Display::Both, shown) => json!({ "field": name, "value": value, "display_value": shown }),
            }
        };
        let fields: Vec<Value> = aggregation.group_by[..count].iter().enumerate().map(field).collect();
        if fields.is_empty() {
            json!({ "stats": stats })
        } else {
            json!({ "stats": stats, "groupby_fields": fields })
        }
    }
}
