use std::io::{self, IsTerminal};

use rowlift_model::{Error, Result};
use rowlift_project::Project;
use rowlift_runner::{HashedPassword, Role, User};
use serde_json::json;

use super::secret::read_value;
use crate::output;
use crate::session::{Session, Status};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Add a user
    Add {
        name: String,
        /// reader, import_set_loader, import_transformer, import_admin or admin
        #[arg(long)]
        role: Role,
        /// Read the password from standard input
        #[arg(long)]
        password_stdin: bool,
        /// The user signs in with keys only
        #[arg(long, conflicts_with = "password_stdin")]
        no_password: bool,
        #[command(flatten)]
        limits: Limits,
    },
    /// Change a user's role, password or limits
    Edit {
        name: String,
        #[arg(long)]
        role: Option<Role>,
        /// Read a new password from standard input
        #[arg(long)]
        password_stdin: bool,
        #[command(flatten)]
        limits: Limits,
        /// Lift the limit to named tables and flows
        #[arg(long, conflicts_with_all = ["tables", "flows"])]
        unlimited: bool,
    },
    /// List the users, with their roles, limits and keys
    List,
    /// Remove a user, with all keys and tokens
    Remove { name: String },
    /// Make an API key for a user, and print it once
    AddKey {
        user: String,
        /// What the key is called in `user list`
        #[arg(long, default_value = "default")]
        name: String,
    },
    /// Revoke an API key
    RemoveKey {
        user: String,
        #[arg(long, default_value = "default")]
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Limits {
    /// Limit the user to the tables and flows named; may be repeated
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<String>,
    /// Likewise, for a flow and its staging table
    #[arg(long = "flow", value_name = "FLOW")]
    flows: Vec<String>,
}

impl Limits {
    fn checked(self, project: &Project) -> Result<Self> {
        self.flows.iter().try_for_each(|flow| project.flow(flow).map(drop)).map(|()| self)
    }
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let runner = session.runner(session.project()?)?;
        let tell = |value, text: String| if session.json { output::json(&value) } else { output::say(text) };
        match self {
            Args::Add { name, role, password_stdin, no_password, limits } => {
                if !password_stdin && !no_password && !io::stdin().is_terminal() {
                    return Err(Error::usage("there is no terminal to ask for a password at")
                        .help("pipe it in with --password-stdin, or say --no-password"));
                }
                let Limits { tables, flows } = limits.checked(&runner.project)?;
                let password = (!no_password).then(|| password(&name)).transpose()?;
                let user = User { name, role, tables, flows, password, keys: Vec::new() };
                runner.add_user(&user)?;
                tell(described(&user), format!("Added `{}` as {role}.", user.name));
            }
            Args::Edit { name, role, password_stdin, limits, unlimited } => {
                let Limits { tables, flows } = limits.checked(&runner.project)?;
                let password = password_stdin.then(|| password(&name)).transpose()?;
                let user = runner.edit_user(&name, |user| {
                    user.role = role.unwrap_or(user.role);
                    user.password = password.or(user.password.take());
                    if unlimited || !tables.is_empty() || !flows.is_empty() {
                        (user.tables, user.flows) = (tables, flows);
                    }
                    Ok(())
                })?;
                tell(described(&user), format!("Changed `{name}`."));
            }
            Args::List if session.json => {
                runner.users()?.iter().for_each(|user| output::json(&described(user)))
            }
            Args::List => {
                let row = |user: User| {
                    let keys = key_names(&user).join(", ");
                    [user.name, user.role.to_string(), user.tables.join(", "), user.flows.join(", "), keys]
                };
                output::table(
                    ["user", "role", "tables", "flows", "keys"],
                    runner.users()?.into_iter().map(row),
                );
            }
            Args::Remove { name } => {
                runner.remove_user(&name)?;
                tell(json!({ "user": name }), format!("Removed `{name}`."));
            }
            Args::AddKey { user, name } => {
                let key = runner.add_key(&user, &name)?;
                tell(json!({ "user": user, "name": name, "key": key }), key);
            }
            Args::RemoveKey { user, name } => {
                runner.remove_key(&user, &name)?;
                tell(json!({ "user": user, "name": name }), format!("Revoked the key `{name}` of `{user}`."));
            }
        }
        Ok(Status::Well)
    }
}

fn password(user: &str) -> Result<HashedPassword> {
    HashedPassword::new(&read_value("password", &format!("Password of `{user}`: "))?)
}

fn key_names(user: &User) -> Vec<&str> {
    user.keys.iter().map(|key| key.name.as_str()).collect()
}

fn described(user: &User) -> serde_json::Value {
    json!({ "user": user.name, "role": user.role, "tables": user.tables, "flows": user.flows, "keys": key_names(user) })
}
