//! The sections of a block's tracks, which a series reads without the rest of the block.

use std::sync::Arc;

use crate::message::Ops;
use crate::storage::codec::tracks::{Directory, Found, Heads, ListedTrack, Section, Track};
use crate::storage::codec::uncompressed;
use crate::value::BlobRef;
use crate::{Dtype, Message, Object, OpType, Operation, Tensor, Value};

/// Enough writes of one property to make a track.
pub(super) const ROWS: usize = 16;

fn read(bytes: &[u8], directory: &Directory, listed: &ListedTrack) -> Option<Track> {
    let section =
        |Section { span, .. }: &Section| bytes.get(span.start as usize..span.end as usize);
    let (session, heads) = &directory.heads[listed.heads];
    let heads = Arc::new(Heads::decode(session, section(heads)?).ok()?);
    Track::decode((listed.key, listed.path), heads, section(&listed.section)?.into()).ok()
}

pub(super) fn of_sections(bytes: &[u8]) {
    let Some(Section { span, .. }) = Directory::locate(bytes) else { return };
    let Ok(directory) = Directory::decode(&bytes[..span.end as usize]) else { return };
    for track in directory.tracks.iter().filter_map(|listed| read(bytes, &directory, listed)) {
        let rows = Vec::from_iter(0..track.head_rows.len());
        assert!(track.count_sets(&rows) <= rows.len());
        for row in rows {
            let _ = track.columns(track.form_rows[row].0).row_bytes();
            let _ = (track.heads.key(track.head_rows[row]), track.operation(row));
        }
    }
}

/// `bytes` hold `messages`. Where the directory says that tracks have all of a property, they must.
pub(super) fn read_by_track(bytes: &[u8], messages: &[Message]) {
    let Some(directory) = Directory::locate(bytes).map(|_| Directory::decode(bytes).unwrap())
    else {
        return;
    };
    for ListedTrack { key, path, .. } in &directory.tracks {
        let take = |listed: &ListedTrack| read(bytes, &directory, listed).unwrap();
        let Found::InTracks(tracks) = directory.find(key, path, take) else { continue };
        let mut found = Vec::new();
        for track @ Track { heads, head_rows, .. } in &tracks {
            for (row, head) in head_rows.iter().enumerate() {
                let entry = heads.entries[*head] as usize;
                assert_eq!(&heads.key(*head), messages[entry].key());
                assert_eq!(
                    heads.timestamps[*head].to_bits(),
                    messages[entry].timestamp().to_bits()
                );
                found.push((entry, track.operation(row).unwrap().0));
            }
        }
        found.sort_by_key(|(entry, _)| *entry);
        let all = messages.iter().enumerate();
        let all = all.flat_map(|(entry, it)| it.ops().iter().map(move |op| (entry, op.clone())));
        assert!(all.filter(|(_, op)| op.key() == *key && op.path() == *path).eq(found));
    }
}

/// Two tracks with every kind of column, and a skeleton.
pub(super) fn messages() -> Vec<Message> {
    let mut all = with_refs_and_long_clocks();
    all.truncate(1);
    for n in 1..=ROWS as u64 + 1 {
        let (small, mesh) = ((n * n % 7) as u8, all[0].ops()[0].value.clone());
        let weight = Tensor::new(Dtype::Float32, &[], (f32::from(small) / 10.0).to_le_bytes());
        let mixed = [Value::from(f64::from(small) / 10.0), small.into()];
        let hand = Object::from([("at", Value::from(mixed)), ("weight", weight.unwrap().into())]);
        let value = if n == 7 { [mesh, true.into()].into() } else { Value::from(hand) };
        let ops = [
            Operation::new(OpType::ObjectSet, "hand", "pose", value),
            Operation::number_add("k", "n", small),
        ];
        let head = Message::new(format!("s:{n}"), "s", Default::default(), n * n, 0.5, []).unwrap();
        let (key, ops) = (head.key().clone(), ops.into_iter().collect());
        all.push(Message::checked(key, Default::default(), n as f64, ops, n == 7).unwrap());
    }
    all
}

pub(super) fn with_uncompressed_skeleton(bytes: &[u8]) -> Vec<u8> {
    let end = Directory::decode(bytes).unwrap().tracks.last().unwrap().section.span.end;
    let (tracks, skeleton) = bytes.split_at(end as usize);
    [tracks, &uncompressed(skeleton)].concat()
}

/// Messages with blob references and long clocks, which no input from outside can have.
pub(super) fn with_refs_and_long_clocks() -> Vec<Message> {
    let reference = BlobRef { hash: [7; 32], size: 70_000, pack: 1, span: 24..500 };
    let mesh = Object::from([("mesh", Value::from(reference)), ("n", 1.into())]);
    let ops = [
        Operation::node_insert("k", "Box").with_value(mesh.clone()),
        Operation::node_insert("child", "Box").with_parent("k").with_value(mesh),
        Operation::node_remove("child"),
        Operation::node_insert("other", "Box").with_parent("k"),
        Operation::number_add("k", "n", 2),
    ];
    let message = |(time, op): (u64, Operation)| {
        let clock = (0..17 + time / 2).map(|n| (format!("s{n}"), if n == time { 9 } else { 1 }));
        let key = Message::new(format!("m{time}"), "s", Default::default(), time, 0.0, []).unwrap();
        let has_refs = op.value.has_refs();
        Message::checked(key.key().clone(), clock.collect(), 0.5, Ops::from_iter([op]), has_refs)
            .unwrap()
    };
    (1..).zip(ops).map(message).collect()
}
