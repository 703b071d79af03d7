use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rowlift_model::{Error, Result};

use crate::flags::FileFlags;
use crate::output;
use crate::session::{Session, Status};

/// The store, with its journal and lock files.
const IGNORED: &str = "rowlift.db*";

#[derive(clap::Args)]
pub struct Args {
    /// A file to draft the table and the map from
    file: Option<String>,
    #[command(flatten)]
    options: FileFlags,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Status> {
        let project = session.settings.project.clone().unwrap_or("rowlift.yaml".into());
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::usage(format!("{} exists already", project.display()))
                .help("move it away, or name another with --project"),
            _ => Error::system(format!("cannot write {}: {error}", project.display())),
        };
        let folder = project.parent().unwrap_or(Path::new(""));
        let sample = self.file.map(|file| (seen_from(folder, &file), self.options.source(file)));
        let text = rowlift_runner::draft_project(
            sample.as_ref().map(|(path, source)| (source, path.as_str())),
            &session.watch,
        )?;
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .open(&project)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(failed)?;
        keep_out_of_git(&folder.join(".gitignore"))
            .map_err(|error| Error::system(format!("cannot write .gitignore: {error}")))?;
        if session.json {
            output::json(&serde_json::json!({ "project": project }));
        } else {
            output::say(format!(
                "Wrote {}. Check its key and types, then try: {}",
                project.display(),
                session.hint("run --dry-run")
            ));
        }
        Ok(Status::Well)
    }
}

/// A path as a project in `folder` must name it.
fn seen_from(folder: &Path, file: &str) -> String {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or(PathBuf::from(path));
    if folder.as_os_str().is_empty() || file == "-" {
        return file.to_owned();
    }
    let file = absolute(Path::new(file));
    file.strip_prefix(absolute(folder)).unwrap_or(&file).display().to_string()
}

fn keep_out_of_git(path: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let listed = io::read_to_string(&file)?;
    if listed.lines().any(|line| line.trim() == IGNORED) {
        return Ok(());
    }
    writeln!(file, "{}{IGNORED}", if listed.is_empty() || listed.ends_with('\n') { "" } else { "\n" })
}
