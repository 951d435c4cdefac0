//! Makes a new store from what is left of a damaged one, and reports what is lost.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reconstruct::{Reconstruction, reconstruct};
use super::verify;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::storage::io::{Folder, RealDisk};
use crate::storage::salvage::survivors::Survivors;
use crate::store::maintenance::backup::back_up;
use crate::store::state::State;
use crate::store::thresholds::Thresholds;

/// What [`Store::salvage`] made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvaged {
    /// The position of the new store's last entry.
    pub entries: u64,
    /// What the new store lacks, or may lack. Empty if it has everything.
    pub losses: Vec<Loss>,
}

/// Something that a salvage could not bring over.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The damaged file.
    pub file: PathBuf,
    /// Where in the file.
    pub place: String,
    /// What is lost, and why.
    pub cause: String,
    /// The entries concerned, by their positions in the source, if those are known.
    pub positions: Option<RangeInclusive<u64>>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is damaged at {}: {}", self.file, self.place, self.cause)
    }
}

pub(crate) fn salvage(source: &Path, destination: &Path) -> Result<Salvaged> {
    let folder = |path| Folder::new(Arc::new(RealDisk), path);
    let (source, destination) = (&folder(source)?, &folder(destination)?);
    let mut above = destination.path().ancestors().skip(1).flat_map(Path::canonicalize);
    if source.path().canonicalize().is_ok_and(|source| above.any(|parent| parent == source)) {
        let cause = io::Error::new(ErrorKind::InvalidInput, "it lies inside the damaged store");
        return Err(Error::io(destination.path(), cause));
    }
    let copy = |state: &State, losses| {
        back_up(state, destination).map(|()| Salvaged { entries: state.ledger.count, losses })
    };
    match verify::run(source, Thresholds::DEFAULT) {
        Ok((verified, _)) if verified.beside_writer => Err(Error::locked(source.path())),
        Ok((_, state)) => copy(&state, Vec::new()),
        Err(error @ (Error::Damaged { .. } | Error::Io { .. })) => {
            let survivors = Survivors::read(source)?.ok_or(error)?;
            let made = reconstruct(&survivors)?;
            copy(&made.state, losses(source.path(), &survivors, &made))
        }
        Err(error) => Err(error),
    }
}

struct LossReport<'a> {
    folder: &'a Path,
    survivors: &'a Survivors,
    reconstruction: &'a Reconstruction,
    losses: Vec<Loss>,
}

fn file_of(fault: Option<&Error>) -> Option<&Path> {
    match fault? {
        Error::Damaged { file, .. } | Error::Io { path: file, .. } => Some(file),
        _ => None,
    }
}

impl<'a> LossReport<'a> {
    fn add(&mut self, fault: Option<&Error>, what: &str, positions: Option<RangeInclusive<u64>>) {
        let (place, why) = match fault {
            Some(Error::Damaged { place, cause, .. }) => (place.clone(), cause.clone()),
            Some(Error::Io { source, .. }) => ("its start".into(), source.to_string()),
            _ => ("its history".into(), "a part is missing".into()),
        };
        let file = file_of(fault).unwrap_or(self.folder).into();
        self.losses.push(Loss { file, place, cause: format!("{why}, so {what}"), positions });
    }

    /// The faults in the base, which is position 0, and in history, that concern `positions`.
    fn in_history(&self, positions: RangeInclusive<u64>) -> impl Iterator<Item = &'a Error> {
        let faults = self.survivors.history.faults.iter().filter(move |fault| {
            fault.positions.start() <= positions.end() && positions.start() <= fault.positions.end()
        });
        faults.map(|fault| &fault.error)
    }

    /// Why the entry at `position` is lost, and the last position for which that reason holds.
    fn culprit(&self, position: u64) -> (Option<&'a Error>, u64) {
        let Survivors { faults, history, .. } = self.survivors;
        if let Some(fault) = faults.values.get(&position) {
            return (Some(fault), position);
        }
        let archived = self.reconstruction.archived;
        let in_journal = faults.journal.as_ref().filter(|_| position > archived);
        let next_value = faults.values.range(position..).next().map(|(at, _)| at - 1);
        let bounds = history.faults.iter().map(|fault| &fault.positions);
        let ends = bounds.flat_map(|bounds| [bounds.start().saturating_sub(1), *bounds.end()]);
        let ends = ends.chain(next_value).chain([archived]).filter(|end| *end >= position);
        let fault = in_journal.or_else(|| self.in_history(position..=position).next());
        (fault, ends.min().unwrap_or(u64::MAX))
    }

    /// Adds one loss for each run of `lost` that a single file is to blame for.
    fn add_by_file(&mut self, lost: &RangeInclusive<u64>, fate: &str) {
        let (mut runs, mut next) = (Vec::<(_, u64, u64)>::new(), *lost.start());
        while next <= *lost.end() {
            let (fault, last) = self.culprit(next);
            let last = last.min(*lost.end());
            match runs.last_mut().filter(|(known, ..)| file_of(*known) == file_of(fault)) {
                Some((.., end)) => *end = last,
                None => runs.push((fault, next, last)),
            }
            next = last + 1;
        }
        for (fault, first, last) in runs {
            let what = match first == last {
                true => format!("entry {first} is {fate}"),
                false => format!("entries {first} to {last} are {fate}"),
            };
            self.add(fault, &what, Some(first..=last));
        }
    }

    /// Adds a loss for each file that has lost some of the entries up to `last`.
    fn add_folded(&mut self, last: u64) {
        let values = &self.survivors.faults.values;
        let lost = &self.reconstruction.lost;
        let is_lost = |at: &u64| {
            lost.get(lost.partition_point(|gap| gap.end() < at)).is_some_and(|gap| gap.contains(at))
        };
        let in_packs = values.range(..=last).filter(|(at, _)| !is_lost(at)).map(|(_, fault)| fault);
        let mut faults = Vec::from_iter(self.in_history(0..=last).chain(in_packs).map(Some));
        if faults.is_empty() {
            let (made, others) = (self.reconstruction, &self.survivors.faults);
            let causes = [&made.lost_value, &made.lost_in_base, &others.floor, &others.ids];
            faults.push(causes.into_iter().flatten().next());
        }
        faults.sort_by_key(|fault| file_of(*fault));
        faults.dedup_by_key(|fault| file_of(*fault));
        let what = format!(
            "the entries up to {last} are folded into the base; the scene keeps their effect"
        );
        faults.iter().for_each(|fault| self.add(*fault, &what, (last > 0).then_some(1..=last)));
        if self.reconstruction.reaches_base {
            let what = "late messages and undos in the journal no longer reach what is folded";
            self.add(faults[0], what, None);
        }
    }
}

fn losses(folder: &Path, survivors: &Survivors, made: &Reconstruction) -> Vec<Loss> {
    let mut report = LossReport { folder, survivors, reconstruction: made, losses: Vec::new() };
    let (faults, last) = (&survivors.faults, made.last);
    if let Some(fault) = &faults.snapshot {
        let what = "outboxes may lack the messages from before the last checkpoint";
        report.add(Some(fault), what, None);
    }
    if let Some(fault) = faults.ids.as_ref().filter(|_| made.state.ledger.base.entries > 0) {
        let what = "a folded message with a free-form id may be taken for new if it comes again";
        report.add(Some(fault), what, None);
    }
    if made.lacks_base {
        let fault = report.in_history(0..=0).next();
        report.add(fault, "the base graph is lost, and the scene starts empty", None);
    }
    if let Some(fault) = &made.lost_value {
        let what = "a large value is lost, and the base has null in its place";
        report.add(Some(fault), what, None);
    }
    made.folded_to.into_iter().for_each(|last| report.add_folded(last));
    made.lost.iter().for_each(|lost| report.add_by_file(lost, "lost"));
    for rescued in &made.rescued {
        report.add_by_file(rescued, "back from the snapshot, without arrival order or description");
    }
    let at_end = report.in_history(last + 1..=u64::MAX).next();
    if let Some(fault) = at_end.filter(|_| faults.snapshot.is_some()) {
        report.add(Some(fault), &format!("any entries after {last} are lost"), None);
    }
    if let Some(fault) = &faults.journal {
        let what = format!("any entries after {last} are lost, and some acks may be");
        report.add(Some(fault), &what, None);
    }
    report.losses
}
