//! What can be told from a script's text before it runs.

use std::sync::LazyLock;

use regex::Regex;
use rowlift_model::Script;
use rowlift_model::names::simplified;

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

/// In ServiceNow a field is compared with a string as text: a boolean one equals both `true` and `'true'`, and
/// zero is not `''`. No JavaScript value does that, so whatever is compared with those three is made text.
/// `let answer` would hide the variable that is read. Strings and comments are matched only to be passed over.
pub fn adapted(script: &Script) -> Script {
    static PLACES: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let literal = r#"(?:''|'true'|'false'|""|"true"|"false")"#;
        let passed = r#"//.*|/\*(?s:.)*?\*/|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`(?:\\.|[^`\\])*`"#;
        pattern(&format!(
            r"(?<left>[\w\])])(?<right>\s*[!=]=\s*{literal})|(?<first>{literal}\s*[!=]=\s*)(?<second>[\w$])|\b(?:let|const)(?<answer>\s+answer\b)|{passed}"
        ))
    });
    let adapt =
        |found: &regex::Captures<'_>| match (found.name("left"), found.name("first"), found.name("answer")) {
            (Some(left), ..) => format!("{}+[]{}", left.as_str(), &found["right"]),
            (_, Some(first), _) => format!("{}[]+{}", first.as_str(), &found["second"]),
            (.., Some(answer)) => format!("var{}", answer.as_str()),
            _ => found[0].to_owned(),
        };
    let text = PLACES.as_ref().map(|places| places.replace_all(&script.text, adapt));
    Script { text: text.map_or_else(|| script.text.clone(), Into::into), ..script.clone() }
}

/// The text of some scripts together. Each answer may be yes too often, but is never no wrongly.
pub struct Mentions(String);

impl Mentions {
    pub fn of<'a>(scripts: impl IntoIterator<Item = &'a Script>) -> Self {
        Self(scripts.into_iter().flat_map(|script| [script.text.as_str(), "\n"]).collect())
    }

    fn has(&self, text: &str) -> bool {
        pattern(text).is_none_or(|pattern| pattern.is_match(&self.0))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    pub fn calls(&self, method: &str) -> bool {
        self.has(&format!(r"\.\s*{method}\s*(?:\?\.\s*)?[(`/]"))
    }

    /// Whether they may read this column, in whatever case and spacing.
    pub fn reads(&self, column: &str) -> bool {
        simplified(&self.0).contains(&simplified(column))
    }

    pub fn change_source(&self) -> bool {
        self.has(r"source\s*(?:(?:\.\s*\w+|\[.*\])\s*(?:(?:[-+*/%|&^?]{0,2}|<<|>>>?)=[^=]|\+\+|--)|\??\.\s*setValue)|(?:\+\+|--)\s*source\b")
    }

    /// The names that they may assign to on some object; none if they work out such a name as they run.
    pub fn assigned(&self) -> Option<Vec<&str>> {
        let named = pattern(
            r#"\.(\w+)\s*(?:[-+*/|&?]{0,2}=[^=]|\+\+|--|\.set(?:Display|DateNumeric)?Value\b)|(?:set(?:Display)?Value|getElement)\(\s*['"](\w+)['"]"#,
        )?;
        let is_dynamic =
            self.has(r#"\]\s*\+?=[^=]|[^.\w]\w+\.set(?:Display)?Value\(\s*[^'"\s][^,)]*,|Object\.assign"#);
        let names = named.captures_iter(&self.0).filter_map(|found| found.get(1).or(found.get(2)));
        (!is_dynamic).then(|| names.map(|name| name.as_str()).collect())
    }

    /// The paths into arrays that they read, as in `source['emails[*].type']`.
    pub fn item_paths(&self) -> Vec<&str> {
        let path = pattern(r#"source(?:\[|\.getValue\()\s*['"]([^'"]*\[\*\][^'"]*)['"]"#);
        let found = path.iter().flat_map(|path| path.captures_iter(&self.0));
        found.filter_map(|found| Some(found.get(1)?.as_str())).collect()
    }
}
