//! The errors of a sync, in words that a user can act on and that hold no credential.

use std::cmp::Reverse;
use std::fmt::Display;
use std::io::{self, ErrorKind};

use crate::error::Error;
use crate::model::Str;

/// A setting with one of these in its name is a credential.
const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "password", "credential", "proxy"];
/// A shorter value would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;
const LONGEST_CAUSE: usize = 400;
/// How the client's errors begin a reply, before its status and its body. It has no public type for
/// them, and gives those of a list no kind.
const REPLY: &str = "Server returned non-2xx status code: ";
/// What S3, Google and Azure call a bucket that is not there.
const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];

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

/// A reply that is no success. Its body may quote the request, keys and tokens included, so only the
/// code is kept.
struct Reply {
    status: u16,
    /// With its name, as in `403 Forbidden`.
    line: String,
    code: Option<String>,
}

impl Reply {
    fn of(error: &object_store::Error) -> Option<Self> {
        let text = root_of(error).to_string();
        let (line, body) = text.split_once(REPLY)?.1.split_once(':')?;
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let is_word =
            |code: &&str| code.len() <= 64 && code.bytes().all(|b| b.is_ascii_alphanumeric());
        let code = code.map(|(code, _)| code).filter(is_word).map(str::to_owned);
        Some(Self { status: line.get(..3)?.parse().ok()?, line: line.into(), code })
    }

    fn lacks_bucket(&self) -> bool {
        self.code.as_deref().is_some_and(|code| NO_BUCKET.contains(&code))
    }

    fn may_pass(&self) -> bool {
        // S3 answers 400 to an upload that has stalled, or was cut short on its way.
        matches!(self.code.as_deref(), Some("RequestTimeout" | "IncompleteBody"))
            || matches!(self.status, 408 | 409 | 429 | 500 | 502..)
    }
}

/// Whether it is only the object that is not there, and not its whole bucket.
pub(super) fn is_absent(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. })
        && !Reply::of(error).is_some_and(|reply| reply.lacks_bucket())
}

/// Whether a write has met another one halfway. S3 says to repeat it, which the client does not do.
pub(super) fn is_clash(error: &object_store::Error) -> bool {
    let code = Reply::of(error).and_then(|reply| reply.code);
    matches!(code.as_deref(), Some("ConditionalRequestConflict" | "OperationAborted"))
}

/// Of an error that is no reply.
fn is_lasting(error: &object_store::Error) -> bool {
    use ErrorKind::{
        InvalidData, InvalidFilename, IsADirectory, NotADirectory, PermissionDenied, Unsupported,
    };
    use object_store::Error::{InvalidPath, NotFound, NotImplemented, NotSupported};
    let root = root_of(error);
    matches!(
        error,
        InvalidPath { .. } | NotFound { .. } | NotImplemented { .. } | NotSupported { .. }
    ) || root.to_string().contains("redirect")
        || matches!(
            root.downcast_ref().map(io::Error::kind),
            Some(
                InvalidData
                    | InvalidFilename
                    | IsADirectory
                    | NotADirectory
                    | PermissionDenied
                    | Unsupported
            )
        )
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
        // One may be part of another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { url, secrets, lacking }
    }

    /// Leaves out the credentials, and any XML or JSON that `text` quotes.
    fn safe(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, it| text.replace(it, "..."));
        let head = text.split(['<', '{']).next().unwrap_or_default();
        let head = head.trim_end_matches([' ', ':', '\n', '\u{feff}']);
        head.chars().filter(|c| !c.is_control()).take(LONGEST_CAUSE).collect()
    }

    pub(super) fn of_settings(&self, error: &object_store::Error) -> Error {
        lasting(&self.url, format!("its settings are wrong: {}", self.safe(&error.to_string())))
    }

    /// The client's own text has the time taken, which would make each failure look like a new one.
    pub(super) fn of(&self, doing: &str, error: &object_store::Error) -> Error {
        let reply = Reply::of(error);
        let what = match &reply {
            Some(Reply { line, code: Some(code), .. }) => {
                format!("the server answered {} ({code})", self.safe(line))
            }
            Some(Reply { line, .. }) => format!("the server answered {line}"),
            None => root_of(error).to_string(),
        };
        let advice = match (&reply, self.lacking) {
            (Some(reply), _) if reply.lacks_bucket() => "; make the bucket first".into(),
            (_, Some(usual)) => format!("; no credentials are set, as in {usual}"),
            (Some(Reply { status: 401 | 403, .. }), _) => {
                "; check the credentials, and that they may read, write and list there".into()
            }
            _ => String::new(),
        };
        let cause = format!("{doing} failed: {}{advice}", self.safe(&what));
        match reply.map_or_else(|| !is_lasting(error), |reply| reply.may_pass()) {
            true => transient(&self.url, cause),
            false => lasting(&self.url, cause),
        }
    }
}
