//! A disk that is small, and that another program may fill.

use std::path::Path;

use fastrand::Rng;

use crate::Retention;
use crate::simulator::cut::STORE;
use crate::simulator::recording::{Recording, assert_full, room_asked_for};
use crate::storage::io::names::RESERVE;
use crate::storage::io::reserve::JOURNAL_SHARE;

const MIB: usize = 1 << 20;
/// The journal carries the first, and packs take the second.
const FRAMES: [usize; 2] = [15_000, 200_000];

/// Records `rounds` times the disk's capacity.
fn stays_within(limit: usize, frame_bytes: usize, background: bool, rounds: usize) {
    let mut recording = Recording::within(limit, frame_bytes, background);
    recording.add(rounds * 2 * limit);
    let (info, peak) = (recording.store.info(), recording.disk.peak());
    let kept = (info.entries - info.folded) as usize * frame_bytes;
    println!("{limit} bytes, frames of {frame_bytes}: at most {peak}, of which {kept} in frames");
    assert!(peak <= limit, "{peak} {info:?}");
    assert!(kept >= limit / 4, "{kept} {info:?}");
    assert_eq!(recording.store.take_warnings(), [""; 0]);
    recording.finish();
}

#[test]
fn small_frames_stay_within_the_limit() {
    stays_within(8 * MIB, FRAMES[0], false, 2);
}

#[test]
fn large_frames_stay_within_the_limit() {
    stays_within(8 * MIB, FRAMES[1], false, 4);
}

#[test]
fn frames_stay_within_the_limit_while_checkpoints_run_beside_them() {
    FRAMES.into_iter().for_each(|frame_bytes| stays_within(8 * MIB, frame_bytes, true, 2));
}

#[test]
#[ignore = "many times the capacity, at several limits"]
fn long_run() {
    for limit in [8, 12, 16, 30, 64] {
        for (frame_bytes, background) in FRAMES.into_iter().flat_map(|f| [(f, false), (f, true)]) {
            stays_within(limit * MIB, frame_bytes, background, 10);
        }
    }
}

#[test]
#[ignore = "more seeds, and more cuts"]
fn long_run_on_a_full_disk() {
    for seed in 1..=20 {
        FRAMES.into_iter().for_each(|frame_bytes| outlasts_a_full_disk(frame_bytes, seed, 64));
        println!("up to seed {seed}");
    }
}

/// Another program takes what is free, at first once and then after every frame.
fn outlasts_a_full_disk(frame_bytes: usize, seed: u64, stride: usize) {
    let mut recording = Recording::within(8 * MIB, frame_bytes, false);
    recording.rng = Rng::with_seed(seed);
    let bytes = recording.rng.usize(4 * MIB..8 * MIB);
    recording.add(bytes);
    recording.disk.fill(0);
    for _ in 0..MIB / frame_bytes {
        assert!(recording.offer_amid_cuts(stride), "it could have pruned");
    }
    let mut refusals = 0;
    while refusals < 24 {
        recording.disk.fill(0);
        refusals += usize::from(!recording.offer_amid_cuts(stride));
        match recording.rng.u8(..8) {
            0 => recording.lose_power(),
            1 => recording.reopen(),
            _ => {}
        }
        assert!(recording.count < 2000, "it goes on without room");
    }
    recording.check(&recording.store, recording.count);
    recording.disk.set_capacity(Some(16 * MIB));
    recording.add(2 * MIB);
    assert!(recording.store.info().checkpoint_error.is_none());
    recording.finish();
}

#[test]
fn small_frames_outlast_a_full_disk() {
    outlasts_a_full_disk(FRAMES[0], 0, 128);
}

#[test]
fn large_frames_outlast_a_full_disk() {
    outlasts_a_full_disk(FRAMES[1], 0, 32);
}

#[test]
fn frames_outlast_a_full_disk_while_checkpoints_run_beside_them() {
    for frame_bytes in FRAMES {
        let mut recording = Recording::within(8 * MIB, frame_bytes, true);
        recording.add(5 * MIB);
        for _ in 0..3 * MIB / frame_bytes + 50 {
            // A checkpoint may have freed what it is about to need.
            recording.disk.fill(0);
            recording.offer();
        }
        recording.disk.set_capacity(Some(16 * MIB));
        recording.add(MIB);
        recording.finish();
    }
}

#[test]
fn a_prune_leaves_the_journal_its_share_of_the_reserve() {
    let retention = Retention::entries(u64::MAX);
    let mut recording = Recording::new(64 * MIB, FRAMES[0], |o| o.retention(retention));
    recording.add(4 * MIB);
    recording.disk.fill(0);
    let prune = || recording.store.prune(Retention::entries(200));
    let (result, moments) = recording.disk.record(prune);
    assert_full(&result.unwrap_err());
    let path = Path::new(STORE).join(RESERVE);
    let lens = moments.iter().map(|m| m.medium.file(m.medium.find(&path).unwrap()).len() as u64);
    assert_eq!(lens.min(), Some(JOURNAL_SHARE));
}

#[test]
fn holes_that_a_power_cut_leaves_in_the_reserve_are_filled() {
    let mut recording = Recording::within(8 * MIB, FRAMES[0], false);
    for _ in 0..8 {
        let (mut medium, path) = (recording.disk.medium(), Path::new(STORE).join(RESERVE));
        let id = medium.find(&path).unwrap();
        let mut bytes = vec![0; medium.file(id).len()];
        medium.file(id).read(0, &mut bytes).unwrap();
        assert!(medium.file(id).space() >= bytes.len() && bytes.len() > MIB);
        let hole = recording.rng.usize(..bytes.len() - 8192);
        medium.file_mut(id).set_len(hole);
        medium.file_mut(id).write(hole + 8192, &bytes[hole + 8192..]);
        recording.restart_on(medium);
    }
}

/// It has nothing to prune, so only its reserve keeps the journal from failing.
#[test]
fn no_restart_or_batch_gets_a_write_past_the_reserve() {
    let retention = Retention::entries(u64::MAX);
    for restart in [Recording::reopen, Recording::lose_power] {
        let mut recording = Recording::new(64 * MIB, FRAMES[0], |o| o.retention(retention));
        recording.add(100_000);
        recording.disk.fill(0);
        let batch = (1..200).map(|n| recording.frame(recording.count + n));
        assert_full(&recording.store.append_batch(batch).unwrap_err());
        for _ in 0..40 {
            recording.disk.fill(0);
            (0..4).for_each(|_| _ = recording.offer());
            restart(&mut recording);
        }
        recording.disk.set_capacity(None);
        recording.add(100_000);
        recording.finish();
    }
}

#[test]
fn a_deferred_frame_that_was_taken_is_stored_though_the_disk_is_full() {
    let retention = Retention::entries(u64::MAX);
    for frame_bytes in FRAMES {
        let mut recording = Recording::new(64 * MIB, frame_bytes, |o| o.retention(retention));
        recording.disk.fill(0);
        let refusal = loop {
            match recording.store.append_deferred(recording.frame(recording.count + 1)) {
                Ok(()) => recording.count += 1,
                Err(error) => break error,
            }
        };
        assert_full(&refusal);
        recording.store.flush().unwrap();
        recording.check(&recording.store, recording.count);
        recording.disk.set_capacity(None);
        recording.add(1);
        recording.finish();
    }
}

#[test]
fn a_stream_of_deferred_frames_extends_the_reserve_only_once() {
    let retention = Retention::entries(u64::MAX);
    let mut recording = Recording::new(64 * MIB, FRAMES[1], |o| o.retention(retention));
    for round in 0..3 {
        let ((), moments) = recording.disk.record(|| {
            let mut frames = (1..=20).map(|n| recording.frame(recording.count + n));
            frames.try_for_each(|frame| recording.store.append_deferred(frame)).unwrap();
            recording.store.checkpoint().unwrap();
        });
        recording.count += 20;
        assert_eq!(moments.iter().any(|moment| moment.step.role() == RESERVE), round == 0);
    }
}

#[test]
fn retention_by_count_prunes_on_a_full_disk() {
    for frame_bytes in FRAMES {
        let keep = (3 * MIB / frame_bytes) as u64;
        let mut recording = Recording::new(64 * MIB, frame_bytes, |options| {
            options.retention(Retention::entries(keep)).checkpoint_bytes(MIB as u64 / 2)
        });
        recording.add(6 * MIB);
        recording.disk.fill(0);
        let before = recording.store.info().folded;
        assert!((0..keep).all(|_| recording.offer()));
        assert!(recording.store.info().folded > before);

        recording.disk.fill(0);
        assert_eq!(recording.store.prune(Retention::entries(keep / 4)).unwrap().kept, keep / 4);
        recording.add(MIB / 2);
        recording.finish();
    }
}

#[test]
fn a_store_without_a_reserve_says_how_much_room_a_prune_needs() {
    for frame_bytes in FRAMES {
        let mut recording = Recording::new(64 * MIB, frame_bytes, |options| options);
        recording.add(2 * MIB);
        recording.store.checkpoint().unwrap();
        recording.add(MIB / 2);
        let (size, retention) = (recording.disk.look(|m| m.size()), Retention::entries(8));
        recording.disk.fill(0);
        let error = recording.store.prune(retention).unwrap_err();
        assert_eq!(recording.disk.look(|medium| medium.size()), size);
        assert_eq!(recording.store.info().folded, 0);
        recording.check(&recording.store, recording.count);
        recording.store.flush().unwrap();

        recording.disk.fill(room_asked_for(&error));
        assert_eq!(recording.store.prune(retention).unwrap().kept, 8);
        recording.finish();
    }
}
