//! What may reach a lasting object under another name, such as `globalThis` or a built-in's prototype.
//!
//! No scan can follow every alias, so a row may assign only to the members of an object that it has plainly made.

use std::collections::BTreeSet;

use super::tokens::{ASSIGNMENTS, Token, Tokens};

/// Rowlift makes these for each row.
const GIVEN: &str = "source target batch output";
/// They lead to the global object, run text as code, or keep a function's state between its calls.
const REFLECTIVE: &str = "globalThis global eval Function Reflect Proxy with import yield";
const READING_AN_OBJECT: &str = "keys values entries fromEntries hasOwn";
const SETTERS: &str = "setValue setDisplayValue setDateNumericValue";

#[derive(Default)]
pub struct Aliases<'a> {
    /// The first thing whose effect cannot be told.
    untraceable: Option<&'a str>,
    /// By name, in whatever scope: the variables whose members rows assign to, those that are given a new object,
    /// and those that are given anything else.
    altered: BTreeSet<&'a str>,
    made: BTreeSet<&'a str>,
    borrowed: BTreeSet<&'a str>,
}

impl<'a> Aliases<'a> {
    /// `of_rows` tells of each token whether it runs for each row.
    pub fn read(&mut self, tokens: &Tokens<'a>, of_rows: &[bool]) {
        for (at, &is_of_rows) in of_rows.iter().enumerate() {
            if is_reflective(tokens, at, is_of_rows) {
                self.untraceable.get_or_insert(tokens.at(at).text);
            }
            self.bind(tokens, at);
            if is_of_rows {
                self.alter(tokens, at);
            }
        }
    }

    pub fn suspect(&self) -> Option<&'a str> {
        let is_own = |name: &str| self.made.contains(name) || GIVEN.split(' ').any(|given| given == name);
        let mut altered = self.altered.iter().copied();
        self.untraceable.or(altered.find(|name| self.borrowed.contains(name) || !is_own(name)))
    }

    fn bind(&mut self, tokens: &Tokens<'a>, at: usize) {
        let (token, next) = (tokens.at(at), tokens.at(at + 1));
        if token.is_word() && !tokens.is_property(at) {
            if next.is("=") && is_new_object(tokens, at + 2) {
                self.made.insert(token.text);
            } else if next.is("= ||= &&= ??= => in of") {
                self.borrowed.insert(token.text);
            }
        } else if binds_names(tokens, at) {
            let is_passed_on = passes_on(tokens, at);
            for within in at + 1..token.partner {
                let (token, next) = (tokens.at(within), tokens.at(within + 1));
                let is_constant = !next.is_word() || next.is("true false null");
                let has_code = token.is("=") && !(is_constant && tokens.at(within + 2).is(", ) ] }"));
                if has_code || token.is(".") || tokens.is_index(within) {
                    self.untraceable.get_or_insert(tokens.before(within, 1).text);
                } else if token.is_word() && !(is_passed_on && token.is(GIVEN)) {
                    self.borrowed.insert(token.text);
                }
            }
        }
    }

    /// Looks at the member that ends here, if one does.
    fn alter(&mut self, tokens: &Tokens<'a>, at: usize) {
        let (token, next) = (tokens.at(at), tokens.at(at + 1));
        let is_indexed = token.is("]") && tokens.is_index(token.partner);
        let is_wrapped = token.is(")") && !tokens.is_a_header(token.partner);
        if !(is_indexed || is_wrapped || tokens.is_property(at)) {
            return;
        }
        let start = tokens.chain_start(at);
        let (root, prefix) = (tokens.at(start), tokens.before(start, 1));
        let is_direct = start + if is_indexed { 1 } else { 2 } == if is_indexed { token.partner } else { at };
        let is_called = next.is("( `") || (next.is("?.") && tokens.at(at + 2).is("("));
        let is_set = is_called && token.is(SETTERS);
        let is_assigned = (next.is(ASSIGNMENTS) && !(next.is("++ --") && next.starts_line))
            || (next.is("in of") && tokens.before(start, 2).is("for"))
            || prefix.is("delete")
            || (prefix.is("++ --") && !root.starts_line);
        let is_traceable = match () {
            // Only running it would tell which method that is.
            () if is_called && is_indexed => false,
            () if !is_assigned && !is_set => !(is_called && token.changes_its_object() && !root.is_word()),
            () if is_wrapped => false,
            () if root.is("this") => is_direct && is_in_a_constructor(tokens, start),
            () if is_direct || root.is("batch output") || (is_set && root.is("target")) => {
                self.altered.insert(root.text);
                true
            }
            () => false,
        };
        if !is_traceable {
            let name = (start..=at).map(|at| tokens.at(at)).find(Token::is_word);
            self.untraceable.get_or_insert(name.unwrap_or(root).text);
        }
    }
}

fn is_reflective(tokens: &Tokens<'_>, at: usize, is_of_rows: bool) -> bool {
    let [token, next, second, third] = [0, 1, 2, 3].map(|by| tokens.at(at + by));
    let is_property = tokens.is_property(at);
    // A name in quotes may be a member's.
    match token.text.trim_matches(['\'', '"']) {
        "constructor" => is_property || !next.is("("),
        // But for the definition of a class.
        "prototype" => is_of_rows || !(next.is("=") || (next.is(".") && third.is("="))),
        name if name.starts_with("__") && name.ends_with("__") => true,
        // They run a function with any `this`.
        "call" | "apply" | "bind" => is_property && next.is("("),
        "initialize" => is_property && !next.is("="),
        _ if is_property || (tokens.before(at, 1).is("{ ,") && next.is(":")) => false,
        _ if token.is("this") => !(is_of_rows && next.is(".")),
        _ if token.is("Object") => {
            let is_harmless = next.is(".") && third.is("(") && (!is_of_rows || second.is(READING_AN_OBJECT));
            !(is_harmless || (next.is("(") && second.is(")")))
        }
        // A backslash outside quotes spells a name in escapes.
        _ => token.is(REFLECTIVE) || token.is("\\"),
    }
}

/// Whether the expression that starts here is no more than a literal, or a built-in's new instance.
fn is_new_object(tokens: &Tokens<'_>, at: usize) -> bool {
    let class = tokens.at(at + 1);
    let is_built_in = class.is("Array Object Date Map Set") || class.text.starts_with("Glide");
    let opening = match tokens.at(at).text {
        "[" | "{" => at,
        "new" if is_built_in && tokens.at(at + 2).is("(") => at + 2,
        _ => return false,
    };
    let next = tokens.at(tokens.at(opening).partner + 1);
    next.text.is_empty() || next.is("; , ) }") || (next.is_word() && next.starts_line)
}

/// Whether parameters open here, or a pattern as in `[a, b] = pair`.
fn binds_names(tokens: &Tokens<'_>, at: usize) -> bool {
    let (token, after) = (tokens.at(at), tokens.at(tokens.at(at).partner + 1));
    match token.text {
        "(" => after.is("{ =>") && (!tokens.is_a_header(at) || tokens.before(at, 1).is("catch")),
        "[" | "{" => after.is("= in of") && !tokens.is_index(at),
        _ => false,
    }
}

/// As in `(function (source, target) { … })(source, target)`, in which ServiceNow wraps every script.
fn passes_on(tokens: &Tokens<'_>, parameters: usize) -> bool {
    let body = tokens.at(tokens.at(parameters).partner + 1);
    let arguments = body.partner + 1 + usize::from(tokens.at(body.partner + 1).is(")"));
    let texts = |opening: usize| (opening..=tokens.at(opening).partner).map(|at| tokens.at(at).text);
    // `f(function (a) { … })(a)` calls something else.
    let function = parameters.saturating_sub(if tokens.before(parameters, 1).is("function") { 1 } else { 2 });
    let is_alone = tokens.before(function, 1).is("(") && !tokens.before(function, 2).is_an_end();
    let starts_a_line = tokens.before(function, 1).starts_line || tokens.before(function, 2).is("}");
    body.is("{") && (is_alone || starts_a_line) && texts(parameters).eq(texts(arguments))
}

/// Only there is `this` sure to be a new object. In a function that is called by itself, it is the global one.
fn is_in_a_constructor(tokens: &Tokens<'_>, at: usize) -> bool {
    let is_around = |&opening: &usize| tokens.at(opening).is("{") && tokens.at(opening).partner > at;
    let lasts = (0..at).rev().filter(is_around).map(|opening| tokens.before(opening, 1));
    let mut parameters = lasts.filter(|last| last.is(")")).map(|last| last.partner);
    parameters.find(|&opening| !tokens.is_a_header(opening)).is_some_and(|opening| {
        let [first, second, third] = [1, 2, 3].map(|by| tokens.before(opening, by));
        match first.is("function") {
            true => third.is("initialize") && (second.is(":") || tokens.before(opening, 4).is(".")),
            false => first.is("initialize constructor") && !second.is("function"),
        }
    })
}
