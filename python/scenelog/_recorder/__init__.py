"""The parts of `record` that deal with vuer's socket and with stores. The rest is in the core."""
