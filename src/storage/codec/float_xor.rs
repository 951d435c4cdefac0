//! The floats last written to each property. A moving node's next ones share their high bits, so
//! XOR leaves zeros that compress.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::codes::Packing;

type Bits = SmallVec<[u64; 4]>;

/// Keyed by the indexes of a node's key and a path. It is `None` for plain messages.
pub(super) struct LastFloats(Option<HashMap<(usize, usize), Bits>>);

impl LastFloats {
    pub(super) fn new(packing: Packing) -> Self {
        Self((packing != Packing::Plain).then(HashMap::default))
    }

    #[inline]
    pub(super) fn of(&mut self, key: usize, path: usize) -> FloatXor<'_> {
        FloatXor { bits: self.0.as_mut().map(|all| all.entry((key, path)).or_default()), next: 0 }
    }
}

/// One pass over a property's floats. The default one leaves floats as they are.
#[derive(Default)]
pub(super) struct FloatXor<'a> {
    bits: Option<&'a mut Bits>,
    next: usize,
}

impl FloatXor<'_> {
    #[inline]
    pub(super) fn encode(&mut self, float: f64) -> u64 {
        let bits = float.to_bits();
        self.advance().map_or(bits, |previous| bits ^ std::mem::replace(previous, bits))
    }

    #[inline]
    pub(super) fn decode(&mut self, stored: [u8; 8]) -> f64 {
        let stored = u64::from_le_bytes(stored);
        f64::from_bits(self.advance().map_or(stored, |previous| {
            *previous ^= stored;
            *previous
        }))
    }

    #[inline]
    fn advance(&mut self) -> Option<&mut u64> {
        let bits = self.bits.as_mut()?;
        if self.next == bits.len() {
            bits.push(0);
        }
        self.next += 1;
        bits.get_mut(self.next - 1)
    }
}
