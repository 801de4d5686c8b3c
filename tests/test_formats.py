"""Each stored format is in docs/formats.md, with a released sample that must go on being read."""

import json
import re
import runpy
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import samebits as sb
from samebits.codegen import encoding
from samebits.frontend.checkpoints import saves
from samebits.frontend.circuit.encoding import encode
from samebits.ir.text import from_text, to_text
from samebits.runtime import cache, corpus, listings
from samebits.runtime.devices import open_device
from samebits.runtime.tuning import file as tuning
from tests.conftest import present
from tests.helpers import samebits

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
LAYERS = ("codegen", "frontend", "ir", "passes", "runtime", "samebits")
# A format's version is a constant, the end of its header, or a field.
_STAMP = re.compile(
    r'^\s*(?:\w+, )?_?(?:VERSION|PROTOCOL)(?:: \w+)? = (?:".*", )?(\d+)$'
    r'|"(?:\\x89)?samebits(?: [a-z]+)+ (\d+)\b|"samebits [a-z]+", "version": (\d+)',
    re.MULTILINE,
)
BELL = sb.Circuit(2).h(0).cx(0, 1)
pytestmark = pytest.mark.usefixtures("on_interpreter")


class Format(NamedTuple):
    version: str
    module: str
    sample: Path


def _listed():
    found = {}
    for line in (ROOT / "docs" / "formats.md").read_text("utf-8").splitlines():
        if line.startswith("| ") and not line.startswith("| Format |"):
            name, version, _, module, sample = (cell.strip(" `") for cell in line.split("|")[1:-1])
            found[re.sub(r"\[(.*)\].*", r"\1", name)] = Format(version, module, DATA / sample)
    return found


FORMATS = _listed()
READERS = {}


def reads(*names):
    return lambda function: READERS.update(dict.fromkeys(names, function))


def test_every_versioned_format_is_listed():
    stamped = {
        (path.relative_to(ROOT).as_posix(), "".join(versions))
        for layer in LAYERS
        for path in (ROOT / layer).rglob("*.py")
        for versions in _STAMP.findall(path.read_text("utf-8"))
    }
    assert stamped == {(f.module, f.version) for f in FORMATS.values() if f.version.isdecimal()}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_has_a_sample_that_is_read(name, monkeypatch, tmp_path):
    assert FORMATS[name].sample.is_file() and name in READERS
    monkeypatch.chdir(tmp_path)
    READERS[name](FORMATS[name].sample, monkeypatch)


@reads("Receipt")
def _(sample, _):
    receipt = sb.Receipt.load(sample)
    receipt.verify(trust=sample.with_name("signer.pub"))
    state = receipt.replay(sb.Circuit.load(sample.with_name("mixed.qasm"))).result
    assert state.digest() == receipt["outputs"][0]["digest"]


@reads("Certificate", "Corpus")
def _(sample, _):
    """test_certificates.py computes its cases again."""
    certificate = sb.Certificate.load(sample)
    assert certificate.ok and certificate["corpus"] == corpus.VERSION
    assert certificate["outputs"] in (ROOT / "docs" / "receipts.md").read_text("utf-8")


@reads("Tuning file")
def _(sample, monkeypatch):
    monkeypatch.setenv("SAMEBITS_TUNING", str(sample))
    entry = tuning.read().entry("cuda: NVIDIA H100 80GB HBM3", "sweep_q30")
    assert (entry.winner, entry.pin) == ("tile12", "base")


@reads("Reproducer")
def _(sample, monkeypatch):
    """Its pass shifts too far, which only a device sees."""
    for device, status in (("cpu", 1), ("interpreter", 0)):
        monkeypatch.setattr(sys, "argv", ["script", device])
        with pytest.raises(SystemExit, match=str(status)):
            runpy.run_path(sample)


@reads("Pack of a circuit", "Pack of a function")
def _(sample, _):
    """test_pack_files.py runs them."""
    manifest = sb.load(sample).manifest
    assert (manifest["version"], manifest["subject"]) == (1, sample.name.partition("-")[0])


@reads("Checkpoint")
def _(sample, _):
    """test_checkpoints.py resumes it, and the samples of the other kinds."""
    fields = saves.parse_manifest(sample.read_bytes())
    assert (fields["version"], fields["unit"], len(fields["files"])) == (1, "gates", 2)


@reads("Worker protocol")
def _(sample, _):
    """test_worker.py compares the answers."""
    request, answer = sample.read_text().splitlines()[:2]
    found = samebits("serve", stdin=request + "\n").stdout.splitlines()[1]
    assert json.loads(found).items() >= json.loads(answer).items()


@reads("Saved state")
def _(sample, _):
    assert sb.digest(np.load(sample)) == sb.simulate(BELL).digest()
    samebits("run", "-", "--save", Path.cwd() / "new.npy", stdin=BELL.to_qasm())
    assert Path("new.npy").read_bytes() == sample.read_bytes()


@reads("Written circuit")
def _(sample, _):
    assert sb.Circuit.load(sample).digest().startswith("d85fc9bbbb267dc029a1e78b7028a69b")


@reads("IR text")
def _(sample, _):
    assert to_text(from_text(sample.read_text())).count("17a73c4fe9b78742") == 2


@reads("Cache entry")
def _(sample, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE", str(Path.cwd()))
    cache.store("0" * 64, b"another")
    (entry,) = cache.folder().rglob("*.record")
    entry.write_bytes(sample.read_bytes())
    assert cache.peek("0" * 64) == b"a record"


@reads("Data")
def _(sample, _):
    found = encoding.decode(sample.read_bytes())
    assert repr(found["a"]) == "(1, -0.0, b'b')" and found["words"].tolist() == [0, 1, 2]


@reads("Listings")
def _(sample, _):
    assert list(listings.load(sample.read_bytes())) == ["map_66370356cf75f8f0"]


@reads("NPU gates", "Core ML gates")
def _(sample, _):
    device = open_device(present(f"{sample.name.partition('-')[0]}:emulated"))
    entries = [line.split()[0] for line in sample.read_text().splitlines()[1:]]
    assert len(entries) == 2 and list(device.load(sample.read_bytes(), entries)) == entries


@reads("Core ML package")
def _(sample, _):
    from samebits.codegen.coreml import packages

    assert packages.from_binary(sample.read_bytes()).archive.startswith(b"PK")


@reads("Circuit encoding")
def _(sample, _):
    assert encode(sb.Circuit.load(DATA / "receipts" / "retry.qasm")) == sample.read_bytes()


@sb.composite(dtypes=[sb.float32])
def _twice(x):
    return x + x


def _program(function):
    return sb.with_receipt(function)(np.ones(2, np.float32))[1]["program"]


def _entry_seed():
    pytest.importorskip("qiskit")
    return str(pytest.importorskip("samebits.qiskit").entry_seed(7, 1, 2))


DIGESTS = {
    "Circuit digest": BELL.digest,
    "Program digest": lambda: _program(lambda x: x),
    "Ops digest": lambda: _program(lambda x: x * 0.5),
    "Composite digest": lambda: _program(lambda x: _twice(x)),
    "Entry seed": _entry_seed,
}
for _name in DIGESTS:

    @reads(_name)
    def _(sample, _, name=_name):
        assert DIGESTS[name]() == json.loads(sample.read_text())[name]
