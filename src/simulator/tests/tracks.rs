//! Power cuts in stores that have tracks, copies of rare nodes, and small blobs.

use super::power::mix_of;
use crate::simulator::cut::{Judged, Layout};
use crate::simulator::model::RECORDED;
use crate::simulator::reached::{Reached, many_seeds, run_seeds};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::World;
use crate::value::blob_ref::LARGE;
use crate::{Result, Store};

const TRACKS: &str = "a block with tracks";
const COPIES: &str = "a node index with copies";
const SMALL_BLOB: &str = "a blob under 64 KiB";
const PRUNED: &str = "tracks after a prune";

fn note_history(store: &Store, reached: &Reached) -> Result<()> {
    let (head, rare) = (store.0.engine.head(), [RECORDED[1].0.into()].into_iter().collect());
    for part in &head.log.archive().parts {
        reached.note_if(part.search(&rare)?.is_some_and(|found| found.copies.is_some()), COPIES);
        for block in part.blocks(|_| true) {
            let block = block?;
            reached.note_if(block.tracks.is_some(), TRACKS);
            reached.note_if(block.tracks.is_some() && head.ledger.base.entries > 0, PRUNED);
            for record in block.records()? {
                record
                    .message
                    .for_each_ref(&mut |it| reached.note_if(it.size < LARGE as u64, SMALL_BLOB));
            }
        }
    }
    Ok(())
}

/// Each recovery checks the series of what was recorded.
fn run(seed: u64, reached: &Reached) -> Judged {
    let mut world = World::with([Layout::SmallFiles, Layout::Usual][seed as usize % 2], seed);
    let mix = Vec::from_iter(mix_of(seed).1.into_iter().filter(|kind| *kind != Close));
    let [first, second] = [(); 2].map(|()| mix[world.rng.usize(..mix.len())]);
    world.succeed(Open)?;
    for kind in [Recording, Checkpoint, Meta, first, PruneTo(200), second] {
        world.succeed(kind)?.cut_from(0, 1, seed)?;
        note_history(world.store().unwrap(), reached).map_err(|error| error.to_string())?;
    }
    Ok(())
}

#[test]
fn a_recording_survives_a_cut_at_every_step() {
    run_seeds(0..2, &[TRACKS, COPIES, SMALL_BLOB, PRUNED], run);
}

#[test]
fn a_set_that_a_prune_keeps_is_a_sample_although_later_ones_are_folded() {
    run_seeds(1013..1014, &[], run);
}

#[test]
#[ignore = "hundreds of seeds"]
fn long_run() {
    run_seeds(many_seeds(300), &[], run);
}
