//! Reading and writing a remote's objects, which docs/remote-format.md specifies.
//!
//! `envelope` is the header and checksum around most of them. `log` has the numbered objects, `batch` the
//! messages in them, `values` the blobs, and `base_export` the base and the snapshot. The records of a
//! bookmark and a pending upload are in `protocol`, beside their only users.

pub(super) mod base_export;
pub(super) mod batch;
pub(super) mod envelope;
pub(super) mod log;
pub(super) mod values;
