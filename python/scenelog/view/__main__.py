"""`python -m scenelog.view STORE`."""

import argparse
import asyncio
import contextlib
import math
import os
import re
import signal
import sys
from datetime import datetime, timedelta
from pathlib import Path

from ..errors import ScenelogError, StoreNotFoundError
from ._playback.options import Options
from ._playback.reader import Reader

_EXAMPLES = """examples:
  %(prog)s run.scenelog
  %(prog)s run.scenelog --at-time 0:12
  %(prog)s run.scenelog --play --speed 4 --follow gripper
  %(prog)s run.scenelog --live --assets models

keys:
  space plays and pauses; left and right step, further with shift; up and down set the speed;
  page up and page down go to marks and episodes; home and end go to the ends; L follows the writer
"""


def main() -> int:
    """Serves until Ctrl-C, and returns the exit status."""
    parser = _parser()
    arguments = {name: v for name, v in vars(parser.parse_args()).items() if v is not None}
    if arguments["play"] and arguments["live"]:
        parser.error("--live and --play cannot go together")
    port = arguments.pop("port")
    options = Options(**arguments)
    try:
        _check(options)
        asyncio.run(_serve(options, port))
        return 0
    except KeyboardInterrupt:
        return 0
    except ModuleNotFoundError as error:
        advice = "pip install 'scenelog[view]' adds what is missing, and keeps your vuer"
        print(f"error: {error}; {advice}", file=sys.stderr)
    except ScenelogError as error:
        print(f"error: {error}", file=sys.stderr)
    except OSError as error:
        print(f"error: {error}; choose another port with --port", file=sys.stderr)
    return 1


def _check(options: Options) -> None:
    """Fails now on what would otherwise fail when the page opens."""
    try:
        reader = Reader(options)
    except StoreNotFoundError as error:
        if not options.live:
            raise
        return print(f"{error}; waiting for a writer", file=sys.stderr)
    with reader.store as store:
        first, key = reader.check_opening(), options.follow
        # A writer may have yet to make the node.
        if key and not (options.live or first.has_node(key) or store.graph.has_node(key)):
            raise ScenelogError(f"there is no node {key!r} to follow")


async def _serve(options: Options, port: int) -> None:
    from ._server import serve

    # Python 3.10 would raise KeyboardInterrupt inside whichever task runs. Windows lacks this call.
    interrupted = asyncio.Event()
    with contextlib.suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, _interrupt, interrupted)
    async with serve(options, port) as address:
        print("Open this address in a browser. Ctrl-C stops the viewer.", file=sys.stderr)
        print(address, flush=True)
        await interrupted.wait()


def _interrupt(interrupted: asyncio.Event) -> None:
    """A second Ctrl-C does not wait for the server to stop."""
    asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
    interrupted.set()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        # `scenelog view` starts this module, and says so.
        prog=os.environ.get("SCENELOG_VIEW_COMMAND") or "python -m scenelog.view",
        description="Shows a store's scene, cameras and plots in a browser. It only reads.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, point = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("path", metavar="STORE", type=Path, help="the store's folder")
    point("--at", metavar="N", type=int, help="the scene after the first N entries")
    point(
        "--at-time",
        metavar="T",
        type=_time,
        help="the scene at time T: M:SS from the start, ISO 8601 with a zone, or a number as in "
        "the timestamps",
    )
    point("--live", action="store_true", help="follow the writer: always the newest scene")
    add("--play", action="store_true", help="play history, from the start or from that point")
    add("--speed", metavar="X", type=_positive, help="X times the recorded pace (default: 1)")
    add("--max-pause", metavar="S", type=_positive, help="cut pauses to S seconds (default: 5)")
    add("--loop", action="store_true", default=None, help="start again at the end")
    add("--follow", metavar="KEY", help="keep the camera on this node and its children")
    add(
        "--up",
        choices=["y", "z"],
        help="the axis that points up (default: the root's `up`, or y); a recording has its own",
    )
    add(
        "--assets",
        dest="workspace",
        metavar="DIR",
        type=_folder,
        help="the app's workspace, for the files that the store lacks",
    )
    add("--port", type=_port, default=8012, help="0 takes any free one (default: 8012)")
    return parser


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _positive(text: str) -> float:
    if not _number(text) > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _time(text: str) -> float | datetime | timedelta:
    if match := re.fullmatch(r"(?:(\d{1,6}):)?(\d{1,6}):(\d\d?(?:\.\d*)?)", text):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if math.isfinite(_number(text)):
        return float(text)
    try:
        time = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time") from None
    if time.tzinfo is None:
        raise argparse.ArgumentTypeError(f"{text!r} has no zone, such as Z or +01:00")
    return time


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(text)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
