//! Messages and graphs as bytes.
