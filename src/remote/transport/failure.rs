//! The errors of a sync, in words that a user can act on and that hold no credential.

use std::cmp::Reverse;
use std::error::Error as StdError;
use std::fmt::Display;
use std::io::{self, ErrorKind};

use object_store::client::HttpError;

use crate::collections::Str;
use crate::error::Error;

/// A setting with one of these in its name is a credential.
const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "password", "credential", "proxy"];
/// Redacting a shorter value would remove ordinary words.
const SHORTEST_SECRET: usize = 6;
const LONGEST_CAUSE: usize = 400;
/// How the client's errors begin a reply, before its status and its body. It has no public type for
/// them, and gives those of a list no kind.
const REPLY: &str = "Server returned non-2xx status code: ";
/// What S3, Google and Azure call a bucket that is not there.
const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];
/// What they call a create that finds its name taken.
const TAKEN: [&str; 3] = ["PreconditionFailed", "ConditionNotMet", "BlobAlreadyExists"];
/// What S3 calls a write that has met another one halfway.
const CLASH: [&str; 2] = ["ConditionalRequestConflict", "OperationAborted"];
/// S3 answers 400 to an upload that has stalled, or was cut short on its way.
const CUT_SHORT: [&str; 2] = ["RequestTimeout", "IncompleteBody"];

/// Words in an error that show its cause. Azure has one code for most refusals, and Google's token
/// server and TLS have none.
const SKEWED: [&str; 4] = [
    "RequestTimeTooSkewed",
    "Request date header too old",
    "in a reasonable timeframe",
    "certificate not valid yet",
];
const EXPIRED: [&str; 4] = [
    "ExpiredToken",
    "TokenRefreshRequired",
    "not valid in the specified time frame",
    "token is expired",
];
const ARCHIVED: [&str; 3] = ["InvalidObjectState", "BlobArchived", "BlobBeingRehydrated"];

pub(super) type Response<T> = object_store::Result<T>;

/// An error that will last until somebody mends its cause.
pub(crate) fn permanent(url: &str, cause: impl Display) -> Error {
    Error::Remote { url: url.into(), cause: cause.to_string(), is_transient: false }
}

pub(crate) fn transient(url: &str, cause: impl Display) -> Error {
    Error::Remote { url: url.into(), cause: cause.to_string(), is_transient: true }
}

/// Turns the client's errors into this crate's, for one remote.
pub(crate) struct ErrorMapper {
    pub(crate) url: Str,
    secrets: Vec<String>,
    /// The variable that usually has the credentials. It is `None` if some setting seems to have them.
    missing_key: Option<&'static str>,
}

/// The error, and then each error that led to it.
fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &dyn StdError), |&it| it.source())
}

fn root_cause(error: &object_store::Error) -> &(dyn StdError + 'static) {
    causes(error).last().unwrap_or(error)
}

/// An error reply from the server. Its body may quote the request, keys and tokens included, so only the
/// code is kept.
struct Reply {
    status: u16,
    /// The status with its name, as in `403 Forbidden`.
    line: String,
    code: Option<String>,
}

impl Reply {
    fn of(error: &object_store::Error) -> Option<Self> {
        let text = root_cause(error).to_string();
        let (line, body) = text.split_once(REPLY)?.1.split_once(':')?;
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let is_word =
            |code: &&str| code.len() <= 64 && code.bytes().all(|b| b.is_ascii_alphanumeric());
        let code = code.map(|(code, _)| code).filter(is_word).map(str::to_owned);
        Some(Self { status: line.get(..3)?.parse().ok()?, line: line.into(), code })
    }

    fn is(&self, codes: &[&str]) -> bool {
        self.code.as_deref().is_some_and(|code| codes.contains(&code))
    }

    fn is_transient(&self) -> bool {
        self.is(&CLASH)
            || self.is(&CUT_SHORT)
            || matches!(self.status, 408 | 429 | 500 | 502..)
            || (self.status == 409 && self.code.is_none())
    }
}

/// Whether it is only the object that is not there, and not its whole bucket.
pub(crate) fn is_absent(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. })
        && !Reply::of(error).is_some_and(|reply| reply.is(&NO_BUCKET))
}

/// Whether the server has refused a create because the name is taken.
pub(super) fn is_taken(error: &object_store::Error) -> bool {
    Reply::of(error).is_none_or(|reply| {
        reply.is(&TAKEN) || (reply.code.is_none() && matches!(reply.status, 304 | 412))
    })
}

/// Whether a write has failed on its way, or for a transient reason on the server.
pub(super) fn is_retryable(error: &object_store::Error) -> bool {
    match Reply::of(error) {
        Some(reply) => reply.is_transient(),
        None => causes(error).any(|cause| cause.is::<HttpError>()) && !is_permanent(error),
    }
}

pub(super) fn is_refusal(error: &object_store::Error) -> bool {
    Reply::of(error).is_some_and(|reply| matches!(reply.status, 403 | 409 | 412))
}

pub(super) fn is_busy(error: &object_store::Error) -> bool {
    Reply::of(error).is_some_and(|reply| matches!(reply.status, 429 | 503))
}

/// Judges an error that is not a reply from the server.
fn is_permanent(error: &object_store::Error) -> bool {
    use object_store::Error::{InvalidPath, NotFound, NotImplemented, NotSupported};
    let root = root_cause(error);
    matches!(
        error,
        InvalidPath { .. } | NotFound { .. } | NotImplemented { .. } | NotSupported { .. }
    ) || root.to_string().contains("redirect")
        || matches!(
            root.downcast_ref().map(io::Error::kind),
            Some(
                ErrorKind::InvalidData
                    | ErrorKind::InvalidFilename
                    | ErrorKind::IsADirectory
                    | ErrorKind::NotADirectory
                    | ErrorKind::NotFound
                    | ErrorKind::PermissionDenied
                    | ErrorKind::ReadOnlyFilesystem
                    | ErrorKind::Unsupported
            )
        )
}

impl ErrorMapper {
    pub(crate) fn new(
        url: Str,
        settings: &[(String, String)],
        usual: Option<&'static str>,
    ) -> Self {
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|w| name.to_lowercase().contains(w));
        let secrets = settings.iter().filter(|(name, _)| is_secret(name));
        let mut secrets = Vec::from_iter(secrets.map(|(_, value)| value.clone()));
        let missing_key = usual.filter(|_| secrets.is_empty());
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        // The longest go first, since one may be part of another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { url, secrets, missing_key }
    }

    /// Leaves out the credentials, and any XML or JSON that `text` quotes.
    fn redact(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, it| text.replace(it, "..."));
        let head = text.split(['<', '{']).next().unwrap_or_default();
        let head = head.trim_end_matches([' ', ':', '\n', '\u{feff}']);
        head.chars().filter(|c| !c.is_control()).take(LONGEST_CAUSE).collect()
    }

    pub(crate) fn of_settings(&self, error: &object_store::Error) -> Error {
        permanent(&self.url, format!("its settings are wrong: {}", self.redact(&error.to_string())))
    }

    fn advice(&self, name: &str, error: &object_store::Error) -> Option<String> {
        let (text, reply) = (root_cause(error).to_string(), Reply::of(error));
        let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        Some(match (reply.map(|reply| reply.status), self.missing_key) {
            _ if says(&NO_BUCKET) => "make the bucket first".into(),
            _ if says(&SKEWED) => {
                "set this machine's clock, which differs from the server's".into()
            }
            _ if says(&EXPIRED) => {
                "the credentials have expired; give it new ones, and start the sync again".into()
            }
            _ if says(&ARCHIVED) => format!(
                "restore its object {name} from the archive, and let no lifecycle rule move objects there"
            ),
            // Without keys, the client asks a metadata service, which may be absent or have none.
            (None | Some(400..=404), Some(usual)) => {
                format!("no credentials are set, as in {usual}")
            }
            (Some(401 | 403), _) => {
                "check the credentials, and that they may read, write and list there".into()
            }
            _ => return None,
        })
    }

    /// Avoids the client's own text, whose elapsed time would make each failure look like a new one.
    pub(crate) fn of(&self, doing: &str, name: &str, error: &object_store::Error) -> Error {
        let reply = Reply::of(error);
        let what = match &reply {
            Some(Reply { line, code: Some(code), .. }) => {
                format!("the server answered {} ({code})", self.redact(line))
            }
            Some(Reply { line, .. }) => format!("the server answered {line}"),
            None => root_cause(error).to_string(),
        };
        let advice = self.advice(name, error).map(|it| format!("; {it}")).unwrap_or_default();
        let cause = format!("{doing} failed: {}{advice}", self.redact(&what));
        match reply.map_or_else(|| !is_permanent(error), |reply| reply.is_transient()) {
            true => transient(&self.url, cause),
            false => permanent(&self.url, cause),
        }
    }
}
