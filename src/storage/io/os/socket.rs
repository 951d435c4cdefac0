//! The Unix socket in a store's folder. Other systems have none, and only borrow the types.

use std::io;
#[cfg(not(unix))]
pub(crate) use std::net::{TcpListener as Listener, TcpStream as Socket};
#[cfg(unix)]
use std::os::fd::OwnedFd;
#[cfg(unix)]
pub(crate) use std::os::unix::net::{UnixListener as Listener, UnixStream as Socket};
use std::path::Path;
use std::time::Duration;

#[cfg(unix)]
fn unbound() -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None)?;
    socket.set_nonblocking(true).map(|()| socket)
}

/// The listener does not block. Only those who may write to both the folder and the journal can
/// connect to it.
#[cfg(unix)]
pub(crate) fn listen(address: &Path) -> io::Result<Listener> {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};

    let folder = fs::metadata(address.with_file_name("."))?;
    let journal = fs::metadata(address.with_file_name(crate::storage::io::names::JOURNAL))?;
    let socket = unbound()?;
    socket.bind(&socket2::SockAddr::unix(address)?)?;
    // Only root can give it away, and only a member can give it a group.
    let _ = lchown(address, Some(journal.uid()), None);
    let has_group =
        lchown(address, None, Some(journal.gid())).is_ok() && folder.gid() == journal.gid();
    let mode = match folder.mode() & journal.mode() {
        mode if mode & 0o002 != 0 => 0o666,
        mode if mode & 0o020 != 0 && has_group => 0o660,
        _ => 0o600,
    };
    fs::set_permissions(address, fs::Permissions::from_mode(mode))?;
    // Nobody can connect before this.
    socket.listen(128)?;
    Ok(OwnedFd::from(socket).into())
}

/// It fails rather than wait for a listener that takes no more.
#[cfg(unix)]
pub(crate) fn connect(address: &Path) -> io::Result<Socket> {
    let socket = unbound()?;
    socket.connect(&socket2::SockAddr::unix(address)?)?;
    socket.set_nonblocking(false).map(|()| OwnedFd::from(socket).into())
}

/// Waits until a read of one of `sockets` would not, and says of which. After a failure it is none.
///
/// A read that blocks is also woken when the other side reads, which costs a context switch.
#[cfg(unix)]
pub(crate) fn wait_for_input<'a>(
    sockets: impl Iterator<Item = &'a Socket>,
    timeout: Option<Duration>,
) -> Vec<bool> {
    use rustix::event::{PollFd, PollFlags, poll};

    let mut watched = Vec::from_iter(sockets.map(|socket| PollFd::new(socket, PollFlags::IN)));
    let _ = poll(&mut watched, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref());
    watched.iter().map(|socket| !socket.revents().is_empty()).collect()
}

#[cfg(not(unix))]
pub(crate) fn wait_for_input<'a>(
    sockets: impl Iterator<Item = &'a Socket>,
    _: Option<Duration>,
) -> Vec<bool> {
    sockets.map(|_| true).collect()
}

#[cfg(not(unix))]
pub(crate) fn listen(_: &Path) -> io::Result<Listener> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(unix))]
pub(crate) fn connect(_: &Path) -> io::Result<Socket> {
    Err(io::ErrorKind::Unsupported.into())
}
