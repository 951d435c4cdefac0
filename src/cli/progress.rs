//! A bar or a spinner on standard error, if that is a terminal and the work takes a while.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

/// How much work there is.
pub enum Total {
    Unknown,
    /// Bytes of input. A pipe does not tell how many.
    Bytes(Option<u64>),
    Entries(Option<u64>),
}

pub struct Progress {
    enabled: bool,
    shown: Option<Shown>,
}

struct Shown {
    bar: ProgressBar,
    /// Dropping it stops the ticker.
    stop: Sender<()>,
    ticker: JoinHandle<()>,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        Self { enabled: !quiet && io::stderr().is_terminal(), shown: None }
    }

    /// Begins a stage whose length is unknown.
    pub fn spin(&mut self, stage: &'static str) {
        self.start(stage, Total::Unknown);
    }

    /// Begins a stage of the work, and ends the one before.
    pub fn start(&mut self, stage: &'static str, total: Total) {
        self.finish();
        if !self.enabled {
            return;
        }
        let (length, template) = match total {
            Total::Unknown => (None, "{spinner} {msg}, {elapsed}"),
            Total::Bytes(None) => (None, "{spinner} {msg}: {bytes}, {elapsed}"),
            Total::Entries(None) => (None, "{spinner} {msg}: {human_pos}, {elapsed}"),
            Total::Bytes(all) => (all, "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left"),
            Total::Entries(all) => (all, "{msg} {wide_bar} {human_pos} of {human_len}, {eta} left"),
        };
        let Ok(style) = ProgressStyle::with_template(template) else { return };
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style).with_message(stage);
        let ((stop, stopped), ticking) = (mpsc::channel(), bar.clone());
        let ticker = thread::Builder::new().spawn(move || {
            let lasts = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if lasts(DELAY) {
                ticking.set_draw_target(ProgressDrawTarget::stderr());
                while lasts(TICK) {
                    ticking.tick();
                }
            }
        });
        self.shown = ticker.ok().map(|ticker| Shown { bar, stop, ticker });
    }

    pub fn set(&self, done: u64) {
        if let Some(shown) = &self.shown {
            shown.bar.set_position(done);
        }
    }

    /// Does what `set` does, while the console is in other use. It also takes a total that has only
    /// now become known.
    pub fn setter(&self) -> impl Fn(u64, Option<u64>) + use<> {
        let bar = self.shown.as_ref().map(|shown| shown.bar.clone());
        move |done, total| {
            let Some(bar) = &bar else { return };
            total.into_iter().for_each(|total| bar.set_length(total));
            bar.set_position(done);
        }
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        match &self.shown {
            Some(shown) => shown.bar.suspend(print),
            None => print(),
        }
    }

    /// Data is about to be written. Unless it goes to a file, the screen now belongs to it, or to
    /// the pager or the next command of the pipe.
    pub fn make_way(&mut self) {
        if self.enabled && !std::fs::metadata("/dev/stdout").is_ok_and(|out| out.is_file()) {
            self.disable();
        }
    }

    /// For when the screen is needed for something else.
    pub fn disable(&mut self) {
        self.enabled = false;
        self.finish();
    }

    pub fn finish(&mut self) {
        if let Some(Shown { bar, stop, ticker }) = self.shown.take() {
            drop(stop);
            let _ = ticker.join();
            bar.finish_and_clear();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}
