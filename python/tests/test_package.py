"""The command, the stubs, the guide's examples, and what the two crates must agree on."""

import re
import subprocess
import sysconfig
from pathlib import Path

from support import run_python

import scenelog

ROOT = Path(__file__).parents[2]
COMMAND = Path(sysconfig.get_path("scripts")) / "scenelog"


def command(*args, **options):
    return subprocess.run([COMMAND, *args], capture_output=True, text=True, timeout=120, **options)


def test_the_command_is_installed(path):
    assert command("--version").stdout == f"scenelog {scenelog.__version__}\n"
    assert run_python("-m", "scenelog", "--no-such-flag").returncode == 2


def test_the_stubs_match_the_extension(tmp_path):
    (tmp_path / "allowed").write_text("scenelog._native.__all__")
    check = ["-m", "mypy.stubtest", "--allowlist", "allowed", "scenelog._native"]
    result = run_python(*check, cwd=tmp_path)
    assert result.returncode == 0, result.stdout


def test_the_guides_examples_run(tmp_path):
    guide = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    assert examples
    result = run_python("-W", "error::UserWarning", "-c", "\n".join(examples), cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_both_crates_lock_the_same_versions():
    def locked(folder):
        text = (folder / "Cargo.lock").read_text()
        return set(re.findall(r'name = "(.*)"\nversion = "(.*)"', text))

    core, ours = locked(ROOT), locked(ROOT / "python")
    assert ("scenelog", scenelog.__version__) in core
    assert {(name, version) for name, version in ours - core if name in dict(core)} == set()
