//! Why a command stopped, what to do next, and the exit status.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use super::escape::tell;
use crate::{Error, Time};

const FAILED: u8 = 1;
pub const WRONG_CALL: u8 = 2;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    /// The reader of standard output has had enough, which is no fault.
    ClosedPipe,
    Stopped {
        status: u8,
        cause: String,
        advice: Option<String>,
    },
}

impl Failure {
    pub fn new(cause: impl Display) -> Self {
        Self::Stopped { status: FAILED, cause: cause.to_string(), advice: None }
    }

    pub fn wrong_call(cause: impl Display) -> Self {
        Self::Stopped { status: WRONG_CALL, cause: cause.to_string(), advice: None }
    }

    /// For a command that needs a feature of the crate which this build lacks.
    pub fn without_feature(what: &str) -> Self {
        Self::new(format_args!("this scenelog was built without {what}")).advise(
            "`cargo install` with `--features sync,mcap,parquet` builds one with everything, which the command of the Python package has too"
        )
    }

    pub fn of_output(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new(format_args!("cannot write to standard output: {error}")),
        }
    }

    pub fn advise(mut self, next_step: impl Display) -> Self {
        if let Self::Stopped { advice, .. } = &mut self {
            *advice = Some(next_step.to_string());
        }
        self
    }

    /// Tells the user, and returns the exit status.
    pub fn report(self) -> u8 {
        let Self::Stopped { status, cause, advice } = self else { return 0 };
        tell(format_args!("error: {cause}"));
        advice.inspect(|advice| tell(format_args!("hint: {advice}")));
        status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let advice = match &error {
            // The library's own advice is for programs.
            Error::NotAStore { path, .. } => {
                return Self::new(format_args!("{path:?} is not a scenelog store")).advise(
                    "the store is a folder, and the first argument; a new one needs an unused \
                     path or an empty folder",
                );
            }
            Error::Poisoned { cause, .. } => return Error::clone(cause).into(),
            Error::NotFound { .. } => {
                "check the path; only `append`, `import` and `sync` create a store"
            }
            Error::Damaged { .. } => "`scenelog salvage STORE DEST` leaves the store as it is",
            Error::Pruned { .. } => {
                "`scenelog info` gives the earliest position; a peer that is further behind \
                 needs `scenelog export --format snapshot`"
            }
            Error::Remote { is_transient: true, .. } => {
                "nothing is lost; run it again, or with --watch"
            }
            Error::OutOfRange { position, .. } if Time::looks_like_date(*position) => {
                return Self::new(format_args!("position {position} is past the end")).advise(
                    "that looks like a time; `show` takes one as --at-time, and `series` and \
                     `clip` as --from-time and --to-time",
                );
            }
            Error::OutOfRange { .. } => "`scenelog log` lists the entries with their positions",
            Error::Io { source, .. } => match source.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    "make room and run the command again; what was stored before is safe"
                }
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    "check the permissions of the folder and its files"
                }
                _ => return Self::new(error),
            },
            _ => return Self::new(error),
        };
        Self::new(error).advise(advice)
    }
}
