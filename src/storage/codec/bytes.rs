//! Varints and byte strings, and the error that every decoder here returns.

use crate::error::Malformed;

pub(super) type Result<T> = std::result::Result<T, Corrupt>;

/// What is wrong with the bytes.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Corrupt(Box<str>);

impl Corrupt {
    #[cold]
    pub(super) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string().into())
    }

    #[cold]
    pub(super) fn unknown(what: &str, code: impl Into<u64>) -> Self {
        Self::new(format!("unknown {what} {}", code.into()))
    }

    #[inline]
    pub(super) fn expect_distinct(distinct: usize, count: u64) -> Result<()> {
        if distinct as u64 == count { Ok(()) } else { Err(Self::new("a key is listed twice")) }
    }
}

impl From<Malformed> for Corrupt {
    fn from(fault: Malformed) -> Self {
        Self::new(fault)
    }
}

impl From<Corrupt> for String {
    fn from(corrupt: Corrupt) -> Self {
        corrupt.0.into()
    }
}

/// The difference from `base`, modulo 2^64, folded so that small ones of either sign are small.
pub(super) fn zigzag(number: u64, base: u64) -> u64 {
    let difference = number.wrapping_sub(base) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

pub(super) fn unzigzag(folded: u64, base: u64) -> u64 {
    base.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg())
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(super) fn take_varint(input: &mut &[u8]) -> Result<u64> {
    match **input {
        [byte @ 0..0x80, ref rest @ ..] => {
            *input = rest;
            Ok(byte.into())
        }
        _ => long_varint(|| input.split_off_first().copied().ok_or_else(cut_short)),
    }
}

#[inline(never)]
pub(super) fn long_varint(mut next: impl FnMut() -> Result<u8>) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = next()?;
        if shift == 63 && byte > 1 {
            break;
        }
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Corrupt::new("a number is longer than 64 bits"))
}

#[inline]
pub(super) fn take<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8]> {
    usize::try_from(len).ok().and_then(|len| input.split_off(..len)).ok_or_else(cut_short)
}

/// A varint, and that many bytes.
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(super) fn put_text(out: &mut Vec<u8>, text: &str) {
    put_bytes(out, text.as_bytes());
}

#[inline]
pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    take_varint(input).and_then(|len| take(input, len))
}

#[inline]
pub(super) fn take_text<'a>(input: &mut &'a [u8]) -> Result<&'a str> {
    take_bytes(input).and_then(as_text)
}

#[inline]
pub(super) fn as_text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Corrupt::new("a string is not UTF-8"))
}

pub(super) fn cut_short() -> Corrupt {
    Corrupt::new("the data ends too soon")
}

pub(super) fn expect_end(input: &[u8]) -> Result<()> {
    match input.len() {
        0 => Ok(()),
        extra => Err(Corrupt::new(format!("{extra} bytes follow the end of the data"))),
    }
}
