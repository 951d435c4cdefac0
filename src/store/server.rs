//! The thread that lets several processes write a store. In a client it follows the owner. In the
//! owner it takes clients, and gives each a thread that puts its writes into the queue.
//!
//! The socket is made only once a client asks for it, so the folder of a lone writer holds nothing
//! but plain files.

use std::io::{self, Write};
use std::iter::zip;
use std::net::Shutdown;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::engine::ipc::connection::{Connection, HEARTBEAT, MAX_FRAME};
use super::engine::ipc::dial::claim_ownership;
use super::engine::ipc::protocol::{self, Call, MAX_GREETING, Written};
use super::engine::ipc::resend::{Baseline, store_once};
use super::engine::{Engine, Request, Topic};
use super::maintenance::{self, space};
use crate::error::Result;
use crate::message::{Id, VectorClock};
use crate::platform::locks::Mutex;
use crate::storage::io::claims::Subject;
use crate::storage::io::os::socket::{self, Listener, Socket};

/// How often an owner looks for a first client, and then for further ones.
const ALONE_PAUSE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(10);
/// How often a client that waits is told that the owner is at work.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(250);

/// The owner's end of one client's connection.
struct Peer {
    socket: Socket,
    /// Whether the client waits for an answer that is not being sent yet.
    is_waiting: Mutex<bool>,
}

struct Server<'a> {
    engine: &'a Arc<Engine>,
    listener: Option<Listener>,
    peers: Vec<Weak<Peer>>,
    last_heartbeat: Option<Instant>,
}

pub(crate) fn run(engine: &Arc<Engine>) {
    let (mut pause, mut is_idle) = (PAUSE, false);
    let was_client = engine.is_client();
    while engine.is_client() && engine.pause_server(pause, is_idle) {
        (pause, is_idle) = engine.follow_owner();
    }
    if engine.is_client() {
        return;
    }
    let mut server = Server { engine, listener: None, peers: Vec::new(), last_heartbeat: None };
    if was_client && server.turn() {
        // If the disk is too full for it, the first checkpoint makes room.
        let _ = space::fill_reserve(engine);
    }
    while server.turn() && engine.pause_server(server.pause(), false) {}
}

impl Server<'_> {
    fn pause(&self) -> Duration {
        if self.listener.is_some() { PAUSE } else { ALONE_PAUSE }
    }

    /// Returns whether to go on.
    fn turn(&mut self) -> bool {
        let engine = self.engine;
        engine.drop_unclaimed_retention();
        if self.listener.is_none() && !engine.claims.is_claimed(Subject::Client) {
            return true;
        }
        if engine.is_poisoned() && engine.claims.is_claimed(Subject::Client) {
            // A client recovers the store, and so finds out what the failed write left.
            self.stop();
            let _ = engine.maintain(|maintenance| maintenance.writer().give_up_journal());
            return false;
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
        true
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
        let peer = Arc::new(Peer { socket: socket.try_clone()?, is_waiting: Mutex::default() });
        self.peers.push(Arc::downgrade(&peer));
        let (engine, connection) = (self.engine.clone(), Connection::new(socket, None)?);
        let thread = std::thread::Builder::new().name("scenelog-client".into());
        thread.spawn(move || serve(&engine, connection, &peer)).map(drop)
    }

    /// The calls that have come are still answered.
    fn stop(&mut self) {
        if self.listener.take().is_some() {
            let _ = self.engine.folder.socket_address().map(std::fs::remove_file);
        }
        for peer in self.peers.drain(..).filter_map(|peer| peer.upgrade()) {
            let _ = peer.socket.shutdown(Shutdown::Read);
        }
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Peer {
    fn beat(&self) {
        let is_waiting = self.is_waiting.lock();
        // This must not wait for a client that is stopped. Nothing else uses the socket meanwhile.
        if *is_waiting && self.socket.set_nonblocking(true).is_ok() {
            let _ = (&self.socket).write(&HEARTBEAT);
            let _ = self.socket.set_nonblocking(false);
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Closing would not tell the client, if a forked child has the socket too.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Answers one client's calls, until it goes, says something invalid, or needs another owner.
fn serve(engine: &Engine, mut connection: Connection, peer: &Peer) -> Option<()> {
    let refuse =
        |cause: &String| log::warn!("{:?}: refused a client: {cause}", engine.folder.path());
    let greeting = protocol::decode_greeting(&connection.receive(MAX_GREETING).ok()?);
    if let Ok(Some(retention)) = greeting
        && engine.take_retention(retention)
    {
        let _ = space::fill_reserve(engine);
    }
    // This tells a client of another version which one the owner has.
    connection.send(&protocol::encode_greeting(None));
    connection.flush().ok()?;
    greeting.inspect_err(refuse).ok()?;
    let (folder, mut told) = (engine.folder.path(), Vec::new());
    loop {
        let call = connection.receive(MAX_FRAME).ok()?;
        *peer.is_waiting.lock() = true;
        let (answer, has_failed) = match protocol::decode_call(&call).inspect_err(refuse).ok()? {
            Call::Write(requests, baseline) => {
                let written = write(engine, &requests, baseline, &mut told);
                let answer = protocol::encode_written(&requests, &written, folder);
                (answer, written.is_err())
            }
            Call::Upkeep(upkeep) => {
                let report = engine.maintain(|guard| maintenance::upkeep(guard, upkeep));
                (protocol::encode_report(&report, folder), report.is_err())
            }
        };
        *peer.is_waiting.lock() = false;
        // Only the next owner can tell what a write did that poisoned this one.
        if has_failed && !engine.takes_writes() {
            return None;
        }
        connection.send(&answer);
    }
}

fn write(
    engine: &Engine,
    requests: &[Request],
    baseline: Option<Baseline>,
    told: &mut Vec<Topic>,
) -> Result<Written> {
    let commit = |mut rest: Vec<Request>| {
        if rest.iter().any(Request::has_messages) {
            maintenance::ensure_room(engine)?;
        }
        // Only a request by itself can have its replay run off the lock.
        match rest.pop_if(|_| requests.len() == 1 && !requests[0].is_deferred()) {
            Some(only) => engine.submit_forwarded(only).map(|outcome| vec![Ok(outcome)]),
            None => engine.submit_forwarded(Request::Forwarded(rest)).map(|outcome| outcome.parts),
        }
    };
    let outcomes = store_once(&engine.head(), requests, baseline, commit)?;
    let mut sequences = VectorClock::new();
    for (request, outcome) in zip(requests, &outcomes) {
        let receipts = outcome.iter().flat_map(|outcome| &outcome.receipts);
        for (draft, receipt) in zip(request.all_drafts(), receipts) {
            if let Id::Numbered(_, sequence) = receipt.message.parsed_id() {
                sequences.raise(&draft.session, sequence);
            }
        }
    }
    let (position, warnings) = (engine.head().ledger.count, engine.warnings.untold(told));
    Ok(Written { position, sequences, outcomes, warnings })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::engine::{DeferredDraft, Draft};
    use crate::value::BlobRef;
    use crate::{Message, Operation, Store, Value};

    fn requests(value: Value) -> Vec<Request> {
        let ops = vec![
            Operation::number_set("arm", "q", [0.5, 1.5]),
            Operation::array_push("arm", "q", 1),
        ];
        let (description, timestamp) = (Some("why".into()), Some(5.0));
        let draft = Draft {
            session: "a".into(),
            ops,
            description,
            timestamp,
            unacked: true,
            is_sample: true,
        };
        let ops =
            [Operation::number_set("scene", "x", value), Operation::number_add("arm", "q", 1)];
        let (plain, clock) = (
            Message::new("b:1", "b", VectorClock::new(), 9, 0.0, []),
            VectorClock::from([("a", 1)]),
        );
        let message = plain.unwrap().with_ops(ops.into_iter().collect()).unwrap();
        let listener = Some(std::sync::mpsc::channel().0);
        vec![
            Request::Drafts(vec![DeferredDraft::new(draft.clone(), Default::default(), listener)]),
            Request::Append(vec![message.clone()]),
            Request::Deferred(vec![message]),
            Request::Author(draft),
            Request::AckAll(clock),
            Request::Ack("a:2".into()),
            Request::Sync(Default::default(), Default::default()),
            Request::Peer("a".into()),
        ]
    }

    fn spoilt(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let with = |at, byte: u8| [&bytes[..at], &[byte], &bytes[at + 1..]].concat();
        let changes = move |at: usize| [0, 0xfd, 0xff, bytes[at] ^ 1].map(|byte| with(at, byte));
        (0..bytes.len()).flat_map(move |at| changes(at).into_iter().chain([bytes[..at].to_vec()]))
    }

    #[test]
    fn no_spoilt_call_harms_the_owner_and_no_spoilt_answer_the_client() {
        let (requests, folder, store) =
            (requests(1.into()), "/".as_ref(), Store::in_memory().unwrap());
        let written = write(&store.0.engine, &requests, None, &mut Vec::new());
        let answer = protocol::encode_written(&requests, &written, folder);
        let receipts = |written: Written| {
            Vec::from_iter(written.outcomes.into_iter().map(|it| it.unwrap().receipts))
        };
        let decoded = protocol::decode_written(&requests, &answer, folder).unwrap();
        assert_eq!(receipts(decoded.unwrap()), receipts(written.unwrap()));
        let refused =
            spoilt(&answer).filter(|it| protocol::decode_written(&requests, it, folder).is_err());
        assert!(refused.count() > answer.len());

        let baseline = Baseline { sequences: [("a", 0)].into(), ..Baseline::default() };
        let (call, mut taken) = (protocol::encode_write(&requests, Some(&baseline)).unwrap(), 0);
        for call in spoilt(&call).filter_map(|call| protocol::decode_call(&call).ok()) {
            let (Call::Write(requests, baseline), store) = (call, Store::in_memory().unwrap())
            else {
                continue;
            };
            let written = write(&store.0.engine, &requests, baseline, &mut Vec::new());
            protocol::encode_written(&requests, &written, folder);
            store.checkpoint().unwrap();
            taken += 1;
        }
        assert!(taken > 100);
    }

    #[test]
    fn a_call_cannot_refer_to_the_owners_files() {
        let reference = BlobRef { hash: [0; 32], size: 1 << 20, pack: 1, span: 64..128 };
        let call = protocol::encode_write(&requests(reference.into()), None).unwrap();
        assert_eq!(
            protocol::decode_call(&call).err().unwrap(),
            "a message refers to a stored value"
        );
    }
}
