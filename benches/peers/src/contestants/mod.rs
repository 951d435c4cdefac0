//! Everyone who can store a workload, and the one loop that feeds them all.

mod automerge;
mod crdt;
pub mod editors;
mod logs;
mod loro;
mod ours;
mod yrs;

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use scenelog::Message;

pub use self::automerge::Automerge;
pub use self::crdt::Crdt;
pub use self::loro::Loro;
pub use self::ours::STORE;
pub use self::yrs::Yrs;
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub struct Contestant {
    pub name: &'static str,
    pub kind: Kind,
    /// Stores the job's messages in an empty folder, and checks the result.
    pub run: fn(&Job, &Path) -> Result<Outcome>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ours,
    /// Stores messages without applying them.
    Log,
    Crdt,
}

macro_rules! contestants {
    ($($constant:ident: $name:literal, $kind:ident, $run:expr;)*) => {$(
        pub const $constant: Contestant = Contestant { name: $name, kind: Kind::$kind, run: $run };
    )*};
}

contestants! {
    SCENELOG: "scenelog", Ours, ours::durable;
    DEFERRED: "scenelog, deferred", Ours, ours::deferred;
    SQLITE: "SQLite", Log, logs::encoding::<logs::Sqlite>;
    SQLITE_ENCODED: "SQLite, encoded beforehand", Log, logs::encoded::<logs::Sqlite>;
    REDB: "redb", Log, logs::encoding::<logs::Redb>;
    FJALL: "fjall", Log, logs::encoding::<logs::Fjall>;
    LORO: "Loro", Crdt, crdt::by_message::<Loro>;
    YRS: "Yrs", Crdt, crdt::by_message::<Yrs>;
    AUTOMERGE: "Automerge", Crdt, crdt::by_message::<Automerge>;
    LORO_MERGED: "Loro, a transaction a batch", Crdt, crdt::by_batch::<Loro>;
    YRS_MERGED: "Yrs, a transaction a batch", Crdt, crdt::by_batch::<Yrs>;
    AUTOMERGE_MERGED: "Automerge, a transaction a batch", Crdt, crdt::by_batch::<Automerge>;
}

pub struct Job<'a> {
    pub workload: &'a Workload,
    /// Messages to a durable commit.
    pub batch: usize,
    /// The CRDT libraries always use one.
    pub threads: usize,
    /// When a CRDT library may stop.
    pub time_box: Duration,
    /// Whether to measure the bytes stored.
    pub sized: bool,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub messages: usize,
    pub seconds: f64,
    pub bytes: Option<u64>,
}

impl Outcome {
    pub fn rate(&self) -> f64 {
        self.messages as f64 / self.seconds
    }

    pub fn bytes_each(&self) -> Option<f64> {
        Some(self.bytes? as f64 / self.messages as f64)
    }
}

impl Job<'_> {
    fn batch_at(&self, first: usize) -> Option<Range<usize>> {
        let count = self.workload.messages.len();
        (first < count).then(|| first..count.min(first + self.batch))
    }

    /// Times `commit` over every batch. Each thread takes the next batch as soon as it is free.
    fn feed(&self, commit: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<Outcome> {
        let next = AtomicUsize::new(0);
        let work = || -> Result<()> {
            while let Some(batch) = self.batch_at(next.fetch_add(self.batch, Ordering::Relaxed)) {
                commit(batch)?;
            }
            Ok(())
        };
        let start = Instant::now();
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.threads).map(|_| scope.spawn(work)).collect();
            work()?;
            others.into_iter().try_for_each(|thread| thread.join().expect("a writer panicked"))
        })?;
        let seconds = start.elapsed().as_secs_f64();
        Ok(Outcome { messages: self.workload.messages.len(), seconds, bytes: None })
    }

    /// Times `commit` on this thread, over as many batches as fit the time box.
    pub fn feed_boxed(
        &self,
        mut commit: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<Outcome> {
        let (start, mut messages) = (Instant::now(), 0);
        while let Some(batch) = self.batch_at(messages) {
            messages = batch.end;
            commit(batch)?;
            if start.elapsed() > self.time_box {
                break;
            }
        }
        Ok(Outcome { messages, seconds: start.elapsed().as_secs_f64(), bytes: None })
    }
}

/// The lengths of a folder's files, added up.
fn folder_bytes(folder: &Path) -> Result<u64> {
    std::fs::read_dir(folder)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}

/// As `crdt::merge`.
type Merge = fn(&[Message], &[Message]) -> Result<f64>;

pub const MERGERS: [(&str, Merge); 2] =
    [("Loro", crdt::merge::<loro::Loro>), ("Yrs", crdt::merge::<yrs::Yrs>)];
