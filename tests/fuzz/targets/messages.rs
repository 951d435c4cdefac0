//! A stream of messages: however it arrives it reads the same, and what it gives can be stored,
//! applied and read back.

#![no_main]

use std::io::Read;

use scenelog::{DictForm, Message, MessageReader, SceneGraph, apply_message_mut, fuzzing};

/// Hands over a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let len = out.len().min(1 + self.0.len() % 23);
        self.0.read(&mut out[..len])
    }
}

/// The messages before the first error, and whether there was one.
fn read(input: impl Read) -> (Vec<Message>, bool) {
    let mut failed = false;
    let messages =
        MessageReader::new(input).filter_map(|next| next.map_err(|_| failed = true).ok());
    (messages.collect(), failed)
}

fn check(input: &[u8]) {
    let (messages, failed) = read(input);
    assert_eq!(read(Trickle(input)), (messages.clone(), failed));
    let mut graph = SceneGraph::new();
    for message in &messages {
        assert_eq!(&Message::from_json(&message.to_json()).unwrap(), message);
        assert_eq!(&Message::from_msgpack(&message.to_msgpack()).unwrap(), message);
        let _ = apply_message_mut(&mut graph, message);
    }
    assert_eq!(
        SceneGraph::from_json(&graph.to_json()).unwrap().content_hash(),
        graph.content_hash()
    );
    fuzzing::store_messages(&messages);
    fuzzing::store_graph(&graph);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));
