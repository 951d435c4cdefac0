//! Reports that a store's scene may differ from that of other replicas.

use crate::{Divergence, Object, Value};

pub const HEADING: &str = "the scene may differ from that of replicas with the same messages";

/// Advice on how to make the store agree with the others again.
pub fn way_back(divergences: &[Divergence]) -> &'static str {
    if divergences.iter().any(|divergence| matches!(divergence, Divergence::Base)) {
        return "`scenelog sync NEW URL` makes a replica that agrees, and `scenelog export STORE | scenelog append NEW` gives it this store's entries; keep this store, since its base does not carry over";
    }
    if divergences.iter().any(|divergence| matches!(divergence, Divergence::Text { .. })) {
        return "give this store's messages to a replica that has the text's ids; then import the output of its `scenelog export --format snapshot`, to take this store's place";
    }
    "sync the store, so that the remote has all of it; then `scenelog sync NEW URL` makes a replica that agrees, to take its place"
}

pub fn json(divergences: &[Divergence]) -> Value {
    let object = |divergence: &Divergence| {
        Value::from(Object::from([
            ("kind", Value::from(divergence.kind())),
            ("id", divergence.id().into()),
            ("messages", divergence.messages().into()),
            ("text", divergence.to_string().into()),
        ]))
    };
    Vec::from_iter(divergences.iter().map(object)).into()
}

/// `None` if there are none.
pub fn text(divergences: &[Divergence]) -> Option<String> {
    let causes = Vec::from_iter(divergences.iter().map(Divergence::to_string));
    (!causes.is_empty()).then(|| format!("{HEADING}: {}", causes.join("; ")))
}
