//! Chunks, the indexes of history in both formats, and the manifest.

use std::ops::Range;

use super::codec::scene;
use super::sample::Sample;
use super::tracks::{self, with_refs_and_long_clocks};
use crate::ledger::Record;
use crate::storage::archive::{Archive, FILE_BYTES};
use crate::storage::blobs::{Packs, UnstoredValue};
use crate::storage::codec::Packing;
use crate::storage::files::SnapshotState;
use crate::storage::files::stored::{StoredBlock, decode, encode};
use crate::storage::history::block::decode_block;
use crate::storage::history::index::TrackDirectory;
use crate::storage::history::writer::values_of;
use crate::storage::history::{
    BlockEntry, GraphEntry, NodeIndex, SegmentIndex, Summary, TimeSummary,
};
use crate::storage::io::{Chunk, ChunkLocation, Content, Folder, Role, Volumes};
use crate::storage::manifest::Manifest;
use crate::storage::migrations::format1::history::decode_index;
use crate::{Message, Operation, SceneGraph, Value};

fn of_chunk(bytes: &[u8]) {
    if let Some(chunk) = Chunk::read(1, bytes) {
        assert_eq!([&chunk.head(), chunk.payload].concat(), bytes[..chunk.len()]);
    }
}

fn of_block(bytes: &[u8]) {
    let _ = decode_block(bytes).map(|records| Summary::of(&records));
    let _ = decode::<StoredBlock>(bytes).and_then(|block| block.load_on(&|key| key == "k"));
}

fn of_index(bytes: &[u8]) {
    if let Ok(bytes) = SegmentIndex::decode(bytes).map(|index| index.encode()) {
        assert_eq!(SegmentIndex::decode(&bytes).unwrap().encode(), bytes);
    }
}

fn of_node_index(bytes: &[u8]) {
    let volume = Volumes::new(&Folder::in_memory(), 1, 1, None).existing(Role::History, 1);
    let found = NodeIndex::search(&volume, bytes, &["k".into()].into_iter().collect());
    assert!(found.is_ok() || NodeIndex::decode(bytes).is_err());
    found.into_iter().flat_map(|found| found.copies).for_each(|copies| drop(copies.records()));
}

/// Its files are all missing, so this goes as far as a store does before it reads one.
fn of_manifest(bytes: &[u8]) {
    let Ok(manifest) = decode::<Manifest>(bytes) else { return };
    let volumes = Volumes::new(&Folder::in_memory(), 1, manifest.next, None);
    let _ = manifest.names();
    if let Ok(archive) = Archive::load(manifest, volumes, FILE_BYTES) {
        let _ = (archive.sizes().total(), archive.base_graph());
        archive.parts.iter().for_each(|part| drop(part.with_folded(1).blocks(|_| true)));
        with_refs_and_long_clocks()
            .into_iter()
            .for_each(|message| drop(archive.resolver.message(message)));
        decode::<Manifest>(&encode(&archive.manifest())).unwrap();
    }
}

/// The manifest of a store with every kind of volume.
fn manifest(records: &[Record], saved: &SnapshotState) -> Vec<u8> {
    let mesh = Operation::array_set("scene", "mesh", [Value::bytes([0; 70_000])]);
    let message = Message::new("free", "s", Default::default(), 1, 0.0, [mesh]).unwrap();
    let (graph, mut saved) = (scene(std::slice::from_ref(&message)), saved.clone());
    saved.ledger.ids.insert(message.parsed_id());
    let heavy = Record { position: records.len() as u64 + 1, message, description: None };
    let archive = Archive::new(Volumes::new(&Folder::in_memory(), 1, 1, None), Packs::new(), 64);
    let archive = archive.with_entries(records[..2].iter().chain([&heavy]), None).unwrap();
    let archive = archive
        .rebased(&SceneGraph::new(), None, UnstoredValue::Store, None, archive.parts.clone(), 0)
        .unwrap()
        .0;
    encode(
        &archive.with_state(&saved, &graph, Vec::new(), UnstoredValue::Store).unwrap().0.manifest(),
    )
}

pub(super) fn samples(records: &[Record], saved: &SnapshotState) -> Vec<Sample> {
    let chunk = Chunk::new(1, Content::Block, b"payload");
    let (location, key) = (ChunkLocation { span: 24..99, checksum: 1 }, records[0].key());
    let [first, second] = [&records[..1], &records[1..]].map(|part| Summary::of(part).unwrap());
    let blocks: Vec<(Range<u64>, _)> = vec![(0..9, &second)];
    let graphs = vec![(9..20_u64, 1_u64, Some(key))];
    let first_index = encode(&(1_u64, 2_u32, blocks, graphs));

    let message = with_refs_and_long_clocks().swap_remove(0);
    let values = values_of(&[Record { position: 1, message, description: None }]);
    let cut = Some(key.clone());
    let graph = GraphEntry { location: location.clone(), position: 1, cut, values: values.clone() };
    let (nodes, times) = (Some(location.clone()), Some(TimeSummary::of(&records[1..])));
    let record = |(position, message)| Record { position, message, description: None };
    let (busy, buffer) =
        (Vec::from_iter((1..).zip(tracks::messages()).map(record)), &mut Vec::new());
    let by_track = StoredBlock::of(&busy, Packing::ByTrack, buffer);
    let block = BlockEntry {
        location: location.clone(),
        summary: second,
        nodes,
        values,
        times,
        tracks: Some(TrackDirectory::of(&by_track).unwrap()),
    };
    let before = Some((location, first.bounds));
    let index = SegmentIndex { before, blocks: vec![block], graphs: vec![graph] };
    assert!(decode_index(&first_index).is_ok() && SegmentIndex::decode(&index.encode()).is_ok());
    let node_index = NodeIndex::example(records);
    vec![
        (of_chunk, [&chunk.head(), chunk.payload].concat()),
        (of_block, encode(&StoredBlock::of(records, Packing::Plain, &mut Vec::new()))),
        (of_block, encode(&by_track)),
        (of_index, index.encode()),
        (|bytes| drop(decode_index(bytes)), first_index),
        (of_node_index, node_index.encode()),
        (of_manifest, manifest(records, saved)),
    ]
}
