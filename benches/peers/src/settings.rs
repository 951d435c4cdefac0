//! The command line, and the sizes that follow from it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

/// Runs scenelog beside its peers. Tables go to standard output, each sample to standard error.
#[derive(Parser)]
pub struct Settings {
    /// Files of messages, as further workloads for the row `workloads`
    #[arg(value_parser = existing_file)]
    pub files: Vec<PathBuf>,
    /// Run only the rows of these tables
    #[arg(long, value_delimiter = ',', conflicts_with = "rows")]
    tables: Vec<Table>,
    /// Run only these rows
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Leave out the peers, to profile scenelog
    #[arg(long)]
    pub alone: bool,
    /// Shrink every size, to check that the benchmark works
    #[arg(long)]
    pub quick: bool,
    /// Samples of each figure; the slow rows take half as many [default: 7, or 1 with --quick]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Where the stores go; it must be on the disk to be measured
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/stores"))]
    pub dir: PathBuf,
    /// A trace of two typists for the row `text`, as JSON from josephg/editing-traces
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pub trace: Option<PathBuf>,
    /// Draw the chart into this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// A release build of the `scenelog` command
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pub scenelog: Option<PathBuf>,
    /// A Python interpreter that has scenelog, and all in benches/requirements.txt
    #[arg(long, value_name = "COMMAND")]
    pub python: Option<PathBuf>,
    /// Release builds of the example `timed_writer`: with this scenelog, and with format 1's
    #[arg(long, num_args = 2, value_names = ["OURS", "RELEASE"], value_parser = existing_file)]
    pub writers: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Row {
    /// One writer, each append durable
    Lone,
    /// 16 threads, each append durable
    Threads,
    /// Poses in batches, and deferred
    Stream,
    /// `scenelog append` against vuer
    Command,
    /// Reopen after a kill, with a long and a short history
    Kill,
    /// Reopen and read the scene
    Reopen,
    /// Append latency during checkpoints
    Checkpoint,
    /// A late message, and undo
    Late,
    /// An edit in a large text, and in a large scene
    Scale,
    /// The graph at a random point
    Seek,
    /// Memory during a long ingest
    Memory,
    /// A peer whose Lamport time stays far behind
    Laggard,
    /// A client at Lamport time 1, in a long history
    Fresh,
    /// Two writers at rates of 100 to 1
    Rates,
    /// Two replicas that were offline, against Loro and Yrs
    Merge,
    /// Append latency during a deep replay
    Replay,
    /// Long runs of undo and redo
    Undos,
    /// Two people typing in one text, against Loro, Yrs and Automerge
    Text,
    /// Every call that reads history
    Calls,
    /// What a checkpoint writes of a heavy scene, and a mesh that is sent again
    Heavy,
    /// Memory to open a scene that many sessions have edited
    Sessions,
    /// Reading and pruning a long recording of camera frames
    Frames,
    /// The folder's size under `Retention::bytes`
    Bounded,
    /// Messages whose ids are UUIDs
    Uuids,
    /// Recording camera frames from Python, against Rerun and MCAP
    Camera,
    /// Bytes written and processor time for JPEG frames, against MCAP, and memory to read them
    Jpegs,
    /// `append_stream` of dicts from Python, against Rust
    Dicts,
    /// Recording poses from a Python control loop, against MCAP and Rerun
    Loop,
    /// `log` from the owner and from a second process, against MCAP
    Log,
    /// Durable commits from several processes, against SQLite, and a change of owner
    Processes,
    /// Ten minutes of a teleoperation rig in two processes
    Rig,
    /// The recorder's time on a vuer app's event loop
    Recorder,
    /// A follower's delay, and its processor time when idle
    Follow,
    /// The writer's rate with followers, against format 1's writer
    Followed,
    /// One trajectory from Python, against pyarrow
    Series,
    /// A table of ten streams at mixed rates, against pandas and Rerun
    Aligned,
    /// A hand's floats from inside a dict, against MCAP
    Hand,
    /// A node that is seldom written, and a clip, in a long and a short history
    Rare,
    /// An export to MCAP
    Mcap,
    /// Seeks and plots in the viewer; this needs Chromium
    Viewer,
    /// Ending an episode, against lerobot
    End,
    /// Listing the episodes of many stores
    Episodes,
    /// A dataset without cameras, against lerobot
    Dataset,
    /// A dataset with cameras, against ffmpeg
    Videos,
    /// A whole store to an S3 server and back, against a plain copy
    Transfer,
    /// The requests of an idle replica
    Idle,
    /// Replicas that all write, and sync in the background
    Fleet,
    /// Throughput and size on each kind of stream
    Workloads,
}

/// The tables that a run prints.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Table {
    Writing,
    Workloads,
    History,
    Late,
    Heavy,
    Recording,
    Output,
    Sync,
}

impl Row {
    pub fn table(self) -> Table {
        use Row::*;
        match self {
            Lone | Threads | Stream | Command | Checkpoint | Scale => Table::Writing,
            Workloads => Table::Workloads,
            Kill | Reopen | Seek | Memory | Calls => Table::History,
            Late | Laggard | Fresh | Rates | Merge | Replay | Undos | Text => Table::Late,
            Heavy | Sessions | Frames | Bounded | Uuids => Table::Heavy,
            Camera | Jpegs | Dicts | Loop | Recorder | Follow | Followed => Table::Recording,
            Log | Processes | Rig => Table::Recording,
            Series | Aligned | Hand | Rare | Mcap | Viewer => Table::Output,
            End | Episodes | Dataset | Videos => Table::Output,
            Transfer | Idle | Fleet => Table::Sync,
        }
    }
}

impl Settings {
    pub fn selected_rows(&self) -> impl Iterator<Item = Row> {
        let all = Row::value_variants().iter().copied();
        all.filter(|row| self.rows.is_empty() || self.rows.contains(row))
            .filter(|row| self.tables.is_empty() || self.tables.contains(&row.table()))
    }

    /// Whether the run is the one that docs/performance.md describes, for the rows that it has.
    pub fn is_standard(&self) -> bool {
        let has_programs = self.scenelog.is_some() && self.python.is_some();
        let is_reduced = self.quick || self.alone || cfg!(debug_assertions);
        has_programs && !is_reduced && self.files.is_empty()
    }

    pub fn rounds(&self) -> usize {
        self.rounds.map_or(if self.quick { 1 } else { 7 }, usize::from)
    }

    pub fn slow_rounds(&self) -> usize {
        self.rounds().div_ceil(2)
    }

    /// `full`, or a fiftieth of it in a quick run.
    pub fn size(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(50) } else { full }
    }

    /// `seconds`, or a tenth of it in a quick run.
    pub fn time_box(&self, seconds: u64) -> Duration {
        Duration::from_secs(seconds) / if self.quick { 10 } else { 1 }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

fn existing_file(path: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(path);
    if path.is_file() { Ok(path) } else { Err("no such file".into()) }
}
