use rowlift_model::Result;
use serde_json::json;

use crate::output;
use crate::session::{Session, Status};

#[derive(clap::Args)]
pub struct Args {
    /// May be left out if the project has one flow
    flow: Option<String>,
    /// Forget it, so that the next run reads everything
    #[arg(long)]
    reset: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let project = session.project()?;
        let flow = super::run::chosen(&project, Vec::from_iter(self.flow))?.concat();
        let runner = session.runner(project)?;
        if self.reset {
            runner.reset_watermark(&flow)?;
        }
        match runner.watermark(&flow)? {
            watermark if session.json => output::json(&json!({ "flow": flow, "watermark": watermark })),
            Some(watermark) => output::say(watermark),
            None => output::say(format!("`{flow}` has no watermark, so its next run reads everything.")),
        }
        Ok(Status::Well)
    }
}
