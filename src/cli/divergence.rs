//! Reports that a store's scene may differ from that of other replicas.

use crate::{Divergence, Object, Value};

pub const HEADING: &str = "the scene may differ from that of replicas with the same messages";

/// Advice on how to make the store agree with the others again.
pub fn way_back(divergences: &[Divergence]) -> &'static str {
    if divergences.iter().any(|divergence| matches!(divergence, Divergence::Base)) {
        return "`scenelog sync NEW URL` makes a replica that agrees, and `scenelog export STORE | scenelog append NEW` gives it this store's entries; keep this store, since its base does not carry over";
    }
    "sync the store, so that the remote has all of it; then `scenelog sync NEW URL` makes a replica that agrees, to take its place"
}

pub fn json(divergences: &[Divergence]) -> Value {
    let object = |divergence: &Divergence| {
        let (id, messages) = divergence.messages().unzip();
        Value::from(Object::from([
            ("kind", Value::from(divergence.kind())),
            ("id", id.into()),
            ("messages", messages.unwrap_or(0).into()),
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
