//! Data goes to standard output, and everything else to standard error. All text is escaped here.

use std::fmt::Display;
use std::io::{self, Write};

use super::escape::{self, tell};
use super::failure::{Failure, Outcome};
use super::progress::Progress;
use crate::{DictForm, Object, Value};

const FLUSH_AT: usize = 1 << 16;

pub struct Console {
    buffer: Vec<u8>,
    quiet: bool,
    pub progress: Progress,
}

impl Console {
    pub fn new(quiet: bool) -> Self {
        Self { buffer: Vec::new(), quiet, progress: Progress::new(quiet) }
    }

    /// One line of text.
    pub fn line(&mut self, line: impl AsRef<str>) -> Outcome {
        self.buffer.extend_from_slice(escape::controls(line.as_ref()).as_bytes());
        self.buffer.push(b'\n');
        self.flush_if_full()
    }

    /// One line of JSON.
    pub fn json(&mut self, dict: &impl DictForm) -> Outcome {
        self.json_with(|json| dict.write_json(json))
    }

    pub fn json_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Outcome {
        let start = self.buffer.len();
        write(&mut self.buffer);
        // JSON escapes the ASCII controls by itself.
        if !self.buffer[start..].is_ascii() {
            let json = self.buffer.split_off(start);
            return self.line(String::from_utf8_lossy(&json));
        }
        self.buffer.push(b'\n');
        self.flush_if_full()
    }

    /// One line of JSON: an object of these fields.
    pub fn fields<const N: usize>(&mut self, fields: [(&str, Value); N]) -> Outcome {
        self.json(&Value::from(Object::from(fields)))
    }

    pub fn msgpack(&mut self, dict: &impl DictForm) -> Outcome {
        dict.write_msgpack(&mut self.buffer);
        self.flush_if_full()
    }

    /// Takes the bytes of `text`, which the caller has escaped.
    pub fn escaped(&mut self, text: &mut Vec<u8>) -> Outcome {
        self.buffer.append(text);
        self.flush_if_full()
    }

    /// Text of the program's own, which is not escaped.
    pub fn verbatim(&mut self) -> &mut impl Write {
        &mut self.buffer
    }

    fn flush_if_full(&mut self) -> Outcome {
        if self.buffer.len() < FLUSH_AT { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Outcome {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.progress.make_way();
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&self.buffer).and_then(|()| stdout.flush());
        self.buffer.clear();
        written.map_err(Failure::of_output)
    }

    /// Fails if the reader of standard output has gone, which otherwise only a write would show.
    pub fn check_reader(&self) -> Outcome {
        #[cfg(unix)]
        {
            use rustix::event::{PollFd, PollFlags, Timespec, poll};

            let stdout = io::stdout();
            let mut polled = [PollFd::new(&stdout, PollFlags::OUT)];
            if poll(&mut polled, Some(&Timespec::default())).is_ok()
                && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
            {
                return Err(Failure::ClosedPipe);
            }
        }
        Ok(())
    }

    /// What was done. `--quiet` leaves it out.
    pub fn summary(&mut self, line: impl Display) -> Outcome {
        self.progress.finish();
        self.flush()?;
        if !self.quiet {
            tell(line);
        }
        Ok(())
    }

    /// What the user should know even under `--quiet`.
    pub fn warn(&self, line: impl Display) {
        self.progress.suspend(|| tell(format_args!("warning: {line}")));
    }
}
