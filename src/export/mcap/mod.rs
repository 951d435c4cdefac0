//! Export to MCAP, for Foxglove and the tools around it. docs/mcap.md specifies the file.
//!
//! History is played once, by `replay`. Each entry gets a time from `clock`. What it did to the scene
//! goes through `scene`, to `transforms`, `drawings` and `samples`. It then goes out itself through
//! `entries`, with names for the large `values` that the file already has. `import` is the way back.

mod arrays;
mod clock;
mod drawings;
mod entries;
mod file;
mod frames;
mod images;
pub(crate) mod import;
mod manifest;
mod omissions;
mod pauses;
mod pose;
mod protobuf;
mod replay;
mod samples;
mod scene;
mod topics;
mod transforms;
mod values;

use std::io::Write;

use self::clock::{Clock, LogTime};
use self::entries::EntryWriter;
use self::file::File;
use self::manifest::Manifest;
use self::pauses::{LONGEST_SPAN, Pauses};
use self::replay::Replay;
use self::scene::SceneWriter;
use crate::store::state::search::time_index;
use crate::{Axis, Entry, Result, SceneGraph, Store};

/// What [`export_mcap`] wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McapReport {
    /// How many entries are on `/messages`.
    pub entries: u64,
    /// How many transforms are on `/tf`.
    pub transforms: u64,
    /// How many images there are, compressed and raw.
    pub images: u64,
    /// How many marks.
    pub marks: u64,
    /// How many input events.
    pub inputs: u64,
    /// The size of the file.
    pub bytes: u64,
    /// Where the file falls short of the store, for a program to show to its user.
    pub warnings: Vec<String>,
}

/// Writes the store, as of this call, to `out` as an indexed and compressed MCAP file. It needs the
/// cargo feature `mcap`.
///
/// Nodes become Foxglove's frames and drawings, and numbers, images, marks, input and the entries
/// themselves get topics of their own; `docs/mcap.md` has them all. [`import_mcap`](crate::import_mcap)
/// gives the store back.
///
/// A few threads compress. `out` gets large writes and no seeks, so a pipe will do.
/// `progress` hears how many entries are done, after each. Memory holds the scene, a frame for each
/// node that has ever been in it, and the file's index.
///
/// ```
/// use scenelog::{Store, export_mcap};
///
/// let store = Store::in_memory()?;
/// store.session("robot")?.mark("episode 1", Default::default())?;
///
/// let mut file = Vec::new();
/// let report = export_mcap(&store, &mut file, |_| {})?;
/// assert_eq!((report.entries, report.marks, report.bytes), (1, 1, file.len() as u64));
/// # Ok::<(), scenelog::Error>(())
/// ```
///
/// # Errors
/// [`Io`](crate::Error::Io) with the path `-` if `out` fails, or a failure to read history. What has
/// been written then has no footer, so no reader takes it for a whole file.
pub fn export_mcap(
    store: &Store,
    mut out: impl Write,
    mut progress: impl FnMut(u64),
) -> Result<McapReport> {
    let state = store.0.caught_up();
    let axis = Axis::new(time_index(&state)?);
    let (start, pauses) = (state.ledger.base.position, Pauses::find(&state, &axis)?);
    let (mut clock, mut replay) = (Clock::new(axis, pauses), Replay::new(&state)?);
    let (mut file, mut manifest) = (File::new(&mut out)?, None);
    let (mut entries, mut scene) = (EntryWriter::default(), SceneWriter::default());
    let has_base = replay.graph != SceneGraph::new();

    let (mut records, mut last, mut sceneless) = (state.log.records(1..=u64::MAX), None, 0);
    while let Some(record) = records.next_resolved(|_| true).transpose()? {
        let (message, position) = (&record.message, record.position);
        let at = *last.insert(clock.advance(message, position));
        let manifest = match &mut manifest {
            Some(manifest) => manifest,
            none => none.insert(Manifest::begin(&mut file, at, &state)?),
        };
        manifest.count(message);
        if position <= start {
            sceneless += u64::from(position < start);
            replay.pass_over(message);
            scene.pass_over(&mut file, at, message)?;
        } else {
            // A reader may take either of two messages with one time for the later.
            let before = LogTime { log_time: at.log_time.saturating_sub(has_base.into()), ..at };
            scene.open(&mut file, (&clock, before), &replay.graph)?;
            let change = replay.advance(&record)?;
            scene.advance(&mut file, at, message, &replay.graph, change)?;
        }
        entries.write(&mut file, at, Entry::of(record, &state))?;
        progress(entries.entries);
    }
    // Even with nothing to play, there is a scene.
    let end = last.unwrap_or_else(|| clock.of_last_edit(&replay.graph, start));
    let manifest = manifest.map_or_else(|| Manifest::begin(&mut file, end, &state), Ok)?;
    scene.open(&mut file, (&clock, end), &replay.graph)?;
    scene.finish(&mut file, end, &replay.graph)?;
    manifest.finish(&mut file, end)?;

    let pruned = (sceneless > 0).then(|| {
        format!(
            "a prune has left no scene from before position {start}, so the entries before it \
             ({sceneless}) have no transforms"
        )
    });
    let too_long = (file.span() > LONGEST_SPAN).then(|| {
        "even without its pauses the recording spans over 93 days, which is more than Foxglove \
         plots; export a clip of it"
            .into()
    });
    let warnings =
        pruned.into_iter().chain(clock.warnings()).chain(too_long).chain(scene.warning());
    Ok(McapReport {
        entries: entries.entries,
        transforms: scene.transforms.count,
        images: scene.samples.images.count,
        marks: entries.marks,
        inputs: entries.inputs,
        warnings: warnings.chain(file.omissions.warnings()).collect(),
        bytes: file.finish()?,
    })
}
