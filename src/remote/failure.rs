//! The errors of a sync, in words that a user can act on and that hold no credential.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use crate::error::Error;
use crate::model::Str;

/// A setting with one of these in its name is a credential.
const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "password", "credential", "proxy"];
/// A shorter value would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;
const LONGEST_CAUSE: usize = 400;

/// Trouble that somebody must see to.
pub(super) fn lasting(url: &str, cause: impl Display) -> Error {
    Error::Remote { url: url.into(), cause: cause.to_string(), is_transient: false }
}

pub(super) fn transient(url: &str, cause: impl Display) -> Error {
    Error::Remote { url: url.into(), cause: cause.to_string(), is_transient: true }
}

/// Words the client's errors for one remote.
pub(super) struct Failures {
    pub(super) url: Str,
    secrets: Vec<String>,
    /// The variable that usually has the credentials, if no setting seems to have any.
    lacking: Option<&'static str>,
}

fn root_of<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_of)
}

impl Failures {
    pub(super) fn new(
        url: Str,
        settings: &[(String, String)],
        usual: Option<&'static str>,
    ) -> Self {
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|w| name.to_lowercase().contains(w));
        let secrets = settings.iter().filter(|(name, _)| is_secret(name));
        let mut secrets = Vec::from_iter(secrets.map(|(_, value)| value.clone()));
        let lacking = usual.filter(|_| secrets.is_empty());
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        Self { url, secrets, lacking }
    }

    /// A server's reply may quote the request, keys and tokens included, so only its code is kept.
    fn safe(&self, text: &str) -> String {
        let (head, body) = text.split_at(text.find(['<', '{']).unwrap_or(text.len()));
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
        let head = head.trim_end_matches([' ', ':', '\n', '\u{feff}']);
        let head = head.replace("Server returned non-2xx status code:", "the server answered");
        let text = code.map_or_else(|| head.clone(), |(code, _)| format!("{head} ({code})"));
        let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "..."));
        text.chars().filter(|c| !c.is_control()).take(LONGEST_CAUSE).collect()
    }

    pub(super) fn of_settings(&self, error: &object_store::Error) -> Error {
        lasting(&self.url, format!("its settings are wrong: {}", self.safe(&error.to_string())))
    }

    /// The client's own text has the time taken, which would make each failure look like a new one.
    pub(super) fn of(&self, doing: &str, error: &object_store::Error) -> Error {
        use object_store::Error::{
            NotFound, NotImplemented, NotSupported, PermissionDenied, Unauthenticated,
        };
        let root = root_of(error);
        let mut cause = format!("{doing} failed: {}", self.safe(&root.to_string()));
        let is_denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. });
        let is_refused =
            matches!(error, NotFound { .. } | NotImplemented { .. } | NotSupported { .. })
                || ["answered 400", "answered 405", "answered 501", "redirect"]
                    .iter()
                    .any(|s| cause.contains(s))
                || root.downcast_ref::<io::Error>().is_some_and(|error| {
                    use ErrorKind::{
                        InvalidData, IsADirectory, NotADirectory, PermissionDenied, Unsupported,
                    };
                    matches!(
                        error.kind(),
                        InvalidData | IsADirectory | NotADirectory | PermissionDenied | Unsupported
                    )
                });
        match self.lacking {
            Some(usual) => cause += &format!("; no credentials are set, as in {usual}"),
            None if is_denied => {
                cause += "; check the credentials, and that they may read, write and list there"
            }
            None => {}
        }
        if is_denied || is_refused {
            lasting(&self.url, cause)
        } else {
            transient(&self.url, cause)
        }
    }
}
