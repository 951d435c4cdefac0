//! Finding a store's owner, or becoming it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connection::{Connection, MAX_FRAME, Step};
use super::protocol::{decode_greeting, encode_greeting};
use crate::error::{Error, Result};
use crate::storage::io::claims::{Claim, Claims, Holder, Subject};
use crate::storage::io::names::{JOURNAL, SOCKET};
use crate::storage::io::os::socket;
use crate::storage::io::{Access, File, Folder, Lock, RETRY_PAUSE};
use crate::storage::random_token;
use crate::store::options::Options;
use crate::store::retention::Retention;

/// How often a client that waits checks that the owner is alive. The socket does not tell, since
/// a forked child of a dead owner may keep it open.
const TICK: Duration = Duration::from_millis(20);
/// How long the journal may be locked by a process that takes no clients. That is enough for a
/// reader to copy it, and for an owner to close it.
const UNCLAIMED_FOR: Duration = Duration::from_secs(2);

/// What a process needs in order to write to a store, either as its owner or as a client.
pub(crate) struct Dialer {
    folder: Folder,
    pub(crate) journal: File,
    pub(crate) claims: Arc<Claims>,
    retention: Option<Retention>,
    timeout: Duration,
    /// Taken once the claims count between processes.
    retention_claim: Option<Claim>,
    /// It makes the owner listen.
    client_claim: Option<Claim>,
}

pub(crate) enum Dialed {
    /// This process is now the owner. It has the claim, unless the store has no file for claims yet.
    Lock(Lock, Option<Claim>),
    Owner(Owner),
}

/// A client's connection to the owner.
pub(crate) struct Owner {
    connection: Connection,
    holder: Holder,
    /// The one that was in force when it greeted.
    pub(crate) retention: Option<Retention>,
    claims: Arc<Claims>,
    timeout: Duration,
}

/// Why a call has no answer.
pub(crate) enum NoAnswer {
    /// The owner has closed the connection, or has died.
    Gone,
    /// It may still answer.
    Silent(String),
}

fn silence(holder: Holder, timeout: Duration) -> String {
    format!("{holder} holds the journal, and has not answered for {timeout:?}; it may be stopped")
}

impl Owner {
    pub(crate) fn send(&mut self, call: &[u8]) {
        self.connection.send(call);
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.claims.still_holds(self.holder)
    }

    /// Waits for the answer to the last call, for as long as the owner shows signs of life.
    pub(crate) fn answer(&mut self) -> Result<Vec<u8>, NoAnswer> {
        // Ticks are counted, not timed, so that a client that was stopped itself blames nobody.
        let mut silent = Duration::ZERO;
        while silent < self.timeout {
            match self.connection.step(MAX_FRAME).map_err(|_| NoAnswer::Gone)? {
                Step::Received(answer) => return Ok(answer),
                Step::Moved => silent = Duration::ZERO,
                Step::TimedOut(_) if self.connection.takes_heartbeats() => silent = Duration::ZERO,
                Step::TimedOut(waited) if self.is_alive() => silent += waited.min(5 * TICK),
                Step::TimedOut(_) => return Err(NoAnswer::Gone),
            }
        }
        Err(NoAnswer::Silent(silence(self.holder, self.timeout)))
    }
}

/// Says that this process has the journal's lock, and takes clients. `None` if it cannot.
pub(crate) fn claim_ownership(claims: &Arc<Claims>) -> Option<Claim> {
    claims.take(Subject::Owner, &random_token().to_string()).ok()?.ok()
}

impl Dialer {
    pub(crate) fn new(folder: &Folder, journal: File, options: &Options) -> Self {
        Self {
            folder: folder.clone(),
            journal,
            claims: Claims::new(folder),
            retention: options.retention,
            timeout: options.owner_timeout,
            retention_claim: None,
            client_claim: None,
        }
    }

    fn locked(&self, cause: String) -> Error {
        Error::Locked { path: self.folder.path().into(), cause }
    }

    /// Opens the claims, and holds the others to this process's retention. Returns whether they
    /// count between processes.
    pub(crate) fn open_claims(&mut self, access: Access) -> Result<bool> {
        let is_open = self.claims.open(access);
        if let Some(retention) = self.retention.filter(|_| is_open) {
            let claimed =
                self.claims.share(Subject::Retention, &format!("{:?}", retention.parts()))?;
            let refusal = |holder| {
                format!("{holder} has it open with another retention; give the same one, or none")
            };
            self.retention_claim = Some(claimed.map_err(|holder| self.locked(refusal(holder)))?);
        }
        Ok(is_open)
    }

    /// Ends this process's part as a client. The result must live as long as the store is open.
    pub(crate) fn into_retention_claim(self) -> Option<Claim> {
        self.retention_claim
    }

    /// Fails with `Locked` if the journal's holder takes no clients, or does not answer.
    pub(crate) fn dial(&mut self) -> Result<Dialed> {
        let (mut waited, mut unclaimed) = (Duration::ZERO, Duration::ZERO);
        loop {
            let start = Instant::now();
            self.folder.check_in_place(JOURNAL)?;
            // The file is made only by an owner, which has found the store to be sound.
            let has_claims = self.open_claims(Access::Write)?;
            if let Some(lock) = self.folder.try_lock(&self.journal)? {
                // Once there is a claim, a client would wait at a dead owner's socket.
                let _ = self.folder.socket_address().map(std::fs::remove_file);
                let claim = has_claims.then(|| claim_ownership(&self.claims)).flatten();
                return Ok(Dialed::Lock(lock, claim));
            }
            if has_claims && self.client_claim.is_none() {
                self.client_claim = self.claims.share(Subject::Client, "")?.ok();
            }
            let holder = self.claims.holder(Subject::Owner);
            if let Some(owner) = holder.map(|holder| self.greet(holder)).transpose()?.flatten() {
                return Ok(Dialed::Owner(owner));
            }
            std::thread::sleep(RETRY_PAUSE);
            let pause = start.elapsed().min(5 * TICK);
            // A store's first owner can claim it only once it has migrated and recovered it.
            let may_be_opening = !has_claims && self.folder.socket_address().is_ok();
            let patience = if may_be_opening { self.timeout } else { UNCLAIMED_FOR };
            (waited, unclaimed) = match holder {
                Some(holder) if waited >= self.timeout => {
                    return Err(self.locked(silence(holder, self.timeout)));
                }
                Some(_) => (waited + pause, Duration::ZERO),
                None if unclaimed >= patience => return Err(self.locked(UNSHARED.into())),
                None => (waited, unclaimed + pause),
            };
        }
    }

    /// Connects to the present owner. `None` if it is not listening, or not yet.
    pub(crate) fn greet(&self, holder: Holder) -> Result<Option<Owner>> {
        let connected = self.folder.socket_address().and_then(|at| socket::connect(&at));
        let connection = match connected.and_then(|socket| Connection::new(socket, Some(TICK))) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(Error::io(self.folder.path_of(SOCKET), error));
            }
            Err(_) => return Ok(None),
            Ok(connection) => connection,
        };
        let (claims, timeout) = (self.claims.clone(), self.timeout);
        let mut owner = Owner { connection, holder, retention: None, claims, timeout };
        owner.send(&encode_greeting(self.retention));
        match owner.answer().map(|greeting| decode_greeting(&greeting)) {
            Ok(Ok(retention)) => Ok(Some(Owner { retention, ..owner })),
            Ok(Err(_)) => Err(self.locked(format!(
                "{holder} writes to it with another release of scenelog; use one release for both"
            ))),
            Err(NoAnswer::Gone) => Ok(None),
            Err(NoAnswer::Silent(cause)) => Err(self.locked(cause)),
        }
    }
}

const UNSHARED: &str = "another writer has it to itself, since it is still migrating the store, \
    is an earlier release of scenelog, or has no Unix sockets on this file system; wait for that one \
    or close it, or open the store read-only";
