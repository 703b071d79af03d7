//! One set from many documents that arrive one by one, such as the pages of an API.

use std::io::Read;
use std::ops::ControlFlow;

use rowlift_model::since::Since;
use rowlift_model::{FileSource, Parsed, Reading, Result, Sink};

use crate::nested::Flattener;
use crate::options::Options;
use crate::scripted;
use crate::stage::{Halt, Stage};
use crate::unpack::{self, Input};

const MOST_NOTICES: usize = 20;

/// Each method gives `Break` once the sink has all the rows that it wants.
pub struct Pages<'a> {
    stage: Stage<'a>,
    /// For the rows of scripts.
    options: Options,
    rows: Flattener,
}

impl<'a> Pages<'a> {
    pub fn new(
        options: &FileSource,
        since: Option<Since>,
        batch_size: usize,
        sink: Sink<'a>,
    ) -> Result<Self> {
        let mut stage = Stage::new(batch_size, sink);
        stage.since = since;
        Ok(Self { rows: Flattener::new(&mut stage), stage, options: Options::new(options)? })
    }

    pub fn rows(&self) -> u64 {
        self.stage.count().into()
    }

    pub fn read(&mut self, page: impl Read, options: &FileSource) -> Result<ControlFlow<()>> {
        let step = unpack::read(Input::Stream(Box::new(page)), "", &Options::new(options)?, &mut self.stage);
        self.stage.keep_distinct_notices(MOST_NOTICES);
        Halt::flow(step)
    }

    /// Stages what a script made of `source`.
    pub fn add(&mut self, parsed: Parsed, source: &str) -> Result<ControlFlow<()>> {
        let number = self.stage.count().saturating_add(1);
        Halt::flow(scripted::add(parsed, source, number, &self.options, &mut self.rows, &mut self.stage))
    }

    /// `end` tells whether all was read, without which there is no watermark.
    pub fn finish(mut self, end: ControlFlow<()>) -> Result<Reading> {
        let is_whole = end.is_continue() && Halt::flow(self.stage.flush())?.is_continue();
        self.rows.finish(&mut self.stage);
        let followed = if is_whole { self.stage.finish_since()? } else { None };
        let mut reading = self.stage.into_reading();
        if let Some((watermark, notices)) = followed {
            reading.watermark = watermark;
            reading.notices.extend(notices);
        }
        Ok(reading)
    }
}

/// Gives each record of a JSON or XML page as it is written there, in one column. Other formats give their rows.
/// The inner error is that the `row_path` matches nothing.
pub fn split(page: impl Read, options: &FileSource, sink: Sink<'_>) -> Result<Result<Reading>> {
    let options = Options { single_column: true, verbatim: true, ..Options::new(options)? };
    let mut stage = Stage::new(1000, sink);
    let step =
        unpack::read(Input::Stream(Box::new(page)), "", &options, &mut stage).and_then(|()| stage.flush());
    match stage.lack.take() {
        Some(lack) => Ok(Err(lack)),
        None => Halt::flow(step).map(|_| Ok(stage.into_reading())),
    }
}
