//! UTF-16 at its edges, MessagePack's extensions, and the message order.

use std::io::{self, Read};

use scenelog::{DictForm, Message, MessageReader, Operation, Value};

use super::{assert_mentions, message, refusal};

/// Gives at most this many bytes at a time.
struct Pieces<'a>(&'a [u8], usize);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

fn setting(value: impl Into<Value>) -> Message {
    message(1, [Operation::array_push("n", "p", value)])
}

/// `text` in both byte orders, with and without a BOM, and with `units` in place of each `~`.
fn utf16_forms(text: &str, units: &[u16]) -> Vec<Vec<u8>> {
    let parts = Vec::from_iter(text.split('~').map(|part| Vec::from_iter(part.encode_utf16())));
    let bare = parts.join(units);
    let in_both_orders = |units: Vec<u16>| {
        [u16::to_le_bytes, u16::to_be_bytes]
            .map(|bytes| units.iter().copied().flat_map(bytes).collect())
    };
    [[&[0xfeff], &bare[..]].concat(), bare].into_iter().flat_map(in_both_orders).collect()
}

#[test]
fn utf16_that_outgrows_the_buffer_as_utf8_is_read_whole() {
    let large = setting("日本語の🙂".repeat(150_000));
    for form in utf16_forms(&large.to_json(), &[]) {
        for size in [4099, usize::MAX] {
            let mut reader = MessageReader::new(Pieces(&form, size));
            assert!(reader.next().unwrap().unwrap() == large && reader.next().is_none());
            assert_eq!(reader.bytes_read(), form.len() as u64);
        }
    }
}

#[test]
fn invalid_utf16_is_refused_with_its_line() {
    let good = setting("🙂\u{fffd}");
    let text = format!("{0}\n\n{1}\n{0}\n", good.to_json(), setting("a~b").to_json());
    for units in [&[0xd800][..], &[0xdc00], &[0xdc00, 0xd800], &[0xd800, 0xd83d, 0xde42]] {
        for form in utf16_forms(&text, units) {
            for size in [1, 3, usize::MAX] {
                let mut reader = MessageReader::new(Pieces(&form, size));
                assert_eq!(reader.next().unwrap().unwrap(), good);
                let fault = refusal(reader.next().unwrap());
                assert_mentions(&fault, "not valid UTF-8 or UTF-16");
                assert_eq!(fault.line(), Some(3));
            }
        }
    }
}

#[test]
fn utf16_that_ends_within_a_character_is_refused() {
    for form in utf16_forms(&format!("{}\n🙂", setting(1).to_json()), &[]) {
        for cut in 1..4 {
            for size in [1, usize::MAX] {
                let mut reader = MessageReader::new(Pieces(&form[..form.len() - cut], size));
                assert_eq!(reader.next().unwrap().unwrap(), setting(1));
                assert_eq!(refusal(reader.next().unwrap()).line(), Some(2));
            }
        }
    }
}

#[test]
fn a_value_shorter_than_a_bom_is_read() {
    for input in [&b"7"[..], b"7\n", b"7\0", b"\x007"] {
        assert_eq!(Value::read_from(Pieces(input, 1)).unwrap(), Value::from(7));
    }
}

/// `message` as MessagePack, with `item` in place of each float 1.0.
fn packed_with(message: &Message, item: &[u8]) -> Vec<u8> {
    let (mut bytes, one) = (message.to_msgpack(), Value::from(1.0).to_msgpack());
    while let Some(at) = bytes.windows(one.len()).position(|window| window == one) {
        bytes.splice(at..at + one.len(), item.iter().copied());
    }
    bytes
}

fn timestamp96(seconds: i64, nanoseconds: u32) -> Vec<u8> {
    [&b"\xc7\x0c\xff"[..], &nanoseconds.to_be_bytes(), &seconds.to_be_bytes()].concat()
}

#[test]
fn a_timestamp_of_any_size_reads_as_milliseconds_wherever_it_stands() {
    let dated = |time: f64| {
        let nested = scenelog::Object::from([("seen", [time])]);
        let ops = [Operation::array_push("n", "p", time), Operation::array_push("n", "p", nested)];
        Message::new("a:1", "a", Default::default(), 1, time, ops).unwrap()
    };
    for (item, time) in [
        (b"\xd6\xff\0\0\0\0".to_vec(), 0.0),
        (b"\xd6\xff\xff\xff\xff\xff".to_vec(), 4_294_967_295_000.0),
        (b"\xc7\x04\xff\0\0\0\x02".to_vec(), 2000.0),
        (b"\xd7\xff\x1d\x53\x53\x00\x68\xe7\x78\x00".to_vec(), 1_760_000_000_123.0),
        (b"\xd7\xff\0\0\0\x03\xff\xff\xff\xff".to_vec(), 17_179_869_183_000.0),
        (timestamp96(-1, 999_000_000), -1.0),
        (timestamp96(0, 250_000), 0.25),
        (timestamp96(8_639_999_999_999, 999_000_000), 8_639_999_999_999_999.0),
        (timestamp96(i64::MIN, 0), i64::MIN as f64 * 1000.0),
    ] {
        let bytes = packed_with(&dated(1.0), &item);
        assert_eq!(Message::from_msgpack(&bytes).unwrap(), dated(time));
        assert_eq!(MessageReader::new(Pieces(&bytes, 1)).next().unwrap().unwrap(), dated(time));
    }
}

#[test]
fn an_invalid_date_is_nan_which_no_message_may_be_stamped_with() {
    assert_eq!(Value::from_msgpack(b"\x91\xd4\xff\xff").unwrap(), Value::from([f64::NAN]));
    let bytes = packed_with(&setting(2), b"\xd4\xff\xff");
    assert_mentions(&refusal(Message::from_msgpack(&bytes)), "timestamp: expected a finite");
}

#[test]
fn other_extensions_and_invalid_timestamps_are_refused() {
    for (item, cause) in [
        (&timestamp96(0, 1_000_000_000)[..], "valid timestamp"),
        (b"\xd7\xff\xff\xff\xff\xff\0\0\0\0", "valid timestamp"),
        (b"\xd5\xff\0\0", "valid timestamp"),
        (b"\xc7\0\xff", "valid timestamp"),
        (b"\xd4\0\x01", "extension 0 cannot be stored"),
        (b"\xd6\xfe\0\0\0\0", "extension -2 cannot be stored"),
    ] {
        assert_mentions(&refusal(Value::from_msgpack(&[b"\x91", item].concat())), cause);
    }
}

#[test]
fn law_order_is_the_order_of_a_stores_journal() {
    let keys =
        [(1, "b", "b:1"), (2, "a", "a:9"), (2, "a", "a:10"), (2, "a", "a:11"), (2, "b", "0")];
    let sorted = keys.map(|(lamport_time, session, id)| {
        Message::new(id, session, Default::default(), lamport_time, 0.0, []).unwrap()
    });
    let mut messages = Vec::from_iter(sorted.iter().rev().cloned());
    let store = scenelog::Store::in_memory().unwrap();
    store.append_batch(messages.clone()).unwrap();
    messages.sort_by(Message::law_order);
    assert_eq!(messages, sorted);
    let journal = store.client_state("me").unwrap().journal;
    assert!(journal.into_iter().map(|entry| entry.message).eq(sorted));
}
