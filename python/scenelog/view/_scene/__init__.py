"""Turns graphs into what vuer's client draws, and their changes into events."""
