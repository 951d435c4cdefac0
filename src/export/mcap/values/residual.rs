//! The residual of an array: the bits that its conversion to one of Foxglove's types has lost.
//!
//! Each element is XORed with a guess: the original of the last element that was converted to the same
//! number, or else that number itself. A sensor has few levels, so most guesses are right. The bytes
//! then go by significance, since the high ones are 0 even where a guess is wrong.

/// The guesses are a table of this many bits, in which an element may displace another.
const TABLE_BITS: u32 = 16;

/// Calls `original` with each element's index and guess. `near` has the converted elements.
fn guess_each(near: &[u8], size: usize, mut original: impl FnMut(usize, u64) -> u64) {
    let mut seen = vec![(0, 0); 1 << TABLE_BITS];
    for (index, near) in near.chunks_exact(size).map(|it| bits(it.iter().copied())).enumerate() {
        let slot =
            &mut seen[(near.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - TABLE_BITS)) as usize];
        *slot = (near, original(index, if slot.0 == near { slot.1 } else { near }));
    }
}

fn bits(little_endian: impl DoubleEndedIterator<Item = u8>) -> u64 {
    little_endian.rfold(0, |bits, byte| bits << 8 | u64::from(byte))
}

/// `data` and `near` must be equally long. Each element has `size` bytes.
pub(super) fn subtract(data: &[u8], near: &[u8], size: usize) -> Vec<u8> {
    let (mut residual, count) = (vec![0; data.len()], data.len() / size);
    guess_each(near, size, |index, guess| {
        let original = bits(data[index * size..][..size].iter().copied());
        let lost = (original ^ guess).to_le_bytes();
        (0..size).for_each(|byte| residual[byte * count + index] = lost[byte]);
        original
    });
    residual
}

/// The data that `subtract` was given. `None` unless the lengths agree.
pub(super) fn add(residual: &[u8], near: &[u8], size: usize) -> Option<Vec<u8>> {
    let (mut data, count) = (Vec::with_capacity(near.len()), near.len() / size);
    (residual.len() == near.len()).then_some(())?;
    guess_each(near, size, |index, guess| {
        let original = guess ^ bits((0..size).map(|byte| residual[byte * count + index]));
        data.extend(&original.to_le_bytes()[..size]);
        original
    });
    Some(data)
}
