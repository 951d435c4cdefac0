"""The dataclasses: vuer's, which `scenelog.types` lists, and the results of a store's calls."""
