//! What each operator means for each kind of field.

use std::sync::Arc;

use jiff::tz::TimeZone;
use rowlift_model::{Error, Kind, Result, Table};

use super::Binder;
use crate::bound::{Field, Filter, Place, Test};
use crate::calendar::{self, UNIX_EPOCH};
use crate::key::{self, Class};
use crate::operator::{Comparison, Operator};
use crate::script::Answer;
use crate::syntax::{Condition, Value};

/// The id of ServiceNow's stored filter "Me".
const ME: &str = "90d1921e5f510100a9ad2572f2b477fe";

/// A value once its call, if it has one, has been answered.
pub type Operand = Answer;

impl Binder<'_> {
    pub(super) fn condition(&mut self, table: &Arc<Table>, condition: &Condition) -> Result<Filter> {
        let (operator, values) = (condition.operator, &condition.values[..]);
        self.conditions += 1;
        condition.check_operands()?;
        refuse_unreadable(condition)?;
        let field = self.walk(table, &condition.field)?;
        match (operator, values) {
            (Operator::Anything, _) => Ok(Filter::ALWAYS),
            (Operator::IsEmpty | Operator::EmptyString, _) => Ok(Filter::Test(field, Test::Empty)),
            (Operator::IsNotEmpty, _) => Ok(Filter::Test(field, Test::Filled)),
            _ if field.kind() == Kind::Binary => {
                Err(mismatch(operator, &field).help("test it with `ISEMPTY`"))
            }
            (Operator::Is(comparison), [value]) => self.compare(&field, comparison, self.operand(value)?),
            // No table extends another, so each is an instance of itself only.
            (Operator::InstanceOf, [value]) => self.compare(&field, Comparison::Equal, self.operand(value)?),
            (Operator::Dynamic, _) => {
                self.compare(&field, Comparison::Equal, self.caller.answer("gs.getUserID()")?)
            }
            (Operator::In | Operator::NotIn, _) => {
                self.list_items += values.len();
                let operands = values.iter().map(|value| self.operand(value)).collect::<Result<_>>()?;
                self.among(&field, operands, operator == Operator::NotIn)
            }
            (Operator::Between, [low, high]) => {
                self.range(&field, self.operand(low)?, self.operand(high)?, false)
            }
            (Operator::Like | Operator::NotLike | Operator::StartsWith | Operator::EndsWith, [value]) => {
                self.contains(field, operator, value)
            }
            (Operator::Field(comparison), [other]) => {
                let other = self.walk(table, word(other))?;
                let is_number = comparison.orders() && field.is_staged() && other.is_staged();
                let read = |field: Field| if is_number { field.compared_as(Class::Number) } else { field };
                let (field, other) = alike(read(field), read(other))?;
                Ok(Filter::Test(field, Test::Against(comparison, other)))
            }
            _ => self.dated(table, field, operator, values),
        }
    }

    pub(super) fn operand(&self, value: &Value) -> Result<Operand> {
        match value {
            Value::Text(text) => Ok(Answer::Text(text.clone())),
            Value::Script(script) => self.caller.answer(script),
        }
    }

    pub(super) fn compare(&self, field: &Field, comparison: Comparison, operand: Operand) -> Result<Filter> {
        let negated = comparison == Comparison::NotEqual;
        if !comparison.orders() {
            if matches!(&operand, Answer::Text(text) if text.is_empty()) {
                return Ok(Filter::Test(field.clone(), if negated { Test::Filled } else { Test::Empty }));
            }
            return self.among(field, vec![operand], negated);
        }
        let field = self.read_like(field, &operand);
        if field.class == Class::Moment {
            return self.before_or_after(field, comparison, &operand);
        }
        let value = self.literal(&field, &operand)?;
        let is_figures = value.contains(['/', '.', ','])
            && value.chars().all(|c| c.is_ascii_digit() || "/.,:- ".contains(c));
        if field.is_staged() && field.class == Class::Text && is_figures {
            return Err(Error::usage(format!(
                "`{value}` would be ordered as text, not as a date or a number"
            ))
            .help("write a date as 2024-03-01, and a number as 1234.5"));
        }
        Ok(Filter::Test(field, Test::Compare(comparison, value)))
    }

    /// Staged text is ordered as the number or date that it is compared with.
    fn read_like(&self, field: &Field, operand: &Operand) -> Field {
        if !field.is_staged() || field.class != Class::Text {
            return field.clone();
        }
        let Answer::Text(text) = operand else { return field.compared_as(Class::Moment) };
        let fits = |class: &Class| class.owned_key(text.trim(), &self.caller.zone).is_some();
        field.compared_as([Class::Number, Class::Moment].into_iter().find(fits).unwrap_or(Class::Text))
    }

    pub(super) fn range(&self, field: &Field, low: Operand, high: Operand, negated: bool) -> Result<Filter> {
        let (from, to) = match negated {
            true => (Comparison::Less, Comparison::Greater),
            false => (Comparison::AtLeast, Comparison::AtMost),
        };
        let ends = [self.compare(field, from, low)?, self.compare(field, to, high)?];
        Ok(if negated { Filter::any(ends) } else { Filter::all(ends) })
    }

    fn among(&self, field: &Field, operands: Vec<Operand>, negated: bool) -> Result<Filter> {
        let field = match operands.first() {
            None => {
                return Ok(if negated { Filter::Test(field.clone(), Test::Filled) } else { Filter::NEVER });
            }
            Some(Answer::Text(_)) => field.clone(),
            Some(time) => self.read_like(field, time),
        };
        let values =
            operands.iter().map(|operand| self.literal(&field, operand)).collect::<Result<Vec<_>>>()?;
        if field.kind() == Kind::List {
            // A list is stored as JSON, in which an item with its quotes is found only as a whole item.
            let has = values.into_iter().map(|item| {
                let text = serde_json::Value::String(item).to_string();
                Filter::Test(field.clone(), Test::Contains { place: Place::Anywhere, text, negated })
            });
            return Ok(if negated { Filter::all(has) } else { Filter::any(has) });
        }
        let takes_empty = negated && field.class == Class::Boolean && values == ["true"];
        let empty = takes_empty.then(|| Filter::Test(field.clone(), Test::Empty));
        Ok(Filter::any([Filter::Test(field, Test::Among { values, negated })].into_iter().chain(empty)))
    }

    fn contains(&mut self, field: Field, operator: Operator, value: &Value) -> Result<Filter> {
        let field = self.displayed(field)?;
        if !matches!(field.class, Class::Text | Class::Id) {
            return Err(mismatch(operator, &field).help("compare it with `=`, `<`, `>` or `BETWEEN`"));
        }
        let field = field.compared_as(Class::Text);
        let text = self.literal(&field, &self.operand(value)?)?;
        let place = match operator {
            Operator::StartsWith => Place::Start,
            Operator::EndsWith => Place::End,
            _ => Place::Anywhere,
        };
        Ok(Filter::Test(field, Test::Contains { place, text, negated: operator == Operator::NotLike }))
    }

    /// The operand as canonical text of the field's class.
    fn literal(&self, field: &Field, operand: &Operand) -> Result<String> {
        let text = match operand {
            _ if field.class == Class::Moment => {
                let time = self.moment(field, operand)?;
                return Ok(if field.kind() == Kind::Date {
                    time.date().to_string()
                } else {
                    key::moment_text(time)
                });
            }
            Answer::Text(text) if text.contains('\0') => {
                return Err(Error::usage("a value holds a NUL character").help("remove it"));
            }
            Answer::Text(text) => text,
            Answer::Time(_) | Answer::End(_) => {
                return Err(Error::usage(format!(
                    "`{}` is {}, and cannot be compared with a time",
                    field.name,
                    field.kind()
                ))
                .help("name a date or datetime field"));
            }
        };
        let canonical = match (field.class, field.kind()) {
            (Class::Number, kind) => number(kind, text.trim()),
            (Class::Boolean, _) => key::boolean(text.trim()).map(Into::into),
            (Class::Id, Kind::Uuid) => {
                let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
                let parts = text.split('-').map(|part| is_hex(part).then_some(part.len()));
                parts.eq([8, 4, 4, 4, 12].map(Some)).then(|| text.to_ascii_lowercase())
            }
            (Class::Id, _) => Some(text.to_ascii_lowercase()),
            _ => Some(text.clone()),
        };
        canonical.ok_or_else(|| misfit(field, text))
    }
}

fn number(kind: Kind, text: &str) -> Option<String> {
    /// Longer numbers than this are mistakes, and cost memory to write out.
    const DIGITS: u64 = 400;
    if let Some(time) = key::moment(text, &TimeZone::UTC).filter(|_| kind == Kind::Duration) {
        return Some(((calendar::seconds(time) - UNIX_EPOCH) * 1000).to_string());
    }
    Class::Number.owned_key(text, &TimeZone::UTC)?;
    if kind == Kind::Float {
        return text.parse::<f64>().ok().filter(|float| float.is_finite()).map(|float| float.to_string());
    }
    let number = text.parse::<bigdecimal::BigDecimal>().ok()?.normalized();
    (number.digits().max(number.fractional_digit_count().unsigned_abs()) <= DIGITS)
        .then(|| number.to_plain_string())
}

/// Refuses the operators that need something other than the records.
fn refuse_unreadable(condition: &Condition) -> Result<()> {
    let (lacks, help) = match condition.operator {
        Operator::Changes | Operator::ChangesFrom | Operator::ChangesTo => {
            ("an update in progress, which a read does not have", "compare the present value with `=`")
        }
        Operator::DoesNotHave | Operator::Excluding => {
            ("tags, which Rowlift does not keep", "use a list column")
        }
        Operator::InHierarchy | Operator::InHierarchyDynamic => (
            "a stored hierarchy, which Rowlift does not keep",
            "dot-walk instead: `parent=ID^ORparent.parent=ID`",
        ),
        Operator::Dynamic if condition.values.iter().map(word).ne([ME]) => {
            ("a stored filter, and Rowlift has only \"Me\"", "write out the filter's conditions")
        }
        _ => return Ok(()),
    };
    Err(Error::usage(format!("`{}` needs {lacks}", condition.operator.spelling())).help(help))
}

/// A part that is a name or a keyword.
pub fn word(value: &Value) -> &str {
    let (Value::Text(text) | Value::Script(text)) = value;
    text
}

/// Two fields that can be compared with each other.
pub fn alike(one: Field, other: Field) -> Result<(Field, Field)> {
    let is_textual = |field: &Field| matches!(field.class, Class::Text | Class::Id);
    if [&one, &other].iter().all(|field| field.kind() != Kind::Binary) {
        if one.class == other.class && (one.class != Class::Id || one.kind() == other.kind()) {
            return Ok((one, other));
        }
        if is_textual(&one) && is_textual(&other) {
            return Ok((one.compared_as(Class::Text), other.compared_as(Class::Text)));
        }
    }
    Err(Error::usage(format!("`{}` is {} and `{}` is {}", one.name, one.kind(), other.name, other.kind()))
        .help("compare fields of one type"))
}

pub fn mismatch(operator: Operator, field: &Field) -> Error {
    Error::usage(format!(
        "`{}` does not apply to `{}`, which is {}",
        operator.spelling(),
        field.name,
        field.kind()
    ))
}

pub fn misfit(field: &Field, text: &str) -> Error {
    Error::usage(format!("`{text}` is not a value of `{}`", field.name))
        .help(format!("write {}; conditions are joined by `^`", field.class.expectation()))
}
