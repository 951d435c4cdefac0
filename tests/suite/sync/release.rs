//! A fleet is not upgraded at once, so tracks and small blobs must stay out of a remote.

use scenelog::{Message, Object, Value};
use serde::de::DeserializeOwned;

use super::golden::{format_of, golden_remotes, objects_in};
use super::site::{Objects, Site, reading, store_of};
use crate::files::volumes::noise;
use crate::support::stored;

/// An object without its header and its checksum.
fn payload(object: &[u8]) -> &[u8] {
    &object[20..object.len() - 32]
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    let (value, len) =
        bincode::serde::decode_from_slice(bytes, bincode::config::standard()).unwrap();
    assert_eq!(len, bytes.len());
    value
}

/// The blocks of messages in these batches and objects of the log, sorted.
fn blocks_in(objects: &Objects) -> Vec<Vec<u8>> {
    type LogObject = (u64, [u8; 32], u64, u64, Vec<[u8; 32]>, Vec<u8>);
    let blocks = |(name, object): (&String, &Vec<u8>)| match name.split('/').next() {
        Some("batches") => decode::<Vec<Vec<u8>>>(payload(object)),
        Some("log") if !name.ends_with("/0000") => decode(&decode::<LogObject>(payload(object)).5),
        _ => Vec::new(),
    };
    let mut all = Vec::from_iter(objects.iter().flat_map(blocks));
    all.sort();
    all
}

/// Sends `messages` to the release's remote, from the journal and from history. Returns how many
/// values that adds.
fn values_added_by(messages: &[Message]) -> usize {
    let golden = objects_in(&golden_remotes()[0]);
    let [from_journal, from_history] = [false, true].map(|checkpoints| {
        let (site, store) = (Site::folder(), store_of([]));
        site.put_all(&golden);
        site.sync(&store);
        let before = site.objects();
        store.checkpoint().unwrap();
        store.append_batch(messages.to_vec()).unwrap();
        if checkpoints {
            store.checkpoint().unwrap();
        }
        assert_eq!(site.sync(&store).sent, messages.len() as u64);

        let mut added = site.objects();
        added.retain(|name, _| !before.contains_key(name));
        let (blocks, replica) = (blocks_in(&added), site.replica());
        assert!(!blocks.is_empty() && blocks.iter().all(|block| [1, 2].contains(&block[0])));
        assert_eq!(format_of(&site), 1);
        replica.checkpoint().unwrap();
        assert!(stored(&replica).ends_with(messages) && replica.graph() == store.graph());
        added.retain(|name, _| name.starts_with("values/"));
        (blocks, added)
    });
    assert!(from_journal == from_history);
    from_history.1.len()
}

fn pose(n: u64) -> Message {
    reading("joint", n, 100 + n, [n as f64, (n as f64).sin()])
}

fn frame(n: u64) -> Value {
    Value::bytes(noise(n, 20_000 + 2000 * n as usize))
}

#[test]
fn tracks_are_sent_in_the_release_s_layout() {
    assert_eq!(values_added_by(&Vec::from_iter((1..=300).map(pose))), 0);
}

#[test]
fn frames_under_64_kib_are_sent_in_their_messages() {
    let frames = (1..=20).map(|n| reading("eye", n, 100 + n, frame(n)));
    let mut messages = Vec::from_iter((1..=40).map(pose).chain(frames));
    assert_eq!(values_added_by(&messages), 0);

    // Together these are large, so they go as one value, as they do from the release.
    let stereo = Object::from([("left", frame(10)), ("right", frame(11))]);
    messages.push(reading("eye", 21, 200, stereo));
    assert_eq!(values_added_by(&messages), 1);
}
