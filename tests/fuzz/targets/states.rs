//! One dict, as `import` takes it: what it gives can be stored and read back.

#![no_main]

use scenelog::{ClientState, DictForm, SceneGraph, Snapshot, Value, fuzzing};

fn read_back<T: DictForm>(input: &[u8]) -> Option<T> {
    let read = T::read_from(input).ok()?;
    let dict = read.to_value();
    assert_eq!(T::from_json(&read.to_json()).unwrap().to_value(), dict);
    assert_eq!(T::from_msgpack(&read.to_msgpack()).unwrap().to_value(), dict);
    assert_eq!(T::from_value(&dict).unwrap().to_value(), dict);
    Some(read)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read_back::<Value>(input);
    let graphs = [
        read_back::<SceneGraph>(input),
        read_back::<Snapshot>(input).map(|snapshot| snapshot.graph),
        read_back::<ClientState>(input).map(|state| state.snapshot.graph),
    ];
    for graph in graphs.iter().flatten() {
        assert!(graph.walk().count() <= graph.node_count());
        fuzzing::store_graph(graph);
    }
});
