//! Frames on a socket: a length in four bytes, and then the payload. An empty one is a heartbeat.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use crate::storage::io::os::socket::{Socket, wait_for_input};

/// The largest payload.
pub(crate) const MAX_FRAME: usize = 1 << 30;
pub(crate) const HEARTBEAT: [u8; 4] = [0; 4];
/// The buffer grows with what has come, and never by what a length claims.
const READ_SIZES: (usize, usize) = (4 << 10, 1 << 20);

/// It keeps its place within a frame, so a call that has timed out can be taken up again.
pub(crate) struct Connection {
    socket: Socket,
    timeout: Option<Duration>,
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

pub(crate) fn has_input(socket: &Socket) -> bool {
    wait_for_input([socket].into_iter(), Some(Duration::ZERO)) == [true]
}

impl Connection {
    /// A step waits for at most `timeout`.
    pub(crate) fn new(socket: Socket, timeout: Option<Duration>) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_write_timeout(timeout)?;
        Ok(Self { socket, timeout, outgoing: Vec::new(), sent: 0, incoming: Vec::new() })
    }

    /// The next steps send it. The last frame must have gone.
    pub(crate) fn send(&mut self, payload: &[u8]) {
        debug_assert!(self.outgoing.is_empty() && !payload.is_empty());
        self.outgoing = [&(payload.len() as u32).to_le_bytes(), payload].concat();
    }

    pub(crate) fn is_sending(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// The length of the frame that is coming, once that is known.
    pub(crate) fn expected(&self) -> usize {
        self.incoming.first_chunk().map_or(0, |head| u32::from_le_bytes(*head) as usize)
    }

    /// Sends more of the last frame, or else receives more of one with at most `limit` bytes.
    pub(crate) fn step(&mut self, limit: usize) -> io::Result<Step> {
        self.step_within(limit, self.timeout)
    }

    fn step_within(&mut self, limit: usize, timeout: Option<Duration>) -> io::Result<Step> {
        let start = Instant::now();
        let step = match () {
            () if self.is_sending() => self.write(),
            () if wait_for_input([&self.socket].into_iter(), timeout) == [true] => self.read(limit),
            () => Err(ErrorKind::TimedOut.into()),
        };
        match step.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                Ok(Step::TimedOut(start.elapsed()))
            }
            _ => step,
        }
    }

    /// Whether any have come while a frame is being sent, which a step would leave unread.
    pub(crate) fn takes_heartbeats(&mut self) -> bool {
        self.is_sending() && has_input(&self.socket) && self.read(0).is_ok()
    }

    /// Takes steps until a frame has come.
    pub(crate) fn receive(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        loop {
            if let Step::Received(payload) = self.step_within(limit, None)? {
                return Ok(payload);
            }
        }
    }

    /// Takes steps until the last frame has gone.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while self.is_sending() {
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

    /// Reads once from a socket that has input. The other side waits for an answer to each frame,
    /// so nothing may follow one.
    pub(crate) fn read(&mut self, limit: usize) -> io::Result<Step> {
        let had = self.incoming.len();
        let wanted = self.expected().saturating_add(4).saturating_sub(had);
        self.incoming.resize(had + wanted.clamp(READ_SIZES.0, READ_SIZES.1), 0);
        let read = self.socket.read(&mut self.incoming[had..]);
        self.incoming.truncate(had + *read.as_ref().unwrap_or(&0));
        if read? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let beats = self.incoming.as_chunks().0.iter().take_while(|head| **head == HEARTBEAT);
        self.incoming.drain(..4 * beats.count());
        let (expected, had) = (self.expected(), self.incoming.len());
        if expected > limit || had > expected + 4 {
            return Err(io::Error::new(ErrorKind::InvalidData, "a frame is too long"));
        }
        if had < expected + 4 {
            return Ok(Step::Moved);
        }
        self.incoming.drain(..4);
        Ok(Step::Received(std::mem::take(&mut self.incoming)))
    }
}
