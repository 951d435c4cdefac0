#!/usr/bin/env python3
"""Put what the benchmarks printed into the docs: update_docs.py [OUTPUT...].

Each block between `<!-- name -->` and `<!-- /name -->` replaces its namesake in
docs/performance.md. The headline table, there and in the README, is then taken from that page.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^<!-- (\w+) -->\n(.*?)^<!-- /\1 -->$", re.MULTILINE | re.DOTALL)
SHARE = re.compile(r" \(first [\d,]+ only\)")

# What to call it, its work in the page's tables, and the comparisons to show.
HEADLINE = [
    ("One writer, each append durable", "One writer, each append durable", ["SQLite", "redb"]),
    ("16 threads, each append durable", "16 threads, each append durable", ["SQLite", "redb"]),
    (
        "Poses in durable batches of 1,000",
        "1,000,000 poses in batches of 1,000",
        ["SQLite", "redb", "Loro, a transaction a batch", "Yrs, a transaction a batch"],
    ),
    (
        "`scenelog append` of poses as JSON Lines",
        "`scenelog append` of `poses`",
        ["vuer 0.1.6, in memory"],
    ),
    (
        "Stored for each pose, with history",
        "`poses`, 200,001 messages: Stored for each",
        ["SQLite", "Loro"],
    ),
    (
        "Reopen after a kill, with 10 million entries",
        "Reopen after a kill, 10,000,000 entries, 1,000 in the journal: time",
        ["100,000 entries, the same journal"],
    ),
    (
        "The scene at any point of 10 million entries",
        "The graph at a random point of 10,000,000 entries",
        ["100,000 entries"],
    ),
    (
        "Merging a million offline messages into as many",
        "Merging 1,000,000 offline messages into as many: `append_stream`",
        ["Loro, sets in memory", "Yrs, sets in memory"],
    ),
    (
        "A 640x480 camera frame from Python, each durable",
        "Each of 300 such frames as bytes, through close, each durable",
        ["Rerun, one sync at the end", "MCAP, one sync at the end"],
    ),
    (
        "A tick of 15 numpy poses from Python, deferred",
        "A tick of 15 numpy poses from Python, deferred, through close",
        ["Rerun, one sync at the end", "MCAP, raw bytes, one sync at the end"],
    ),
    (
        "From a commit to a follower in another process, at 1 kHz: p99",
        "Commit to follower at 1 kHz, 1 of 1,000 poses each: p99",
        [],
    ),
    (
        "One trajectory into numpy, from an hour of 37 nodes at 100 Hz",
        "`series` from Python: one of 37 nodes, in 360,000 messages",
        ["pyarrow, from those three columns alone"],
    ),
]


def figures(page: str) -> dict[str, dict[str, str]]:
    """For each work, everybody's figure."""
    found: dict[str, dict[str, str]] = {}
    for _, block in BLOCK.findall(page):
        lines = [line for line in block.splitlines() if line.startswith("| ")]
        table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
        work = ""
        for cells in table[1:]:
            line = dict(zip(table[0], cells, strict=True))
            if "Measure" in line:
                work = line["Workload"] or work
                found[f"{work}: {line['Measure']}"] = line
            elif "Against" in line:
                work = line["Work"] or work
                of_work = found.setdefault(work, {"scenelog": line["scenelog"]})
                share = "".join(SHARE.findall(line["Against"]))
                of_work[SHARE.sub("", line["Against"])] = line["Its figure"] + share
    return found


def headline(page: str) -> str:
    found, lines = figures(page), ["| Work | scenelog | Beside it |", "|---|---|---|"]
    for title, work, others in HEADLINE:
        if absent := [name for name in ["scenelog", *others] if name not in found.get(work, {})]:
            sys.exit(f"the headline needs the figure of {absent[0]} for {work!r}")
        beside = "<br>".join(f"{name}: {found[work][name]}" for name in others)
        lines.append(f"| {title} | {found[work]['scenelog']} | {beside} |")
    return "\n" + "\n".join(lines) + "\n\n"


def with_blocks(text: str, blocks: dict[str, str]) -> str:
    if unknown := blocks.keys() - dict(BLOCK.findall(text)).keys():
        sys.exit(f"the docs have no place for {', '.join(sorted(unknown))}")
    return BLOCK.sub(lambda m: f"<!-- {m[1]} -->\n{blocks.get(m[1], m[2])}<!-- /{m[1]} -->", text)


def main(outputs: list[str]) -> None:
    printed = "\n".join(Path(output).read_text(encoding="utf-8") for output in outputs)
    blocks = dict(BLOCK.findall(printed))
    page, readme = ROOT / "docs/performance.md", ROOT / "README.md"
    texts = {path: path.read_text(encoding="utf-8") for path in (page, readme)}
    texts[page] = with_blocks(texts[page], blocks)
    summary = {"headline": headline(texts[page])}
    for path, text in texts.items():
        path.write_text(with_blocks(text, summary), encoding="utf-8")
    kept = dict(BLOCK.findall(texts[page])).keys() - blocks.keys() - summary.keys()
    print(f"replaced: {', '.join(blocks) or 'none'}\nkept: {', '.join(sorted(kept)) or 'none'}")


if __name__ == "__main__":
    main(sys.argv[1:])
