"""Each parser that we wrote, as a function of bytes, with some valid inputs to start from."""

import base64
import contextlib
import io
import json
import re
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import samebits as sb
from samebits.cli import receipts
from samebits.codegen import encoding
from samebits.frontend.checkpoints import finished, saves
from samebits.frontend.circuit.state import pauli_masks
from samebits.frontend.qasm.reader import read_text
from samebits.ir.plan import Plan
from samebits.ir.table import GateTable
from samebits.ir.text import from_text, to_text
from samebits.ir.types import ArrayType
from samebits.runtime import documents, signing
from samebits.runtime.packs import container
from samebits.runtime.tuning import file as tuning
from samebits.worker import protocol

DATA = Path(__file__).parent / "data"
SMALL = {"gates": 300, "trips": 30, "nesting": 40, "width": 200, "elements": 200, "call_depth": 5}
PROGRAMS = [
    'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; creg c[2]; gate g(t) a, b { rx(-t/2^3) a; cx a, b; } g(ln(2)) q[0], q[1]; barrier q; measure q -> c; if (c == 1) U(pi, 0, .1e1) q; opaque o a; reset q[0];',
    "qubit[3] q; negctrl(2) @ inv @ pow(0.5) @ rx(τ) q[0], q[1], q[-1]; let r = q[0:2:2] ++ q[{1}]; pow(-2) @ h r; gphase(1);",
    'qubit[2] q; bit[2] c = "10"; c[0] = measure q[1]; if (c[0] && !c[1]) x q[c]; else if (c == 2) end; else { rz(c * 0.5) q; }',
    "qubit q; int[8] n = measure q; while (n < 3) { n += 1; if (n == 2) continue; pow(n) @ t q; break; } switch (n) { case 1, 2 { x q; } default { } }",
    "qubit[2] q; def f(qubit a, uint[4] k) -> bit { for int i in [0:k] { if (i > 1) return measure a; h a; } return 0; } bit b = f(q[0], 2); f(q[1], b);",
    "qubit q; array[int[8], 2, 2] a = {{1, 2}, {3, 4}}; def f(mutable array[int[8], #dim = 1] r) { r[0] = sizeof(r); } f(a[1]); bit b = measure q; a[b, 0:1] = a[0]; for int v in a[b] rx(v) q;",
    "qubit q; bit b = measure q; angle[4] t = pi / 2; t <<= b; complex z = 1 + 2im * b; float[32] x = real(z ** 2) % 3; uint[3] u = rotl(uint[3](5), b) ^ ~b; rx(sin(x) + t + popcount(u) + (u + 1)[0]) q;",
    "box [5ns] { delay[1 us] $1; h $0; } const duration d = durationof({ x $0; }); @note a\n#pragma b\n@samebits.matrix 0 0 1 0 1 0 0 0\nm $0; /* c */ // d\n0x1_f + 0b1;",
    "qubit[4] q; gate g(n) a { let b = a; for int i in {1, 2} pow(n) @ s b; } int k; while (k < 3) { for int j in [k:-1:0] g(j) q[j]; k = k + 1; }",
    "qubit q; @samebits.dynamic\nbool v; const bit[3] w = 5; for bit e in w { v = e || measure q; } output bit[2] o; o = w[0:1]; let p = o[1] ++ o[0]; p[v] = 1;",
]  # fmt: skip
LINES = [
    '{"version": 1, "type": "run", "id": "a", "qasm": "qubit q;", "inputs": {"t": 0.5}, "shots": 3, "seed": "7", "check": "full", "save": ["a", null], "receipt": true}',
    '{"type": "prepare", "id": 1, "data": "YWJj", "race": 1.5}', '{"type": "cancel", "job": 1}', '{"type": "quit", "now": false}',
]  # fmt: skip
INPUT_TYPES = (
    "float uint[4] int bool bit[4] angle[8] complex array[int[8],2] array[float,2,1]".split()
)


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]


def _text(data):
    return data.decode(errors="surrogateescape")


def _files(*patterns):
    return lambda: [path.read_bytes() for each in patterns for path in sorted(DATA.glob(each))]


def _qasm(data):
    with sb.allowing(includes=False, **SMALL):
        circuit = read_text(data)
    try:
        assert read_text(circuit.to_qasm()).digest() == circuit.digest(), "it reads back otherwise"
    except sb.Error as error:
        raise AssertionError(f"it does not read back: {error.message}") from None


def _input(data):
    for kind in INPUT_TYPES:
        with sb.allowing(**SMALL), contextlib.suppress(sb.Error):
            read_text(f"input {kind} v; qubit q;", inputs={"v": _text(data)})


def _einsum(data):
    """Unlike NumPy, we allow spaces even inside an ellipsis."""
    subscripts = _text(data)
    parts = subscripts.partition("->")[0].replace(" ", "").split(",")[:4]
    operands = [np.ones((2,) * min(len(part.replace("...", ".")), 4), np.int32) for part in parts]
    assert (
        sb.einsum(subscripts, *operands).shape
        == np.einsum(subscripts.replace(" ", ""), *operands).shape
    )


def _sealed(data):
    """With a checksum that holds, as anyone can make one."""
    try:
        fields = {k: v for k, v in json.loads(data).items() if k not in ("signer", "signature")}
        return json.dumps(fields | {"checksum": documents._checksum(fields)}).encode()
    except (ValueError, AttributeError, RecursionError):
        return data


def _document(kind, use):
    def parse(data):
        with contextlib.suppress(sb.Error):
            kind.loads(data)
        document = kind.loads(_sealed(data))
        assert kind.loads(document.dumps()).dumps() == document.dumps()
        use(document)

    return parse


def _show(receipt):
    (path := Path(_scratch().name, "receipt")).write_text(receipt.dumps())
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        receipts.receipt(str(path))
    assert shown.getvalue().replace("\n", "").isprintable()


def _tuning(data):
    with contextlib.suppress(tuning._Damaged):
        devices = tuning._decoded(data, Path())["devices"]
        for model, families in devices.items():
            for family in families if isinstance(families, dict) else ["sweep"]:
                tuning.Tuning(Path(), devices).entry(model, family)


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def _key(data):
    (path := Path(_scratch().name, "key")).write_bytes(data)
    with contextlib.suppress(sb.Error):
        signing.public_key(path)
    signing.private_key(path)


def _keys():
    from cryptography.hazmat.primitives import serialization as forms

    key = signing.PrivateKey.from_private_bytes(bytes(32))
    pem, ssh, public = forms.Encoding.PEM, forms.Encoding.OpenSSH, key.public_key()
    return [
        *(key.private_bytes(pem, form, forms.NoEncryption()) for form in (forms.PrivateFormat.PKCS8, forms.PrivateFormat.OpenSSH)),
        public.public_bytes(pem, forms.PublicFormat.SubjectPublicKeyInfo),
        public.public_bytes(ssh, forms.PublicFormat.OpenSSH),
        public.public_bytes_raw().hex().encode(),
    ]  # fmt: skip


@cache
def _stages():
    """A module with a gate table, and one with a plan."""
    stages = sb.lower(sb.Circuit(3).h(0).cx(0, 2).rz(1, 1), "cpu").stages
    found = {}
    for text in stages.values():
        for match in re.finditer(r"^// data (\w+) (\S+)", text, re.MULTILINE):
            found.setdefault(match[1], (text, match[2]))
    return list(found.values())


def _data_line(data):
    """The bytes inside the line, as no mutation would get past zlib's checksum."""
    text, old = _stages()[data[0] % len(_stages()) if data else 0]
    with contextlib.suppress(sb.Error):
        from_text(text.replace(old, _text(data[1:])))
    to_text(from_text(text.replace(old, base64.b64encode(zlib.compress(data[1:])).decode())))


def _table(data):
    """What a data line holds, without xDSL's parser, which is slow and catches these errors."""
    for kind in (GateTable, Plan):
        with contextlib.suppress(ValueError, OverflowError):
            read = kind.from_bytes(data[1:])
            assert kind.from_bytes(read.to_bytes()).to_bytes() == read.to_bytes()


def _data_lines():
    inner = (zlib.decompress(base64.b64decode(line)) for _, line in _stages())
    return [bytes([k]) + data for k, data in enumerate(inner)]


def _encoded(data):
    """As it is, and as the outline of otherwise sound data."""
    with contextlib.suppress(sb.Error):
        encoding.decode(data)
    encoding.decode(b"samebits data 1\n" + len(data).to_bytes(8, "little") + data + bytes(64))


def _outlines():
    table = np.zeros(2, [("a", "i4"), ("b", "f8")])
    values = [{"a": (1, -0.0, b"b")}, [np.ones((2, 2), "f4"), table], ArrayType((2,), sb.int32)]
    whole = list(map(encoding.encode, values))
    return whole + [data[24 : 24 + int.from_bytes(data[16:24], "little")] for data in whole]


def _pack(data):
    """As it is, and as the manifest of otherwise sound data."""
    with contextlib.suppress(sb.Error):
        container.read(data)
    manifest = container.Manifest.loads(_sealed(data)).dumps().encode()
    container.read(container._HEADER.pack(container.MAGIC, 1, len(manifest)) + manifest + b"abc")


def _packs():
    (members := container.Members()).add(b"abc")
    fields = dict.fromkeys(("subject", "program", "code"), "x") | {"builds": [], "ir": {}}
    whole = container.assemble(fields, members, None)
    return [whole, whole[container._HEADER.size : -3]]


def _checkpoint(data):
    try:
        finished.Finished.from_bytes(data, 3)
    except saves.Damaged:
        saves.parse_manifest(_sealed(data))


def _checkpoints():
    tally = b'{"below": 2, "others": "02", "counts": {"0": 1, "1": 2}}'
    return [tally, *_files(f"**/{saves.MANIFEST}")()]


def _words(*texts):
    return lambda: [text.encode() for text in texts]


TARGETS = {
    "qasm": Target(_qasm, _words(*PROGRAMS)),
    "input": Target(_input, _words("pi/2", "-3", "true", "0101", "{1, 2}", "{{0.5}, {2 ** 3}}", "1 + 2im", 'int[4]("10")[0] << sin(1)')),
    "pauli": Target(lambda data: pauli_masks(_text(data), 5), _words("Z0 X2 Y4", "I", "I3")),
    "einsum": Target(_einsum, _words("ij,jk->ik", "...ii->...i", "ab, b", "i,i,->")),
    "receipt": Target(_document(sb.Receipt, _show), _files("receipts/layer.json", "receipts/*.cpu.json")),
    "certificate": Target(_document(sb.Certificate, lambda each: (repr(each), each.ok)), _files("certificate-cpu.json")),
    "tuning": Target(_tuning, _files("tuning-1.json")),
    "key": Target(_key, _keys),
    "data-line": Target(_data_line, _data_lines),
    "table": Target(_table, _data_lines),
    "encoding": Target(_encoded, _outlines),
    "pack": Target(_pack, _packs),
    "checkpoint": Target(_checkpoint, _checkpoints),
    "worker-line": Target(lambda data: protocol.request_in(protocol.decode(data)), _words(*LINES)),
}  # fmt: skip


def attempt(name, data):
    """Raises only for a fault of ours."""
    try:
        TARGETS[name].parse(data)
    except sb.Error as error:
        assert re.sub("[\n\t]", "", str(error)).isprintable()
