"""The command, the stubs, and the guides' examples."""

import json
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, commit, count, message, run_python, start_python

import scenelog

COMMAND = Path(sysconfig.get_path("scripts")) / "scenelog"


def command(*args, **options):
    return subprocess.run([COMMAND, *args], capture_output=True, text=True, timeout=120, **options)


def test_the_command_and_the_package_share_stores(path):
    lines = "".join(json.dumps(message(n).to_dict()) + "\n" for n in (1, 2))
    assert command("append", path, "--ack", input=lines).stdout == "peer:1\npeer:2\n"
    with scenelog.create_graph(path=path) as store:
        commit(store)
    assert json.loads(command("show", path, "--json").stdout) == store.graph.to_dict()
    assert count(store.graph) == 3
    assert command("show", path / "absent").returncode == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_command(path):
    with start_python("-m", "scenelog", "append", path, "--ack", stdin=subprocess.PIPE) as child:
        print(json.dumps(message(1).to_dict()), file=child.stdin, flush=True)
        assert child.stdout.readline() == "peer:1\n"
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=60) == -signal.SIGINT


def test_the_command_is_installed():
    assert command("--version").stdout == f"scenelog {scenelog.__version__}\n"
    assert run_python("-m", "scenelog", "--no-such-flag").returncode == 2


def test_the_stubs_match_the_extension(tmp_path):
    (tmp_path / "allowed").write_text("scenelog._native.__all__")
    check = ["-m", "mypy.stubtest", "--allowlist", "allowed", "scenelog._native"]
    result = run_python(*check, cwd=tmp_path)
    assert result.returncode == 0, result.stdout


RELEASED_PAGES = [
    *(f"tests/released/format_1/{name}.md" for name in ("python", "python_readme")),
    *(f"tests/released/format_2/{name}.md" for name in ("python", "viewer", "readme")),
]
PAGES = ["README.md", "docs/python.md", "docs/processes.md", "docs/tables.md", "docs/viewer.md"]
PAGES += ["docs/text.md"]


def examples(page, language):
    guide = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize("page", [*PAGES, *RELEASED_PAGES])
def test_the_manuals_examples_run(tmp_path, page):
    result = run_python("-W", "error::UserWarning", "-c", examples(page, "python"), cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.needs("ffmpeg")
def test_the_guides_example_leads_to_a_dataset(tmp_path):
    # The example goes by the wall clock, and a busy machine must not give it a gap.
    patient = """
import functools, scenelog
scenelog.export_dataset = functools.partial(scenelog.export_dataset, max_age=60_000)
"""
    result = run_python("-c", patient + examples("docs/training.md", "python"), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for line in examples("docs/training.md", "sh").splitlines():
        result = command(*line.replace("--out", "--max-age 60000 --out").split()[1:], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    for name in "cube", "reviewed":
        info = json.loads((tmp_path / name / "meta/info.json").read_text())
        assert info["total_episodes"] == 2 and "observation.images.head" in info["features"]


def test_the_store_module_has_client_state_as_vuers_does():
    assert scenelog.store.ClientState is scenelog.ClientState
