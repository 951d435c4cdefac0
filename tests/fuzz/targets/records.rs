//! The decoders of what a store's files hold, behind the checksums that normally guard them.

#![no_main]

use std::sync::LazyLock;

use scenelog::{MessageReader, fuzzing};

static SAMPLES: LazyLock<Vec<fuzzing::Sample>> = LazyLock::new(|| {
    let seeds =
        [include_str!("../seeds/messages.jsonl"), include_str!("../seeds/tensors.jsonl")].concat();
    let messages = MessageReader::new(seeds.as_bytes());
    fuzzing::samples(&messages.collect::<Result<Vec<_>, _>>().unwrap())
});

// The first byte picks a decoder. The rest is its input, or edits to a valid input: an offset and a
// byte each.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, rest)) = input.split_first() else { return };
    let (decode, valid) = &SAMPLES[usize::from(choice / 2) % SAMPLES.len()];
    if choice % 2 == 0 {
        return decode(rest);
    }
    let mut edited = valid.clone();
    for &[low, high, byte] in rest.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high & 0x7f])) % edited.len();
        if high & 0x80 == 0 { edited[at] = byte } else { edited.insert(at, byte) }
    }
    decode(&edited);
});
