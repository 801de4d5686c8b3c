"""Ed25519 keys and signatures. A public key is written as 64 hex digits, and a signature as 128."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypeAlias

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from samebits.ir.errors import TraceError
from samebits.runtime.reading import decode

PrivateKey: TypeAlias = Ed25519PrivateKey
_PUBLIC = re.compile("[0-9a-f]{64}")
_SIGNATURE = re.compile("[0-9a-f]{128}")
_LONGEST_KEY_FILE = 1 << 16


def _read(path: object, what: str, hint: str) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise TraceError(f"expected {what}, got a {type(path).__name__}", hint=hint)
    try:
        with open(path, "rb") as file:
            # An editor may have saved it in another encoding, or with other line ends.
            return decode(file.read(_LONGEST_KEY_FILE)).strip().encode(errors="replace") + b"\n"
    except (OSError, ValueError) as error:
        # A key that was given in place of its path must not end up in a log.
        shown = "" if "-----" in str(path) else f" from {os.fspath(path)!r}"
        reason = getattr(error, "strerror", error)
        raise TraceError(f"cannot read {what}{shown}: {reason}", hint=hint) from None


def private_key(key: object) -> PrivateKey:
    """From the path of a PEM or OpenSSH file, or a key of the `cryptography` package."""
    if isinstance(key, Ed25519PrivateKey):
        return key
    hint = "give the path of a file that `samebits keygen` wrote"
    data = _read(key, "a private key", hint)
    loaded: object = None
    try:
        if b"OPENSSH PRIVATE KEY" in data:
            loaded = serialization.load_ssh_private_key(data, None)
        else:
            loaded = serialization.load_pem_private_key(data, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    if not isinstance(loaded, Ed25519PrivateKey):
        raise TraceError(f"{str(key)!r} is not an unencrypted Ed25519 private key", hint=hint)
    return loaded


def public_key(key: object) -> str:
    """From its hex digits, or the path of a file with those, a PEM key or an OpenSSH key."""
    if isinstance(key, str) and _PUBLIC.fullmatch(key.strip().lower()):
        return key.strip().lower()
    loaded = key
    if not isinstance(key, Ed25519PublicKey):
        hint = "give the 64 hex digits that `samebits keygen` printed, or its .pub file"
        data = _read(key, "a public key", hint).strip()
        if _PUBLIC.fullmatch(digits := data.decode(errors="replace").lower()):
            return digits
        is_ssh = data.startswith(b"ssh-")
        load = serialization.load_ssh_public_key if is_ssh else serialization.load_pem_public_key
        try:
            loaded = load(data)
        except (ValueError, UnsupportedAlgorithm):
            pass
        if not isinstance(loaded, Ed25519PublicKey):
            raise TraceError(f"{str(key)!r} is not an Ed25519 public key", hint=hint)
    assert isinstance(loaded, Ed25519PublicKey)
    return loaded.public_bytes_raw().hex()


def is_signed(message: bytes, signer: object, signature: object) -> bool:
    if not (isinstance(signer, str) and _PUBLIC.fullmatch(signer)):
        return False
    if not (isinstance(signature, str) and _SIGNATURE.fullmatch(signature)):
        return False
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
        key.verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True


def _create(path: Path, content: bytes, mode: int) -> None:
    created = False
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            created = True
            file.write(content)
    except FileExistsError:
        message = f"{str(path)!r} exists, and a key is never overwritten"
        raise TraceError(message, hint="choose another name") from None
    except OSError as error:
        if created:
            path.unlink()
        raise TraceError(f"cannot write {str(path)!r}: {error.strerror}") from None


def generate(path: Path) -> str:
    """Writes a private key that only its owner can read, and the public one beside it."""
    key = Ed25519PrivateKey.generate()
    public = public_key(key.public_key())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    _create(path, pem, 0o600)
    try:
        _create(Path(f"{path}.pub"), f"{public}\n".encode(), 0o644)
    except TraceError:
        path.unlink()
        raise
    return public
