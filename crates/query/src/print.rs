//! From a [`Query`] to text.

use rowlift_model::{Error, Result};

use crate::operator::{Comparison, Operands, Operator};
use crate::parse::{SCRIPT, SEARCH, SEARCH_GROUP};
use crate::syntax::{Condition, Query, Term, Value};

impl Query {
    /// The text that parses back to this query. The language has no escape for some values, such as `NULL`
    /// or one that starts with `javascript:`; those are refused rather than sent to mean something else.
    pub fn encode(&self) -> Result<String> {
        let mut plain = Query { leniency: None, ..self.clone() };
        plain.groups.iter_mut().for_each(spell_out);
        let group = |terms: &Vec<Term>| {
            let mut items = Vec::new();
            print(terms, &mut items);
            joined(&items)
        };
        let groups = plain.groups.iter().map(group).collect::<Vec<_>>().join("^NQ");
        let order = self
            .order
            .iter()
            .map(|order| format!("ORDERBY{}{}", if order.descending { "DESC" } else { "" }, order.field));
        let ending: Vec<String> =
            order.chain(self.group_by.iter().map(|field| format!("GROUPBY{field}"))).collect();
        let parts: Vec<String> =
            [groups, joined(&ending)].into_iter().filter(|part| !part.is_empty()).collect();
        let text = parts.join("^");
        // Reading it back is the one check that cannot miss a way in which text turns into syntax.
        if Query::parse(&text)? == plain {
            return Ok(text);
        }
        Err(Error::usage("a value or a name in the query would be read as part of its syntax").help(
            "an encoded query cannot hold `NULL` or a leading `javascript:` as text, nor `@` in a range",
        ))
    }
}

fn joined(items: &[String]) -> String {
    items.iter().map(|item| item.replace('^', "^^")).collect::<Vec<_>>().join("^")
}

/// Rewrites the conditions that have no spelling of their own: `=` with no text, and lists whose items a
/// parser would split or trim.
fn spell_out(terms: &mut Vec<Term>) {
    let is_awkward =
        |value: &Value| matches!(value, Value::Text(text) if text.contains(',') || text.trim() != text);
    let each = |condition: &Condition, comparison| -> Vec<Condition> {
        let one = |value: &Value| Condition {
            field: condition.field.clone(),
            operator: Operator::Is(comparison),
            values: vec![value.clone()],
            at: condition.at,
        };
        condition.values.iter().map(one).collect()
    };
    let rewrite = |condition: Condition| match (condition.operator, &condition.values[..]) {
        (Operator::In, values) if values.iter().any(is_awkward) => each(&condition, Comparison::Equal),
        (Operator::Is(comparison), [Value::Text(text)]) if text.is_empty() && !comparison.orders() => {
            let operator =
                if comparison == Comparison::Equal { Operator::IsEmpty } else { Operator::IsNotEmpty };
            vec![Condition { operator, values: Vec::new(), ..condition }]
        }
        _ => vec![condition],
    };
    for mut term in std::mem::take(terms) {
        match &mut term {
            Term::AnyOf(conditions) => match &conditions[..] {
                [only] if only.operator == Operator::NotIn && only.values.iter().any(is_awkward) => {
                    terms.extend(
                        each(only, Comparison::NotEqual).into_iter().map(|one| Term::AnyOf(vec![one])),
                    );
                    continue;
                }
                _ => *conditions = conditions.drain(..).flat_map(rewrite).collect(),
            },
            Term::Related { terms, .. } | Term::Join { terms, .. } => spell_out(terms),
            Term::Search { .. } | Term::SearchGroup(_) => {}
        }
        terms.push(term);
    }
}

fn print(terms: &[Term], items: &mut Vec<String>) {
    for term in terms {
        match term {
            Term::AnyOf(conditions) => {
                let marks = std::iter::once("").chain(std::iter::repeat("OR"));
                items.extend(marks.zip(conditions).map(|(mark, it)| format!("{mark}{}", condition(it))));
            }
            Term::Related { table, field, comparison, count, m2m, terms, .. } => {
                let m2m = if *m2m { ",m2m" } else { "" };
                items.push(format!("RLQUERY{table}.{field},{}{count}{m2m}", comparison.symbol()));
                print(terms, items);
                items.push("ENDRLQUERY".into());
            }
            Term::Join { from, to, terms, .. } => {
                let mut inner = Vec::new();
                print(terms, &mut inner);
                let mut inner = inner.into_iter();
                items.push(format!("JOIN{from}={to}!{}", inner.next().unwrap_or_default()));
                items.extend(inner);
            }
            Term::Search { words, .. } => items.push(format!("{SEARCH}{words}")),
            Term::SearchGroup(name) => items.push(format!("{SEARCH_GROUP}{name}")),
        }
    }
}

fn condition(condition: &Condition) -> String {
    let value = |value: &Value| match value {
        Value::Text(text) => text.clone(),
        Value::Script(script) => format!("{SCRIPT}{script}"),
    };
    let separator = if condition.operator.operands() == Operands::List { "," } else { "@" };
    let values: Vec<String> = condition.values.iter().map(value).collect();
    format!("{}{}{}", condition.field, condition.operator.spelling(), values.join(separator))
}
