//! The ids in a message and the runs in a snapshot, well formed or not.

use scenelog::{DictForm, Object, OpType, Operation, Snapshot, Store, Value};

use super::{delete, init, insert, note, replicas, write};
use crate::support::{Place, message};

#[test]
fn a_session_adds_one_member_and_keeps_the_rest() {
    let [mut session] = replicas(["a"], init("hi"));
    // The CRC-32 of "hi", and the start of the BLAKE3 hash of the Lamport time and "a".
    let base = crc32fast::hash(b"hi");
    let own =
        u32::from_le_bytes(*blake3::hash(b"\x02\0\0\0\0\0\0\0a").as_bytes().first_chunk().unwrap());
    let typed = write(&mut session, insert(2, "!"));
    let expected = format!(r#"{{"position":2,"value":"!","$ids":[{own},0,{base},-2,1]}}"#);
    assert_eq!(typed.ops()[0].value().to_json(), expected);

    let (deleted, checksum) = (write(&mut session, delete(1, 2)), 105 * 65_599 + 33);
    let expected =
        format!(r#"{{"position":1,"length":2,"$ids":[{checksum},{base},2,1,{own},0,1]}}"#);
    assert_eq!(deleted.ops()[0].value().to_json(), expected);

    // An edit that is made again means what the session sees now.
    write(&mut session, typed.ops()[0].clone());
    assert_eq!(note(&session.graph()), "h!");
}

#[test]
fn any_ids_give_one_text_that_is_stored_and_read_back() {
    for seed in 0..20 {
        let (rng, place) = (&mut fastrand::Rng::with_seed(seed), Place::new());
        let mut number = || -> Value {
            match rng.u8(..40) {
                0 => [1 << 53, u64::MAX, u32::MAX.into()][rng.usize(..3)].into(),
                1 => [(-1).into(), 0.5.into(), "1".into(), Value::Null][rng.usize(..4)].clone(),
                _ => rng.u8(..4).into(),
            }
        };
        let sent = (1..300).map(|n| {
            let ids = Vec::from_iter((0..[5, 4, 2, 5, 7, 3][n as usize % 6]).map(|_| number()));
            let operand =
                [("position", Value::from(n % 5)), ("value", "ab".into()), ("$ids", ids.into())];
            let otype =
                [OpType::TextInsert, OpType::TextDelete, OpType::StringConcat][n as usize % 3];
            message("a", n, n, [Operation::new(otype, "scene", "note", Object::from(operand))])
        });
        let (sent, store) = (Vec::from_iter(sent), place.open());
        sent.chunks(7).rev().for_each(|some| drop(store.append_batch(some.to_vec()).unwrap()));
        let mut session = store.session("b").unwrap();
        let (before, middle) = (note(&store.graph()), note(&store.graph()).len() / 2);
        write(&mut session, insert(middle, "!"));
        assert_eq!(note(&store.graph()), format!("{}!{}", &before[..middle], &before[middle..]));
        assert_eq!(before, note(&crate::support::model::graph(&sent)));

        let expected = store.snapshot().to_json();
        assert_eq!(Snapshot::from_json(&expected).unwrap().to_json(), expected);
        store.prune(scenelog::Retention::entries(0).fold_unacknowledged()).unwrap();
        store.close().unwrap();
        Store::verify(&place.path).unwrap();
        assert_eq!(place.open().snapshot().to_json(), expected, "seed {seed}");
    }
}

#[test]
fn a_snapshot_s_runs_are_checked() {
    let with = |texts: &str| {
        let graph = r#"{"nodes":{"scene":{"tag":"Scene","note":"hi"}}}"#;
        Snapshot::from_json(&format!(r#"{{"graph":{graph},"texts":{texts}}}"#))
    };
    for runs in ["[1]", "[1,0,0,2]", "[1,0,0,-1,1,0,1,2]", "[1,0,0,-1,1,1,1,0]", "[-1,0,0,-1]"] {
        let error = with(&format!(r#"[["scene","note",{runs}]]"#)).unwrap_err().to_string();
        assert!(error.starts_with("texts: expected an array of [key, path, runs]"), "{error}");
    }
    // Those of another text count as none.
    for runs in ["[]", "[1,0,0,-1,1,1,1,9]"] {
        let store = Store::in_memory().unwrap();
        store
            .init_from_server(with(&format!(r#"[["scene","note",{runs}]]"#)).unwrap(), [])
            .unwrap();
        write(&mut store.session("a").unwrap(), insert(5, "!"));
        assert_eq!(note(&store.graph()), "hi!");
    }
}
