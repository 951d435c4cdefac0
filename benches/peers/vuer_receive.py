"""Time vuer parsing and receiving a JSON Lines file in memory: vuer_receive.py FILE SECONDS.

It stops once SECONDS have passed, and prints how far it got and the properties that resulted.
"""

import json
import sys
import time
from importlib.metadata import version

from vuer.rtc import CRDTMessage, create_graph  # type: ignore[import-untyped]


def main(path: str, time_box: float) -> None:
    if version("vuer") != "0.1.6":
        sys.exit(f"this needs vuer 0.1.6, not {version('vuer')}")
    store = create_graph("benchmark")
    messages = 0
    start = time.perf_counter()
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            store.receive(CRDTMessage.from_dict(json.loads(line)))
            messages += 1
            if messages % 1000 == 0 and time.perf_counter() - start > time_box:
                break
    seconds = time.perf_counter() - start
    properties = [
        [[key, name], value]
        for key, node in store.get_state().graph.nodes.items()
        for name, value in node.properties.items()
    ]
    json.dump({"messages": messages, "seconds": seconds, "properties": properties}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
