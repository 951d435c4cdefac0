//! Reads the clients' calls, and sends their answers.
//!
//! One thread serves all that make quick calls, and puts those that are ready into one commit. A
//! thread for each would spend more time in context switches than in commits. A client gets a thread
//! of its own from its first call that could hold the others up.

use std::io::{self, Write};
use std::iter::zip;
use std::net::Shutdown;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::calls;
use crate::error::Result;
use crate::platform::locks::Mutex;
use crate::storage::io::os::socket::{self, Socket};
use crate::store::engine::ipc::connection::{Connection, HEARTBEAT, MAX_FRAME, Step, has_input};
use crate::store::engine::ipc::protocol::{self, Call, MAX_GREETING, Written};
use crate::store::engine::{Engine, Request, Topic};
use crate::store::maintenance::{self, space};

/// A quick call has at most this many bytes.
const QUICK_CALL: usize = 32 << 10;
/// The longest that the shared thread waits for a call, or for a client to take its answer.
const PATIENCE: Duration = Duration::from_millis(10);

/// The part of a client's connection that the server's thread uses too.
pub(super) struct Peer {
    socket: Socket,
    phase: Mutex<Phase>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Greeting,
    /// Its last call has an answer. The next may wait to be read.
    Answered,
    Called,
}

impl Peer {
    /// Tells a client that waits that the owner is at work.
    pub(super) fn beat(&self) {
        let phase = self.phase.lock();
        // A client calls only once it has the whole of the last answer, so this splits none.
        let is_waiting =
            *phase == Phase::Called || (*phase == Phase::Answered && has_input(&self.socket));
        // This must not wait for a client that is stopped. Nothing else writes meanwhile.
        if is_waiting && self.socket.set_nonblocking(true).is_ok() {
            let _ = (&self.socket).write(&HEARTBEAT);
            let _ = self.socket.set_nonblocking(false);
        }
    }

    pub(super) fn end_calls(&self) {
        let _ = self.socket.shutdown(Shutdown::Read);
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Closing would not tell the client, if a forked child has the socket too.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// One client. Its methods give `None` to hang up on it.
pub(super) struct Served {
    connection: Connection,
    peer: Arc<Peer>,
    /// The warnings that it has had.
    told: Vec<Topic>,
}

fn spawn(
    engine: &Arc<Engine>,
    job: impl FnOnce(&Arc<Engine>) -> Option<()> + Send + 'static,
) -> io::Result<()> {
    let (engine, thread) = (engine.clone(), std::thread::Builder::new());
    thread.name("scenelog-client".into()).spawn(move || job(&engine)).map(drop)
}

/// Starts the shared thread. It ends once it has no clients, and the result is dropped.
pub(super) fn start(engine: &Arc<Engine>) -> io::Result<Sender<Served>> {
    let (sender, arrivals) = channel();
    spawn(engine, move |engine| serve_together(engine, &arrivals)).map(|()| sender)
}

/// Exchanges greetings with a new client, and then gives it to the `dispatcher`.
pub(super) fn welcome(
    engine: &Arc<Engine>,
    socket: Socket,
    dispatcher: Sender<Served>,
) -> io::Result<Weak<Peer>> {
    let peer = Arc::new(Peer { socket: socket.try_clone()?, phase: Mutex::new(Phase::Greeting) });
    let (weak, connection) = (Arc::downgrade(&peer), Connection::new(socket, Some(PATIENCE))?);
    let mut served = Served { connection, peer, told: Vec::new() };
    spawn(engine, move |engine| served.greet(engine).and_then(|()| dispatcher.send(served).ok()))?;
    Ok(weak)
}

fn accepted<T>(engine: &Engine, decoded: Result<T, String>) -> Option<T> {
    decoded
        .map_err(|cause| log::warn!("{:?}: refused a client: {cause}", engine.folder.path()))
        .ok()
}

impl Served {
    fn greet(&mut self, engine: &Engine) -> Option<()> {
        let greeting = protocol::decode_greeting(&self.connection.receive(MAX_GREETING).ok()?);
        if let Ok(Some(retention)) = greeting
            && engine.take_retention(Some(retention))
        {
            let _ = space::fill_reserve(engine);
        }
        // This tells a client of another version which one the owner has.
        self.connection.send(&protocol::encode_greeting(engine.options().retention));
        self.connection.flush().ok()?;
        *self.peer.phase.lock() = Phase::Answered;
        accepted(engine, greeting).map(drop)
    }

    fn decode(&self, engine: &Engine, call: &[u8]) -> Option<Call> {
        *self.peer.phase.lock() = Phase::Called;
        accepted(engine, protocol::decode_call(call))
    }

    /// The connection's next steps send it.
    fn answer(&mut self, engine: &Engine, answer: &[u8], has_failed: bool) -> Option<()> {
        *self.peer.phase.lock() = Phase::Answered;
        // Only the next owner can tell what a write did that poisoned this one.
        (!has_failed || engine.takes_writes()).then(|| self.connection.send(answer))
    }

    fn answer_write(
        &mut self,
        engine: &Engine,
        requests: &[Request],
        mut written: Result<Written>,
    ) -> Option<()> {
        written.iter_mut().for_each(|it| it.warnings = engine.warnings.untold(&mut self.told));
        let answer = protocol::encode_written(requests, &written, engine.folder.path());
        self.answer(engine, &answer, written.is_err())
    }

    fn carry_out(&mut self, engine: &Engine, call: Call) -> Option<()> {
        match call {
            Call::Write(requests, baseline) => {
                self.answer_write(engine, &requests, calls::write(engine, &requests, baseline))
            }
            Call::Upkeep(upkeep) => {
                let report = engine.maintain(|guard| maintenance::upkeep(guard, upkeep));
                let answer = protocol::encode_report(&report, engine.folder.path());
                self.answer(engine, &answer, report.is_err())
            }
        }
    }

    /// Goes on in a thread of its own, with a `call` that has been read or else the next.
    fn serve_alone(mut self, engine: &Arc<Engine>, mut call: Option<Call>) {
        // A client whose connection is dropped calls again.
        let _ = spawn(engine, move |engine| {
            loop {
                let next = match call.take() {
                    Some(call) => call,
                    None => self
                        .connection
                        .receive(MAX_FRAME)
                        .ok()
                        .and_then(|it| self.decode(engine, &it))?,
                };
                self.carry_out(engine, next)?;
            }
        });
    }
}

fn serve_together(engine: &Arc<Engine>, arrivals: &Receiver<Served>) -> Option<()> {
    let mut idle = Vec::new();
    loop {
        idle.extend(if idle.is_empty() { Some(arrivals.recv().ok()?) } else { None });
        idle.extend(arrivals.try_iter());
        let ready = socket::wait_for_input(idle.iter().map(|it| &it.peer.socket), Some(PATIENCE));
        let (mut callers, mut groups) = (Vec::new(), Vec::new());
        for (mut served, is_ready) in zip(std::mem::take(&mut idle), ready) {
            let step = if is_ready { served.connection.read(MAX_FRAME) } else { Ok(Step::Moved) };
            match step {
                Ok(Step::Received(call)) => match served.decode(engine, &call) {
                    Some(Call::Write(requests, None)) if calls::is_quick(engine, &requests) => {
                        callers.push(served);
                        groups.push(requests);
                    }
                    call => call
                        .into_iter()
                        .zip([served])
                        .for_each(|(call, served)| served.serve_alone(engine, Some(call))),
                },
                Ok(_) if served.connection.expected() > QUICK_CALL => {
                    served.serve_alone(engine, None)
                }
                Ok(_) => idle.push(served),
                Err(_) => {}
            }
        }
        for (mut served, (requests, written)) in
            zip(callers, zip(&groups, calls::write_together(engine, &groups)))
        {
            match served
                .answer_write(engine, requests, written)
                .and_then(|()| served.connection.step(0).ok())
            {
                Some(_) if served.connection.is_sending() => served.serve_alone(engine, None),
                Some(_) => idle.push(served),
                None => {}
            }
        }
    }
}
