//! Those who sign in at an identity provider: their claims as a flow's row, their account and their role.

use std::collections::HashSet;
use std::io::Cursor;

use rowlift_connectors::oidc::{Claims, OidcSource, Provider};
use rowlift_model::names::simplified;
use rowlift_model::{Error, FileFormat, FileSource, ImportSet, Origin, Problem, Result};
use rowlift_project::{Connection, Project, SourceConfig, secrets};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::accounts::Role;
use crate::load::{Label, new_set};
use crate::mapping::Attached;
use crate::runner::{Runner, now};
use crate::transform::Transform;

/// The scope under which the store remembers them, by issuer and subject.
const PEOPLE: &str = "person";
const LONGEST_LABEL: usize = 60;

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    /// It never changes, and has a space, which the name of no user has.
    pub name: String,
    pub issuer: String,
    pub subject: String,
    /// What the project granted at the last sign-in.
    pub role: Option<Role>,
    pub signed_in_on: String,
}

fn source<'a>(project: &'a Project, flow: &str) -> Result<&'a OidcSource> {
    match &project.flow(flow)?.source {
        Some(SourceConfig::Oidc(source)) => Ok(source),
        _ => Err(Error::usage(format!("the flow `{flow}` has no `source: oidc`"))),
    }
}

fn connection<'a>(project: &'a Project, source: &OidcSource) -> Result<&'a str> {
    let known: Vec<&str> =
        project.connection_names().filter(|name| project.connection_kind(name) == Some("oidc")).collect();
    match (&source.connection, &known[..]) {
        (Some(name), _) => known.iter().copied().find(|known| known == name).ok_or_else(|| {
            Error::usage(format!("there is no `oidc` connection `{name}`"))
                .suggest(name, known.iter().copied())
        }),
        (None, [only]) => Ok(only),
        (None, []) => Err(Error::usage("there is no `oidc` connection").help("add one under `connections`")),
        (None, _) => {
            Err(Error::usage("there are several `oidc` connections").help("name one as `connection`"))
        }
    }
}

/// What is wrong with the project's `oidc` sources.
pub(crate) fn problems(project: &Project) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (flow, source) in
        project.config.flows.keys().filter_map(|flow| Some((flow, source(project, flow).ok()?)))
    {
        let mut report = |path: &[&str], error: Option<Error>| {
            problems.extend(
                error.map(|error| Problem::new(path, error).under(&["flows", flow, "source", "oidc"])),
            );
        };
        report(&["connection"], connection(project, source).err());
        report(&["role"], source.role.as_ref().and_then(|role| role.parse::<Role>().err()));
        for (role, claims) in &source.roles {
            let unearned = Error::usage(format!("no claim is named for `{role}`"))
                .help("name one, as in `{ groups: importers }`; `role:` is for a role that everybody gets");
            report(&["roles", role], role.parse::<Role>().err().or(claims.is_empty().then_some(unearned)));
        }
    }
    problems
}

fn text<'a>(claims: &'a Claims, name: &str) -> Option<&'a str> {
    claims.get(name).and_then(Value::as_str).filter(|text| !text.is_empty())
}

/// A new account's name. It is stamped on records and people may choose their claims, so it must not pass for
/// another account's, nor for an address that somebody has merely typed.
fn new_name(flow: &str, claims: &Claims, people: &[Person]) -> String {
    let email = text(claims, "email").filter(|email| has_claim(claims, "email", email));
    let chosen = text(claims, "preferred_username");
    let label = chosen.or(email).or(text(claims, "sub")).unwrap_or_default();
    let is_verified = |address: &str| email.is_some_and(|email| email.eq_ignore_ascii_case(address));
    let is_typed = chosen.is_some_and(|name| name.contains('@') && !is_verified(name));
    let label: String = label.chars().filter(|c| !c.is_control()).take(LONGEST_LABEL).collect();
    let mark = if is_typed { ", unverified" } else { "" };
    let taken: HashSet<String> = people.iter().map(|person| simplified(&person.name)).collect();
    let numbers = std::iter::once(String::new()).chain((2_u64..).map(|number| format!(" {number}")));
    let mut names = numbers.map(|number| format!("{label} ({flow}{number}{mark})"));
    names.find(|name| !taken.contains(&simplified(name))).unwrap_or_default()
}

/// Whether the claim is this value, or a list that has it.
fn has_claim(claims: &Claims, name: &str, wanted: &str) -> bool {
    // Many providers let people type any address into their profile.
    if name == "email" && !has_claim(claims, "email_verified", "true") {
        return false;
    }
    let is_wanted = |value: &Value| match value {
        Value::String(text) => text == wanted,
        Value::Bool(_) | Value::Number(_) => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *value),
        _ => false,
    };
    claims
        .get(name)
        .is_some_and(|claim| is_wanted(claim) || claim.as_array().into_iter().flatten().any(is_wanted))
}

/// The highest that the claims earn.
fn role(source: &OidcSource, claims: &Claims) -> Option<Role> {
    let earned = source.roles.iter().filter(|(_, needed)| {
        !needed.is_empty()
            && needed.iter().all(|(name, values)| values.iter().any(|value| has_claim(claims, name, value)))
    });
    earned.map(|(role, _)| role).chain(&source.role).filter_map(|role| role.parse().ok()).max()
}

impl Runner {
    pub fn identity_provider(&self, flow: &str) -> Result<Provider> {
        self.project.check_enabled(flow)?;
        self.provider_at(connection(&self.project, source(&self.project, flow)?)?)
    }

    pub(crate) fn provider_at(&self, connection: &str) -> Result<Provider> {
        let Connection::Oidc(config) = self.project.connection(connection, &|name| self.secret(name))? else {
            return Err(Error::usage(format!("there is no `oidc` connection `{connection}`")));
        };
        config.client_secret.iter().for_each(|secret| secrets::conceal(secret));
        Provider::new(*config, &self.project.folder, self.watch.clone())
    }

    /// By name.
    pub fn people(&self) -> Result<Vec<Person>> {
        let read = |(_, text): (String, String)| {
            serde_json::from_str(&text)
                .map_err(|_| Error::system("the store's entry for a person is damaged"))
        };
        let mut people: Vec<Person> =
            self.store.recall_all(PEOPLE)?.into_iter().map(read).collect::<Result<_>>()?;
        people.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(people)
    }

    /// Runs the flow on the claims of a verified ID token. If its row does not go through, nobody is signed in.
    pub fn provision(&self, flow: &str, claims: &Claims) -> Result<Person> {
        if text(claims, "sub").is_none() {
            return Err(Error::input(
                "the ID token names no subject, so it cannot be told whose account it is for",
            )
            .help("have the provider send `sub`"));
        }
        let (role, config) = (role(source(&self.project, flow)?, claims), self.project.flow(flow)?);
        let options =
            FileSource { path: "-".into(), format: Some(FileFormat::Jsonl), ..FileSource::default() };
        let content = Box::new(Cursor::new(Value::from(claims.clone()).to_string()));
        // As a push, it retires no other person and settles no spelling.
        let set = ImportSet {
            places: self.places(config)?,
            ..new_set(flow, config, &Label::default(), Origin::Push)
        };
        self.recover()?;
        let set = self.stage_attached(set, Attached { name: "an ID token".into(), options, content })?;
        let report = self.announced(flow, self.carry_on(set, Transform::default()))?;
        if report.error.is_some() || report.set.failed_rows > 0 {
            return Err(Error::stopped("your details could not be imported, so you are not signed in")
                .help(format!("ask an admin to look at {}", report.set.number)));
        }
        self.store.transaction(|| self.save_person(flow, claims, role))
    }

    fn save_person(&self, flow: &str, claims: &Claims, role: Option<Role>) -> Result<Person> {
        let [issuer, subject] = ["iss", "sub"].map(|name| text(claims, name).unwrap_or_default().to_owned());
        self.store.lock(&["rowlift_people".into()])?;
        let key = Value::from([issuer.as_str(), &subject]).to_string();
        let known =
            self.store.recall(PEOPLE, &key)?.and_then(|text| serde_json::from_str::<Person>(&text).ok());
        let name = match known {
            Some(known) => known.name,
            None => new_name(flow, claims, &self.people()?),
        };
        let person = Person { name, issuer, subject, role, signed_in_on: now() };
        let text = serde_json::to_string(&person).map_err(|error| Error::system(error.to_string()))?;
        self.store.remember(PEOPLE, &key, Some(&text)).map(|()| person)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_takes_all_of_its_claims_and_a_verified_address() {
        let roles = json!({ "admin": { "email": ["a@example.com"] }, "import_admin": { "groups": ["it", "hr"], "staff": ["true"] } });
        let source: OidcSource = serde_json::from_value(json!({ "roles": roles })).unwrap();
        let role = |claims: Value| role(&source, claims.as_object().unwrap());
        assert_eq!(role(json!({ "email": "a@example.com", "groups": ["hr"] })), None);
        assert_eq!(role(json!({ "groups": ["hrx"], "staff": true })), None);
        assert_eq!(role(json!({ "groups": ["x", "hr"], "staff": true })), Some(Role::ImportAdmin));
        assert_eq!(
            role(json!({ "email": "a@example.com", "email_verified": true, "groups": "it", "staff": true })),
            Some(Role::Admin)
        );
    }
}
