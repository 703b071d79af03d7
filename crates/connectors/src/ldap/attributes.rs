//! Whether an entry that comes without an attribute really has none.
//!
//! A server says nothing of a name that it does not know, or of an attribute that it hides. Were either staged as
//! empty, `copy_empty` would clear its field in every record.

use rowlift_model::names::listed;
use rowlift_model::{Error, Result};

use super::config::{LdapSource, Scope};
use super::directory::{Directory, Query};
use super::entry::Entry;
use super::rows::{CONTROL, FLAGS};

/// Those under `attributes` whose lack in an entry can be believed. Refuses one that cannot exist.
pub fn vouched(config: &LdapSource, directory: &Directory) -> Result<Vec<String>> {
    let has_flags = config.attributes.iter().any(|name| name == "*" || name.eq_ignore_ascii_case(CONTROL));
    let is_of_the_server = |name: &&String| {
        let is = |other: &&str| name.eq_ignore_ascii_case(other);
        !(["*", "+", "1.1", "dn"].iter().any(is) || (has_flags && FLAGS.iter().any(is)))
    };
    let (mut vouched, mut schema) = (Vec::new(), None);
    for name in config.attributes.iter().filter(is_of_the_server) {
        let first = |term: String| {
            let filter = format!("(&{}{term})", config.filter());
            // Not every name can stand in a filter.
            let filter = if ldap3::parse_filter(&filter).is_ok() { filter } else { config.filter() };
            directory.first(Query {
                base: &config.base,
                scope: config.scope,
                filter: &filter,
                attributes: &[name],
            })
        };
        let holder = first(format!("({name}=*)"))?;
        if holder.as_ref().map_or(Ok(false), |entry| shows(entry, name))? {
            vouched.push(name.clone());
            continue;
        }
        let known = match &mut schema {
            Some(known) => known,
            None => schema.insert(schema_names(directory)?),
        };
        if known.iter().any(|known| known.eq_ignore_ascii_case(plain(name))) {
            // Of an attribute that the account may not search, a filter and its opposite both find nothing.
            if holder.is_none() && first(format!("(!({name}=*))"))?.is_some() {
                vouched.push(name.clone());
            }
        } else if !known.is_empty() {
            return Err(Error::input(format!("the server's schema has no attribute `{name}`"))
                .suggest(plain(name), known.iter().map(String::as_str))
                .at("`attributes`"));
        }
    }
    Ok(vouched)
}

/// Without its options, such as `;binary`.
fn plain(described: &str) -> &str {
    described.split(';').next().unwrap_or(described)
}

/// An attribute that the server knows by another name comes under that, and would leave its own column empty.
fn shows(entry: &Entry, name: &str) -> Result<bool> {
    let filled = entry.attributes.iter().filter(|attribute| !attribute.values.is_empty());
    let sent: Vec<&str> = filled.map(|attribute| plain(&attribute.name)).collect();
    let is_shown = sent.iter().any(|sent| sent.eq_ignore_ascii_case(plain(name)));
    if is_shown || sent.is_empty() {
        return Ok(is_shown);
    }
    Err(Error::input(format!("no entry has `{name}`, but the server sent {}", listed(sent)))
        .help("under `attributes`, give each the name that the server has for it"))
}

/// The names of all attributes; none if the account may not read the schema.
fn schema_names(directory: &Directory) -> Result<Vec<String>> {
    let Some(place) = directory.value("", "subschemaSubentry")? else { return Ok(Vec::new()) };
    let (base, filter) = (&*String::from_utf8_lossy(&place), "(objectClass=subschema)");
    let query = Query { base, scope: Scope::Base, filter, attributes: &["attributeTypes"] };
    let Some(mut schema) = directory.first(query)? else { return Ok(Vec::new()) };
    schema.complete(directory)?;
    let definitions = schema.attributes.iter().flat_map(|attribute| &attribute.values);
    Ok(definitions.flat_map(|definition| names(&String::from_utf8_lossy(definition))).collect())
}

/// Of a definition such as `( 2.5.4.3 NAME ( 'cn' 'commonName' ) SUP name )`.
fn names(definition: &str) -> Vec<String> {
    let rest = definition.split_once(" NAME ").map_or("", |(_, rest)| rest.trim_start());
    let names = if rest.starts_with('(') { rest.split(')').next() } else { rest.split(' ').next() };
    names.unwrap_or_default().split('\'').skip(1).step_by(2).map(str::to_owned).collect()
}
