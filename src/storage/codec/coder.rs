//! The state that an encoder and a decoder keep in step as they go through a block.

use super::clocks::Clocks;
use super::names::Names;
use super::traces::Traces;

/// The previous message's or node's numbers. The next ones are stored as differences from these.
#[derive(Default)]
pub(super) struct Registers {
    pub(super) lamport_time: u64,
    pub(super) timestamp: u64,
    pub(super) created_at: u64,
    pub(super) updated_at: u64,
    pub(super) deleted_at: u64,
}

/// `Io` is a `Writer` in encode.rs, and a `Reader` in decode.rs.
pub(super) struct Coder<Io> {
    pub(super) io: Io,
    pub(super) sessions: Names,
    pub(super) keys: Names,
    pub(super) fields: Names,
    pub(super) clocks: Clocks,
    pub(super) last: Registers,
    /// `None` if the layout has no traces.
    pub(super) traces: Option<Box<Traces>>,
    /// Last writes have their own table of operation keys, which is made on first use.
    pub(super) op_keys: Option<Box<Traces>>,
    /// Reading only: whether the current message or value has had a blob reference.
    pub(super) has_refs: bool,
}

impl<Io> Coder<Io> {
    pub(super) fn new(io: Io) -> Self {
        let [sessions, keys, fields] = Names::tables();
        let (clocks, last, traces, op_keys) = Default::default();
        Self { io, sessions, keys, fields, clocks, last, traces, op_keys, has_refs: false }
    }

    /// For a layout that has traces.
    pub(super) fn traced(self) -> Self {
        Self { traces: Some(Box::default()), ..self }
    }
}
