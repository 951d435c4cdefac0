//! Finds entries by timestamp or label, reading only the blocks whose summaries allow a match.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::State;
use super::log::Log;
use crate::error::Result;
use crate::ledger::Record;
use crate::storage::history::Block;
use crate::time::runs::Undone;
use crate::time::stamps::Stamps;
use crate::time::{Selection, TimeIndex, marks};

pub(crate) const ALL: RangeInclusive<u64> = 1..=u64::MAX;

/// Reads the index of each part once, and no block that has a summary of its stamps.
pub(crate) fn time_index(state: &State) -> Result<Arc<TimeIndex>> {
    let parts = state.log.archive().parts.iter().map(|part| part.stamps());
    let (parts, tail) = (parts.collect::<Result<Vec<_>>>()?, Stamps::of(state.log.tail()));
    let stamps = Stamps::joined(parts.into_iter().chain([&tail]));
    let mut undone = Undone::default();
    let targets = if stamps.is_ordered { Vec::new() } else { state.undos.targets() };
    for key in targets.into_iter().map(|target| target.key) {
        if state.undos.undone_at(&key.id).is_some() {
            undone.entry(key.session_id).or_default().push(key.lamport_time);
        }
    }
    Ok(Arc::new(TimeIndex::new(stamps, state.ledger.base.timestamp, &undone)))
}

/// The blocks at `positions` whose stamps, and whose parts' stamps, `wanted` accepts.
fn blocks<'a>(
    log: &'a Log,
    positions: &'a RangeInclusive<u64>,
    wanted: &'a impl Fn(&Stamps) -> bool,
) -> impl DoubleEndedIterator<Item = Result<Arc<Block>>> {
    // Errors are ignored here, since they come up again when the blocks are read.
    let parts = log.archive().parts.iter().filter(|part| part.stamps().map_or(true, &*wanted));
    let blocks = parts.flat_map(|part| log.blocks_of(part, |bounds| bounds.meets(positions)));
    blocks.filter(|block| block.as_ref().map_or(true, |b| b.stamps().map_or(true, &*wanted)))
}

/// The first of `positions` whose entry `is_wanted`. Blocks that `may_hold` refuses are skipped.
pub(crate) fn first(
    log: &Log,
    positions: &RangeInclusive<u64>,
    may_hold: impl Fn(&Stamps) -> bool,
    is_wanted: impl Fn(&Record) -> bool,
) -> Result<Option<u64>> {
    if positions.is_empty() {
        return Ok(None);
    }
    let is_wanted = |record: &&Record| positions.contains(&record.position) && is_wanted(record);
    for block in blocks(log, positions, &may_hold) {
        if let Some(record) = log.cached_block(&block?)?.iter().find(is_wanted) {
            return Ok(Some(record.position));
        }
    }
    Ok(log.tail().find(is_wanted).map(|record| record.position))
}

/// The position of the first entry at `positions` that `selection` has.
pub(crate) fn first_of(
    log: &Log,
    positions: &RangeInclusive<u64>,
    selection: &Selection,
) -> Result<Option<u64>> {
    first(log, positions, |stamps| selection.may_have(stamps), |r| selection.has(&r.message))
}

/// The last entry at `positions` that `is_wanted`, with its blob references. Blocks that `may_hold`
/// refuses are skipped.
pub(crate) fn last(
    log: &Log,
    positions: &RangeInclusive<u64>,
    may_hold: impl Fn(&Stamps) -> bool,
    is_wanted: impl Fn(&Record) -> bool,
) -> Result<Option<Record>> {
    let is_wanted = |record: &&Record| positions.contains(&record.position) && is_wanted(record);
    if let Some(record) = log.tail().rfind(is_wanted) {
        return Ok(Some(record.clone()));
    }
    for block in blocks(log, positions, &may_hold).rev() {
        if let Some(record) = log.cached_block(&block?)?.iter().rfind(is_wanted) {
            return Ok(Some(record.clone()));
        }
    }
    Ok(None)
}

/// The position of the last entry at `positions` that `selection` has.
pub(crate) fn last_of(
    log: &Log,
    positions: &RangeInclusive<u64>,
    selection: &Selection,
) -> Result<Option<u64>> {
    let found = last(log, positions, |it| selection.may_have(it), |r| selection.has(&r.message));
    Ok(found?.map(|record| record.position))
}

/// Positions between which lie all the entries that `selection` has. This reads no block.
pub(crate) fn extent(log: &Log, selection: &Selection) -> Result<Option<RangeInclusive<u64>>> {
    let may_have = |stamps: &_| selection.may_have(stamps);
    let of_block = |block: Result<Arc<Block>>| block.map(|it| it.bounds().positions.clone());
    let archived = || blocks(log, &ALL, &may_have).map(of_block);
    let recent = || log.tail().filter(|record| selection.has(&record.message));
    let of_record = |record: &Record| record.position..=record.position;
    let first = archived().next().transpose()?.or_else(|| recent().next().map(of_record));
    let last = recent().next_back().map(of_record).map(Ok).or_else(|| archived().next_back());
    Ok(first.zip(last.transpose()?).map(|(first, last)| *first.start()..=*last.end()))
}

/// The position of the selected entry with the latest time. Among equal times, the last one wins.
pub(crate) fn latest_of(log: &Log, selection: &Selection) -> Result<Option<u64>> {
    let rank =
        |r: &Record| selection.has(&r.message).then(|| (selection.time(&r.message), r.position));
    let mut best = None;
    let consider = |best: &mut _, record: &Record| {
        let own = rank(record);
        if own > *best {
            *best = own;
        }
    };
    log.tail().for_each(|record| consider(&mut best, record));
    // From the end, since the entry is mostly in the last block that may have it.
    for part in log.archive().parts.iter().rev() {
        let bound = |stamps, last: &u64| selection.latest_of(stamps).map(|time| (time, *last));
        if bound(part.stamps()?, part.bounds.positions.end()) <= best {
            continue;
        }
        for block in log.blocks_of(part, |_| true).into_iter().rev() {
            let block = block?;
            let last = *block.bounds().positions.end();
            if selection.latest_of(block.stamps()?).map(|time| (time, last)) > best {
                log.cached_block(&block)?.iter().for_each(|record| consider(&mut best, record));
            }
        }
    }
    Ok(best.map(|(_, position)| position))
}

/// The time of the first entry that `selection` has, among those that write this property.
pub(crate) fn first_write(
    log: &Log,
    selection: &Selection,
    (key, path): (&str, &str),
) -> Result<Option<f64>> {
    let tested = selection.clone();
    let records = log.records(ALL).in_blocks(move |block| Ok(tested.may_have(block.stamps()?)));
    for record in records.only_on(key.into()) {
        let message = record?.with_refs().message;
        let mut ops = message.ops().iter().filter(|op| op.key() == key);
        if selection.has(&message) && ops.any(|op| op.has_paths_in_blob() || op.names_path(path)) {
            return Ok(Some(selection.time(&message)));
        }
    }
    Ok(None)
}

/// The positions after `after` of the marks that have this label, and are not undone.
pub(crate) fn marks_with<'a>(
    state: &'a State,
    label: &'a str,
    after: u64,
) -> impl Iterator<Item = Result<u64>> {
    let (log, hash) = (&state.log, marks::label_hash(label));
    let position = move |record: &Record| {
        let mut ops = record.message.ops().iter();
        (record.position > after
            && ops.any(|op| op.is_mark() && op.value().as_str().is_some_and(|own| *own == *label))
            && state.undos.undone_at(record.message.id()).is_none())
        .then_some(record.position)
    };
    let archived = log.records(after.saturating_add(1)..=log.tail_start() - 1);
    let archived =
        archived.in_blocks(move |block| Ok(hash.is_none_or(|h| block.may_have_label(h))));
    let archived = archived.only_on(marks::NODE.into()).archived_only();
    let archived = archived.map(move |record| Ok(position(&log.resolved(record?)?)));
    archived.filter_map(Result::transpose).chain(log.tail().filter_map(position).map(Ok))
}
