"""Gives the store at argv[1] the JSON Lines of argv[2], as one stream."""

import json
import sys

import scenelog

with scenelog.create_graph(path=sys.argv[1]) as store, open(sys.argv[2], "rb") as lines:
    store.append_stream(map(json.loads, lines))
