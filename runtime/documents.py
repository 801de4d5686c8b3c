"""
What receipts and certificates share: canonical JSON under a checksum and an optional signature.

Both cover the parsed fields and not the file's bytes, so an editor may save a document again. The
way in which they are made holds for every version, so that a changed `version` is found out too.
"""

from __future__ import annotations

import importlib
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from blake3 import blake3

from samebits.ir.errors import MismatchError, TraceError
from samebits.ir.internals import internal
from samebits.runtime.outputs import write_whole
from samebits.runtime.reading import decode, read_limited

NUMERICS = 1
# Many JSON tools hold numbers as float64.
_LARGEST_NUMBER = 2**53 - 1
_SIGNED_PREFIX = b"samebits document\n"


def plain(value: Any) -> Any:
    """
    A value that any JSON tool keeps. Floats and long integers become strings.

    >>> plain({"seed": 2**53, "sizes": (1, 0.5)})
    {'seed': '9007199254740992', 'sizes': [1, '0.5']}
    """
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | numbers.Integral):
        return int(value) if abs(int(value)) <= _LARGEST_NUMBER else str(int(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return repr(float(value))


def canonical_json(fields: Mapping[str, Any], *without: str) -> bytes:
    import json

    kept = {name: value for name, value in fields.items() if name not in without}
    return json.dumps(kept, sort_keys=True, separators=(",", ":")).encode()


def digest_of_fields(fields: Mapping[str, Any], *without: str) -> str:
    return blake3(canonical_json(fields, *without)).hexdigest()


def signing_key(key: object) -> Any:
    """Reads a private key, if one is given. Do so before the work, to find a bad one early."""
    if key is None:
        return None
    from samebits.runtime.signing import private_key

    return private_key(key)


def _checksum(fields: Mapping[str, Any]) -> str:
    return digest_of_fields(fields, "checksum", "signature")


def _signed_bytes(fields: Mapping[str, Any]) -> bytes:
    return _SIGNED_PREFIX + canonical_json(fields, "signature")


def parse_json(data: str | bytes) -> tuple[Any, list[str]]:
    """The value, and the keys that an object has twice. Readers differ on which of those counts."""
    import json

    repeated: list[str] = []

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, value in pairs:
            if name in fields:
                repeated.append(name)
            fields[name] = value
        return fields

    text = decode(data) if isinstance(data, bytes) else data
    text = text.removeprefix("\ufeff") if isinstance(text, str) else text
    return json.loads(text, object_pairs_hook=as_dict), repeated


@internal("NOUN", "VERSION", "FIELDS", "TELLTALE")
class Document(Mapping[str, Any]):
    """Reads as a mapping of its fields."""

    NOUN: ClassVar[str]
    VERSION: ClassVar[int]
    FIELDS: ClassVar[Mapping[str, Any]]
    # A file with all of these is such a document, even if its `kind` has been changed.
    TELLTALE: ClassVar[frozenset[str]]

    def __init__(self, fields: dict[str, Any]):
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        signed = f"signed by {self.signer}" if self.signer else "not signed"
        return f"<{type(self).__name__} from {self['device']}, {signed}>"

    @property
    def signer(self) -> str | None:
        """The public key, in hex."""
        return self._fields.get("signer")

    @classmethod
    def _issue(cls, body: Mapping[str, Any], key: Any) -> Self:
        """`key` is a result of `signing_key`."""

        release = importlib.import_module("samebits").__version__
        head = {"kind": f"samebits {cls.NOUN}", "version": cls.VERSION, "numerics": NUMERICS}
        fields = plain({**head, "release": release, **body})
        if key is not None:
            fields["signer"] = key.public_key().public_bytes_raw().hex()
        fields["checksum"] = _checksum(fields)
        if key is not None:
            fields["signature"] = key.sign(_signed_bytes(fields)).hex()
        return cls(fields)

    def _require_intact(self, name: str) -> None:
        fields = self._fields
        if "signer" in fields or "signature" in fields:
            from samebits.runtime.signing import is_signed

            if not is_signed(_signed_bytes(fields), fields.get("signer"), fields.get("signature")):
                raise MismatchError(f"{name} has been changed: its signature does not hold")
        if fields.get("checksum") != _checksum(fields):
            raise MismatchError(f"{name} has been changed: its checksum does not hold")

    def verify(self, trust: Any = None) -> None:
        """
        Raises MismatchError if a field has been changed, or if `trust` did not sign it.

        `trust` is a public key: its hex digits, or the path of its file.
        """
        if trust is not None:
            from samebits.runtime.signing import public_key

            trust = public_key(trust)
        self._require_intact(f"the {self.NOUN}")
        if trust is not None and self.signer != trust:
            signed = f"signed by {self.signer}" if self.signer else "not signed"
            raise MismatchError(f"the {self.NOUN} is {signed}, but {trust} was demanded")

    @classmethod
    def loads(cls, data: str | bytes, name: str = "the text") -> Self:
        """Raises MismatchError if it has been changed, and TraceError if it is something else."""
        try:
            fields, repeated = parse_json(data)
            # Writing has a lower limit on nesting than reading has.
            canonical_json({"": [[[[fields]]]]})
        except (ValueError, TypeError, RecursionError) as error:
            raise TraceError(f"{name} is not a {cls.NOUN}, as it is not JSON: {error}") from None
        is_named = isinstance(fields, dict) and fields.get("kind") == f"samebits {cls.NOUN}"
        if not (is_named or (isinstance(fields, dict) and cls.TELLTALE <= fields.keys())):
            raise TraceError(f"{name} is not a {cls.NOUN}")
        if repeated:
            raise MismatchError(f"{name} has been changed: it has the field {repeated[0]!r} twice")
        document = cls(fields)
        document._require_intact(name)
        for field, known in (("version", cls.VERSION), ("numerics", NUMERICS)):
            if fields.get(field) != known:
                message = (
                    f"{name} has {field} {fields.get(field)!r}, and this release reads {known}"
                )
                raise TraceError(message, hint="upgrade samebits")
        for field, kind in cls.FIELDS.items():
            if not is_named or field not in fields or not isinstance(fields[field], kind):
                field = field if is_named else "kind"
                raise TraceError(f"{name} is not a {cls.NOUN}: it has no valid {field!r}")
        return document

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Like `loads`, from a file."""
        name = repr(_path(path))
        try:
            with open(path, "rb") as file:
                data = read_limited(file, _path(path))
        except TraceError:
            raise
        except (OSError, ValueError) as error:
            raise TraceError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
        return cls.loads(data, name)

    def dumps(self) -> str:
        """The canonical JSON, as one line."""
        return canonical_json(self._fields).decode() + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(_path(path), self.dumps().encode())


def _path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TraceError(f"expected a path, got a {type(path).__name__}")
    return str(os.fspath(path))
