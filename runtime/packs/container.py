"""
The file of a pack, version 1. docs/packs.md gives the layout.

A member has no name: it is known by its BLAKE3 digest, which the manifest lists. Nothing is
compressed, so a pack takes no more memory than it has bytes.
"""

from __future__ import annotations

import io
import os
import re
import struct
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, BinaryIO, NamedTuple

from blake3 import blake3

from samebits.ir.errors import Error, MismatchError, TraceError
from samebits.runtime.documents import Document
from samebits.runtime.drivers.families import OWNERS
from samebits.runtime.machine import describe_bytes
from samebits.runtime.plugins import Name

# No text starts with the first byte, and a transfer that changes line ends spoils the last two.
MAGIC = b"\x89SBPCK\r\n"
VERSION = 1
LARGEST_PACK = 16 << 30
LARGEST_MANIFEST = 8 << 20
MOST_MEMBERS = 1 << 16

_HEADER = struct.Struct("<8sII")
_DIGEST = re.compile("[0-9a-f]{64}")
_READ_AT_ONCE = 1 << 20
_HINT = "copy it again, or build it again with `samebits pack` or sb.pack"


class Manifest(Document):
    """What a pack holds. Its checksum and its signature cover every member, by digest."""

    NOUN = "pack"
    VERSION = VERSION
    FIELDS = {
        **dict.fromkeys(("subject", "program", "release", "code"), str),
        **dict.fromkeys(("builds", "members"), list),
        "ir": dict,
    }
    TELLTALE = frozenset({"builds", "members", "checksum"})

    def __repr__(self) -> str:
        return f"<Manifest of a {self['subject']}>"


class Members(dict[str, bytes]):
    """By digest."""

    def add(self, data: bytes) -> str:
        self[digest := blake3(data).hexdigest()] = data
        return digest


class Contents(NamedTuple):
    """`name` is what errors call the pack."""

    manifest: Manifest
    members: Members
    name: str


def target_names(manifest: Manifest) -> list[str]:
    """Of its builds."""
    builds = manifest["builds"]
    return [str(Name(OWNERS.get(one["backend"], one["backend"]), one["arch"])) for one in builds]


def is_pack(start: bytes) -> bool:
    """From the first byte or more, whether a file is meant to be a pack and not text."""
    return start[:1] == MAGIC[:1]


def damaged(name: str, how: str) -> TraceError:
    return TraceError(f"{name} is damaged: {how}", hint=_HINT)


def _require_limits(name: str, manifest: int, sizes: list[int]) -> None:
    if len(sizes) > MOST_MEMBERS:
        raise TraceError(f"{name} has {len(sizes):,} members, and the limit is {MOST_MEMBERS:,}")
    for what, size, limit in (
        ("a manifest", manifest, LARGEST_MANIFEST),
        ("members", min(sum(sizes), 1 << 64), LARGEST_PACK),
    ):
        if size > limit:
            found, most = describe_bytes(size), describe_bytes(limit)
            raise TraceError(f"{name} has {what} of {found}, and the limit is {most}")


def assemble(fields: Mapping[str, Any], members: Members, key: Any) -> bytes:
    """`key` is a result of `signing_key`."""
    listed = [[digest, len(members[digest])] for digest in sorted(members)]
    manifest = Manifest._issue({**fields, "members": listed}, key).dumps().encode()
    _require_limits("this pack", len(manifest), list(map(len, members.values())))
    header = _HEADER.pack(MAGIC, VERSION, len(manifest))
    return b"".join([header, manifest, *map(members.__getitem__, sorted(members))])


def _take(stream: BinaryIO, count: int, name: str) -> bytes:
    """In pieces, so that a size that is only claimed reserves no memory."""
    # It grows in place and gives its bytes away, where joining the pieces would hold them twice.
    taken = io.BytesIO()
    while left := count - taken.tell():
        if not (piece := stream.read(min(left, _READ_AT_ONCE))):
            raise damaged(name, "it is cut short")
        taken.write(piece)
    return taken.getvalue()


def _read_manifest(stream: BinaryIO, name: str) -> Manifest:
    start = stream.read(1)
    if not is_pack(start) or start + _take(stream, len(MAGIC) - 1, name) != MAGIC:
        raise TraceError(f"{name} is not a pack", hint="`samebits pack` and sb.pack write one")
    _, version, length = _HEADER.unpack(MAGIC + _take(stream, _HEADER.size - len(MAGIC), name))
    if version != VERSION:
        message = f"{name} is a pack of version {version}, and this release reads {VERSION}"
        raise TraceError(message, hint="upgrade samebits")
    _require_limits(name, length, [])
    text = _take(stream, length, name)
    try:
        manifest = Manifest.loads(text, "its manifest")
    except (MismatchError, TraceError) as error:
        if error.hint:
            raise TraceError(f"{name}: {error.message}", hint=error.hint) from None
        raise damaged(name, error.message) from None
    if manifest.dumps().encode() != text:
        raise damaged(name, "its manifest has been rewritten")
    return manifest


def _is_member(entry: Any) -> bool:
    match entry:
        case [str(digest), int(size)]:
            return bool(_DIGEST.fullmatch(digest)) and size >= 0
    return False


def read_stream(stream: BinaryIO, name: str, trust: Any = None) -> Contents:
    """Nothing after the manifest is read unless `trust`, if it is given, has signed that."""
    manifest = _read_manifest(stream, name)
    if trust is not None:
        manifest.verify(trust)
    listed, members = manifest["members"], Members()
    if not all(map(_is_member, listed)):
        raise damaged(name, "its manifest has no valid list of members")
    _require_limits(name, 0, [size for _, size in listed])
    for number, (digest, size) in enumerate(listed):
        if members.add(_take(stream, size, name)) != digest:
            raise damaged(name, f"member {number} does not have the digest that the manifest lists")
    if stream.read(1):
        raise damaged(name, "it goes on after its last member")
    return Contents(manifest, members, name)


def read(source: Any, trust: Any = None) -> Contents:
    """From a path, from bytes, or from a binary file that is open."""
    if isinstance(source, bytes | bytearray | memoryview):
        return read_stream(io.BytesIO(source), "the pack", trust)
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not hasattr(source, "readinto"):
        message = f"expected a pack's path or its bytes, got a {type(source).__name__}"
        raise TraceError(message, hint='a file that is open needs the mode "rb"')
    name = repr(os.fspath(source)) if is_path else "the pack"
    try:
        with open(source, "rb") if is_path else nullcontext(source) as file:
            return read_stream(file, name, trust)
    except Error:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise TraceError(f"cannot read {name}: {reason}") from None
