//! The thread that lets several processes write a store. In a client it follows the owner. In the
//! owner it takes clients, whose calls `dispatch` reads and `calls` carries out.
//!
//! The socket is made only once a client asks for it, so the folder of a lone writer holds nothing
//! but plain files.

mod calls;
mod dispatch;

use std::io;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use self::dispatch::{Peer, Served};
use super::engine::ipc::dial::claim_ownership;
use super::engine::{Engine, Topic};
use super::maintenance::space;
use crate::storage::io::claims::Subject;
use crate::storage::io::os::socket::{self, Listener, Socket};

/// How often an owner looks for a first client, and then for further ones.
const ALONE_PAUSE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(10);
/// How often a client that waits is told that the owner is at work.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(250);

struct Server<'a> {
    engine: &'a Arc<Engine>,
    listener: Option<Listener>,
    peers: Vec<Weak<Peer>>,
    dispatcher: Option<Sender<Served>>,
    last_heartbeat: Option<Instant>,
}

pub(crate) fn run(engine: &Arc<Engine>) {
    let was_client = engine.is_client();
    follow(engine);
    if !engine.is_client() {
        serve(engine, was_client);
        follow(engine);
    }
}

fn follow(engine: &Engine) {
    let mut pause = PAUSE;
    while engine.is_client() && engine.pause_server(pause) {
        pause = engine.follow_owner();
    }
}

fn serve(engine: &Arc<Engine>, was_client: bool) {
    let mut server = Server {
        engine,
        listener: None,
        peers: Vec::new(),
        dispatcher: None,
        last_heartbeat: None,
    };
    server.turn();
    if was_client {
        // If the disk is too full for it, the first checkpoint makes room.
        let _ = space::fill_reserve(engine);
    }
    while !engine.is_client() && engine.pause_server(server.pause()) {
        server.turn();
    }
}

impl Server<'_> {
    fn pause(&self) -> Duration {
        if self.listener.is_some() { PAUSE } else { ALONE_PAUSE }
    }

    fn turn(&mut self) {
        let engine = self.engine;
        engine.drop_unclaimed_retention();
        if self.listener.is_none() && !engine.claims.is_claimed(Subject::Client) {
            return;
        }
        if engine.is_poisoned() && engine.claims.is_claimed(Subject::Client) {
            self.stop();
            return engine.give_way();
        }
        if self.last_heartbeat.is_none_or(|at| at.elapsed() >= HEARTBEAT_EVERY) {
            self.last_heartbeat = Some(Instant::now());
            self.listen();
            self.peers.retain(|peer| peer.upgrade().inspect(|peer| peer.beat()).is_some());
        }
        while let Some((socket, _)) = self.listener.as_ref().and_then(|it| it.accept().ok()) {
            // A client whose connection is dropped tries again.
            let _ = self.take(socket);
        }
    }

    /// Makes the socket, unless it is there.
    fn listen(&mut self) {
        let Engine { folder, claims, ownership, warnings, .. } = &**self.engine;
        let Ok(address) = folder.socket_address() else { return };
        if self.listener.is_some() && address.exists() {
            return;
        }
        let _ = std::fs::remove_file(&address);
        let listener = socket::listen(&address).inspect_err(|error| {
            let text =
                format!("other processes cannot write to the store, for lack of a socket: {error}");
            warnings.raise(Topic::Socket, text);
        });
        self.listener = listener.ok();
        // Without the claim, they do not wait for an answer.
        let mut ownership = ownership.lock();
        let claim = || ownership.take().or_else(|| claim_ownership(claims));
        *ownership = self.listener.is_some().then(claim).flatten();
    }

    fn take(&mut self, socket: Socket) -> io::Result<()> {
        let dispatcher = match &self.dispatcher {
            Some(dispatcher) => dispatcher,
            None => self.dispatcher.insert(dispatch::start(self.engine)?),
        };
        self.peers.push(dispatch::welcome(self.engine, socket, dispatcher.clone())?);
        Ok(())
    }

    /// The calls that have come are still answered.
    fn stop(&mut self) {
        if self.listener.take().is_some() {
            let _ = self.engine.folder.socket_address().map(std::fs::remove_file);
        }
        self.peers.drain(..).filter_map(|peer| peer.upgrade()).for_each(|peer| peer.end_calls());
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
