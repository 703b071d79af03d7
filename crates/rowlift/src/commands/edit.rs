use rowlift_model::{Result, SetNumber};
use rowlift_runner::Label;
use rowlift_runner::summary;

use crate::flags::LabelFlags;
use crate::output;
use crate::session::{Session, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Such as ISET0000001, or 1
    set: SetNumber,
    #[command(flatten)]
    label: LabelFlags,
    /// A set that is not active cannot be transformed
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    active: Option<bool>,
    /// Its databases have moved to where its connections lead now
    #[arg(long)]
    moved: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let Label { name, description } = self.label.into();
        let set = session.existing()?.edit(self.set, |set| {
            set.name = name.unwrap_or(set.name.clone());
            set.description = description.or(set.description.take()).filter(|text| !text.is_empty());
            set.places.retain(|_, _| !self.moved);
            set.active = self.active.unwrap_or(set.active);
        })?;
        if session.json {
            output::json(&summary::record_json(&set));
        } else {
            output::say(format!(
                "{} is named \"{}\" and is {}active.",
                set.number,
                set.name,
                if set.active { "" } else { "not " }
            ));
        }
        Ok(Status::Well)
    }
}
