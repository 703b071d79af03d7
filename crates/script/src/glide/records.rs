//! The native functions that read and write tables.

use std::cell::RefCell;
use std::collections::VecDeque;

use rowlift_model::{Batch, Error, Found, Result};
use rowlift_query::{Comparison, Condition, Field, Function as Figure, Operator, Query, Term};
use rquickjs::{Ctx, Function, IntoJs, Object, Value};
use serde::Deserialize;
use serde_json::json;

use super::host::{Assignment, Host, Said};
use super::natives::{native, parsed};
use crate::sandbox::{Guard, MEMORY};

/// A query as a script has built it.
#[derive(Deserialize)]
struct Built {
    terms: Vec<Part>,
    /// Each field, and whether it descends.
    order: Vec<(String, bool)>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Part {
    Encoded(String),
    /// Alternatives, each a field, an operator and its values.
    AnyOf(Vec<(String, String, Vec<String>)>),
}

fn condition((field, operator, values): (String, String, Vec<String>)) -> Result<Condition> {
    let spelling = operator.trim().to_ascii_uppercase();
    let operator = match (spelling.as_str(), Operator::starting(&spelling)) {
        ("==", _) => Operator::Is(Comparison::Equal),
        (_, Some((operator, ""))) => operator,
        _ => return Err(Error::usage(format!("`{operator}` is not an operator of `addQuery`"))),
    };
    let is_blank = values.iter().all(String::is_empty);
    Ok(match operator {
        Operator::Is(Comparison::Equal) | Operator::IsEmpty if is_blank => Condition::empty(&field),
        Operator::Is(Comparison::NotEqual) | Operator::IsNotEmpty if is_blank => Condition::filled(&field),
        _ => Condition::new(&field, operator, values),
    })
}

fn query(json: &str) -> Result<Query> {
    let (built, mut query): (Built, _) = (parsed(json)?, Query::default());
    for part in built.terms {
        query = match part {
            Part::Encoded(text) => query.and_all(Query::parse(&text)?)?,
            Part::AnyOf(conditions) => {
                query.and_any(conditions.into_iter().map(condition).collect::<Result<Vec<_>>>()?)
            }
        };
    }
    let order = |query: Query, (field, descending): &(String, bool)| match descending {
        true => query.order_by_descending(field),
        false => query.order_by(field),
    };
    Ok(built.order.iter().fold(query, order))
}

/// Lets the query see the writes so far: in its table or, if it reaches others, in all.
fn prepare(host: &dyn Host, guard: &Guard, table: &str, query: &mut Query) -> Result<()> {
    let has_subquery = query.groups.iter().flatten().any(|term| !matches!(term, Term::AnyOf(_)));
    let reaches_others = has_subquery || query.names_mut().iter().any(|name| name.contains('.'));
    guard.check()?;
    guard.paused(|| host.catch_up((!reaches_others).then_some(table)))
}

pub fn texts(records: &Batch, record: usize) -> Vec<String> {
    records.row(record).map(|cell| cell.as_str().to_owned()).collect()
}

/// A result, which stays outside the engine, compressed, until the script comes to it.
#[derive(Default)]
struct Pages {
    count: u64,
    first: Option<Batch>,
    later: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Pages {
    fn read(read: impl FnOnce(Found<'_>) -> Result<()>) -> Result<Self> {
        let mut pages = Self::default();
        read(&mut |records| {
            pages.count += records.len() as u64;
            if pages.first.is_none() {
                pages.first = Some(records);
            } else if pages.bytes <= MEMORY {
                pages.later.push_back(records.encode());
                pages.bytes += pages.later.back().map_or(0, Vec::len);
            }
            Ok(())
        })?;
        Ok(pages)
    }

    fn next(&mut self) -> Option<Vec<Vec<String>>> {
        let records = self.first.take().or_else(|| Batch::decode(&mut &self.later.pop_front()?[..]).ok())?;
        Some((0..records.len()).map(|record| texts(&records, record)).collect())
    }
}

/// `{ count, page() }`. The pages end early if they took too much memory.
impl<'js> IntoJs<'js> for Pages {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        let result = Object::new(ctx.clone())?;
        result.set("count", self.count as f64)?;
        let pages = RefCell::new(self);
        result.set("page", Function::new(ctx.clone(), move || pages.borrow_mut().next())?)?;
        Ok(result.into_value())
    }
}

fn figure(name: &str) -> Result<Figure> {
    Ok(match name {
        "COUNT" => Figure::Count,
        "SUM" => Figure::Sum,
        "AVG" => Figure::Average,
        "MIN" => Figure::Least,
        "MAX" => Figure::Greatest,
        _ => {
            let error = Error::usage(format!("Rowlift lacks the aggregate `{name}`"));
            return Err(error.help("it has COUNT, SUM, AVG, MIN and MAX"));
        }
    })
}

impl<'js> rquickjs::FromJs<'js> for Assignment {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        let given = Object::from_js(ctx, value)?;
        let value: Said = given.get("value")?;
        Ok(Self { column: given.get("column")?, value, is_display: given.get("isDisplay")? })
    }
}

pub fn add(natives: &Object<'_>, guard: &Guard) -> rquickjs::Result<()> {
    native!(natives, guard, "describe", |host, table: String| {
        let table = host.platform().describe(&table)?;
        let columns = table.columns.iter().map(|column| {
            let (name, kind, reference) = (&column.name, column.kind.to_string(), &column.reference);
            json!({ "name": name, "kind": kind, "reference": reference, "zoneless": column.zoneless })
        });
        let (columns, display) = (Vec::from_iter(columns), &table.display);
        Ok(json!({ "name": table.name, "columns": columns, "identity": table.identity, "display": display })
            .to_string())
    });
    native!(natives, guard, "shown", |host, table: String, column: usize, value: String| {
        let (table, zone) = (host.platform().describe(&table)?, &host.platform().caller().zone);
        let shown = (column < table.columns.len()).then(|| Field::of(&table, column).shown(&value, zone));
        Ok(shown.flatten().unwrap_or(value))
    });
    native!(natives, guard, "encode", |_host, built: String| query(&built)?.encode());
    native!(natives, guard, "select", |host,
                                       table: String,
                                       built: String,
                                       offset: u32,
                                       limit: Option<u32>| {
        let mut query = query(&built)?;
        prepare(host, &guard, &table, &mut query)?;
        Pages::read(|found| host.platform().select(&table, query, offset.into(), limit.map(u64::from), found))
    });
    native!(natives, guard, "aggregate", |host, table: String, built: String, asked: String| {
        let (group_by, figures): (Vec<String>, Vec<(String, String)>) = parsed(&asked)?;
        let group_by: Vec<&str> = group_by.iter().map(String::as_str).collect();
        let figures = figures.iter().map(|(name, field)| Ok((figure(name)?, field.as_str())));
        let (figures, mut query) = (figures.collect::<Result<Vec<_>>>()?, query(&built)?);
        prepare(host, &guard, &table, &mut query)?;
        Pages::read(|found| host.platform().aggregate(&table, query, &group_by, &figures, found))
    });
    native!(natives, guard, "write", |host,
                                      table: String,
                                      key: Option<Vec<String>>,
                                      values: Vec<Assignment>| {
        guard.check().and_then(|()| guard.paused(|| host.catch_up(None)))?;
        host.write(&table, key.as_deref(), &values).map(|record| texts(&record, 0))
    });
    native!(natives, guard, "remove", |host, table: String, key: Vec<String>| {
        guard.check().and_then(|()| guard.paused(|| host.catch_up(None)))?;
        host.delete(&table, &key)
    });
    Ok(())
}
