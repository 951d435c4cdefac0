//! A camera that records into a store, on a disk of a given capacity.

use std::io::ErrorKind;
use std::path::Path;

use fastrand::Rng;

use super::cut::{STORE, folder, options};
use super::machine::disk::SimulatedDisk;
use super::machine::medium::Medium;
use super::seeded;
use crate::simulator::small::verify;
use crate::{Error, Message, Object, Operation, Options, Result, Retention, Store, Value};

pub(super) struct Recording {
    pub(super) disk: SimulatedDisk,
    options: Options,
    pub(super) store: Store,
    frame_bytes: usize,
    /// How many frames have been acknowledged.
    pub(super) count: u64,
    pub(super) rng: Rng,
}

#[track_caller]
pub(super) fn assert_full(error: &Error) {
    assert_eq!(error.io_kind(), Some(ErrorKind::StorageFull), "{error}");
    assert!(matches!(error, Error::Io { .. }), "{error}");
}

/// The bytes that a prune, which failed with `error`, says that it needs.
pub(super) fn room_asked_for(error: &Error) -> usize {
    assert_full(error);
    let text = error.to_string();
    let (_, needed) = text.split_once("needs up to ").unwrap();
    1_000_000 * needed.split(' ').next().unwrap().parse::<usize>().unwrap()
}

impl Recording {
    pub(super) fn new(
        capacity: usize,
        frame_bytes: usize,
        adjust: impl Fn(Options) -> Options,
    ) -> Self {
        seeded::start(1);
        let disk = SimulatedDisk::new(Medium::new(Path::new("/")), 0);
        disk.set_capacity(Some(capacity));
        let options = adjust(options(&disk));
        let store = options.open(STORE).unwrap();
        Self { disk, options, store, frame_bytes, count: 0, rng: Rng::with_seed(1) }
    }

    /// On a disk of twice the limit.
    pub(super) fn within(limit: usize, frame_bytes: usize, background: bool) -> Self {
        let retention = Retention::bytes(limit as u64);
        Self::new(2 * limit, frame_bytes, |o| Options { background, ..o.retention(retention) })
    }

    pub(super) fn frame(&self, number: u64) -> Message {
        let mut pixels = vec![0; self.frame_bytes];
        let mut noise = blake3::Hasher::new();
        noise.update(&number.to_le_bytes()).finalize_xof().fill(&mut pixels);
        let image = Object::from([("image", Value::bytes(pixels))]);
        let ops = [
            Operation::node_insert("camera", "Image").with_value(image),
            Operation::number_add("camera", "frames", 1),
        ];
        Message::new(format!("a:{number}"), "a", [("a", number)].into(), number, 0.0, ops).unwrap()
    }

    pub(super) fn try_add(&mut self) -> Result<()> {
        self.store.append(self.frame(self.count + 1)).map(|_| self.count += 1)
    }

    #[track_caller]
    pub(super) fn add(&mut self, bytes: usize) {
        for _ in 0..bytes.div_ceil(self.frame_bytes) {
            self.try_add().unwrap();
        }
    }

    /// Offers a frame, which a full disk may refuse. Returns whether it was taken.
    #[track_caller]
    pub(super) fn offer(&mut self) -> bool {
        let taken = self.try_add().inspect_err(assert_full).is_ok();
        self.store.flush().expect("the store is poisoned");
        assert_eq!(self.store.position(), self.count);
        taken
    }

    /// `store` must have the frames up to its position, which may be past the acknowledged ones.
    #[track_caller]
    pub(super) fn check(&self, store: &Store, acknowledged: u64) {
        let (last, folded) = (store.position(), store.info().folded);
        assert!((acknowledged..=self.count).contains(&last));
        assert_eq!(store.graph().property("camera", "frames"), Some(&(last as i64).into()));
        let stored = store.entries(..).map(|entry| entry.unwrap().message);
        assert!(stored.eq((folded + 1..=last).map(|number| self.frame(number))));
    }

    /// Goes on from `medium`, with the process gone.
    pub(super) fn restart_on(&mut self, medium: Medium) {
        self.disk.unplug();
        self.disk = SimulatedDisk::new(medium, 0);
        self.options.disk = options(&self.disk).disk;
        self.store = self.options.open(STORE).unwrap();
        assert_eq!(self.store.position(), self.count);
    }

    pub(super) fn lose_power(&mut self) {
        let medium = self.disk.medium().after_power_cut(&mut self.rng);
        self.restart_on(medium);
    }

    pub(super) fn reopen(&mut self) {
        drop(self.store.close().inspect_err(assert_full));
        self.restart_on(self.disk.medium());
    }

    /// As `offer`, and cuts the power at one in `stride` of its steps.
    pub(super) fn offer_amid_cuts(&mut self, stride: usize) -> bool {
        let before = self.count;
        let (taken, moments) = self.disk.clone().record(|| self.offer());
        for moment in moments.iter().skip(self.rng.usize(..stride)).step_by(stride) {
            let disk = SimulatedDisk::new(moment.medium.after_power_cut(&mut self.rng), 0);
            let reopened =
                Options { disk: options(&disk).disk, ..self.options.clone() }.open(STORE);
            let store = reopened.unwrap_or_else(|error| panic!("after {:?}: {error}", moment.step));
            self.check(&store, before);
            disk.unplug();
        }
        taken
    }

    #[track_caller]
    pub(super) fn finish(self) {
        self.check(&self.store, self.count);
        self.store.close().unwrap();
        verify(&folder(&self.disk, STORE)).unwrap();
    }
}
