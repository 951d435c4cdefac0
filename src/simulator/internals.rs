//! What the tests need of a store that its API does not offer.

use crate::order::Window;
use crate::store::api::stream::merge;
use crate::store::engine::StreamTally;
use crate::{Message, Result, Store};

impl Store {
    pub(crate) fn window(&self) -> Window {
        self.0.engine.head().window.clone()
    }

    /// What the background thread does when writes go idle.
    pub(crate) fn seal(&self) -> Result<()> {
        self.0.engine.seal()
    }

    /// What `append_stream` does with messages that need a long replay.
    pub(crate) fn merge(&self, messages: &[Message]) -> Result<()> {
        let batches = &mut messages.chunks(5).map(|batch| Ok(batch.to_vec()));
        merge(&self.0, batches, &mut StreamTally::new(&mut |_, _, _| {}))
    }
}
