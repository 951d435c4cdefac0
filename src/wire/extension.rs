//! What MessagePack's extensions mean, in any language that reads them.

use super::decode::Parsed;
use crate::error::{Malformed, Result};
use crate::value::Value;

/// The JavaScript package msgpackr writes `undefined` and its records with these types.
const UNDEFINED: i8 = 0;
const RECORD: i8 = b'r' as i8;

/// MessagePack's own type, which a JavaScript `Date` becomes.
pub(super) const TIMESTAMP: i8 = -1;

impl Value {
    /// What a MessagePack extension of type `code` means in a message, for one that another
    /// library has unpacked. JavaScript's `undefined` is null, and a timestamp is a float of
    /// milliseconds since the Unix epoch.
    ///
    /// ```
    /// use scenelog::Value;
    ///
    /// assert_eq!(Value::from_msgpack_extension(-1, &[0, 0, 0, 2])?, Value::from(2000.0));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) for any other extension, or an invalid timestamp.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn from_msgpack_extension(code: i8, data: &[u8]) -> Result<Self> {
        Ok(value(code, data)?)
    }
}

pub(super) fn value(code: i8, data: &[u8]) -> Parsed<Value> {
    let cause = match (code, data) {
        (UNDEFINED, [0]) => return Ok(Value::Null),
        // msgpackr's `Invalid Date`, whose `getTime()` is NaN.
        (TIMESTAMP, [0xff]) => return Ok(f64::NAN.into()),
        (TIMESTAMP, _) => match milliseconds(data) {
            Some(time) => return Ok(time.into()),
            None => "MessagePack extension -1 does not hold a valid timestamp".into(),
        },
        (RECORD, _) => "msgpackr's records cannot be read; pack with `useRecords: false`".into(),
        _ => format!("MessagePack extension {code} cannot be stored; send a plain value or bytes"),
    };
    Err(Malformed::new("", cause))
}

fn milliseconds(timestamp: &[u8]) -> Option<f64> {
    let (seconds, nanoseconds) = match timestamp.len() {
        4 => (u32::from_be_bytes(timestamp.try_into().ok()?).into(), 0),
        8 => {
            let both = u64::from_be_bytes(timestamp.try_into().ok()?);
            ((both & ((1 << 34) - 1)) as i64, (both >> 34) as u32)
        }
        _ => {
            let (nanoseconds, seconds) = timestamp.split_first_chunk()?;
            (i64::from_be_bytes(seconds.try_into().ok()?), u32::from_be_bytes(*nanoseconds))
        }
    };
    (nanoseconds < 1_000_000_000).then(|| seconds as f64 * 1e3 + f64::from(nanoseconds) / 1e6)
}
