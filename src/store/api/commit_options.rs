//! What a commit carries beside its operations.

use std::sync::Arc;

use crate::collections::Str;
use crate::error::Result;
use crate::limits::{MAX_MESSAGE_BYTES, check_timestamp, too_large};
use crate::message::Operation;
use crate::store::engine::Draft;
#[cfg(doc)]
use crate::{Entry, Session};

/// Options for a session's message, as in [`Session::commit_with_options`].
///
/// ```
/// use scenelog::{CommitOptions, Operation, Store};
///
/// let store = Store::in_memory()?;
/// let mut camera = store.session("camera")?;
/// camera.edit(Operation::number_set("scene", "exposure", 0.01))?;
/// let receipt = camera.commit_with_options(CommitOptions::new().timestamp(1_760_000_000_000.0))?;
/// assert_eq!(receipt.unwrap().message.timestamp(), 1_760_000_000_000.0);
/// # Ok::<(), scenelog::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CommitOptions {
    description: Option<Arc<str>>,
    /// Whether the description was too long even to copy.
    is_too_large: bool,
    pub(super) timestamp: Option<f64>,
    skips_outbox: bool,
}

impl CommitOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A description for the [`Entry`]. It is not part of the message, so peers do not see it.
    pub fn description(self, text: impl AsRef<str>) -> Self {
        let is_too_large = text.as_ref().len() > MAX_MESSAGE_BYTES;
        Self { description: (!is_too_large).then(|| text.as_ref().into()), is_too_large, ..self }
    }

    /// The message's timestamp, such as a sensor's, in milliseconds since the Unix epoch. It has no
    /// part in the order of messages.
    ///
    /// A commit's default is the time of the call. The default for a mark, an undo or a redo is the
    /// last timestamp that the [`Session`] was given, so that it lies among the session's samples.
    /// If that one was within a second of the wall clock, the default is the time of the call.
    pub fn timestamp(self, milliseconds: f64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    /// Whether the message waits in the outbox for a peer's acknowledgement. The default is `true`.
    /// A session that has no peer should pass `false`, so that retention can fold its messages.
    pub fn outbox(self, outbox: bool) -> Self {
        Self { skips_outbox: !outbox, ..self }
    }

    pub(super) fn without_description(&self) -> Self {
        Self { description: None, ..*self }
    }

    /// Those that also hold for a message which this one makes necessary.
    pub(super) fn for_another_message(&self) -> Self {
        Self::new().outbox(!self.skips_outbox)
    }

    pub(super) fn draft(self, session: Str, ops: Vec<Operation>) -> Result<Draft> {
        let Self { description, is_too_large, timestamp, skips_outbox } = self;
        if is_too_large {
            return Err(too_large().within("description").into());
        }
        timestamp.map_or(Ok(()), |timestamp| check_timestamp("timestamp", timestamp))?;
        Ok(Draft { session, ops, description, timestamp, unacked: !skips_outbox, is_sample: false })
    }
}
