//! The rows of the table, and what they share.

mod calls;
mod checkpoint;
mod command;
mod deep;
mod episodes;
mod excerpts;
mod fleet;
mod frames;
mod heavy;
mod history;
mod late;
mod live;
mod merge;
mod python;
mod race;
mod reopen;
mod scale;
mod stage;
mod streams;
mod text;
mod transfer;
mod uuids;
mod writes;

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Context, Result};
use scenelog::{Options, Value};
use tempfile::TempDir;

use self::history::Histories;
use crate::report::Report;
use crate::settings::{Row, Settings};

pub struct Bench {
    pub settings: Settings,
    histories: OnceCell<Histories>,
}

impl Bench {
    pub fn new(settings: Settings) -> Result<Self> {
        std::fs::create_dir_all(&settings.dir)
            .with_context(|| format!("cannot create {}", settings.dir.display()))?;
        Ok(Self { settings, histories: OnceCell::new() })
    }

    pub fn run(&self, row: Row, report: &mut Report) -> Result<()> {
        let settings = &self.settings;
        report.row = Some(row);
        match row {
            Row::Lone => writes::lone(settings, report),
            Row::Threads => writes::threads(settings, report),
            Row::Stream => writes::stream(settings, report),
            Row::Command => command::against_vuer(settings, report),
            Row::Kill => self.histories()?.kill(settings, report),
            Row::Reopen => reopen::against_crdts(settings, report),
            Row::Checkpoint => checkpoint::latency(settings, report),
            Row::Late => late::late_and_undo(settings, report),
            Row::Scale => scale::edits(settings, report),
            Row::Seek => self.histories()?.seek(settings, report),
            Row::Memory => self.histories().map(|histories| histories.memory(report)),
            Row::Laggard => late::laggard(settings, report),
            Row::Fresh => deep::fresh_client(settings, report),
            Row::Rates => merge::rates(settings, report),
            Row::Merge => merge::offline(settings, report),
            Row::Replay => deep::beside_a_replay(settings, report),
            Row::Undos => deep::undo_runs(settings, report),
            Row::Text => text::concurrent(settings, report),
            Row::Calls => calls::history(settings, report),
            Row::Heavy => heavy::checkpoints_and_repeats(settings, report),
            Row::Sessions => heavy::sessions(settings, report),
            Row::Frames => frames::long_recording(settings, report),
            Row::Bounded => frames::bounded(settings, report),
            Row::Uuids => uuids::written_and_pruned(settings, report),
            Row::Camera => python::camera(settings, report),
            Row::Jpegs => python::jpegs(settings, report),
            Row::Dicts => python::dicts(settings, report),
            Row::Loop => python::control_loop(settings, report),
            Row::Log => python::log(settings, report),
            Row::Processes => python::processes(settings, report),
            Row::Rig => python::rig(settings, report),
            Row::Recorder => python::recorder(settings, report),
            Row::Follow => live::delay_and_idling(settings, report),
            Row::Followed => live::against_the_release(settings, report),
            Row::Series => excerpts::trajectory(settings, report),
            Row::Aligned => excerpts::table(settings, report),
            Row::Hand => excerpts::hand(settings, report),
            Row::Rare => excerpts::rare_nodes_and_clips(settings, report),
            Row::Mcap => excerpts::mcap(settings, report),
            Row::Viewer => excerpts::viewer(settings, report),
            Row::End => episodes::end(settings, report),
            Row::Episodes => episodes::listing(settings, report),
            Row::Dataset => episodes::rows_only(settings, report),
            Row::Videos => episodes::cameras(settings, report),
            Row::Transfer => transfer::whole_stores(settings, report),
            Row::Idle => transfer::idle(settings, report),
            Row::Fleet => fleet::delays(settings, report),
            Row::Workloads => streams::compare(settings, report),
        }
    }

    fn histories(&self) -> Result<&Histories> {
        if let Some(histories) = self.histories.get() {
            return Ok(histories);
        }
        let histories = Histories::build(&self.settings)?;
        Ok(self.histories.get_or_init(|| histories))
    }
}

/// An empty folder on the measured disk, removed when dropped.
fn scratch(settings: &Settings) -> Result<TempDir> {
    Ok(tempfile::tempdir_in(&settings.dir)?)
}

/// No checkpoint falls due by itself.
fn manual() -> Options {
    let options = Options::new().checkpoint_entries(u64::MAX).checkpoint_bytes(u64::MAX);
    options.checkpoint_age(Duration::MAX)
}

/// Bytes that do not compress. Each seed gives others.
fn noise(seed: u64, len: usize) -> Value {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Value::bytes(bytes)
}
