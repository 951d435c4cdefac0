//! Telling an image from other values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

/// A 2-D tensor with no more rows or columns than this is a list of points or matrices.
pub(super) const MAX_ITEM_LENGTH: usize = 16;

pub(super) fn format_of(file: &[u8]) -> Option<&'static str> {
    let has = |at: usize, sign: &[u8]| file.get(at..).is_some_and(|rest| rest.starts_with(sign));
    match file {
        [0xff, 0xd8, 0xff, 0xc0..=0xfe, ..] => Some("jpeg"),
        _ if has(0, b"\x89PNG\r\n\x1a\n") => Some("png"),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => Some("webp"),
        _ if has(4, b"ftypavif") => Some("avif"),
        _ => None,
    }
}

/// The content tells the format, as it does to a browser.
pub(super) fn decode_url(url: &str) -> Option<(Vec<u8>, &'static str)> {
    let data = STANDARD_PAD_INDIFFERENT.decode(url.split_once(";base64,")?.1).ok()?;
    format_of(&data).map(|format| (data, format))
}
