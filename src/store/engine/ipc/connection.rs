//! Frames on a socket: a length in four bytes, and then the payload. An empty one is a heartbeat.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use crate::storage::io::os::socket::Socket;

/// The largest payload.
pub(crate) const MAX_FRAME: usize = 1 << 30;
pub(crate) const HEARTBEAT: [u8; 4] = [0; 4];
/// The buffer grows with what has come, and never by what a length claims.
const READ_SIZES: (usize, usize) = (4 << 10, 1 << 20);

/// It keeps its place within a frame, so a call that has timed out can be taken up again.
pub(crate) struct Connection {
    socket: Socket,
    outgoing: Vec<u8>,
    sent: usize,
    incoming: Vec<u8>,
}

/// What one step of a [`Connection`] did.
pub(crate) enum Step {
    Received(Vec<u8>),
    /// Some bytes went or came.
    Moved,
    /// None did, for this long.
    TimedOut(Duration),
}

impl Connection {
    /// A step waits for at most `timeout`.
    pub(crate) fn new(socket: Socket, timeout: Option<Duration>) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(timeout)?;
        socket.set_write_timeout(timeout)?;
        Ok(Self { socket, outgoing: Vec::new(), sent: 0, incoming: Vec::new() })
    }

    /// The next steps send it. The last frame must have gone.
    pub(crate) fn send(&mut self, payload: &[u8]) {
        debug_assert!(self.outgoing.is_empty() && !payload.is_empty());
        self.outgoing = [&(payload.len() as u32).to_le_bytes(), payload].concat();
    }

    /// Sends more of the last frame, or else receives more of one with at most `limit` bytes.
    pub(crate) fn step(&mut self, limit: usize) -> io::Result<Step> {
        let start = Instant::now();
        let step = if self.outgoing.is_empty() { self.read(limit) } else { self.write() };
        match step.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                Ok(Step::TimedOut(start.elapsed()))
            }
            _ => step,
        }
    }

    /// Takes steps until a frame has come.
    pub(crate) fn receive(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        loop {
            if let Step::Received(payload) = self.step(limit)? {
                return Ok(payload);
            }
        }
    }

    /// Takes steps until the last frame has gone.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while !self.outgoing.is_empty() {
            self.step(0)?;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<Step> {
        self.sent += self.socket.write(&self.outgoing[self.sent..])?;
        if self.sent == self.outgoing.len() {
            (self.outgoing, self.sent) = Default::default();
        }
        Ok(Step::Moved)
    }

    fn read(&mut self, limit: usize) -> io::Result<Step> {
        let (had, head) = (self.incoming.len(), self.incoming.first_chunk());
        let end = 4 + head.map_or(0, |head| u64::from(u32::from_le_bytes(*head)));
        if end - 4 > limit as u64 {
            return Err(io::Error::new(ErrorKind::InvalidData, "a frame is past the limit"));
        }
        let end = end as usize;
        if end <= had {
            let rest = self.incoming.split_off(end);
            let mut frame = std::mem::replace(&mut self.incoming, rest);
            frame.drain(..4);
            return Ok(if frame.is_empty() { Step::Moved } else { Step::Received(frame) });
        }
        self.incoming.resize(had + (end - had).clamp(READ_SIZES.0, READ_SIZES.1), 0);
        let read = self.socket.read(&mut self.incoming[had..]);
        self.incoming.truncate(had + *read.as_ref().unwrap_or(&0));
        if read? == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(Step::Moved) }
    }
}
