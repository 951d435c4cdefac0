//! vuer's dict form, in JSON and MessagePack.
