use rowlift_model::Result;
use rowlift_model::names::counted;
use rowlift_project::Term;

use crate::output;
use crate::session::{Session, Status};

#[derive(clap::Args)]
pub struct Args {
    /// How long staged rows stay, such as 12h [default: the project's, or 7d]
    #[arg(long, value_name = "TERM")]
    keep_staged: Option<Term>,
    /// How long a set can be undone [default: the project's, or 30d]
    #[arg(long, value_name = "TERM")]
    keep_undo: Option<Term>,
    /// Only tell what would go
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let runner = session.existing()?;
        let config = &runner.project.config;
        let (staged, undo) =
            (self.keep_staged.unwrap_or(config.keep_staged), self.keep_undo.unwrap_or(config.keep_undo));
        let cleaned = session.watched(|| runner.clean(staged, undo, self.dry_run))?;
        if session.json {
            output::json(&cleaned);
        } else {
            let (rows, sets, undo) = (
                counted(cleaned.rows, "staged row"),
                counted(cleaned.unstaged, "set"),
                counted(cleaned.undo_expired, "set"),
            );
            output::say(format!(
                "{} {rows} of {sets}, and the undo data of {undo}.",
                if self.dry_run { "Would drop" } else { "Dropped" }
            ));
        }
        Ok(Status::Well)
    }
}
