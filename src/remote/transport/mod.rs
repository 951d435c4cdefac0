//! Requests for a remote's objects. Nothing here knows what they hold.
//!
//! `bucket` makes each request of a `service` or a `folder`, and `address` says which. `tasks` runs the requests
//! on threads of their own, and `failure` turns the client's errors into this crate's.

mod address;
mod bucket;
mod failure;
mod folder;
mod service;
mod tasks;

pub(crate) use self::address::Address;
pub(super) use self::bucket::Bucket;
pub(super) use self::failure::{permanent, transient};
pub(super) use self::folder::LOG;
pub(super) use self::tasks::{Network, POLL_INTERVAL, Task};
