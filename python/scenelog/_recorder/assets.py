"""Reads the files that a scene names in an app's workspace, and those that its models refer to.

The workspace is often the whole working directory, and a page's input may find its way into the
scene. So only the kinds of file that a page draws are stored.
"""

import contextlib
import io
import ipaddress
import json
import os
import posixpath
import re
import socket
import struct
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit
from xml.etree import ElementTree

# The most that a value may take, less room for its header.
MAX_FILE_BYTES = (63 << 20) - 1024
MAX_TOTAL_BYTES = 512 << 20
MAX_FILES = 10_000
_MAX_FOLDERS = 64
_MAX_NAME_BYTES = 1000

# What a model may refer to. None leads back to its own kind, so references form no cycle.
_MESHES = (".stl", ".obj", ".dae", ".glb", ".gltf", ".pcd")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".gif", ".bmp", ".tga", ".ktx2", ".dds")
_BUFFERS = (".bin", ".glbin", ".glbuf")
# What a scene may name.
_DRAWN = (
    *(*_MESHES, ".urdf", ".mjcf", ".mjb", ".msh", ".skn", ".mtl", ".fbx", ".ply", ".bvh", ".drc"),
    *(".splat", ".ksplat", ".spz", ".sog", *_IMAGES, ".svg", ".hdr", ".exr"),
    *(".mp4", ".webm", ".mov", ".ogv", ".ttf", ".otf", ".woff", ".woff2", ".xml", ".json"),
)
# Settings and keys have these suffixes too, so such a file must prove to be a model or a font.
_PROOFS = {".xml": rb"<(robot|mujoco|mujocoinclude)[\s>/]", ".json": rb'"glyphs"\s*:'}
_PACKAGE = "package://"
_MAPS = re.compile(r"^[ \t]*(?:map_\w+|bump|norm|disp)[ \t]+(.+)", re.IGNORECASE | re.MULTILINE)
_MAP_OPTION = re.compile(r"(?<!\S)-[a-z]+(?:\s+(?:on|off|[-+.\de]+)(?!\S))+")

# An address as a model gives it, and the suffixes that it may have.
_Reference = tuple[str, tuple[str, ...]]


class Files:
    """The workspace of one app. One thread at a time may use it, and it waits for the disk."""

    def __init__(self, app: Any, prefix: str, hosts: set[str], warn: Callable[[str], None]) -> None:
        """`hosts` are the `Host` headers that pages have reached the app by. More may come."""
        self._app, self._prefix, self._hosts, self._warn = app, f"{prefix}/", hosts, warn
        self._warned: set[str] = set()
        # For each file that was read: what tells whether it has changed, and what it refers to.
        self._read: dict[str, tuple[object, list[_Reference]]] = {}
        self._total = 0
        # The folders that the scene has named, as a `Urdf` does in `packages` and `workingPath`.
        self._folders: list[str] = []
        # The models with a part that may yet be found in such a folder.
        self._incomplete: set[str] = set()

    def new_files(self, address: str) -> Iterator[tuple[str, bytes]]:
        """The name and bytes of the file at `address`, and of each that it refers to.

        A file comes again only once it has changed. A model comes after its parts, so that a store
        which has the model can draw it.
        """
        if (name := self._name(address)) is None:
            return
        if any(os.path.isdir(root / name) for root in self._roots()):
            if name not in self._folders and len(self._folders) < _MAX_FOLDERS:
                self._folders.append(name)
                for model in sorted(self._incomplete):
                    yield from self._visit(model)
        elif _suffix(name) in _DRAWN:
            yield from self._visit(name)
        elif self._source(name) is not None:
            self._refuse(name)

    def _refuse(self, name: str) -> None:
        self._trouble("not drawn", f"{name!r} is no model, image, video or font")

    def _visit(self, name: str) -> Iterator[tuple[str, bytes]]:
        data = self._read_if_changed(name)
        self._incomplete.discard(name)
        for address, suffixes in self._read.get(name, (None, []))[1]:
            for part in self._locate(name, address, suffixes):
                yield from self._visit(part)
        if data is not None:
            yield name, data

    def _roots(self) -> list[Path]:
        """The folders that vuer searches, in order."""
        workspace = getattr(self._app, "workspace", None)
        roots = getattr(workspace, "paths", None) or getattr(self._app, "static_root", None) or []
        return [Path(root) for root in (roots if isinstance(roots, list | tuple) else [roots])]

    def _name(self, address: str) -> str | None:
        """Where in the workspace a browser's request for `address` leads, if it does."""
        try:
            url = urlsplit(address)
            # The page is at the server's root.
            path = unquote(url.path).replace("\\", "/")
            path = posixpath.normpath(path if path.startswith("/") else f"/{path}") + "/"
            is_usable = "\0" not in path and len(path.encode()) <= _MAX_NAME_BYTES
        except ValueError:
            return None
        if not (
            is_usable and url.scheme in ("", "http", "https") and path.startswith(self._prefix)
        ):
            return None
        name = path[len(self._prefix) : -1]
        if not url.netloc or self._is_own(url.hostname or ""):
            return name
        if self._source(name) is not None:
            self._trouble("host", f"the address of {name!r} is on another host than the app's")
        return None

    def _is_own(self, host: str) -> bool:
        """Whether it is this machine, or what a page calls it. Ports differ behind a tunnel."""
        own = socket.gethostname().lower()
        headers = (re.sub(r":\d*$", "", each).strip("[]").lower() for each in list(self._hosts))
        if host in ("localhost", own, f"{own}.local", *headers):
            return True
        with contextlib.suppress(ValueError, OSError):
            family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
            # Only an address of this machine's can be bound. Nothing is sent or looked up.
            with socket.socket(family) as probe:
                probe.bind((host, 0))
            return True
        return False

    def _locate(self, model: str, address: str, suffixes: tuple[str, ...]) -> list[str]:
        """The files that `model` may mean by `address`."""
        try:
            names = [*dict.fromkeys(filter(None, map(self._name, self._places(model, address))))]
        except ValueError:
            return []
        if not all(name.lower().endswith(suffixes) for name in names):
            self._trouble("kind", f"{model!r} refers to {names[0]!r}, which is no part of a model")
            return []
        found = [name for name in names if self._source(name) is not None]
        if not found and (names or not address.startswith(("http://", "https://", "//"))):
            self._incomplete.add(model)
            self._trouble("missing", f"{model!r} refers to {address!r}, not in the workspace")
        return found

    def _places(self, model: str, address: str) -> Iterator[str]:
        """The addresses that the client may ask for, which depend on a `Urdf`'s other fields."""
        own = [*map(str, PurePosixPath(model).parents)]
        named = self._folders if _PARSERS.get(_suffix(model)) is _urdf else []
        if not address.startswith(_PACKAGE):
            yield from (urljoin(self._address(folder), address) for folder in [own[0], *named])
            return
        package, _, rest = address.removeprefix(_PACKAGE).partition("/")
        # Without `packages`, the client takes a package for a folder at the server's root.
        yield f"/{package}/{rest}"
        # `packages` is the package's folder, or the one above. Most often it holds the URDF too.
        for folder in map(self._address, [*own, *named]):
            yield folder + (rest if folder.endswith(f"{package}/") else f"{package}/{rest}")

    def _address(self, folder: str) -> str:
        return f"{PurePosixPath(self._prefix, quote(folder))}/"

    def _source(self, name: str) -> Path | bytes | None:
        """What vuer would serve. What a function of the app's would answer is not a file."""
        links = getattr(getattr(self._app, "workspace", None), "links", {})
        if link := links.get(f"/{name}"):
            source: Path | bytes | None = link.get("path", link.get("data"))
            return source if isinstance(source, bytes) or os.path.isfile(source or "") else None
        for root in self._roots():
            if os.path.isfile(root / name):
                path = Path(os.path.realpath(root / name))
                if any(path.is_relative_to(os.path.realpath(each)) for each in self._roots()):
                    return path
                self._trouble("link", f"{name!r} is a link that leads out of the workspace")
                break
        return None

    def _read_if_changed(self, name: str) -> bytes | None:
        if (source := self._source(name)) is None:
            self._trouble("missing", f"{name!r} is not a file in the workspace")
            return None
        try:
            version, size = _version_and_size(source)
            if version == self._read.get(name, (None,))[0] or not self._fits(name, size):
                return None
            if isinstance(source, Path):
                with source.open("rb") as file:
                    # A file that is still growing has another version by the next call.
                    source = file.read(size)
        except OSError as error:
            self._trouble("unreadable", f"{name!r} cannot be read ({error.strerror})")
            return None
        if (proof := _PROOFS.get(_suffix(name))) and not re.search(proof, source):
            self._refuse(name)
            return None
        self._total += size
        self._read[name] = version, self._references(name, source)
        return source

    def _fits(self, name: str, size: int) -> bool:
        is_one_too_many = name not in self._read and len(self._read) >= MAX_FILES
        if size > MAX_FILE_BYTES:
            self._trouble("size", f"{name!r} takes 63 MiB or more")
        elif self._total + size > MAX_TOTAL_BYTES or is_one_too_many:
            limits = f"{MAX_TOTAL_BYTES >> 20} MiB and {MAX_FILES:,} files"
            self._trouble("total", f"{name!r} is past a run's limits of {limits}")
        else:
            return True
        return False

    def _references(self, name: str, data: bytes) -> list[_Reference]:
        found: dict[_Reference, None] = {}
        parse = _PARSERS.get(_suffix(name))
        try:
            for address, suffixes in parse(data) if parse else ():
                if address and not address.startswith("data:") and len(found) < MAX_FILES:
                    found[address, suffixes] = None
        except Exception as error:
            # The parsers raise errors of many types, and JSON may have any shape.
            self._trouble("damage", f"{name!r} is damaged ({error}), so its parts are unknown")
        return list(found)

    def _trouble(self, kind: str, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            self._warn(f"the recording lacks a file: {text}; others like it are not listed")


def _version_and_size(source: Path | bytes) -> tuple[object, int]:
    if isinstance(source, bytes):
        return hash(source), len(source)
    stat = source.stat()
    return (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size), stat.st_size


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _elements(data: bytes) -> Iterator[tuple[list[str], ElementTree.Element]]:
    """Each element once it is whole, with the tags from the root down to it.

    Parsing in pieces lets the app's threads run in between.
    """
    tags: list[str] = []
    for event, element in ElementTree.iterparse(io.BytesIO(data), ("start", "end")):
        if event == "start":
            tags.append(element.tag.rpartition("}")[2].lower())
        else:
            yield tags, element
            tags.pop()
            element.clear()


def _urdf(data: bytes) -> Iterator[_Reference]:
    # Other XML, such as MuJoCo's, needs no search: the client fetches only what `assets` lists.
    for tags, element in _elements(data):
        if tags[0] != "robot":
            return
        if tags[-1] in ("mesh", "texture"):
            yield element.get("filename", ""), _MESHES if tags[-1] == "mesh" else _IMAGES


def _collada(data: bytes) -> Iterator[_Reference]:
    for tags, element in _elements(data):
        if tags[-2:] == ["image", "init_from"] or tags[-3:] == ["image", "init_from", "ref"]:
            yield (element.text or "").strip(), _IMAGES


def _gltf(data: bytes) -> Iterator[_Reference]:
    if data.startswith(b"glTF"):
        # The first chunk, after a header of 12 bytes, is the JSON.
        (length,) = struct.unpack_from("<I", data, 12)
        data = data[20 : 20 + length]
    model = json.loads(data)
    for name, suffixes in (("buffers", _BUFFERS), ("images", _IMAGES)):
        for item in model.get(name, ()):
            yield item.get("uri", ""), suffixes


def _obj(data: bytes) -> Iterator[_Reference]:
    # A pattern that begins with the word is searched for much faster than one that begins a line.
    for match in re.finditer(rb"mtllib[ \t]+([^\r\n]+)", data):
        if b"#" not in data[max(0, match.start() - 80) : match.start()].rpartition(b"\n")[2]:
            yield match[1].decode(errors="replace").strip(), (".mtl",)


def _mtl(data: bytes) -> Iterator[_Reference]:
    for value in _MAPS.findall(data.decode(errors="replace")):
        yield _MAP_OPTION.sub("", value).strip(), _IMAGES


_PARSERS = {".urdf": _urdf, ".xml": _urdf, ".dae": _collada, ".obj": _obj, ".mtl": _mtl}
_PARSERS |= {".gltf": _gltf, ".glb": _gltf}
