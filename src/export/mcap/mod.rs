//! Export to MCAP, for Foxglove and the tools around it. docs/mcap.md specifies the file.
//!
//! History is played once. Each entry gets a time from `clock`, and goes out as it is through
//! `entries`. What it did to the scene goes through `scene`, to `transforms` and `images`.

mod clock;
mod entries;
mod file;
mod frames;
mod images;
mod pose;
mod scene;
mod topics;
mod transforms;

use std::io::Write;

use self::clock::{Clock, LogTime};
use self::entries::EntryWriter;
use self::file::File;
use self::scene::SceneWriter;
use crate::{DictForm, Entries, Entry, Playback, Result, SceneGraph, Snapshot, Store};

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
/// Nodes become Foxglove's frames, and images, marks, input and the entries themselves get topics of
/// their own; `docs/mcap.md` has them all. `out` gets large writes and no seeks, so a pipe will do.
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
    let (base, unplayable, playback) = history(store)?;
    let (mut file, mut clock) = (File::new(&mut out)?, Clock::new(store.axis()?));
    let (mut entries, mut scene) = (EntryWriter::default(), SceneWriter::new(playback.graph()));
    if base.graph != SceneGraph::new() {
        file.attach("base.json", base.to_json().as_bytes())?;
    }

    let mut record = |file: &mut File, entry: &Entry| -> Result<LogTime> {
        let at = clock.advance(entry);
        entries.write(file, at, entry)?;
        progress(entries.entries);
        Ok(at)
    };
    let (start, mut last, mut sceneless) = (playback.position(), None, 0);
    for entry in unplayable {
        let entry = entry?;
        scene.pass_over(&entry.message);
        sceneless += u64::from(entry.position < start);
        last = Some(record(&mut file, &entry)?);
    }
    for frame in playback {
        let frame = frame?;
        let at = record(&mut file, &frame.entry)?;
        scene.open(&mut file, at)?;
        scene.advance(&mut file, at, frame)?;
    }
    // Even with nothing to play, there is a scene.
    scene.open(&mut file, last.unwrap_or_else(|| clock.of_last_edit(&base.graph, start)))?;

    let pruned = (sceneless > 0).then(|| {
        format!(
            "a prune has left no scene from before position {start}, so the entries before it \
             ({sceneless}) have no transforms or images"
        )
    });
    let warnings = pruned.into_iter().chain(clock.warning()).chain(scene.warnings());
    Ok(McapReport {
        entries: entries.entries,
        transforms: scene.transforms.count,
        images: scene.images.count,
        marks: entries.marks,
        inputs: entries.inputs,
        warnings: warnings.chain(file.topics.warning()).collect(),
        bytes: file.finish()?,
    })
}

/// All that a store holds at one moment: its base, the entries that a prune has kept from before
/// the earliest scene, and a playback of the rest.
fn history(store: &Store) -> Result<(Snapshot, Entries, Playback)> {
    let folded = || {
        let info = store.info();
        (info.earliest_position, info.folded)
    };
    loop {
        let before @ (start, _) = folded();
        let playback = store.playback(start);
        let history = playback.and_then(|rest| Ok((store.base()?, store.entries(..=start), rest)));
        // A prune between these calls would leave parts that do not fit together.
        if folded() == before {
            return history;
        }
    }
}
