//! A file, a glob of files or a stream, as one source.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rowlift_model::names::counted;
use rowlift_model::{Error, FileSource, Reading, Result, Sink, Source};

use crate::options::Options;
use crate::stage::{Halt, Stage, Step};
use crate::unpack::{self, Input};

/// Finds the files that `options.path` names under `folder`. Nothing is read yet.
pub fn open(options: &FileSource, folder: &Path) -> Result<Box<dyn Source + Send>> {
    let written = options.path.as_str();
    if written == "-" {
        return open_stream(options, "standard input", Box::new(io::stdin()));
    }
    let options = Options::new(options)?;
    let path = folder.join(written);
    if path.is_dir() {
        let example = Path::new(written).join("*.csv");
        return Err(Error::input(format!("{written}: this is a folder"))
            .help(format!("name a file, or a glob such as `{}`", example.display())));
    }
    let origin = match path.metadata() {
        Ok(_) => Origin::File(written.to_owned(), path),
        Err(_) if written.contains(['*', '?', '[']) => Origin::Glob(matching(written, folder)?),
        Err(error) => return Err(unopened(&path, &error).at(written)),
    };
    Ok(Box::new(FileReader { options, origin }))
}

/// Reads `stream` as if it were a file called `name`. It can be read once.
pub fn open_stream(
    options: &FileSource,
    name: &str,
    stream: Box<dyn Read + Send>,
) -> Result<Box<dyn Source + Send>> {
    let origin = Origin::Stream(name.to_owned(), Some(stream));
    Ok(Box::new(FileReader { options: Options::new(options)?, origin }))
}

/// A file's name, and its bytes.
pub type Stream = (String, Box<dyn Read + Send>);
type Streams = Box<dyn Iterator<Item = Result<Stream>> + Send>;

/// Reads one stream after another, as it would the files of a glob.
pub fn open_streams(options: &FileSource, streams: Streams) -> Result<Box<dyn Source + Send>> {
    Ok(Box::new(FileReader { options: Options::new(options)?, origin: Origin::Streams(streams) }))
}

enum Origin {
    Streams(Streams),
    File(String, PathBuf),
    Glob(Vec<(String, PathBuf)>),
    Stream(String, Option<Box<dyn Read + Send>>),
}

struct FileReader {
    options: Options,
    origin: Origin,
}

impl Source for FileReader {
    fn read(&mut self, batch_size: usize, sink: Sink<'_>) -> Result<Reading> {
        let mut stage = Stage::new(batch_size, sink);
        let step = self.read_all(&mut stage).and_then(|()| stage.flush());
        Halt::flow(step).map(|_| stage.into_reading())
    }
}

impl FileReader {
    fn read_all(&mut self, stage: &mut Stage<'_>) -> Step {
        let options = &self.options;
        let read = |name: &str, input: Result<Input<'_>>, stage: &mut Stage<'_>| {
            let step = input.map_err(Halt::from).and_then(|input| unpack::read(input, name, options, stage));
            step.map_err(|halt| halt.map(|error| error.at(name)))
        };
        let file = |path: &Path| File::open(path).map(Input::File).map_err(|error| unopened(path, &error));
        match &mut self.origin {
            Origin::File(name, path) => read(name, file(path), stage),
            Origin::Glob(files) => {
                stage.fact("files", counted(files.len() as u64, "file"));
                files.iter().try_for_each(|(name, path)| {
                    stage.start_part(name);
                    read(name, file(path), stage)
                })
            }
            Origin::Streams(streams) => streams.try_for_each(|stream| {
                let (name, stream) = stream?;
                stage.start_part(&name);
                read(&name, Ok(Input::Stream(stream)), stage)
            }),
            Origin::Stream(name, stream) => {
                let stream = stream.take().ok_or_else(|| Error::usage("it can be read only once"));
                read(name, stream.map(|stream| Input::Stream(stream)), stage)
            }
        }
    }
}

fn unopened(path: &Path, error: &io::Error) -> Error {
    if error.kind() != io::ErrorKind::NotFound {
        return Error::system(format!("cannot be opened: {error}"));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let files = folder.read_dir().into_iter().flatten().flatten().take(1000);
    // A server shows this error to people who are not meant to know all that the folder holds.
    let is_alike =
        |other: &PathBuf| other.extension() == path.extension() || other.file_stem() == path.file_stem();
    let alike = files.map(|file| PathBuf::from(file.file_name())).filter(is_alike);
    let neighbours: Vec<String> = alike.filter_map(|file| file.into_os_string().into_string().ok()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Error::input("there is no such file")
        .help("check the path")
        .suggest(&name, neighbours.iter().map(|n| &**n))
}

/// The files that `pattern` matches, in order of name, each named as the user would write it.
fn matching(pattern: &str, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let paths = glob::glob(&whole.to_string_lossy())
        .map_err(|error| Error::usage(format!("{pattern}: this is no file, nor a glob: {}", error.msg)))?;
    let mut files = Vec::new();
    for path in paths {
        let path = path.map_err(|error| Error::system(format!("{pattern}: {error}")))?;
        let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned();
        if path.is_file() && !unpack::is_litter(&path.file_name().unwrap_or_default().to_string_lossy()) {
            files.push((name, path));
        }
    }
    if files.is_empty() {
        return Err(Error::input(format!("{pattern}: no file matches")).help("check the path"));
    }
    Ok(files)
}
