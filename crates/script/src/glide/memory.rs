//! Whether one row's scripts may leave something behind for a later row's. In doubt, they may.

use std::collections::BTreeSet;

use rowlift_model::Script;

use super::aliases::Aliases;
use super::tokens::{self, ASSIGNMENTS, Tokens};

/// These are new for each row.
const OF_THE_ROW: &str = "source target ignore error";
/// These are new for an operation's script. Any other may use the names for variables of its own.
const OF_AN_OPERATION: &str = "batch output";
const OF_THE_RUN: &str = "map import_set data_source";
/// What moves a regular expression or a record on.
const SEARCHES: &str = "test exec get query _next newRecord orderBy orderByDesc chooseWindow subtract";

/// Why the scripts that run for each row may depend on the rows before, if they may.
pub fn memory<'a>(
    of_rows: impl Iterator<Item = &'a Script>,
    shared: impl Iterator<Item = &'a Script>,
) -> Option<String> {
    let (mut found, mut aliases) = (Findings::default(), Aliases::default());
    for (script, is_shared) in of_rows.map(|it| (it, false)).chain(shared.map(|it| (it, true))) {
        let Some(tokens) = tokens::of(&script.text) else {
            return Some(format!("it cannot be told whether the script at {script} remembers earlier rows"));
        };
        let mut reader =
            Reader { tokens: &tokens, is_shared, scopes: vec![Scope::default()], found: &mut found };
        aliases.read(&tokens, &reader.read());
    }
    let carries = |name| format!("its scripts may carry `{name}` from one row to the next");
    if let Some(name) = found.assigned.intersection(&found.read_unset).next() {
        return Some(format!("{}, unless it is declared there with `let`", carries(*name)));
    }
    let changed = found.changed.or(found.searched.filter(|_| found.has_shared_cursors));
    let changed = changed.filter(|_| found.has_shared_objects).map(|name| {
        format!(
            "its scripts change `{name}`, which may be an object that the project's scripts keep for all rows"
        )
    });
    let aliased = aliases.suspect().map(|name| {
        format!("it cannot be told whether its scripts keep something for later rows by way of `{name}`")
    });
    found.lasting.map(carries).or(changed).or(aliased)
}

#[derive(Default)]
struct Findings<'a> {
    /// The globals that rows assign to, and those that they may read before they have done so.
    assigned: BTreeSet<&'a str>,
    read_unset: BTreeSet<&'a str>,
    /// Something that outlasts a row, and is changed by one.
    lasting: Option<&'a str>,
    /// Something that a row changes, which outlasts it only if it came from the shared scripts.
    changed: Option<&'a str>,
    has_shared_objects: bool,
    /// A regular expression with `g` or `y` goes on from where its last search ended, and a record stays there.
    searched: Option<&'a str>,
    has_shared_cursors: bool,
}

/// What lies within a pair of brackets.
#[derive(Default)]
struct Scope<'a> {
    is_function: bool,
    /// A function with a name can be called from anywhere, whatever has been set around it.
    is_hoisted: bool,
    locals: Vec<&'a str>,
    /// The globals that this row is sure to have set.
    set: Vec<&'a str>,
    statement: Statement<'a>,
}

#[derive(Default)]
struct Statement<'a> {
    declaring: Option<&'a str>,
    /// By an `if` or a loop, and by an operator.
    is_guarded: bool,
    is_conditional: bool,
    is_in_an_arrow: bool,
    /// The globals that are set once their value has been computed.
    pending: Vec<&'a str>,
    /// Those that a `for` has set for its body.
    counters: Vec<&'a str>,
}

impl Scope<'_> {
    fn end_expression(&mut self) {
        self.set.append(&mut self.statement.pending);
        (self.statement.is_conditional, self.statement.is_in_an_arrow) = (false, false);
    }

    fn end_statement(&mut self) {
        self.end_expression();
        self.statement = Statement::default();
    }
}

struct Reader<'a, 'f> {
    tokens: &'f Tokens<'a>,
    is_shared: bool,
    /// The first is the script's own, and stays.
    scopes: Vec<Scope<'a>>,
    found: &'f mut Findings<'a>,
}

impl<'a> Reader<'a, '_> {
    fn scope(&mut self) -> &mut Scope<'a> {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    fn is_in_a_function(&self) -> bool {
        self.scopes.iter().any(|scope| scope.is_function || scope.statement.is_in_an_arrow)
    }

    fn runs_for_rows(&self) -> bool {
        !self.is_shared || self.is_in_a_function()
    }

    /// Tells of each token whether it runs for each row.
    fn read(&mut self) -> Vec<bool> {
        let (mut at, mut of_rows) = (0, Vec::new());
        while at < self.tokens.count() {
            let (token, last) = (self.tokens.at(at), self.tokens.before(at, 1));
            let is_after_an_end =
                last.is_an_end() && !(last.is(")") && self.tokens.is_a_header(last.partner));
            if (token.is_word() || token.is("++ --"))
                && is_after_an_end
                && (token.starts_line || last.is("}"))
            {
                self.scope().end_statement();
            }
            at = self.step(at) + 1;
            of_rows.resize(at, self.runs_for_rows());
        }
        of_rows
    }

    /// Returns the place of the last token that it has dealt with.
    fn step(&mut self, at: usize) -> usize {
        let (token, last) = (self.tokens.at(at), self.tokens.before(at, 1));
        let is_declared = self.scope().statement.declaring.is_some() && last.is("var let const ,");
        let after = self.tokens.at(token.partner + 1);
        if token.is("(") && after.is("{ =>") && !self.tokens.is_a_header(at) {
            let body = token.partner + if after.is("=>") { 2 } else { 1 };
            if !self.tokens.at(body).is("{") {
                return token.partner;
            }
            let is_hoisted = self.tokens.before(at, 2).is("function");
            self.scopes.push(Scope {
                is_function: true,
                is_hoisted,
                locals: self.tokens.words(at),
                ..Scope::default()
            });
            return body;
        }
        let flags = token.text.rsplit('/').next().filter(|_| token.is_pattern());
        let is_a_cursor = flags.is_some_and(|flags| flags.contains(['g', 'y']))
            || token.is("RegExp")
            || token.text.starts_with("Glide");
        self.found.has_shared_cursors |= self.is_shared && is_a_cursor;
        if !self.runs_for_rows() {
            self.found.has_shared_objects |= is_a_cursor || self.makes_an_object(at);
            self.found.assigned.extend(token.is(OF_AN_OPERATION).then_some(token.text));
        }
        match token.text {
            _ if last.is(". ?.") && token.is_word() => {}
            "[" | "{" if is_declared => {
                self.tokens.words(at).into_iter().for_each(|name| self.declare(name, true));
                return token.partner;
            }
            "(" | "[" | "{" => {
                // As in `[a, b] = [b, a]`.
                if after.is("=") && (token.is("{") || !last.is_an_end()) && self.runs_for_rows() {
                    self.tokens.words(at).into_iter().for_each(|name| self.assign(name));
                }
                self.scopes.push(Scope { is_function: last.is("=>") && token.is("{"), ..Scope::default() });
            }
            ")" | "]" | "}" => {
                let mut closed = self.scopes.pop().unwrap_or_default();
                if self.tokens.before(token.partner, 1).is("for") {
                    closed.end_statement();
                    self.scope().statement.counters.extend(closed.set.into_iter().chain(closed.locals));
                }
            }
            ";" => self.scope().end_statement(),
            "," => self.scope().end_expression(),
            "var" | "let" | "const" => self.scope().statement.declaring = Some(token.text),
            "case" | "default" => self.scope().set.clear(),
            "if" | "else" | "for" | "while" => self.scope().statement.is_guarded = true,
            "?" | "&&" | "||" | "??" | "=>" => {
                let statement = &mut self.scope().statement;
                statement.is_conditional = true;
                statement.is_in_an_arrow |= token.is("=>");
            }
            _ if !token.is_word() => {}
            name if is_declared => self.declare(name, self.tokens.at(at + 1).is("= in of")),
            _ if self.runs_for_rows() => self.mention(at),
            _ => {}
        }
        at
    }

    /// Whether the token, which runs once for all rows, makes anything that can change but a class.
    fn makes_an_object(&self, at: usize) -> bool {
        let (token, last) = (self.tokens.at(at), self.tokens.before(at, 1));
        match token.text {
            "[" | "new" => true,
            "{" => last.is("= : || ??") && !self.tokens.before(at, 2).is("prototype"),
            "(" => last.is_an_end() && !last.is("extendsObject") && !self.tokens.before(at, 3).is("Class"),
            _ => false,
        }
    }

    fn declare(&mut self, name: &'a str, has_value: bool) {
        if !self.runs_for_rows() {
            return;
        }
        if self.scope().statement.declaring != Some("var") {
            self.scope().locals.push(name);
        } else if let Some(function) = self.scopes.iter_mut().rfind(|scope| scope.is_function) {
            function.locals.push(name);
        } else if has_value {
            self.assign(name);
        }
    }

    fn assign(&mut self, name: &'a str) {
        match self.scopes.iter().rposition(|scope| scope.locals.contains(&name)) {
            // A closure of the shared scripts keeps its variables.
            Some(at) => {
                let is_outer = self.scopes[at..].iter().any(|scope| scope.statement.is_in_an_arrow)
                    || self.scopes[at + 1..].iter().any(|scope| scope.is_function);
                self.found.changed = self.found.changed.or((self.is_shared && is_outer).then_some(name));
            }
            None => {
                self.found.assigned.insert(name);
                let statement = &mut self.scope().statement;
                statement
                    .pending
                    .extend((!statement.is_guarded && !statement.is_conditional).then_some(name));
            }
        }
    }

    /// Whether the name holds what this very row has given it.
    fn is_fresh(&self, name: &'a str) -> bool {
        let start = self.scopes.iter().rposition(|scope| scope.is_hoisted).unwrap_or(0);
        let is_set =
            |scope: &Scope<'a>| scope.set.contains(&name) || scope.statement.counters.contains(&name);
        self.scopes[start..].iter().any(is_set)
            || self.scopes.iter().any(|scope| scope.locals.contains(&name))
    }

    /// A name, with the properties and calls that follow it.
    fn mention(&mut self, at: usize) {
        let (token, last) = (self.tokens.at(at), self.tokens.before(at, 1));
        let is_label = last.is("{ ,") && self.tokens.at(at + 1).is(":");
        if token.is(OF_THE_ROW) || is_label || !token.is_an_end() {
            return;
        }
        let (name, mut end, mut is_called, mut is_changed) = (token.text, at + 1, false, false);
        while self.tokens.at(end).is(". ?. [ (") {
            if self.tokens.at(end).is("(") {
                let method = self.tokens.before(end, 1);
                is_called = true;
                is_changed |= self.tokens.before(end, 2).is(". ?.") && method.changes_its_object();
                self.found.searched = self.found.searched.or(method.is(SEARCHES).then_some(name));
            }
            end = match self.tokens.at(end).is(". ?.") {
                true => end + 1 + usize::from(self.tokens.at(end + 1).is_word()),
                false => self.tokens.at(end).partner + 1,
            };
        }
        let (next, has_path) = (self.tokens.at(end), end > at + 1);
        let is_plainly_set = next.is("=") || (next.is("in of") && self.tokens.before(at, 2).is("for"));
        let is_assigned =
            is_plainly_set || next.is(ASSIGNMENTS) || (last.is("++ -- delete") && !token.starts_line);
        let is_fresh = self.is_fresh(name) || (name == "this" && self.is_in_a_function());
        if !is_fresh && (has_path || !is_plainly_set) {
            self.found.read_unset.insert(name);
        }
        // In a function that is called by itself, `this.name` is the global of that name.
        self.found.read_unset.extend(token.is("this").then_some(self.tokens.at(at + 2).text));
        if token.is(OF_AN_OPERATION) && has_path {
            return;
        }
        let is_lasting = token.is("this") || (is_changed && token.is(OF_THE_RUN));
        if !is_fresh && (is_lasting || (is_assigned && has_path && !is_called)) {
            self.found.lasting.get_or_insert(name);
        } else if is_changed || (is_assigned && has_path) {
            self.found.changed.get_or_insert(name);
        } else if is_assigned {
            self.assign(name);
        }
    }
}
