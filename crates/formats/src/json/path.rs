//! A JSON `row_path`: dotted (`data.items`), or as ServiceNow writes it (`/data/items/items`, `//`).

use rowlift_model::{Error, Result};

/// What is left of a path. It stays text, so that a key may itself hold a `.` or `/`.
#[derive(Debug, Clone, Copy)]
pub struct Path<'a> {
    rest: &'a str,
    separator: char,
    /// The key that led here.
    key: &'a str,
}

impl<'a> Path<'a> {
    pub fn new(written: &'a str) -> Result<Self> {
        let separator = if written.starts_with('/') { '/' } else { '.' };
        let bare = written.replace("[*]", "").replace("[]", "");
        if bare.contains(['[', ']']) || bare.contains("..") || bare.trim_matches('/').contains("//") {
            return Err(Error::usage(format!("`{written}` is not a `row_path` for JSON"))
                .help("give keys only, as in `data.items` or `/data/items/items`"));
        }
        let rooted = written.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let path = Self { rest: "", separator, key: "" };
        Ok(path.followed_by(rooted.unwrap_or(written)))
    }

    fn followed_by(self, rest: &'a str) -> Self {
        let rest = rest.trim_start_matches("[*]").trim_start_matches("[]").trim_start_matches(self.separator);
        Self { rest, ..self }
    }

    pub fn is_end(self) -> bool {
        self.rest.is_empty()
    }

    pub fn next_key(self) -> &'a str {
        self.rest.split([self.separator, '[']).next().unwrap_or("")
    }

    pub fn remaining(self) -> usize {
        self.rest.len()
    }

    /// The path inside the member `key`, if it goes there.
    pub fn under(self, key: &str) -> Option<Self> {
        let rest = self.rest.strip_prefix(key).filter(|_| !key.is_empty())?;
        let whole_step = rest.is_empty() || rest.starts_with([self.separator, '[']);
        whole_step.then(|| Self { key: &self.rest[..key.len()], ..self.followed_by(rest) })
    }

    /// The path inside an array's items. ServiceNow writes an array's key a second time for them.
    pub fn in_items(self) -> Self {
        let inside = self.under(self.key).filter(|_| self.separator == '/').unwrap_or(self);
        Self { key: "", ..inside }
    }
}
