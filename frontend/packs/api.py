"""`pack` and `load`. The rest of this package is imported only when one of them is called."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, BinaryIO

from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError
from samebits.ir.float_mode import default_rounding
from samebits.runtime.devices import device_name
from samebits.runtime.documents import signing_key
from samebits.runtime.evidence import check_level


def _writing(path: object) -> Any:
    from samebits.runtime.outputs import replacing

    if not isinstance(path, str | os.PathLike):
        raise TraceError(f"expected a path, got a {type(path).__name__}", where=caller())
    return replacing(path)


class Pack(bytes):
    """The bytes of a .sbpack file. `load` takes them as they are."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file, which appears whole or not at all."""
        with _writing(path) as file:
            file.write(self)

    def __repr__(self) -> str:
        return f"<Pack of {len(self):,} bytes>"

    __str__ = __repr__


@default_rounding
def pack(
    program: Any,
    /,
    *examples: Any,
    targets: str | Iterable[str] | None = None,
    path: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> Pack:
    """
    Compiles a function for arguments like its examples, or a circuit for a `format` and `optimize`,
    into a pack that runs with no compiler. It needs no device.

    The default targets are cpu, and cuda if NVRTC is installed. The pack is written to `path`, if
    that is given, and signed with the private key in the file `key`.

    >>> load(pack(lambda x: x * 2, 1.5, targets=()), device="interpreter")(4.0).item()
    8.0
    """
    from samebits.frontend.packs.files import build

    signer = signing_key(key)
    if path is not None and isinstance(key, str | os.PathLike) and _is_same(path, key):
        raise TraceError(f"{str(path)!r} is given for two things", hint="name another file")
    with nullcontext() if path is None else _writing(path) as file:
        made = Pack(build(program, examples, kwargs, targets, signer))
        if file:
            file.write(made)
    return made


def _is_same(path: Any, other: str | os.PathLike[str]) -> bool:
    is_path = isinstance(path, str | os.PathLike)
    return is_path and os.path.realpath(path) == os.path.realpath(other)


@default_rounding
def load(
    source: str | os.PathLike[str] | bytes | BinaryIO,
    *,
    trust: str | os.PathLike[str] | None = None,
    device: str | None = None,
    check: str | None = None,
) -> Any:
    """
    The function or the circuit in a pack, once its binaries have passed their test on the device.

    A pack holds native code, so load only one that you would run as a program. With `trust`, a
    public key or its file, a pack that this key did not sign is refused before any of it is loaded.
    """
    from samebits.runtime.packs import container

    device = None if device is None else device_name(device)
    check = None if check is None else check_level(check)
    contents = container.read(source, trust)

    from samebits.frontend.packs.files import unpack

    packed = unpack(contents, device, check)
    packed.test()
    return packed
