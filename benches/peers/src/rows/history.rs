//! A long history against a short one, of the same scene.

use std::path::PathBuf;

use anyhow::Result;
use scenelog::Store;
use tempfile::TempDir;

use super::scratch;
use crate::child::{self, TAIL};
use crate::measure::{interleave, median, timed};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;

/// The long store and the short one, built once for all the rows that need them.
pub struct Histories {
    stores: [History; 2],
    _folder: TempDir,
}

struct History {
    path: PathBuf,
    entries: usize,
    /// While it was built: a fifth of the way in, and at the end.
    peak_memory: [f64; 2],
}

impl Histories {
    pub fn build(settings: &Settings) -> Result<Self> {
        let folder = scratch(settings)?;
        let build = |entries| -> Result<History> {
            let path = folder.path().join(format!("{entries}.scenelog"));
            Ok(History { peak_memory: child::ingest(&path, entries)?, path, entries })
        };
        let stores = [build(settings.size(10_000_000))?, build(settings.size(100_000))?];
        Ok(Self { stores, _folder: folder })
    }

    fn names(&self) -> [String; 2] {
        self.stores.each_ref().map(|store| format!("{} entries", grouped(store.entries)))
    }

    /// A writer checkpoints, appends more poses and is killed. A new process opens the store and
    /// reads the scene. Both stores have the same journal, so only their history differs. Each
    /// round adds some entries to both.
    pub fn kill(&self, settings: &Settings, report: &mut Report) -> Result<()> {
        let samples = interleave(settings.rounds(), &self.stores, |store| {
            child::crash(&store.path)?;
            let [seconds, memory] = child::recover(&store.path)?;
            let figures = (Unit::Seconds.show(seconds), Unit::Bytes.show(memory));
            eprintln!("  {}: {}, {}", store.entries, figures.0, figures.1);
            Ok([seconds, memory])
        })?;
        let ([long, short], tail) = (self.names(), grouped(TAIL));
        for (index, what, unit) in [(0, "time", Unit::Seconds), (1, "peak memory", Unit::Bytes)] {
            let figure = |store: usize| median(samples[store].iter().map(|sample| sample[index]));
            let work = format!("Reopen after a kill, {long}, {tail} in the journal: {what}");
            let against = format!("{short}, the same journal");
            report.work(&work, unit, figure(0)).against(&against, figure(1));
        }
        Ok(())
    }

    pub fn seek(&self, settings: &Settings, report: &mut Report) -> Result<()> {
        let open = |history: &History| Store::open(&history.path).map(|s| (s, history.entries));
        let stores = [open(&self.stores[0])?, open(&self.stores[1])?];
        let mut random = fastrand::Rng::with_seed(1);
        let samples = interleave(20 * settings.rounds(), &stores, |(store, entries)| {
            let position = random.u64(2..=*entries as u64);
            let (graph, seconds) = timed(|| store.graph_at(position))?;
            child::check_poses(&graph, position)?;
            Ok(seconds)
        })?;
        stores.iter().try_for_each(|(store, _)| store.close())?;
        let [long, short] = self.names();
        let [ours, theirs] = [0, 1].map(|store| median(samples[store].iter().copied()));
        let work = format!("The graph at a random point of {long}");
        report.work(&work, Unit::Seconds, ours).against(&short, theirs);
        Ok(())
    }

    /// Is measured once, on the process that built the long store.
    pub fn memory(&self, report: &mut Report) {
        let History { entries, peak_memory: [early, peak], .. } = self.stores[0];
        let work = format!("Peak memory while ingesting {} poses", grouped(entries));
        let work = report.work(&work, Unit::Bytes, peak);
        work.against(&format!("The first {}", grouped(entries / 5)), early);
    }
}
