//! The files of a store. The only code that knows redb and bincode.

mod codec;
