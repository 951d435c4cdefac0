//! Input at and past the limits. On Linux, the large cases run with 1 GiB of address space.

use std::io::{self, Read};
use std::process::Command;

use scenelog::{
    ClientState, DictForm, MAX_MESSAGE_BYTES, MAX_NESTING, Malformed, Message, MessageReader,
    Object, Operation, SceneGraph, Snapshot, Value, VectorClock, apply_message, apply_messages,
};

use super::{assert_mentions, assert_round_trips, message, refusal};

/// Runs the calling test again in a process with a memory cap, and there runs `test`.
fn capped(test: impl FnOnce()) {
    const CAPPED: &str = "SCENELOG_TEST_CAPPED";
    if !cfg!(target_os = "linux") || std::env::var_os(CAPPED).is_some() {
        return test();
    }
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -v 1048576 && exec "$0" --exact --include-ignored "$1""#])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(CAPPED, "1")
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(out.contains("1 passed"), "{out}{err}");
}

/// Repeats its bytes forever.
struct Endless(io::Cursor<Vec<u8>>);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
        self.0.read(buffer)
    }
}

fn endless<'a>(start: &'a [u8], unit: &[u8]) -> impl Read + use<'a> {
    start.chain(Endless(io::Cursor::new(unit.repeat(1 << 16))))
}

fn first_fault(input: impl Read) -> Malformed {
    refusal(MessageReader::new(input).next().unwrap())
}

const JSON: &[u8] = br#"{"id":"a:1","ops":[{"value":"#;
const MSGPACK: &[u8] = b"\x82\xa2id\xa3a:1\xa3ops\x91\x81\xa5value";

/// A message whose operand starts with `start` and never ends.
#[track_caller]
fn assert_endless_operand(head: &[u8], start: &[u8], unit: &[u8], cause: &str) {
    let fault = first_fault(endless(&[head, start].concat(), unit));
    assert_mentions(&fault, cause);
    assert_eq!(fault.message_id(), Some("a:1"));
}

fn setting(value: impl Into<Value>) -> scenelog::Result<Message> {
    let op = Operation::number_set("scene", "p", value);
    Message::new("a:1", "a", VectorClock::new(), 1, 1.0, [op])
}

#[test]
fn endless_input_is_refused() {
    capped(|| {
        assert_endless_operand(JSON, b"\"", b"a", "64 MiB");
        assert_endless_operand(JSON, b"", b"[", "128 levels");
        assert_endless_operand(JSON, b"", b"{\"a\":", "128 levels");
        assert_endless_operand(JSON, b"1,\"unknown\":", b"[", "128 levels");
        assert_endless_operand(JSON, b"", b"\0", "invalid JSON");
        assert_endless_operand(MSGPACK, b"", b"\x91", "128 levels");
        assert_mentions(&first_fault(endless(b"", b"a")), "expected a message");
        assert_mentions(&first_fault(endless(b"", b" \n")), "white space");
        assert_mentions(&first_fault(endless(b"{\"graph\":\"", b"a")), "`import`");
        assert_mentions(&refusal(Value::read_from(endless(b"", b"["))), "128 levels");
        assert_mentions(&refusal(Value::read_from(io::repeat(0))), "invalid JSON");
    });
}

#[test]
fn a_header_that_claims_gigabytes_is_refused_at_once() {
    capped(|| {
        for marker in [0xc6, 0xc9, 0xdb, 0xdd, 0xdf] {
            let claim = [MSGPACK, &[marker, 0xff, 0xff, 0xff, 0xff, 0]].concat();
            assert_mentions(&first_fault(&claim[..]), "64 MiB");
            assert_mentions(&refusal(Value::read_from(&claim[..])), "the input ends");
        }
    });
}

#[test]
fn an_array_of_tiny_items_is_refused_before_it_fills_memory() {
    capped(|| {
        // Empty objects, and empty bytes: each takes an allocation.
        for item in [&b"\x80"[..], b"\xc4\0"] {
            let count = (MAX_MESSAGE_BYTES - 200) / item.len();
            let header = (count as u32).to_be_bytes();
            let bytes = [MSGPACK, b"\xdd", &header, &item.repeat(count)].concat();
            assert_mentions(&refusal(Message::from_msgpack(&bytes)), "8,388,608 items");
        }
    });
}

#[test]
fn the_size_limit_is_exact_in_every_format() {
    capped(|| {
        let overhead = setting(Value::bytes([0; 1 << 16])).unwrap().to_msgpack().len() - (1 << 16);
        let bytes = |extra| Value::bytes(vec![7; MAX_MESSAGE_BYTES - overhead + extra]);
        assert_mentions(&refusal(setting(bytes(1))), "64 MiB");
        let largest = setting(bytes(0)).unwrap();
        assert_eq!(largest.to_msgpack().len(), MAX_MESSAGE_BYTES);
        for input in [largest.to_msgpack(), largest.to_json().into_bytes()] {
            assert!(MessageReader::new(&input[..]).next().unwrap().unwrap() == largest);
        }
        let longer = largest.to_json().replace("\"scene\"", "\"scenes\"");
        assert_mentions(&first_fault(longer.as_bytes()), "64 MiB");
    });
}

#[test]
fn a_graph_may_outgrow_the_size_limit() {
    let push = message(1, [Operation::array_push("scene", "p", Value::bytes(vec![0; 35 << 20]))]);
    let graph = apply_messages(&SceneGraph::new(), [&push; 4]).unwrap();
    assert!(SceneGraph::read_from(&graph.to_msgpack()[..]).unwrap() == graph);
}

#[test]
fn the_nesting_limit_is_exact_and_fits_a_small_stack() {
    let arrays: fn(Value) -> Value = |inner| [inner].into();
    let objects = |inner| Object::from([("a", inner)]).into();
    let test = move || {
        for wrap in [arrays, objects] {
            let deepest = (0..MAX_NESTING).fold(Value::bytes([1]), |inner, _| wrap(inner));
            let push = message(1, [Operation::array_push("scene", "tag", deepest.clone())]);
            let graph = apply_message(&SceneGraph::new(), &push).unwrap();
            let state = ClientState::new("a", Snapshot::new(graph));
            assert_round_trips(&push);
            assert_round_trips(&state);
            let packed = rmp_serde::to_vec(&state).unwrap();
            assert_eq!(rmp_serde::from_slice::<ClientState>(&packed).unwrap(), state);

            let deeper = push.to_json().replace(&deepest.to_json(), &wrap(deepest).to_json());
            assert_mentions(
                &first_fault(deeper.as_bytes()),
                "ops[0].value: the value nests deeper",
            );
        }
        let error = rmp_serde::from_slice::<Value>(&[0x91; 9999]).unwrap_err();
        assert!(error.to_string().contains("128 levels"), "{error}");
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
#[ignore = "reads gigabytes; run it with --release"]
fn the_longest_endless_input_is_refused() {
    capped(|| {
        assert_endless_operand(JSON, b"", b" ", "64 MiB");
        assert_endless_operand(JSON, b"", b"1", "64 MiB");
        assert_endless_operand(JSON, b"[", b"0,", "64 MiB");
        assert_endless_operand(JSON, b"\"", b"\\u0001", "64 MiB");
    });
}

#[test]
#[ignore = "reads gigabytes; run it with --release"]
fn the_costliest_messages_under_the_limits_are_accepted() {
    capped(|| {
        let operands: [fn() -> Value; 3] = [
            || "\x01".repeat(MAX_MESSAGE_BYTES - 200).into(),
            || vec![-1.2345678901234567e-100; MAX_MESSAGE_BYTES / 9 - 20].into(),
            // The empty clock counts for 4.
            || vec![0; (1 << 23) - 4].into(),
        ];
        for operand in operands {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, setting(operand()).unwrap().to_json()).unwrap();
            let read = MessageReader::new(file).next().unwrap().unwrap();
            assert!(read.ops()[0].value() == &operand());
        }
        assert_mentions(&refusal(setting(vec![0; (1 << 23) - 3])), "8,388,608 items");
    });
}

#[test]
fn a_long_array_keeps_its_items_in_order_when_floats_give_way_to_others() {
    for len in [1 << 14, (1 << 15) + 1] {
        let item = |n: u32| if n < len - 5 { Value::from(f64::from(n)) } else { Value::from(n) };
        let array = Value::Array((0..len).map(item).collect());
        let read = Value::from_msgpack(&array.to_msgpack()).unwrap();
        assert!(read.as_array().unwrap().iter().eq((0..len).map(item)));
    }
}

#[test]
#[cfg(all(target_os = "linux", feature = "cli"))]
fn the_command_refuses_too_many_items_under_a_cap_on_memory() {
    let shell = crate::cli::Shell::new();
    let head = r#"{"ops":[{"key":"scene","otype":"array.set","path":"x","value":["#;
    let input = format!("printf %s '{head}'; yes 0, | head -n 9000000; echo '0]}}]}}'");
    let printed =
        shell.expect(1, &format!("ulimit -v 1500000; ({input}) | scenelog append run 2>&1"));
    assert!(printed.out.contains("8,388,608 items"), "{}", printed.out);
}
