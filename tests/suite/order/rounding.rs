//! Copies of a message whose floats were cut to 32 bits on the way.

use scenelog::{Error, Message, Note, Object, OpType, Operation, Store, Value, VectorClock};

use crate::support::{Place, message, stored, unscheduled};

const TIME: f64 = 1_760_000_000_123.5;

fn round(float: f64) -> f64 {
    (float as f32).into()
}

fn with(timestamp: f64, values: impl IntoIterator<Item = Value>) -> Message {
    let set = |value| Operation::new(OpType::StringSet, "scene", "x", value);
    Message::new(
        "p:1",
        "p",
        VectorClock::from([("p", 1)]),
        1,
        timestamp,
        values.into_iter().map(set),
    )
    .unwrap()
}

/// Only its second and third operations have floats that rounding changes.
fn pose(cut: fn(f64) -> f64) -> Message {
    let nested = Object::from([(
        "list",
        Value::from([Value::from(cut(1e300)), "text".into(), f64::NAN.into()]),
    )]);
    with(
        cut(TIME),
        [0.5.into(), [0.1, 1.0, -0.3].map(cut).into(), nested.into(), 16_777_217.into()],
    )
}

#[test]
fn the_first_copy_stays_and_the_receipt_notes_the_second_wherever_the_first_is() {
    let (exact, rounded) = (pose(|float| float), pose(round));
    for (first, second) in [(&exact, &rounded), (&rounded, &exact)] {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        let mut receipts = store.append_batch([first.clone(), second.clone()]).unwrap();
        assert!(!receipts.remove(0).rounded);
        receipts.push(store.append(second.clone()).unwrap());
        store.append_batch((2..5000).map(|n| message("q", n, n, []))).unwrap();
        store.checkpoint().unwrap();
        receipts.push(store.append(second.clone()).unwrap());
        store.append_deferred(second.clone()).unwrap();
        store.flush().unwrap();

        for receipt in receipts {
            assert!(receipt.is_duplicate() && receipt.rounded);
            assert_eq!(receipt.notes, [(1, Note::Rounded), (2, Note::Rounded)]);
        }
        assert!(!store.append(first.clone()).unwrap().rounded);
        assert_eq!((&stored(&store)[0], store.position()), (first, 4999));
    }
}

#[test]
fn only_an_exact_rounding_of_the_whole_message_is_a_duplicate() {
    let floats = |time, a: f64, b: f64| with(time, [a.into(), b.into()]);
    let next_f32 = f64::from(0.1_f32.next_up());
    let whole = TIME.floor();
    for (index, (a, b, is_duplicate)) in [
        (floats(TIME, 0.5, 1.0), floats(round(TIME), 0.5, 1.0), true),
        // JavaScript sends whole numbers as integers, which are not cut.
        (floats(whole, 0.1, 0.2), floats(whole, round(0.1), round(0.2)), true),
        (floats(0.0, 0.1, 16_777_217.0), with(0.0, [round(0.1).into(), 16_777_217.into()]), true),
        (floats(0.0, 0.1, 1.000_000_000_1), with(0.0, [round(0.1).into(), 1.into()]), true),
        // Nor is a Date, which reads as a float.
        (floats(TIME, 0.1, TIME), floats(round(TIME), round(0.1), TIME), true),
        (floats(0.0, 0.1, 0.2), floats(0.0, next_f32, round(0.2)), false),
        (floats(0.0, 0.1, 0.2), floats(0.0, 0.1_f64.next_up(), 0.2), false),
        (floats(0.0, 0.1, 0.2), floats(0.0, round(0.1), 0.2), false),
        (floats(0.0, 0.1, round(0.2)), floats(0.0, round(0.1), 0.2), false),
        (floats(TIME, 0.5, 1.0), floats(TIME + 1.0, 0.5, 1.0), false),
        (with(0.0, [16_777_217.into()]), with(0.0, [16_777_216.0.into()]), false),
    ]
    .into_iter()
    .enumerate()
    {
        for pair in [[a.clone(), b.clone()], [b, a]] {
            match Store::in_memory().unwrap().append_batch(pair) {
                Ok(receipts) => assert!(is_duplicate && receipts[1].rounded, "{index}"),
                Err(error) => {
                    assert!(!is_duplicate && matches!(error, Error::Conflict { .. }), "{index}")
                }
            }
        }
    }
}

#[test]
fn a_rounded_echo_acknowledges_a_commit() {
    let store = Store::in_memory().unwrap();
    let mut session = store.session("p").unwrap();
    session.edit(Operation::new(OpType::StringSet, "scene", "x", 0.1)).unwrap();
    let sent = session.commit().unwrap().unwrap().message;
    assert!(session.receive(with(round(sent.timestamp()), [round(0.1).into()])).unwrap().rounded);
    assert_eq!(session.outbox_len().unwrap(), 0);
    assert_eq!(store.graph().property("scene", "x"), Some(&0.1.into()));
}

#[test]
#[cfg(all(feature = "cli", unix))]
fn the_command_counts_a_rounded_copy_as_a_duplicate_and_says_so() {
    let shell = crate::cli::Shell::with_store(&[pose(|float| float)]);
    shell.write("echo", crate::cli::lines(&[pose(round)]));
    shell.expect(0, "scenelog append s echo").says(&["float32", "1 duplicate"]);
}
