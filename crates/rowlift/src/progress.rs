//! A progress bar, on a terminal only.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rowlift_model::{Phase, Watch};

pub fn showing<T>(watch: &Watch, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            let bar = ProgressBar::no_length();
            while finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                draw(&bar, watch);
            }
            bar.finish_and_clear();
        });
        work()
    })
}

fn draw(bar: &ProgressBar, watch: &Watch) {
    let (phase, done, total) = watch.progress();
    let label = match phase {
        Phase::Waiting => "Waiting for the database",
        Phase::Loading => "Loading",
        Phase::Checking => "Checking",
        Phase::Matching => "Matching",
        Phase::Writing => "Writing",
        Phase::Committing => "Committing",
        Phase::Undoing => "Undoing",
    };
    let template = match (done, total) {
        (0, 0) => "{spinner} {msg} {elapsed}",
        (_, 0) => "{spinner} {msg:10} {human_pos} rows {elapsed}",
        _ => "{spinner} {msg:10} {bar:30} {human_pos}/{human_len} rows {elapsed}",
    };
    ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
    bar.set_message(label);
    bar.set_length(total);
    bar.set_position(done);
}
