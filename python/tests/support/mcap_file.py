"""Reads an export with the `mcap` package and Foxglove's own message classes."""

import io
import json
import subprocess
import sys
from collections import defaultdict

import numpy as np
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from foxglove_schemas_protobuf.FrameTransforms_pb2 import FrameTransforms
from foxglove_schemas_protobuf.Log_pb2 import Log
from foxglove_schemas_protobuf.PointCloud_pb2 import PointCloud
from foxglove_schemas_protobuf.RawImage_pb2 import RawImage
from foxglove_schemas_protobuf.SceneUpdate_pb2 import SceneUpdate
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mcap.reader import make_reader
from PIL import Image

CLASSES = {
    kind.DESCRIPTOR.full_name: kind
    for kind in (CompressedImage, FrameTransforms, Log, PointCloud, RawImage, SceneUpdate)
}
Y_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


def class_of(schema):
    """As a reader makes it that has only the file."""
    pool = descriptor_pool.DescriptorPool()
    for source in descriptor_pb2.FileDescriptorSet.FromString(schema.data).file:
        pool.Add(source)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(schema.name))


class McapFile:
    def __init__(self, path):
        # Each message's topic, record and content, in the order of the index.
        self.messages = []
        with open(path, "rb") as file:
            reader = make_reader(file, validate_crcs=True)
            self.summary = reader.get_summary()
            self.attachments = {item.name: item.data for item in reader.iter_attachments()}
            own = [s for s in self.summary.schemas.values() if s.encoding == "protobuf"]
            classes = {schema.name: CLASSES.get(schema.name) or class_of(schema) for schema in own}
            for schema, channel, record in reader.iter_messages():
                is_json = channel.message_encoding == "json"
                decode = json.loads if is_json else classes[schema.name].FromString
                self.messages.append((channel.topic, record, decode(record.data)))
        # Rerun's converter fails on an empty one.
        assert all(
            each.transforms for *_, each in self.messages if isinstance(each, FrameTransforms)
        )
        self.channels = {channel.topic: channel for channel in self.summary.channels.values()}

    def on(self, topic):
        return [content for name, _, content in self.messages if name == topic]

    def under(self, folder):
        """The messages of each topic in the folder, by the rest of its name."""
        start = f"/{folder}/"
        return {t.removeprefix(start): self.on(t) for t in self.channels if t.startswith(start)}

    def copies(self, data):
        return sum(record.data.count(data) for _, record, _ in self.messages)

    def records(self, topic):
        return [record for name, record, _ in self.messages if name == topic]

    def trees(self):
        """For each entry: its position, the tree after playing to it, and that after a seek."""
        by_time = defaultdict(list)
        for topic, record, content in self.messages:
            if isinstance(content, FrameTransforms):
                by_time[record.log_time].append((topic, content))
        played, last = Tree(), {}
        entries = self.records("/messages")
        times = {entry.log_time for entry in entries}
        for entry in entries:
            # A base comes a nanosecond before its first entry.
            base = [] if entry.log_time - 1 in times else by_time[entry.log_time - 1]
            for topic, content in base + by_time[entry.log_time]:
                if topic == "/tf":
                    played.take(content)
                last.pop(topic, None)
                last[topic] = content
            yield entry.sequence, played, Tree(*last.values())


class Tree:
    """Frames, each with its latest transform. It refuses a cycle, even in passing."""

    def __init__(self, *messages):
        self.latest = {}
        for message in messages:
            self.take(message)

    def take(self, message):
        for transform in message.transforms:
            name, time = transform.child_frame_id, transform.timestamp.ToNanoseconds()
            if name not in self.latest or self.latest[name].timestamp.ToNanoseconds() <= time:
                assert name not in self.chain(transform.parent_frame_id)
                self.latest[name] = transform

    def chain(self, name):
        """The frame and those above it."""
        names = [name]
        while names[-1] in self.latest:
            names.append(self.latest[names[-1]].parent_frame_id)
        return names

    def shown(self):
        return {name for name in self.latest if self.chain(name)[-1] == "$world"}

    def matrix(self, name):
        """What takes the frame's coordinates to the world's."""
        product = np.eye(4)
        for link in self.chain(name)[:-1]:
            product = rigid(self.latest[link]) @ product
        return product


def rigid(transform):
    return matrix_of(transform.translation, transform.rotation)


def matrix_of(move, turn):
    assert abs(np.linalg.norm([turn.x, turn.y, turn.z, turn.w]) - 1) < 1e-12
    skew = np.array([[0, -turn.z, turn.y], [turn.z, 0, -turn.x], [-turn.y, turn.x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * turn.w * skew + 2 * skew @ skew
    matrix[:3, 3] = move.x, move.y, move.z
    return matrix


def exported(store, folder):
    store.export_mcap(folder / "out.mcap")
    return McapFile(folder / "out.mcap")


def picture(format, shade=0):
    file = io.BytesIO()
    Image.new("RGB", (8, 6), (shade, 0, 0)).save(file, format)
    return file.getvalue()


def command(*args, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([sys.executable, "-m", "scenelog", *args], timeout=120, **options)
