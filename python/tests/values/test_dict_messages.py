"""A message as a plain dict takes a fast path, which must not differ from the general one."""

import math

import numpy as np

import scenelog

OP = {"otype": "number.set", "key": "scene", "path": "x", "value": 1.5}
HEAD = {"id": "p:1", "sessionId": "p", "clock": {"p": 1}, "lamportTime": 1, "timestamp": 5.0}
NUMBERS = [0, -1, 1.0, -0.0, math.nan, math.inf, 2**53 + 1, 2**63, 2**64, True, np.float64(2), None]
TEXTS = ["", "é\0", "\ud800", "x" * 5000, "_meta", np.str_("p"), b"p", 1]
OP_CHANGES = [
    *({"value": value} for value in [*NUMBERS, "1", [1]]),
    *({field: text} for field in ("otype", "key", "path") for text in TEXTS),
    *(
        {"otype": otype.value, "value": value}
        for otype in scenelog.OType
        for value in (2, [], [1, 2.5, -0.0], [0.5] * 4, [1, True, 2**63], [0.5] * 1025)
    ),
]
CHANGES = [
    *({field: number} for field in ("lamportTime", "timestamp") for number in NUMBERS),
    *({field: text} for field in ("id", "sessionId") for text in TEXTS),
    *({"clock": {"p": 1, "q": number}} for number in NUMBERS),
    *({"clock": {text: 1, "p": 1}} for text in TEXTS),
    *({"clock": clock} for clock in ({}, {"p": 0}, {"z": 2, "p": 1, "a": 3}, None)),
    *({"ops": ops} for ops in ([], [OP, None], [OP, {**OP, "value": "a"}], [OP] * 1025, (OP,))),
    *({"ops": [{**OP, **change}]} for change in OP_CHANGES),
]


def outcome(message):
    with scenelog.create_graph("me") as store:
        try:
            store.append(message)
        except (scenelog.ScenelogError, TypeError, ValueError, OverflowError) as error:
            return type(error), str(error)
        # The text tells 1 from 1.0 and 0.0 from -0.0, and makes NaN equal to itself.
        return "stored", repr([entry.msg for entry in store.history()])


def test_both_paths_store_the_same_message_or_give_the_same_error():
    kinds = set()
    for change in CHANGES:
        message = {**HEAD, "ops": [OP], **change}
        fast = outcome(message)
        # An unknown key forces the general path.
        assert fast == outcome({**message, "unknown": 0}), change
        kinds.add(fast[0])
    assert {"stored", scenelog.MalformedError} <= kinds
