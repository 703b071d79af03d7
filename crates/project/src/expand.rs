//! Puts `${property}`, `${env:NAME}` and `${secret:name}` into values. This happens after parsing, so
//! what they hold can never become YAML.

use indexmap::IndexMap;
use rowlift_model::{Error, Result};

use crate::tree::{Node, Value};

pub type Lookup<'a> = &'a dyn Fn(&str) -> Result<String>;

#[derive(Clone, Copy)]
pub struct Expander<'a> {
    pub properties: &'a IndexMap<String, String>,
    pub variable: Lookup<'a>,
    pub secret: Lookup<'a>,
}

pub fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| {
        Error::usage(format!("the environment variable {name} is not set"))
            .help("set it before running Rowlift")
    })
}

pub fn no_secret(name: &str) -> Result<String> {
    Err(Error::usage(format!("the secret `{name}` can be used only under `connections`")).help(
        "anywhere else it could reach staged rows or messages; for the store's password, use ${env:NAME}",
    ))
}

impl Expander<'_> {
    pub fn expand(&self, text: &str) -> Result<String> {
        let mut expanded = String::new();
        self.append(text, &mut expanded, &mut 1000)?;
        Ok(expanded)
    }

    /// Expands every text under `node`. One that cannot be expanded stays as it is, and keeps the reason.
    pub fn expand_all(&self, node: &mut Node) {
        node.each_scalar(&mut |node| {
            if let Value::Text(text) = &mut node.value {
                node.unexpanded = self.expand(text).map(|expanded| *text = expanded).err();
            }
        });
    }

    fn append(&self, mut text: &str, expanded: &mut String, steps: &mut u32) -> Result<()> {
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                text = after;
                continue;
            }
            let (name, rest) = after.split_once('}').ok_or_else(|| {
                Error::usage("a `${` is never closed").help("write `$${` for the characters themselves")
            })?;
            *steps = steps
                .checked_sub(1)
                .ok_or_else(|| Error::usage(format!("the property `{name}` leads back to itself")))?;
            match (name.split_once(':'), self.properties.get(name)) {
                (Some(("env", name)), _) => expanded.push_str(&(self.variable)(name)?),
                (Some(("secret", name)), _) => expanded.push_str(&(self.secret)(name)?),
                (_, Some(value)) => self.append(value, expanded, steps)?,
                (_, None) => {
                    let error = Error::usage(format!("there is no property `{name}`"))
                        .help("add it under `properties`, or pass --set NAME=VALUE");
                    return Err(error.suggest(name, self.properties.keys().map(String::as_str)));
                }
            }
            text = rest;
        }
        expanded.push_str(text);
        Ok(())
    }
}
