//! From text to a [`Query`].

use rowlift_model::{Error, Result};

use crate::limits;
use crate::operator::{Comparison, Operands, Operator};
use crate::syntax::{Condition, Order, Position, Query, Term, Value};

pub const SCRIPT: &str = "javascript:";
pub const SEARCH: &str = "123TEXTQUERY321=";
pub const SEARCH_GROUP: &str = "123TEXTINDEXGROUP321=";

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        Parser::run(text, None)
    }

    /// Drops each term that cannot be used, now or when it is bound, as ServiceNow does. That makes a query
    /// match more than it says, so this is for reads only. [`crate::Selection::dropped`] lists the terms.
    pub fn parse_leniently(text: &str) -> Result<Self> {
        Parser::run(text, Some(Vec::new()))
    }
}

/// What stands between single `^`s, with each `^^` made one.
fn items(text: &str) -> Vec<(Position, String)> {
    let mut items = Vec::new();
    let mut open: Option<(Position, String)> = None;
    let mut characters = text.chars().zip(1..).peekable();
    while let Some((character, number)) = characters.next() {
        if character == '^' && (open.is_none() || characters.next_if(|&(next, _)| next == '^').is_none()) {
            items.extend(open.take());
        } else {
            open.get_or_insert_with(|| (Position(number), String::new())).1.push(character);
        }
    }
    items.extend(open);
    items
}

#[derive(Default)]
struct Parser {
    query: Query,
    /// The terms of the group that is being read.
    terms: Vec<Term>,
    /// The subqueries that have not ended, outermost first, each with the terms that came before it.
    open: Vec<(Term, Vec<Term>)>,
    /// Whether the last condition was dropped, so that a `^OR` must not join the one before it.
    lost_term: bool,
}

impl Parser {
    fn run(text: &str, leniency: Option<Vec<Error>>) -> Result<Query> {
        limits::check(text.len(), limits::BYTES, "bytes")?;
        let mut parser = Self { query: Query { leniency, ..Query::default() }, ..Self::default() };
        for (at, item) in items(text) {
            parser.item(at, &item)?;
        }
        parser.end_group()?;
        Ok(parser.query)
    }

    fn item(&mut self, at: Position, item: &str) -> Result<()> {
        let locate = |error| at.locate(error);
        let mut item = item;
        while let Some(rest) = item.strip_prefix("NQ") {
            self.end_group()?;
            item = rest;
        }
        if item.trim().is_empty() || item == "EQ" {
            return Ok(());
        }
        if let Some(field) = item.strip_prefix("ORDERBY") {
            let descending = field.strip_prefix("DESC");
            let field = descending.unwrap_or(field).into();
            self.query.order.push(Order { field, descending: descending.is_some(), at });
        } else if let Some(field) = item.strip_prefix("GROUPBY") {
            self.query.group_by.push(field.into());
        } else if item == "ENDRLQUERY" {
            self.end_joins();
            if !self.close() {
                return Err(locate(
                    Error::usage("`ENDRLQUERY` has no `RLQUERY` before it").help("remove it"),
                ));
            }
        } else if let Some(rest) = item.strip_prefix("RLQUERY") {
            self.begin(at, related(at, rest).map_err(locate)?)?;
        } else if let Some(rest) = item.strip_prefix("JOIN") {
            self.begin(at, join(at, rest).map_err(locate)?)?;
        } else if let Some(words) = item.strip_prefix(SEARCH) {
            self.terms.push(Term::Search { words: words.into(), at });
        } else if let Some(name) = item.strip_prefix(SEARCH_GROUP) {
            self.terms.push(Term::SearchGroup(name.into()));
        } else {
            self.condition(at, item)?;
        }
        Ok(())
    }

    fn condition(&mut self, at: Position, item: &str) -> Result<()> {
        let alternative = item.strip_prefix("OR");
        let condition = match condition(at, alternative.unwrap_or(item)) {
            Ok(condition) => condition,
            Err(error) => {
                let error = at.locate(error);
                let Some(dropped) = &mut self.query.leniency else { return Err(error) };
                dropped.push(error);
                self.lost_term |= alternative.is_none();
                return Ok(());
            }
        };
        let joins = alternative.is_some() & !std::mem::take(&mut self.lost_term);
        match self.terms.last_mut().filter(|_| joins) {
            Some(Term::AnyOf(conditions)) => conditions.push(condition),
            Some(_) => {
                let error = Error::usage("`^OR` cannot follow a subquery or a text search");
                return Err(at.locate(error.help("use `^NQ` to give an alternative to it")));
            }
            None => self.terms.push(Term::AnyOf(vec![condition])),
        }
        Ok(())
    }

    fn begin(&mut self, at: Position, (subquery, first): (Term, &str)) -> Result<()> {
        self.open.push((subquery, std::mem::take(&mut self.terms)));
        limits::check(self.open.len(), limits::NESTING, "levels of subqueries")?;
        self.item(at, first)
    }

    /// Ends the innermost subquery, if there is one.
    fn close(&mut self) -> bool {
        let Some((mut subquery, before)) = self.open.pop() else { return false };
        if let Term::Related { terms, .. } | Term::Join { terms, .. } = &mut subquery {
            *terms = std::mem::replace(&mut self.terms, before);
        }
        self.terms.push(subquery);
        true
    }

    fn end_joins(&mut self) {
        while matches!(self.open.last(), Some((Term::Join { .. }, _))) {
            self.close();
        }
    }

    fn end_group(&mut self) -> Result<()> {
        self.end_joins();
        if let Some((Term::Related { at, .. }, _)) = self.open.last() {
            return Err(at.locate(
                Error::usage("`RLQUERY` does not end").help("put `^ENDRLQUERY` after its conditions"),
            ));
        }
        if !self.terms.is_empty() {
            self.query.groups.push(std::mem::take(&mut self.terms));
        }
        Ok(())
    }
}

/// The term, and the condition that may follow it after a comma.
fn related(at: Position, text: &str) -> Result<(Term, &str)> {
    let read = || {
        let (path, rest) = text.split_once(',')?;
        let (table, field) = path.rsplit_once('.')?;
        let (Operator::Is(comparison), rest) = Operator::starting(rest)? else { return None };
        let (count, rest) = rest.split_once(',').unwrap_or((rest, ""));
        let after_m2m = rest.strip_prefix("m2m,").or((rest == "m2m").then_some(""));
        let (table, field, count, m2m) =
            (table.into(), field.into(), count.parse().ok()?, after_m2m.is_some());
        Some((
            Term::Related { table, field, comparison, count, m2m, terms: Vec::new(), at },
            after_m2m.unwrap_or(rest),
        ))
    };
    read().ok_or_else(|| {
        Error::usage("`RLQUERY` needs a table, its field and a count")
            .help("write it as `RLQUERYemail.person,>=1^kind=work^ENDRLQUERY`")
    })
}

/// The term, and the condition that may follow its `!`.
fn join(at: Position, text: &str) -> Result<(Term, &str)> {
    let (sides, first) = text.split_once('!').unwrap_or((text, ""));
    match sides.split_once('=') {
        Some((from, to)) if from.contains('.') && to.contains('.') => {
            Ok((Term::Join { from: from.into(), to: to.into(), terms: Vec::new(), at }, first))
        }
        _ => Err(Error::usage("`JOIN` needs a table and a field on each side of `=`")
            .help("write it as `JOINperson.sys_id=email.person!kind=work`")),
    }
}

/// A name ends at the first operator. So that a source's `PIN` or `Cost %` can be named too, a word does not
/// count as an operator after a capital or a space, nor does `%` or `*` after a space or a bracket.
fn split_at_operator(text: &str) -> Option<(&str, Operator, &str)> {
    text.char_indices().skip(1).zip(text.chars()).find_map(|((place, first), before)| {
        let is_in_name = match first {
            '=' | '!' | '<' | '>' => false,
            '%' | '*' => matches!(before, ' ' | '('),
            'A'..='Z' => before.is_ascii_uppercase() || before == ' ',
            _ => true,
        };
        let (name, rest) = text.split_at_checked(place).filter(|_| !is_in_name)?;
        Operator::starting(rest).map(|(operator, rest)| (name, operator, rest))
    })
}

fn no_operator(text: &str) -> Error {
    let error = Error::usage(format!("`{text}` has no operator"));
    let name = text.trim_start().split(|c: char| c == ' ' || c.is_ascii_uppercase()).next().unwrap_or("");
    let rest = text.trim_start().strip_prefix(name).unwrap_or("").trim_start();
    let word: String = rest.chars().take_while(char::is_ascii_uppercase).collect();
    match Operator::starting(&rest.to_ascii_uppercase()) {
        Some((operator, value)) if !name.is_empty() => {
            let value = rest.get(rest.len() - value.len()..).unwrap_or("").trim_start();
            error.help(format!("did you mean `{name}{}{value}`?", operator.spelling()))
        }
        _ if !name.is_empty() && !word.is_empty() => error.suggest(&word, Operator::spellings()),
        _ => {
            error.help("write a field, an operator and a value, as in `state=open`; a `^` in a value is `^^`")
        }
    }
}

fn value(text: &str) -> Value {
    text.strip_prefix(SCRIPT).map_or_else(|| Value::Text(text.into()), |script| Value::Script(script.into()))
}

fn condition(at: Position, text: &str) -> Result<Condition> {
    if text.starts_with(SCRIPT) {
        return Err(Error::usage("a query cannot be a script").help("write out its conditions"));
    }
    let (field, operator, rest) = split_at_operator(text).ok_or_else(|| no_operator(text))?;
    if field.ends_with(char::is_whitespace) {
        // The space after the operator would be part of the value, and match nothing without a word.
        let tight = format!("{}{}{}", field.trim(), operator.spelling(), rest.trim_start());
        return Err(
            Error::usage("an operator takes no spaces around it").help(format!("did you mean `{tight}`?"))
        );
    }
    let operator = match (operator, rest) {
        (Operator::Is(Comparison::Equal), "" | "NULL" | "\"\"") => Operator::IsEmpty,
        (Operator::Is(Comparison::NotEqual), "" | "NULL" | "\"\"") => Operator::IsNotEmpty,
        _ => operator,
    };
    let values = match operator.operands() {
        Operands::None => Vec::new(),
        Operands::List if !rest.starts_with(SCRIPT) => {
            rest.split(',').map(str::trim).filter(|item| !item.is_empty()).map(value).collect()
        }
        Operands::One | Operands::List => vec![value(rest)],
        Operands::Parts(..) => rest.split('@').map(value).collect(),
    };
    let condition = Condition { field: field.trim_start().into(), operator, values, at };
    condition.check_operands().map(|()| condition)
}

impl Condition {
    pub(crate) fn check_operands(&self) -> Result<()> {
        let (fits, example) = match self.operator.operands() {
            Operands::None => (self.values.is_empty(), ""),
            Operands::One => (self.values.len() == 1, "value"),
            Operands::List => (true, ""),
            Operands::Parts(counts, example) => (counts.contains(&self.values.len()), example),
        };
        let (field, operator) = (&self.field, self.operator.spelling());
        fits.then_some(()).ok_or_else(|| {
            Error::usage(format!("`{operator}` has the wrong number of values"))
                .help(format!("write it as `{field}{operator}{example}`"))
        })
    }
}
