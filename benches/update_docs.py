#!/usr/bin/env python3
"""Put the figures that benches/run printed into the docs: update_docs.py OUTPUT...

The docs choose the rows. In a table between `<!-- figures -->` and `<!-- /figures -->`, a row
names a work and its comparisons as the benchmark does, and this script rewrites their figures.
A row whose work the output lacks stays as it is, and is listed.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]
BLOCK = re.compile(r"^<!-- (\w+) -->\n(.*?)^<!-- /\1 -->$", re.MULTILINE | re.DOTALL)

# For each work, the figure of scenelog and of each comparison.
Figures = dict[str, dict[str, str]]

# The titles in the docs that differ from the benchmark's name for the work.
PRINTED_AS = {
    "A 640x480 frame from Python, each durable": (
        "Each of 300 such frames as bytes, through close, each durable"
    ),
    "The same frame, deferred": "Each of 300 such frames as bytes, through close, deferred",
    "A tick of 15 numpy poses, deferred": (
        "A tick of 15 numpy poses from Python, deferred, through close"
    ),
    "Poses in batches, beside four followers": "Batches of 1,000, with the feed and four followers",
    "Stored for each pose, with history": "`poses`, 200,001 messages: Stored for each",
    "Four concurrent writers with undo, in batches": "`collab`, 20,000 messages: Messages",
    "Reopen after a kill, with 10 million entries": (
        "Reopen after a kill, 10,000,000 entries, 1,000 in the journal: time"
    ),
    "The slowest 1 MB frame at 30 Hz, during a prune": (
        "The slowest append at 30 Hz, while that store is pruned to three quarters"
    ),
    "One trajectory into numpy, from an hour of 37 nodes at 100 Hz": (
        "`series` from Python: one of 37 nodes, in 360,000 messages"
    ),
}


def rows(table: str) -> Iterator[tuple[str, list[str]]]:
    """Each line of a Markdown table with its cells, the headings first."""
    for line in table.splitlines():
        if line.startswith("| "):
            yield line, [cell.strip() for cell in line.split("|")[1:-1]]


def read_figures(printed: str) -> Figures:
    found: Figures = {}
    for _, block in BLOCK.findall(printed):
        table, work = [cells for _, cells in rows(block)], ""
        for cells in table[1:]:
            row = dict(zip(table[0], cells, strict=True))
            if "Measure" in row:
                work = row["Workload"] or work
                found[f"{work}: {row['Measure']}"] = row
            elif "Against" in row:
                work = row["Work"] or work
                of_work = found.setdefault(work, {"scenelog": row["scenelog"]})
                # How far a peer got within its time limit varies, so it goes with the figure.
                name, *share = row["Against"].partition(" (first ")
                of_work[name] = row["Its figure"] + "".join(share)
    return found


def refresh_table(table: str, figures: Figures) -> str:
    for line, (title, _, beside) in list(rows(table))[1:]:
        of_work = figures.get(PRINTED_AS.get(title, title))
        if of_work is None:
            print(f"not in the output, so left as it is: {title}")
            continue
        names = [item.rpartition(": ")[0] for item in beside.split("<br>") if item]
        if absent := [name for name in names if not of_work.get(name)]:
            sys.exit(f"the output has no figure of {absent[0]!r} for {title!r}")
        beside = "<br>".join(f"{name}: {of_work[name]}" for name in names)
        table = table.replace(line, f"| {title} | {of_work['scenelog']} | {beside} |")
    return table


def main(outputs: list[str]) -> None:
    printed = "\n".join(Path(output).read_text(encoding="utf-8") for output in outputs)
    figures, blocks = read_figures(printed), dict(BLOCK.findall(printed))
    if not figures:
        sys.exit("give the output of benches/run, with at least one whole table of a standard run")

    def refresh(block: re.Match[str]) -> str:
        name, text = block.groups()
        text = refresh_table(text, figures) if name == "figures" else blocks.get(name, text)
        return f"<!-- {name} -->\n{text}<!-- /{name} -->"

    # Both pages are worked out first, so that a failure changes neither.
    texts = {page: BLOCK.sub(refresh, page.read_text(encoding="utf-8")) for page in PAGES}
    for page, text in texts.items():
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
