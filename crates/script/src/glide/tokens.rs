//! Cuts JavaScript that is known to compile into words, literals and signs.

use std::sync::LazyLock;

use regex::Regex;

pub const ASSIGNMENTS: &str = "= += -= *= /= %= **= <<= >>= >>>= &= |= ^= &&= ||= ??= ++ --";
/// Beside those that start with `set` or `add`.
const CHANGING_METHODS: &str =
    "push pop shift unshift splice sort reverse fill copyWithin delete clear assign defineProperty next";

#[derive(Debug, Clone, Copy, Default)]
pub struct Token<'a> {
    pub text: &'a str,
    pub starts_line: bool,
    /// Of a bracket: the place of its other half.
    pub partner: usize,
}

impl Token<'_> {
    /// Whether it is one of these texts, which have spaces between them.
    pub fn is(&self, texts: &str) -> bool {
        texts.split(' ').any(|text| text == self.text)
    }

    pub fn is_word(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '$')
    }

    pub fn is_pattern(&self) -> bool {
        self.text.len() > 2 && self.text.starts_with('/')
    }

    /// Whether an expression can end with it.
    pub fn is_an_end(&self) -> bool {
        let is_literal = self.text.starts_with(|c: char| c.is_ascii_digit() || "'\"`".contains(c));
        let is_name = self.is_word()
            && !self.is("return typeof case else do in of new delete void throw var let const");
        is_literal || is_name || self.is_pattern() || self.is(") ] } ++ --")
    }

    /// As the name of a method.
    pub fn changes_its_object(&self) -> bool {
        self.is(CHANGING_METHODS) || ["set", "add", "getOrInsert"].iter().any(|it| self.text.starts_with(it))
    }
}

/// A script's. Beyond either end there are empty ones.
pub struct Tokens<'a>(Vec<Token<'a>>);

impl<'a> Tokens<'a> {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn at(&self, at: usize) -> Token<'a> {
        self.0.get(at).copied().unwrap_or_default()
    }

    pub fn before(&self, at: usize, by: usize) -> Token<'a> {
        self.at(at.wrapping_sub(by))
    }

    /// Those within the brackets that open here.
    pub fn words(&self, at: usize) -> Vec<&'a str> {
        let within = self.0[at..self.at(at).partner].iter();
        within.filter(|token| token.is_word()).map(|token| token.text).collect()
    }

    pub fn is_a_header(&self, opening: usize) -> bool {
        self.before(opening, 1).is("if for while switch catch with") && !self.before(opening, 2).is(".")
    }

    pub fn is_property(&self, at: usize) -> bool {
        self.at(at).is_word() && self.before(at, 1).is(". ?.")
    }

    /// Whether the bracket that opens here goes on from an expression.
    fn follows_a_value(&self, opening: usize) -> bool {
        let last = self.before(opening, 1);
        let is_after_a_header = last.is(")") && self.is_a_header(last.partner);
        last.is("?.")
            || self.is_property(opening.wrapping_sub(1))
            || (last.is_an_end() && !last.is("}") && !is_after_a_header)
    }

    /// Whether the brackets that open here are those of `a[b]`.
    pub fn is_index(&self, opening: usize) -> bool {
        self.at(opening).is("[") && self.follows_a_value(opening)
    }

    /// Where the likes of `a.b(c)[d]` start that end here.
    pub fn chain_start(&self, mut at: usize) -> usize {
        loop {
            let token = self.at(at);
            at = match token.text {
                ")" | "]" if self.follows_a_value(token.partner) => token.partner - 1,
                ")" | "]" | "}" => return token.partner,
                "." | "?." if at > 0 => at - 1,
                _ if self.is_property(at) => at - 1,
                _ => return at,
            };
        }
    }
}

/// What a template has within `${…}` comes in round brackets.
pub fn of(mut rest: &str) -> Option<Tokens<'_>> {
    static PATTERNS: LazyLock<[Option<Regex>; 4]> = LazyLock::new(|| {
        [
            r"^(?:\s|//.*|/\*(?s:.)*?\*/)*",
            r"^/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\[\n])+/\w*",
            r"^(?s:.(?:\\.|[^\\])*?(?:`|\$\{))",
            r#"^(?s:[\w$]+|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[=!]==?|=>|\+\+|--|\.\.\.|\?\.|(?:\*\*|<<|>>>?|&&|\|\||\?\?|[-+*/%&|^<>])=?|.)"#,
        ]
        .map(|pattern| Regex::new(pattern).ok())
    });
    let [Some(blank), Some(pattern), Some(template), Some(other)] = &*PATTERNS else { return None };
    // With each bracket that is open: whether it is a template's.
    let (mut tokens, mut open) = (Vec::<Token<'_>>::new(), Vec::<(usize, bool)>::new());
    loop {
        let passed = blank.find(rest)?.as_str();
        rest = &rest[passed.len()..];
        if rest.is_empty() {
            return open.is_empty().then_some(Tokens(tokens));
        }
        let is_resumed = rest.starts_with('}') && open.last()?.1;
        let is_template = is_resumed || rest.starts_with('`');
        let text = match is_template {
            true => template.find(rest),
            false if tokens.last().is_some_and(Token::is_an_end) => other.find(rest),
            false => pattern.find(rest).or_else(|| other.find(rest)),
        }?
        .as_str();
        rest = &rest[text.len()..];
        let texts = match is_template {
            true => [is_resumed.then_some(")"), Some("`"), text.ends_with('{').then_some("(")],
            false => [Some(text), None, None],
        };
        for text in texts.into_iter().flatten() {
            let (at, mut token) =
                (tokens.len(), Token { text, starts_line: passed.contains('\n'), partner: 0 });
            if token.is("( [ {") {
                open.push((at, is_template));
            } else if token.is(") ] }") {
                token.partner = open.pop()?.0;
                tokens[token.partner].partner = at;
            }
            tokens.push(token);
        }
    }
}
