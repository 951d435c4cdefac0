//! What the fuzzer starts from.

/// A decoder, and an input that it takes.
pub type Sample = (fn(&[u8]), Vec<u8>);
