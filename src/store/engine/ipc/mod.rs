//! Writing through another process. The holder of the journal's lock is the owner, and the others
//! are its clients.
//!
//! `dial` finds the owner, or takes its place. A `connection` carries the calls and answers that
//! `protocol` encodes, with their `errors`. `resend` tells which of a client's writes an earlier
//! owner stored without answering. The engine's `client` and the store's `server` use these.

pub(crate) mod connection;
pub(crate) mod dial;
mod errors;
pub(crate) mod protocol;
pub(crate) mod resend;
