"""vuer's own tests of vuer.rtc, read from the installed vuer, with scenelog imported instead."""

from importlib.resources import files

_file = files("vuer") / "rtc" / "__tests__" / "test_store.py"
_source = _file.read_text(encoding="utf-8").replace("from vuer.rtc", "from scenelog")
# Defines vuer's test classes here, where pytest collects them.
exec(compile(_source, str(_file), "exec"))


def test_the_suite_runs_against_scenelog():
    assert "vuer" not in "".join(line for line in _source.splitlines() if "import" in line)
    assert globals()["create_graph"].__module__ == "scenelog.store"
    assert "TestGraphStore" in globals()
