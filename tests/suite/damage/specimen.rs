//! Stores to damage. Between them they have every kind of file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use scenelog::{Entry, Error, Message, Operation, Retention, SceneGraph, Store, Value};

use crate::files::volumes::{
    GRAPH, PATCH, add_unacknowledged, close_without_reserve, fold_in_place,
};
use crate::files::volumes::{chunks, chunks_of, large, named, noise, small_files};
use crate::golden::steps;
use crate::support::{Place, copy_folder, eventually, files, message, unscheduled};

pub const JOURNAL: &str = "journal.redb";
pub const SNAPSHOT: &str = "snapshot.redb";
pub const LEGACY: &str = "history.redb";

pub static CLOSED: LazyLock<Specimen> = LazyLock::new(|| {
    let place = Place::new();
    Specimen::closed(&place, varied(&place))
});

/// Killed once writes had gone idle. Only its journal knows of its last large value.
pub static KILLED: LazyLock<Specimen> = LazyLock::new(|| {
    let place = Place::new();
    let store = varied(&place);
    store.checkpoint().unwrap();
    (200..206).for_each(|n| drop(store.append(step(n, 100)).unwrap()));
    store.append(with_large(206, "last", 0)).unwrap();
    wait_for_seal(&place, &store);
    Specimen::killed(&place, &store)
});

/// It has `history.redb`, and volumes after that.
pub static MIGRATED: LazyLock<Specimen> = LazyLock::new(|| {
    let place = golden_of_format_1("pruned");
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch([with_large(500, "mesh", 0), free(500)]).unwrap();
    store.append_batch((501..545).map(|n| step(n, 20))).unwrap();
    store.checkpoint().unwrap();
    store.append(step(545, 20)).unwrap();
    Specimen::closed(&place, store)
});

pub static FORMAT_1: LazyLock<Specimen> =
    LazyLock::new(|| Specimen::as_it_is(&golden_of_format_1("pruned")));

pub static KILLED_FORMAT_1: LazyLock<Specimen> =
    LazyLock::new(|| Specimen::as_it_is(&golden_of_format_1("killed")));

pub fn all() -> [&'static Specimen; 5] {
    [&CLOSED, &KILLED, &MIGRATED, &FORMAT_1, &KILLED_FORMAT_1]
}

pub fn golden_of_format_1(kind: &str) -> Place {
    let place = Place::new();
    copy_folder(&steps()[0].join(format!("{kind}.scenelog")), &place.path);
    place
}

/// Message `n` adds its number to a text, so that no loss is without effect. `len` bytes of it
/// do not compress.
pub fn step(n: u64, len: usize) -> Message {
    let ops = [
        Operation::string_concat("scene", "trail", format!("{n} ")),
        Operation::array_set(
            "scene",
            "load",
            [Value::bytes(noise(n, len)), "-".repeat(1700).into()],
        ),
    ];
    message("a", n, n, ops)
}

/// A step that also sets the property `path` to a list of one large value. Three fill a small pack.
pub fn with_large(n: u64, path: &str, variant: u64) -> Message {
    let set = Operation::array_set("scene", path, [large(n + 1000 * variant, 11_000)]);
    message("a", n, n, [step(n, 0).ops()[0].clone(), set])
}

/// A message with a free-form id, which shows if it is applied twice.
pub fn free(time: u64) -> Message {
    let ops = [Operation::number_add("scene", "visits", 1)];
    Message::new(format!("guest-{time}"), "guest", Default::default(), time, time as f64, ops)
        .unwrap()
}

/// Appends these steps and checkpoints. Some have large values, and a free-form id follows some.
pub fn record(store: &Store, steps: RangeInclusive<u64>, variant: u64) {
    let messages = steps.flat_map(|n| {
        let message = match n {
            3 => with_large(n, "mesh", variant),
            _ if n % 30 == 0 => with_large(n, "frame", variant),
            _ => step(n, 300 + variant as usize),
        };
        [message].into_iter().chain((n % 17 == 0).then(|| free(n + variant)))
    });
    store.append_batch(messages).unwrap();
    store.checkpoint().unwrap();
}

/// Open, with a pruned base, carried packs, three parts of which the first still holds folded
/// entries, a scene's volume, undone and unacknowledged entries, and a tail.
pub fn varied(place: &Place) -> Store {
    let store = small_files().open(&place.path).unwrap();
    for steps in [1..=70, 71..=100] {
        add_unacknowledged(&store);
        record(&store, steps, 0);
    }
    record(&store, 101..=103, 0);
    store.prune(Retention::entries(44).fold_unacknowledged()).unwrap();
    fold_in_place(place, &store, 8);
    let ballast = Operation::array_set("scene", "ballast", [Value::bytes(noise(0, 9000))]);
    store.append(message("c", 1, 103, [ballast])).unwrap();
    record(&store, 104..=150, 0);
    store.append(message("b", 1, 150, [Operation::meta_undo("a:145")])).unwrap();
    record(&store, 151..=175, 0);
    record(&store, 176..=182, 0);
    close_without_reserve(place, store);

    let store = unscheduled().open(&place.path).unwrap();
    let mut session = store.session("own").unwrap();
    for round in 0..3 {
        session.edit(Operation::number_add("scene", "edits", 1)).unwrap();
        session.commit_with("count").unwrap();
        if round == 1 {
            store.checkpoint().unwrap();
        }
    }
    store.ack("own:1").unwrap();
    (190..194).for_each(|n| drop(store.append(step(n, 100)).unwrap()));
    store.clone()
}

/// Waits until an empty commit follows the last one: both slots of redb then have the same root.
fn wait_for_seal(place: &Place, store: &Store) {
    eventually(|| {
        // Calls that write nothing must not put it off.
        assert!(store.append(step(200, 100)).unwrap().is_duplicate() && store.flush().is_ok());
        let journal = std::fs::read(place.path.join(JOURNAL)).unwrap();
        journal[72..96] == journal[200..224]
    });
    // This waits for the lock that the seal holds.
    store.flush().unwrap();
}

pub fn entries(store: &Store) -> Result<Vec<Entry>, Error> {
    store.entries(..).collect()
}

/// The base, and the scene halfway through history.
pub fn past(store: &Store) -> Result<[SceneGraph; 2], Error> {
    let halfway = (store.info().earliest_position + store.position()) / 2;
    Ok([store.base()?.graph, store.graph_at(halfway)?])
}

/// A store's files, and what they hold.
#[derive(Clone)]
pub struct Specimen {
    pub files: BTreeMap<String, Vec<u8>>,
    pub entries: Vec<Entry>,
    pub graph: SceneGraph,
    pub past: [SceneGraph; 2],
}

impl Specimen {
    /// As a kill would leave `store`.
    pub fn killed(place: &Place, store: &Store) -> Self {
        let (entries, past) = (entries(store).unwrap(), past(store).unwrap());
        Self { entries, past, graph: store.graph(), files: data_files(&place.path) }
    }

    pub fn closed(place: &Place, store: Store) -> Self {
        let open = Self::killed(place, &store);
        store.close().unwrap();
        Self { files: data_files(&place.path), ..open }
    }

    pub fn as_it_is(place: &Place) -> Self {
        Self::killed(place, &Store::open_read_only(&place.path).unwrap())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.files.keys().map(String::as_str)
    }

    /// Its volumes with this role, oldest first.
    pub fn named(&self, role: &str) -> Vec<String> {
        named(&self.files, role)
    }

    pub fn position_of(&self, id: &str) -> u64 {
        self.entries.iter().find(|entry| entry.message.id() == id).unwrap().position
    }

    /// The volumes that hold the start of the noise with this seed.
    pub fn holders(&self, role: &str, seed: u64) -> Vec<String> {
        let start = noise(seed, 16);
        let holds = |name: &String| self.files[name].windows(16).any(|at| at == start);
        self.named(role).into_iter().filter(holds).collect()
    }
}

#[test]
fn the_specimens_have_every_kind_of_file() {
    let roles = ["history", "values", "scene", "base", "ids"];
    for specimen in [&*CLOSED, &KILLED] {
        let [parts, packs, scene, base, ids] = roles.map(|role| specimen.named(role));
        println!("{:?}", Vec::from_iter(specimen.files.iter().map(|(n, f)| (n, f.len()))));
        assert_eq!([parts.len(), scene.len(), base.len(), ids.len()], [3, 1, 1, 1]);
        assert!(!chunks_of(&specimen.files[&scene[0]], PATCH).is_empty());
        assert!(parts.iter().any(|name| !chunks_of(&specimen.files[name], GRAPH).is_empty()));
        // The mesh was in the first pack, and has been carried without the frame that followed it.
        let carried = &specimen.holders("values", 3)[0];
        assert!(packs.len() >= 3 && *carried != packs[0] && packs[0] != "values.000001.vol");
        assert_eq!(chunks(&specimen.files[carried]).len(), 2);
        assert!(
            specimen.entries[0].message.id() == "Hold:2" && !specimen.files.contains_key(LEGACY)
        );
    }
    assert_eq!(roles.map(|role| MIGRATED.named(role).len()), [1, 1, 0, 0, 1]);
    assert!(MIGRATED.files[LEGACY] == FORMAT_1.files[LEGACY]);
    assert!(FORMAT_1.names().eq([LEGACY, JOURNAL, SNAPSHOT]));
}

/// Without the one that holds nothing, and that a store can do without.
fn data_files(folder: &std::path::Path) -> BTreeMap<String, Vec<u8>> {
    files(folder).into_iter().filter(|(name, _)| name != "identity").collect()
}
