//! A file to read, or standard input.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use super::escape::tell;
use super::failure::{Failure, Outcome};
use crate::Error;

pub struct Input {
    pub stream: Box<dyn Read + Send>,
    pub name: InputName,
    /// Known only for a regular file.
    pub length: Option<u64>,
}

/// What an input is called in messages.
pub struct InputName(String);

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Outcome<Self> {
        if path == Path::new("-") {
            if io::stdin().is_terminal() {
                tell("reading from the terminal; end with Ctrl-D");
            }
            let file = std::fs::metadata("/dev/stdin").ok().filter(|input| input.is_file());
            let (name, length) = (InputName("standard input".into()), file.map(|file| file.len()));
            return Ok(Self { stream: Box::new(io::stdin()), name, length });
        }
        let name = InputName(path.display().to_string());
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| name.unreadable(error))?;
        if metadata.is_dir() {
            return Err(name.unreadable("it is a folder").advise("STORE comes before the file"));
        }
        Ok(Self {
            stream: Box::new(file),
            name,
            length: metadata.is_file().then_some(metadata.len()),
        })
    }
}

impl InputName {
    fn unreadable(&self, cause: impl Display) -> Failure {
        Failure::new(format_args!("cannot read {}: {cause}", self.0))
    }

    /// An error that arose from this input, and not from a store.
    pub fn blame(&self, error: Error) -> Failure {
        match error {
            Error::Io { source, .. } => self.unreadable(source),
            _ => Failure::new(format_args!("{self}: {error}")),
        }
    }
}

impl Display for InputName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
