"""Bad input and bad luck give a clear error or leave an episode out, and never half a dataset."""

import os
import signal
import time

import numpy as np
import pytest
from support import run_python, start_python
from support.episodes import (
    COLUMNS,
    EPOCH,
    WITH_CAMERA,
    encoded,
    picture,
    read_table,
    record,
    write_store,
)

import scenelog
from scenelog import MalformedError, ScenelogWarning, create_graph, export_dataset

FORMATS = ["parquet", pytest.param("lerobot", marks=pytest.mark.needs("ffmpeg"))]
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
JPEG, PNG = encoded(NOISE), encoded(NOISE, "PNG")


def refused(path, out, match, columns=WITH_CAMERA, error=MalformedError, **options):
    with pytest.raises(error, match=match):
        export_dataset(path, out, columns, **{"rate": 20, **options})
    assert not out.parent.exists() or list(out.parent.iterdir()) == []


def with_bad_second_episode(path, **options):
    with create_graph(path=path) as store:
        for number in range(3):
            own = {"frame": lambda tick: JPEG, **(options if number == 1 else {})}
            record(store, number, 30, task="t", **own)
    return path


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("bad", "match"),
    [
        ({"q": lambda tick: np.zeros(3)}, '"q": its shape changes from 2 x float32 to 3 x float64'),
        ({"q": lambda tick: [0.0] * (2 + tick // 9)}, '"q": its shape changes within.*2 to 5'),
        ({"q": lambda tick: "text"}, '"q": its shape changes from 2 x float32 to text'),
        ({"frame": lambda tick: picture(0, 80)}, '"head": its shape changes.*96 x 64.*96 x 80'),
        (
            {"frame": lambda tick: encoded(picture(0, 64 + tick // 7))},
            '"head": in row 7, its shape',
        ),
        ({"frame": lambda tick: JPEG[: 2000 if tick == 7 else None]}, '"head": in row 7.*decode'),
        ({"frame": lambda tick: PNG[: 2000 if tick == 7 else None]}, '"head": in row 7.*decode'),
        ({"frame": lambda tick: b"" if tick == 7 else JPEG}, '"head": in row 7.*decode'),
        ({"frame": lambda tick: JPEG[:20]}, '"head": an image does not decode'),
    ],
)
def test_a_bad_value_names_its_store_episode_and_column(path, out, format, bad, match):
    with_bad_second_episode(path, **bad)
    refused(path, out, f'run.scenelog", episode 1, column {match}', format=format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("has_frame", "reason"),
    [
        (lambda tick: tick < 15, "no sample for 750 ms, from 0.70 s on, and max_age is 500 ms"),
        (lambda tick: tick < 2, "no sample for 1400 ms"),
        (lambda tick: not 10 < tick < 22, "no sample for 600 ms, from 0.50 s on"),
        (lambda tick: tick > 16, "begins 0.85 s after the other streams"),
        (lambda tick: False, "no sample in the episode"),
    ],
)
def test_a_camera_that_stops_leaves_its_episode_out(path, out, format, has_frame, reason):
    with_bad_second_episode(path, frame=lambda tick: JPEG if has_frame(tick) else None)
    with pytest.warns(ScenelogWarning, match=f'run.scenelog", episode 1, column "head".*{reason}'):
        report = export_dataset(path, out, WITH_CAMERA, rate=20, format=format)
    assert [(own.store, own.episode, own.column) for own in report.left_out] == [
        (str(path), 1, "head")
    ]
    rows = read_table(out / "data" if format == "lerobot" else out).to_pylist()[::30]
    assert [(row["episode_index"], row["q"][0]) for row in rows] == [(0, 0), (1, 2)]


def test_a_camera_that_dies_in_the_first_episode_is_no_held_value(path, out):
    write_store(path, 1, frame=lambda tick: JPEG if tick < 2 else None)
    refused(path, out, 'episode 0, column "head": it has no sample for 900 ms')


def test_rows_that_are_cut_or_few_give_a_warning(path, out):
    with create_graph(path=path) as store:
        record(store, 0, 40, frame=lambda tick: JPEG if tick >= 12 else None)
        with store.episode():
            for seconds in np.arange(30) / 20:
                store.log("arm", {"q": [0, 0]}, timestamp=seconds)
                store.log("head", {"frame": JPEG}, timestamp=seconds)
    with pytest.warns(ScenelogWarning) as caught:
        assert export_dataset(path, out, WITH_CAMERA, rate=20).rows == 28 + 1
    cut, few = (str(own.message) for own in caught)
    assert 'episode 0, column "head": it begins 0.60 s after' in cut
    assert 'episode 1, column "q"' in few and "milliseconds" in few


def test_a_wild_stamp_costs_a_stream_one_sample_and_another_column_its_episode(path, out):
    with create_graph(path=path) as store:
        store.log("grip", {"is_closed": False})
        for number in range(2):
            with store.episode():
                for tick in range(20):
                    stamp = EPOCH + 5000 * number + 50 * tick
                    store.log("arm", {"q": tick}, timestamp=0.0 if tick == 7 else stamp)
                    if (number, tick) == (1, 9):
                        store.log("grip", {"is_closed": True}, timestamp=0.0)
        columns = {**COLUMNS, "grip": ("grip", "is_closed")}
        with pytest.raises(MalformedError, match='"grip".*another clock'):
            store.episodes()[1].table(columns)
    with pytest.warns(ScenelogWarning, match='left out .*episode 1, column "grip".*another clock'):
        export_dataset(path, out, columns, rate=20)
    assert read_table(out)["q"].to_pylist() == [6 if tick == 7 else tick for tick in range(20)]


@pytest.mark.parametrize("is_last", [False, True])
def test_a_reset_within_an_episode_leaves_it_out(path, out, is_last):
    with create_graph(path=path) as store:
        with store.episode(bad=True):
            for tick in [*range(40), 0]:
                store.log("arm", {"q": [0, tick]}, timestamp=50.0 * tick)
        if not is_last:
            record(store, 1, start=50)
    refused(path, out, "time is reset within", COLUMNS, where={"bad": True})


def test_two_rigs_that_write_one_column_are_not_mixed(path, out):
    with create_graph("a", path=path) as ours, create_graph("b") as theirs:
        record(ours, 0, start=EPOCH)
        record(theirs, 1, start=EPOCH + 1)
        ours.append_stream(theirs.messages_since(ours.have()))
    refused(path, out, "another session writes it too", COLUMNS)


def test_max_age_and_hold_keep_such_an_episode(path, out):
    with_bad_second_episode(path, frame=lambda tick: JPEG if tick < 15 else None)
    for options in {"max_age": 750}, {"hold": "head"}:
        report = export_dataset(path, out / str(*options), WITH_CAMERA, rate=20, **options)
        assert (report.episodes, report.stalest["head"]) == (3, scenelog.Gap(750, str(path), 1))
    with pytest.raises(MalformedError, match='every episode is left out.*episode 0, column "q"'):
        export_dataset(path, out / "none", WITH_CAMERA, rate=20, max_age=49)


def test_a_value_that_is_set_now_and_then_is_held(path, out):
    with create_graph(path=path) as store:
        for number in range(12):
            store.log("goal", {"at": number}, timestamp=EPOCH + 1000 * number - 1)
            grip = lambda tick: tick > 9 if tick in (0, 3, 17) else None  # noqa: E731
            record(store, number, start=EPOCH + 1000 * number, frame=grip)
    columns = {**COLUMNS, "goal": ("goal", "at"), "grip": ("head", "frame")}
    export_dataset(path, out, columns, rate=20)
    rows = [(row["goal"], row["grip"]) for row in read_table(out).to_pylist()]
    assert rows == [(number, tick >= 17) for number in range(12) for tick in range(20)]


def test_lerobot_takes_no_null_and_no_nan(path, out):
    write_store(path, 1, q=lambda tick: {"left": None if tick == 5 else [0.5], "right": [np.nan]})
    for hand, match in ("left", "it has no value at 0.25 s"), ("right", "it has the number NaN"):
        columns = {"hand": ("arm", "q", hand)}
        refused(path, out, f'episode 0, column "hand": {match}', columns, format="lerobot")
    export_dataset(path, out, {"hand": ("arm", "q", "left", 0)}, rate=20)
    assert read_table(out)["hand"].to_pylist() == [0.5] * 5 + [None] + [0.5] * 14


@pytest.mark.parametrize("session", ["robot", "camera"])
@pytest.mark.parametrize("offset", [-EPOCH, 3_600_000])
def test_clocks_that_do_not_overlap_are_an_error(path, out, session, offset):
    with create_graph("robot", path=path) as robot, create_graph("camera", path=path) as camera:
        episode = robot.episode(timestamp=EPOCH)
        for stamp in EPOCH + np.arange(20) * 50.0:
            own = robot if session == "robot" else camera
            own.log("head", {"frame": JPEG}, timestamp=stamp + offset)
            robot.log("arm", {"q": 0.5}, timestamp=stamp)
        episode.end(timestamp=EPOCH + 1000)
    refused(path, out, 'episode 0, column "head": .*clock')


def test_wrong_arguments(path, out):
    write_store(path)
    refused(path, out, r'episode 0, column "q": nothing has written.*nearest', {"q": ("arm", "Q")})
    refused(path, out, "already has a column", {"Episode_Index": ("arm", "q")})
    refused(path, out, "already has a feature", {"index": ("arm", "q")}, format="lerobot")
    refused(path, out, "whole number", COLUMNS, format="lerobot", rate=29.97)
    refused(path, out, "2 numbers, but 1 names", COLUMNS, format="lerobot", names={"q": ["a"]})
    refused(path, out, 'no column "x"', COLUMNS, hold=["x"])
    refused(path, out, "expected parquet or lerobot", COLUMNS, format="hdf5")
    refused(path, out, "rows a second above 0", COLUMNS, rate=0)
    refused([], out, "the stores have none", COLUMNS)
    refused([path, path / "absent"], out, "absent", COLUMNS, scenelog.StoreNotFoundError)


def test_without_ffmpeg_it_says_so_before_it_begins(path, out, monkeypatch):
    monkeypatch.setenv("PATH", "")
    shown = []
    options = {"format": "lerobot", "progress": lambda rows, total: shown.append(rows)}
    refused(write_store(path, frame=picture), out, "ffmpeg.*cameras need", error=OSError, **options)
    assert not any(shown)


def test_an_existing_folder_is_never_overwritten(path, out):
    out.mkdir(parents=True)
    for _ in "empty", "with a file":
        with pytest.raises(FileExistsError, match="exists"):
            export_dataset(path, out, COLUMNS, rate=20)
        (out / "mine").write_text("mine")
    assert list(out.parent.rglob("*")) == [out, out / "mine"]


def command(path, out, format):
    columns = ["-c", "q", "arm", "q", "-c", "head", "head", "frame"]
    return [
        "-m",
        "scenelog",
        "dataset",
        path,
        "-o",
        out,
        "--rate",
        "20",
        "--format",
        format,
        *columns,
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_disk_that_takes_no_more_leaves_nothing(path, out, format):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(0, 256, (20, 64, 96, 3), np.uint8)
    write_store(path, frame=noise.__getitem__)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))  # noqa: E731
    result = run_python(*command(path, out, format), preexec_fn=limit)
    assert result.returncode == 1 and str(out) in result.stderr, result.stderr
    assert list(out.parent.iterdir()) == []


@pytest.mark.needs("ffmpeg")
def test_a_kill_leaves_no_dataset_and_the_next_export_cleans_up(path, out):
    write_store(path, 20, ticks=100, frame=lambda tick: JPEG)
    with start_python(*command(path, out, "lerobot")) as child:
        while not list(out.parent.rglob("*.mp4*")):
            assert child.poll() is None
            time.sleep(0.005)
        child.send_signal(signal.SIGSTOP)
        with pytest.raises(scenelog.LockedError, match="another export"):
            export_dataset(path, out, COLUMNS, rate=20)
        child.kill()
    assert not out.exists() and not list(out.parent.rglob("*.parquet"))
    export_dataset(path, out, COLUMNS, rate=20)
    assert os.listdir(out.parent) == [out.name] and len(os.listdir(out)) == 1


@pytest.mark.needs("ffmpeg")
def test_ctrl_c_leaves_nothing(path, out):
    def interrupt(rows, total):
        if rows:
            signal.raise_signal(signal.SIGINT)

    write_store(path, 20, ticks=100, frame=lambda tick: JPEG)
    refused(path, out, None, error=KeyboardInterrupt, format="lerobot", progress=interrupt)
