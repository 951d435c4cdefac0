//! UTF-16 at its edges, MessagePack's extensions, and the law's order.

use std::io::{self, Read};

use scenelog::{DictForm, Message, MessageReader, Operation, Value};

use crate::wire::{assert_mentions, message, refusal};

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
