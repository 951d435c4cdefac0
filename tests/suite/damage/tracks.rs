//! Series and tables read single sections of a block, or the copies in a node index.

use std::sync::LazyLock;

use scenelog::{Column, Error, Operation, Store, TableOptions, Value};

use super::specimen::{Specimen, entries};
use super::wreck::{Wreck, blame};
use super::{flip_throughout, flips_of_volume};
use crate::files::volumes::{
    BLOCK, NODE_INDEX, chunks_of, close_without_reserve, noise, small_files,
};
use crate::support::{Place, message, setting};

pub const PART: &str = "history.000001.vol";
const NODES: [&str; 3] = ["elbow", "wrist", "door"];
/// How many entries each block has.
const ROWS: u64 = 40;

/// One full part of eight blocks. The elbow and the wrist have a track in each, and the door is rare.
pub static TRACKED: LazyLock<Specimen> = LazyLock::new(|| {
    let place = Place::new();
    let store = small_files().open(&place.path).unwrap();
    let ops = |n: u64| match n {
        1 => NODES.map(|key| Operation::node_insert(key, "Box")).into(),
        100 | 180 => vec![Operation::number_set("door", "x", n)],
        260 | 300 => vec![Operation::array_set("scene", "pad", [Value::bytes(noise(n, 14_000))])],
        _ => vec![Operation::number_set(NODES[n as usize % 2], "x", (n as f64).sin())],
    };
    for first in (0..8).map(|block| 1 + block * ROWS) {
        store.append_batch((first..first + ROWS).map(|n| message("a", n, n, ops(n)))).unwrap();
        store.checkpoint().unwrap();
    }
    close_without_reserve(&place, store);
    Specimen::as_it_is(&place)
});

/// Whether each node's series can be read. It must be right, as must a table of all three, unless it
/// blames the part.
fn readable(wreck: &Wreck) -> [bool; 3] {
    let is_ok =
        |read: Result<(), Error>| read.map_err(|e| assert_eq!(blame(e).0, wreck.file)).is_ok();
    let store = Store::open_read_only(&wreck.place.path).unwrap();
    let all = TRACKED.entries.iter().map(|entry| (entry.position, &entry.message.ops()[0]));
    let sets = all.filter(|(_, op)| op.path() == "x");
    let series = |key: &str| {
        let mut expected = sets.clone().filter(|(_, op)| op.key() == key);
        for sample in store.series(key, "x", ..)? {
            let (sample, (position, op)) = (sample?, expected.next().unwrap());
            assert_eq!((sample.position, sample.timestamp), (position, position as f64));
            assert_eq!(&sample.value, op.value());
        }
        assert!(expected.next().is_none());
        Ok(())
    };
    let table = || {
        let columns = NODES.map(|key| Column::new(key, key, "x"));
        let mut rows = store.table(&columns, TableOptions::new())?.rows()?;
        let mut cells = [Value::Null, Value::Null, Value::Null];
        for (position, op) in sets.clone() {
            cells[NODES.iter().position(|key| *key == op.key()).unwrap()] = op.value().clone();
            let row = rows.next().unwrap()?;
            assert_eq!((row.time, &row.cells[..]), (position as f64, &cells[..]));
        }
        assert!(rows.next().is_none());
        Ok(())
    };
    is_ok(table());
    NODES.map(|key| is_ok(series(key)))
}

#[test]
fn flipped_bits_in_a_part_with_tracks() {
    flip_throughout(&TRACKED, PART);
    let stride = setting("SCENELOG_STRIDE", 199) as usize;
    for (offset, bit) in flips_of_volume(PART, &TRACKED.files[PART], stride) {
        println!("byte {offset}, bit {bit}");
        readable(&TRACKED.with_flip(PART, offset, bit));
    }
}

#[test]
fn damage_to_a_track_costs_a_series_only_that_track_and_a_salvage_only_its_block() {
    let block = chunks_of(&TRACKED.files[PART], BLOCK).remove(2);
    let wrecks = block
        .step_by(setting("SCENELOG_STRIDE", 11).min(11) as usize)
        .map(|offset| TRACKED.with_flip(PART, offset, offset % 8));
    let mut outcomes = Vec::new();
    for wreck in wrecks {
        let [elbow, wrist, door] = readable(&wreck);
        // The block has one of the door's entries, but so has the node index.
        assert!(door);
        if outcomes.last() != Some(&[elbow, wrist]) {
            outcomes.push([elbow, wrist]);
            assert!(wreck.read().is_some());
            let salvaged = entries(&wreck.salvage().0).unwrap();
            let others = TRACKED.entries.iter().filter(|entry| (entry.position - 1) / ROWS != 2);
            assert!(salvaged.iter().map(|it| &it.message).eq(others.map(|it| &it.message)));
        }
    }
    // A chunk's head, the directory, each track's heads, each one's operations, and the skeleton.
    let [both, neither, elbow, wrist] = [[true; 2], [false; 2], [true, false], [false, true]];
    assert_eq!(outcomes, [both, neither, elbow, wrist, elbow, wrist, both]);
}

#[test]
fn the_blocks_stand_in_for_a_damaged_node_index() {
    let index = chunks_of(&TRACKED.files[PART], NODE_INDEX).remove(0);
    for offset in index.step_by(47) {
        let wreck = TRACKED.with_flip(PART, offset, offset % 8);
        assert_eq!(readable(&wreck), [true; 3]);
        assert!(Store::verify(&wreck.place.path).is_err());
    }
}
