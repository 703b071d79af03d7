use rowlift_model::names::{counted, grouped};
use rowlift_model::{Result, SetNumber};
use rowlift_runner::summary::{undo_json, undo_refusal};

use crate::output::{self, say};
use crate::session::{Session, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Such as ISET0000001, or 1
    set: SetNumber,
    /// Only tell whether it can be undone
    #[arg(long)]
    dry_run: bool,
    /// For a set of `import --to`: that URL again, with its password
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        const SHOWN: usize = 20;
        let mut runner = session.existing()?;
        runner.to = self.to;
        let (set, undone) = session.watched(|| runner.undo(self.set, self.dry_run))?;
        if session.json {
            output::json(&undo_json(&set, &undone, self.dry_run));
        } else if undone.conflicting == 0 {
            let verb = if self.dry_run { "can be undone, with" } else { "undone:" };
            say(format!(
                "{} {verb} {} removed and {} restored",
                set.number,
                counted(undone.removed, "record"),
                grouped(undone.restored)
            ));
        } else {
            undone
                .conflicts
                .iter()
                .take(SHOWN)
                .for_each(|conflict| say(format!("{} {}: {}", conflict.table, conflict.id, conflict.reason)));
            undone
                .conflicting
                .checked_sub(SHOWN as u64)
                .filter(|&more| more > 0)
                .into_iter()
                .for_each(|more| say(format!("and {} more", grouped(more))));
        }
        let Some(refusal) = undo_refusal(&set, &undone) else { return Ok(Status::Well) };
        output::error(&refusal.help(
            "undo later sets first (`rowlift history TABLE ID` names them), and take back edits made by hand",
        ));
        Ok(Status::Failed)
    }
}
