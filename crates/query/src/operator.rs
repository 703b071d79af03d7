//! The operators and their spellings.

use std::cmp::Ordering;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }

    /// The same in a query and in SQL.
    pub fn symbol(self) -> &'static str {
        Operator::Is(self).spelling()
    }

    pub(crate) fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// As `RELATIVE` and `gs.datePart` write it.
    pub(crate) fn abbreviated(code: &str) -> Option<Self> {
        Some(match code {
            "EE" => Self::Equal,
            "LT" => Self::Less,
            "LE" | "LTE" => Self::AtMost,
            "GT" => Self::Greater,
            "GE" | "GTE" => Self::AtLeast,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Is(Comparison),
    /// Against another field, as in `SAMEAS` and `GT_FIELD`.
    Field(Comparison),
    In,
    NotIn,
    Like,
    NotLike,
    StartsWith,
    EndsWith,
    IsEmpty,
    IsNotEmpty,
    EmptyString,
    Anything,
    Between,
    On,
    NotOn,
    Relative,
    DatePart,
    MoreThan,
    LessThan,
    InstanceOf,
    Dynamic,
    InHierarchy,
    InHierarchyDynamic,
    DoesNotHave,
    Excluding,
    Changes,
    ChangesFrom,
    ChangesTo,
}

/// What follows an operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operands {
    None,
    One,
    /// Separated by `,`.
    List,
    /// Separated by `@`: how many there may be, and an example.
    Parts(&'static [usize], &'static str),
}

/// The first spelling of each is the one that is printed.
const SPELLINGS: &[(&str, Operator)] = {
    use Comparison::*;
    use Operator::*;
    &[
        ("=", Is(Equal)),
        ("!=", Is(NotEqual)),
        ("<", Is(Less)),
        ("<=", Is(AtMost)),
        (">", Is(Greater)),
        (">=", Is(AtLeast)),
        ("SAMEAS", Field(Equal)),
        ("NSAMEAS", Field(NotEqual)),
        ("LT_FIELD", Field(Less)),
        ("LT_OR_EQUALS_FIELD", Field(AtMost)),
        ("GT_FIELD", Field(Greater)),
        ("GT_OR_EQUALS_FIELD", Field(AtLeast)),
        ("IN", In),
        ("NOT IN", NotIn),
        ("LIKE", Like),
        ("CONTAINS", Like),
        ("*", Like),
        ("NOT LIKE", NotLike),
        ("NOTLIKE", NotLike),
        ("DOES NOT CONTAIN", NotLike),
        ("!*", NotLike),
        ("STARTSWITH", StartsWith),
        ("ENDSWITH", EndsWith),
        ("%", EndsWith),
        ("ISEMPTY", IsEmpty),
        ("EMPTY", IsEmpty),
        ("ISNOTEMPTY", IsNotEmpty),
        ("NOTEMPTY", IsNotEmpty),
        ("EMPTYSTRING", EmptyString),
        ("ANYTHING", Anything),
        ("BETWEEN", Between),
        ("ON", On),
        ("NOTON", NotOn),
        ("RELATIVE", Relative),
        ("DATEPART", DatePart),
        ("MORETHAN", MoreThan),
        ("LESSTHAN", LessThan),
        ("INSTANCEOF", InstanceOf),
        ("DYNAMIC", Dynamic),
        ("IN_HIERARCHY", InHierarchy),
        ("IN_HIERARCHY_DYNAMIC", InHierarchyDynamic),
        ("DOESNOTHAVE", DoesNotHave),
        ("EXCLUDING", Excluding),
        ("VALCHANGES", Changes),
        ("CHANGESFROM", ChangesFrom),
        ("CHANGESTO", ChangesTo),
    ]
};

impl Operator {
    /// The longest operator at the start of `text`, and what follows it.
    pub fn starting(text: &str) -> Option<(Self, &str)> {
        let matches =
            SPELLINGS.iter().filter_map(|&(word, operator)| Some((operator, text.strip_prefix(word)?)));
        matches.min_by_key(|(_, rest)| rest.len())
    }

    pub fn spelling(self) -> &'static str {
        SPELLINGS.iter().find(|(_, operator)| *operator == self).map_or("", |(word, _)| word)
    }

    pub(crate) fn spellings() -> impl Iterator<Item = &'static str> {
        SPELLINGS.iter().map(|(word, _)| *word)
    }

    pub(crate) fn operands(self) -> Operands {
        match self {
            Self::IsEmpty | Self::IsNotEmpty | Self::EmptyString | Self::Anything | Self::Changes => {
                Operands::None
            }
            Self::In | Self::NotIn => Operands::List,
            Self::Between => Operands::Parts(&[2], "1@9"),
            Self::Field(_) => Operands::Parts(&[1, 2], "other_field"),
            Self::On | Self::NotOn => Operands::Parts(&[1, 3], "Today"),
            Self::Relative => Operands::Parts(&[4], "GT@hour@ago@6"),
            Self::DatePart => Operands::Parts(&[2], "March@javascript:gs.datePart('month','mar','EE')"),
            Self::MoreThan | Self::LessThan => Operands::Parts(&[4], "other_field@day@before@3"),
            _ => Operands::One,
        }
    }
}
