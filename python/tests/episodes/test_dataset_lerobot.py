"""The dataset as LeRobotDataset v3.0, read with pyarrow and ffprobe."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.episodes import (
    COLUMNS,
    WITH_CAMERA,
    decoded,
    encoded,
    find_video,
    number_of,
    picture,
    probe,
    read_frames,
    read_json,
    read_table,
    read_video,
    record,
    write_store,
)

import scenelog
from scenelog import create_graph

CAMERA = "observation.images.head"


def export(path, out, columns, **options):
    scenelog.export_dataset(path, out, columns, **{"rate": 20, "format": "lerobot", **options})
    return read_json(out / "meta/info.json")


def expected_stats(values):
    quantiles = {f"q{q:02}": np.quantile(values, q / 100, axis=0) for q in (1, 10, 50, 90, 99)}
    moments = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    return {**moments, "count": [len(values)], **quantiles}


def test_the_layout_and_the_statistics(path, out):
    values = np.random.default_rng(0).normal(1000, [0.01, 1, 50], (3, 40, 3)).astype(np.float32)
    with create_graph(path=path) as store:
        for number, task in enumerate(["pick", "pläce", "pick"]):
            record(store, number, 40, q=values[number].__getitem__, task=task, success=True)
    names = ["waist", "elbow", "grip"]
    info = export(path, out, {"action": ("arm", "q")}, names={"action": names}, robot_type="arm")
    features = info.pop("features")
    assert features["action"] == {"dtype": "float32", "shape": [3], "names": names}
    assert info == {
        "codebase_version": "v3.0",
        "robot_type": "arm",
        "total_episodes": 3,
        "total_frames": 120,
        "total_tasks": 2,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": 20,
        "splits": {"train": "0:3"},
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": None,
    }
    tasks = pd.read_parquet(out / "meta/tasks.parquet")
    assert tasks["task_index"].to_dict() == {"pick": 0, "pläce": 1}

    data = read_table(out / "data")
    assert data.column_names == list(features)
    assert data.schema.types == [pa.list_(pa.float32(), 3), pa.float32(), *[pa.int64()] * 4]
    assert data["action"].to_pylist() == values.reshape(-1, 3).tolist()
    assert data["timestamp"].to_pylist() == np.float32(np.arange(120) % 40 / 20).tolist()
    indexes = [(row % 40, row // 40, row, row // 40 % 2) for row in range(120)]
    assert list(zip(*(own.to_pylist() for own in data.columns[2:]), strict=True)) == indexes

    episodes, stats = read_table(out / "meta/episodes"), read_json(out / "meta/stats.json")
    assert episodes["tasks"].to_pylist() == [["pick"], ["pläce"], ["pick"]]
    assert episodes["dataset_from_index"].to_pylist() == [0, 40, 80]
    assert episodes["dataset_to_index"].to_pylist() == [40, 80, 120]
    for feature in features:
        column = np.array(data[feature].to_pylist(), np.float64).reshape(3, 40, -1)
        for name, value in expected_stats(column.reshape(120, -1)).items():
            np.testing.assert_allclose(stats[feature][name], value, rtol=1e-9, atol=1e-12)
        for name, value in expected_stats(column[1]).items():
            own = episodes[f"stats/{feature}/{name}"][1].as_py()
            np.testing.assert_allclose(own, value, rtol=1e-9, atol=1e-12)


def test_a_large_dataset_has_several_files_and_quantiles_of_the_whole(path, out):
    values = np.random.default_rng(0).normal(size=(6, 400, 1000)).astype(np.float32)
    values += np.arange(6, dtype=np.float32)[:, None, None] ** 2
    with create_graph(path=path) as store:
        for number in range(6):
            record(store, number, 400, q=values[number].__getitem__, task="wave")
    info = export(path, out, COLUMNS)
    episodes = read_table(out / "meta/episodes").to_pylist()
    assert episodes[-1]["data/file_index"] > 0
    for number, own in enumerate(episodes):
        place = {name: own[f"data/{name}"] for name in ("chunk_index", "file_index")}
        rows = pd.read_parquet(out / info["data_path"].format(**place))
        rows = rows[rows["episode_index"] == number]
        np.testing.assert_array_equal(np.stack(rows["q"]), values[number])
        assert rows["index"].tolist() == list(range(400 * number, 400 * number + 400))
    stats, expected = (
        read_json(out / "meta/stats.json")["q"],
        expected_stats(values.reshape(-1, 1000)),
    )
    np.testing.assert_allclose(stats["std"], expected["std"], rtol=1e-4)
    np.testing.assert_allclose(stats["q99"], expected["q99"], atol=0.7)


def test_dicts_flags_integers_matrices_and_text(path, out):
    with create_graph(path=path) as store:
        for number, joints in enumerate([{"a": 1, "b": [2.5, 3]}, {"b": [5.5, 6], "a": 4}]):
            with store.episode(task="t"):
                others = {"flag": True, "ns": 2**60 + number, "pose": np.eye(2, 3), "note": "hi"}
                store.log("arm", {"joints": joints, "one": [0.5], "action": [1, 2], **others})
    columns = {name: ("arm", name) for name in ["joints", "one", "action", *others]}
    features = export(path, out, columns)["features"]
    assert {name: (features[name]["dtype"], features[name]["shape"]) for name in columns} == {
        "joints": ("float32", [3]),
        "one": ("float32", [1]),
        "action": ("float32", [2]),
        "flag": ("bool", [1]),
        "ns": ("int64", [1]),
        "pose": ("float32", [2, 3]),
        "note": ("string", [1]),
    }
    assert features["joints"]["names"] == ["a", "b.0", "b.1"]
    row = read_table(out / "data").select(list(columns)).to_pylist()[1]
    assert list(row.values()) == [
        [4, 5.5, 6],
        0.5,
        [1, 2],
        True,
        2**60 + 1,
        np.eye(2, 3).tolist(),
        "hi",
    ]


def test_depth_is_lossless_and_needs_no_ffmpeg(path, out, monkeypatch):
    random = np.random.default_rng(0)
    millimetres = random.integers(0, 65536, (30, 40), np.uint16)
    metres = np.where(np.eye(30, 40), np.nan, random.random((30, 40)))
    frames = {"mm": millimetres, "png": encoded(millimetres, "PNG"), "m": np.float32(metres)}
    with create_graph(path=path) as store, store.episode(task="t"):
        store.log("head", {**frames, "doubles": metres})
    monkeypatch.setenv("PATH", "")
    features = export(path, out, {name: ("head", name) for name in [*frames, "doubles"]})[
        "features"
    ]
    (row,), stats = read_table(out / "data").to_pylist(), read_json(out / "meta/stats.json")
    for name, array, unit in (
        ("mm", millimetres, "mm"),
        ("png", millimetres, "mm"),
        ("m", frames["m"], "m"),
    ):
        key = f"observation.images.{name}"
        np.testing.assert_array_equal(decoded(row[key]["bytes"]), array, strict=True)
        assert (features[key]["dtype"], features[key]["shape"]) == ("image", [30, 40, 1])
        assert features[key]["info"] == {"is_depth_map": True, "depth_unit": unit}
        np.testing.assert_allclose(stats[key]["mean"], [[[np.nanmean(array)]]], rtol=0.1)
    np.testing.assert_array_equal(row["doubles"], metres)


FRAMES = {
    "jpeg": lambda number: encoded(picture(number)),
    "png": lambda number: encoded(picture(number), "PNG"),
    "raw": picture,
    "rgba": lambda number: np.dstack([picture(number), np.zeros((64, 96), np.uint8)]),
    "channel_first": lambda number: picture(number).transpose(2, 0, 1),
    "small_and_odd": lambda number: picture(number, 25, 33),
}


@pytest.mark.needs("ffmpeg")
@pytest.mark.parametrize("kind", FRAMES)
def test_a_camera_becomes_video_with_a_frame_for_each_row(path, out, kind):
    with create_graph(path=path) as store:
        for number in range(2):
            # The camera has half the rate of the rows.
            frames = {tick: FRAMES[kind](100 * number + tick) for tick in range(0, 22, 2)}
            record(store, number, 22, frame=frames.get, task="t")
    feature = export(path, out, WITH_CAMERA)["features"][CAMERA]
    assert CAMERA not in read_table(out / "data").column_names
    for number in range(2):
        stream, packets = probe(find_video(out, CAMERA, number)[0])
        assert feature["shape"] == [stream["height"], stream["width"], 3]
        assert (stream["codec_name"], stream["pix_fmt"]) == ("av1", "yuv420p")
        np.testing.assert_allclose(
            [time for time, _ in packets], np.arange(len(packets)) / 20, atol=1e-5
        )
        assert all("K" in flags for _, flags in packets[::2])
        numbers = [100 * number + tick - tick % 2 for tick in range(22)]
        assert list(map(number_of, read_frames(out, CAMERA, number))) == numbers
    stats = read_json(out / "meta/stats.json")[CAMERA]
    assert np.shape(stats["q99"]) == (3, 1, 1) and stats["count"] == [44]
    assert stats["mean"][2][0][0] == pytest.approx(110 / 255, abs=0.02)


@pytest.mark.needs("ffmpeg")
def test_episodes_share_a_video_but_no_frame(path, out):
    with create_graph(path=path) as store:
        for number in range(24):
            frames = [picture(21 * number + tick) for tick in range(21)]
            record(store, number, 21, frame=frames.__getitem__, task="t")
    export(path, out, {"a": ("head", "frame"), "b": ("head", "frame"), "c": ("head", "frame")})
    places = [find_video(out, "observation.images.c", number) for number in range(24)]
    videos = {video: read_video(video) for video in {video for video, _ in places}}
    numbers = [number_of(frame) for video, frames in places for frame in videos[video][frames]]
    assert numbers == list(range(24 * 21))


@pytest.mark.needs("ffmpeg")
def test_an_ffmpeg_without_av1_gives_h264(tmp_path, path, out, monkeypatch):
    wrapper = tmp_path / "ffmpeg"
    wrapper.write_text(f'#!/bin/sh\n{shutil.which("ffmpeg")} "$@" | grep -v av1 || true\n')
    wrapper.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        info = export(write_store(path, 1, frame=picture), out, WITH_CAMERA)
    video, _ = find_video(out, CAMERA, 0)
    assert (
        info["features"][CAMERA]["info"]["video.codec"] == probe(video)[0]["codec_name"] == "h264"
    )
    assert list(map(number_of, read_frames(out, CAMERA, 0))) == list(range(20))


@pytest.mark.needs("ffmpeg")
def test_names_reach_no_shell_and_no_other_folder(tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with create_graph(path=path) as store:
        record(store, 0, frame=picture, task="$(touch owned); ../x")
    out = tmp_path / "-a: $(touch owned) %d"
    export(path, out.relative_to(tmp_path), {"..-y": ("head", "frame")})
    assert len(read_frames(out, "observation.images...-y", 0)) == 20
    for name in "../../up", "..\\up", "a;touch owned", "c:", "observation...", "x" * 300:
        with pytest.raises(scenelog.MalformedError, match="name"):
            export(path, "refused", {name: ("head", "frame")})
    assert sorted(tmp_path.iterdir()) == [out, path]
