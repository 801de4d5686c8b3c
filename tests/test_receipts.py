"""Program digests, receipts, their signatures and their commands."""

import copy
import json
import stat
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from xdsl.passes import ModulePass

import samebits as sb
from samebits import Receipt, with_receipt
from samebits.cli import main
from samebits.frontend import receipts
from samebits.ir.dialects.array import MapOp
from samebits.ir.digest import module_digest
from samebits.runtime import signing
from samebits.runtime.corpus import GROUPS
from samebits.runtime.trials import trace_cases
from tests.helpers import QASM2, QASM3, python

pytestmark = pytest.mark.usefixtures("on_interpreter")
DATA = Path(__file__).parent / "data" / "receipts"
BELL = QASM2 + "qreg q[2]; creg c[2]; h q[0]; cx q[0], q[1]; rz(0.25) q[1]; measure q -> c;"
X = (np.arange(12, dtype=np.float32) / 8 - 0.5).reshape(3, 4)
W = (np.arange(8, dtype=np.float32) / 4 - 1).reshape(4, 2)


def layer(x, scale):
    return np.tanh(x @ W).sum(axis=1) * scale


def digest_of(function, *args):
    return with_receipt(function)(*args)[1]["program"]


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process, and gives its status and its two streams."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["samebits", *map(str, args)])
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as caught:
            for name in ("gc.freeze", "gc.set_threshold", "warnings.showwarning"):
                patch.setattr(name, lambda *args, **kwargs: None)
            main()
        return caught.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def key(tmp_path):
    signing.generate(tmp_path / "key")
    return tmp_path / "key"


@pytest.fixture
def signed(command, key, tmp_path):
    (tmp_path / "bell.qasm").write_text(BELL)
    options = ["--shots", 100, "--seed", 2**64 - 1, "--receipt", tmp_path / "r.json", "--key", key]
    assert command("run", tmp_path / "bell.qasm", *options)[0] == 0
    return tmp_path / "r.json"


def test_program_digests_are_frozen():
    """If a function comes to be traced to other ops, its stored receipts replay only as `retraced`."""

    def looped(x):
        return sb.fori_loop(0, 3, lambda i, total: total * x + 1, x)

    found = {
        "layer": digest_of(layer, X, 2.0),
        "constants": digest_of(lambda x: sb.where(x < np.nan, -0.0, np.inf), X),
        "indexed": digest_of(lambda x, i: x[i, ::-1], X, 1),
        "loop": digest_of(looped, X),
        "structural ops": module_digest(trace_cases(GROUPS["structure"]())),
        "circuit ops": module_digest(trace_cases(GROUPS["q30"]())),
    }
    assert found == json.loads((DATA / "digests.json").read_text())


def test_a_digest_covers_the_ops_and_no_name_or_order():
    def first(x):
        wave, growth = sb.sin(x), sb.exp(x)
        return wave - growth

    def second(y):
        b = sb.exp(y)
        return sb.sin(y) - b

    assert digest_of(first, X) == digest_of(second, -X)
    others = [first, lambda x: sb.exp(x) - sb.sin(x), lambda x: x + 0.0, lambda x: x + -0.0]
    digests = [digest_of(function, x) for function in others for x in (X, X[0], X.astype(float))]
    assert len(set(digests)) == len(digests)


def test_a_digest_covers_bodies():
    def loop(step):
        return digest_of(lambda x: sb.fori_loop(0, 3, lambda i, total: total + step, x), X)

    def with_composite(body):
        return digest_of(sb.composite(dtypes=sb.float32)(body), X)

    def twice(x):
        return x + x

    def doubled(y):
        return y + y

    assert loop(1) == loop(1) != loop(2)
    same = with_composite(twice), with_composite(doubled)

    def twice(x):  # noqa: F811
        return x * x

    assert same[0] == same[1] != with_composite(twice)


@dataclass(frozen=True)
class Rename(ModulePass):
    name = "rename"
    changes_bits = True
    fn: str

    def apply(self, ctx, op):
        for one in op.walk():
            if isinstance(one, MapOp) and one.fn == "add":
                one.set_param("fn", self.fn)


def test_a_digest_covers_passes_that_change_bits_and_no_others():
    def under(pipeline):
        return digest_of(sb.compile(lambda x: x + x, pipeline=pipeline), X)

    usual = sb.default_pipeline()
    changed = [under(usual.insert(Rename(fn), before="expand")) for fn in ("mul", "sub", "mul")]
    assert under(None) == under(usual.remove("cse")) not in changed
    assert changed[0] == changed[2] != changed[1]


def test_a_function_replays_on_any_device(any_device, key, tmp_path):
    result, receipt = with_receipt(sb.compile(layer), key=key)(X, scale=2.0)
    assert receipt["outputs"] == [{"type": "float32[3]", "digest": sb.digest(result)}]
    assert [entry["digest"] for entry in receipt["inputs"]] == [sb.digest(X), sb.digest(2.0)]
    assert receipt["captured"] == [{"type": "float32[4, 2]", "digest": sb.digest(W)}]
    receipt.save(tmp_path / "r.json")
    stored = Receipt.load(tmp_path / "r.json")
    stored.verify(trust=f"{key}.pub")
    replay = stored.replay(layer, X, 2.0, device=any_device)
    assert (replay.evidence.device, replay.retraced) == (any_device, False)
    assert sb.digest(replay.result) == sb.digest(result)


def test_a_replay_names_what_differs():
    weights = np.ones(4, np.float32)
    function = sb.compile(lambda x: (x * weights).sum())
    _, receipt = with_receipt(function)(X)
    for program, args, message in [
        (function, [X + 1], "input 0 is a float32"),
        (lambda x, y: x, [X, X], "there are 2, but the receipt has 1"),
        (lambda x: (x * weights).sum() * 1, [X], "for another function"),
        (sb.Circuit(1), [], "for a function, not a circuit"),
    ]:
        with pytest.raises(sb.MismatchError, match=message):
            receipt.replay(program, *args)
    forged = Receipt._issue({**receipt, "outputs": [{"type": "float32[]", "digest": "0"}]}, None)
    with pytest.raises(sb.MismatchError, match="output 0"):
        forged.replay(function, X)
    weights = weights * 2
    with pytest.raises(sb.MismatchError, match="captured array 0"):
        receipt.replay(function, X)


def test_values_from_numpy_are_digested_as_they_ran():
    drawn = []

    def noisy(x):
        drawn.append(np.exp(np.arange(4.0) + len(drawn)))
        return x * drawn[-1] * np.exp(2.0)

    _, receipt = with_receipt(noisy)(X)
    assert [entry["digest"] for entry in receipt["captured"]] == [
        *map(sb.digest, [*drawn, np.exp(2.0)])
    ]


def test_methods_trees_and_donated_arguments():
    class Model:
        @sb.compile(donate="x", static="power")
        def step(self, x, key, power):
            return {"new": x**power + key["shift"], "note": "text"}

    x, model = sb.asarray(X), Model()
    result, receipt = with_receipt(model.step)(x, key={"shift": 1}, power=2)
    assert receipt["inputs"][0]["digest"] == sb.digest(X) and len(receipt["outputs"]) == 1
    assert sb.digest(result["new"]) == receipt["outputs"][0]["digest"]
    receipt.replay(model.step, X, {"shift": 1}, 2)


def test_another_release_may_trace_other_ops(monkeypatch):
    _, receipt = with_receipt(lambda x: x * 2)(X)
    assert len(receipt["tracer"]) == 64
    monkeypatch.setattr(receipts, "tracer_digest", lambda: "another")
    assert not receipt.replay(lambda x: x * 2, X).retraced
    assert receipt.replay(lambda x: x + x, X).retraced
    with pytest.raises(sb.MismatchError, match="output 0"):
        receipt.replay(lambda x: x * x, X)


def test_misuse_is_an_error():
    for call, message in [
        (lambda: with_receipt(3), "expected a function"),
        (lambda: with_receipt(layer, key="missing"), "cannot read a private key"),
        (lambda: with_receipt(lambda x: None)(X), "returns an array"),
        (lambda: sb.compile(with_receipt(layer))(X, 1.0), "being traced"),
        (lambda: Receipt.load(3), "expected a path"),
    ]:
        with pytest.raises(sb.TraceError, match=message):
            call()


def test_the_stored_receipt_of_a_function_replays(any_device):
    receipt = Receipt.load(DATA / "layer.json")
    receipt.verify(trust=DATA / "signer.pub")
    receipt.replay(layer, X, 2.0, device=any_device)


@pytest.mark.parametrize("path", sorted(DATA.glob("*.*.json")), ids=lambda path: path.stem)
def test_the_stored_receipts_of_circuits_replay(path, any_device, command):
    """`name.anything.json` is a receipt of `name.qasm`."""
    circuit = DATA / f"{path.name.partition('.')[0]}.qasm"
    status, out, err = command(
        "receipt", path, "--replay", circuit, "--device", any_device, "--json"
    )
    assert (status, err) == (0, "") and json.loads(out)["replay"]["device"] == any_device


def test_a_receipt_has_what_run_reported(command, signed, key):
    text, circuit = signed.read_text(), signed.with_name("bell.qasm")
    fields = json.loads(text)
    assert text == json.dumps(fields, sort_keys=True, separators=(",", ":")) + "\n"
    report = json.loads(command("run", circuit, "--shots", 100, "--seed", 2**64 - 1, "--json")[1])
    for name in ("counts", "shots", "device", "provenance", "check", "coverage", "host_work"):
        assert fields[name] == report[name]
    assert (fields["seed"], fields["outputs"][0]["digest"]) == (str(2**64 - 1), report["digest"])

    # What the docs tell another implementation to do.
    signature = bytes.fromhex(fields.pop("signature"))
    message = json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()
    signer = Ed25519PublicKey.from_public_bytes(bytes.fromhex(Path(f"{key}.pub").read_text()))
    signer.verify(signature, b"samebits document\n" + message)


def test_an_editor_may_save_a_receipt_again(command, signed, key):
    # Like JavaScript, it holds every number as a float64.
    fields = json.loads(signed.read_text(), parse_int=lambda text: int(float(text)))
    text = json.dumps(dict(reversed(fields.items())), indent="\t").replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
        signed.write_bytes(text.encode(encoding))
        options = ["--trust", f"{key}.pub", "--replay", signed.with_name("bell.qasm")]
        assert command("receipt", signed, *options)[0] == 0
    assert Receipt.loads("\ufeff" + text) == fields


def edits(fields):
    """Every field at every depth changed or removed, and one added to every object and list."""

    def places(value, path):
        if isinstance(value, dict | list):
            yield path, "added" if isinstance(value, dict) else len(value)
            for name in value if isinstance(value, dict) else range(len(value)):
                yield path, name
                yield from places(value[name], [*path, name])

    for path, name in places(fields, []):
        for action in ("change", "retype", "remove"):
            parent = edited = copy.deepcopy(fields)
            for step in path:
                parent = parent[step]
            if name == "added" or (isinstance(parent, list) and name == len(parent)):
                parent.append(None) if isinstance(parent, list) else parent.update(added=None)
            elif action == "remove":
                del parent[name]
            elif type(old := parent[name]) is int:
                parent[name] = old + 1 if action == "change" else float(old)
            elif isinstance(old, str):
                parent[name] = "01"[old[0] == "0"] + old[1:] if action == "change" else old + " "
            else:
                parent[name] = 7
            yield json.dumps(edited)


def test_any_edit_of_a_signed_receipt_exits_1(command, signed):
    text = signed.read_text()
    fields = json.loads(text)
    doubled = [f"{{{json.dumps(name)}:{json.dumps(fields[name])},{text[1:]}" for name in fields]
    doubled.append(text.replace('"counts":{', '"counts":{"00":100,'))
    for edited in (*edits(fields), *doubled):
        with pytest.raises(sb.MismatchError, match="has been changed"):
            Receipt.loads(edited)
    signed.write_text(text.replace('"version":1', '"version":2'))
    assert command("receipt", signed)[0] == 1


def test_trust_demands_that_signer(command, signed, key, tmp_path):
    other = command("keygen", tmp_path / "other")[1].strip()
    public = signing.private_key(key).public_key()
    pem = public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    (tmp_path / "key.pem").write_bytes(pem)
    for trust, status in [(signing.public_key(public).upper(), 0), (tmp_path / "key.pem", 0), (other, 1), ("", 2), (key, 2)]:  # fmt: skip
        assert command("receipt", signed, "--trust", trust)[0] == status

    body = {
        k: v for k, v in json.loads(signed.read_text()).items() if k not in ("signer", "signature")
    }
    for signer in (None, signing.private_key(tmp_path / "other")):
        Receipt._issue(body, signer).save(signed)
        assert command("receipt", signed)[0] == 0
        assert command("receipt", signed, "--trust", f"{key}.pub")[0] == 1


def test_only_a_replay_finds_a_false_claim(command, signed, key):
    body = {k: v for k, v in json.loads(signed.read_text()).items() if k != "signature"}
    for claim, status, message in [
        ({"counts": {"00": 100}}, 1, "'00' came up"),
        ({"shots": None}, 1, "seed is None"),
        ({"outputs": []}, 1, "outputs: there are 1"),
        ({"seed": "many"}, 2, "not a whole number"),
    ]:
        Receipt._issue(body | claim, signing.private_key(key)).save(signed)
        assert command("receipt", signed, "--trust", f"{key}.pub")[0] == 0
        found, _, err = command("receipt", signed, "--replay", signed.with_name("bell.qasm"))
        assert found == status and message in err


def test_a_replay_needs_the_same_circuit_but_not_the_same_text(command, signed):
    other = signed.with_name("other.qasm")
    other.write_text(
        QASM3
        + "qubit[2] r;\nbit[2] b; // renamed\nh r[0]; cx r[0], r[1]; rz(1.0/4) r[1]; b = measure r;"
    )
    assert command("receipt", signed, "--replay", other)[0] == 0
    # The second has the same state and the same counts.
    for text in (BELL.replace("0.25", "0.26"), BELL.replace("h q[0];", "id q[0]; h q[0];")):
        other.write_text(text)
        status, _, err = command("receipt", signed, "--replay", other)
        assert status == 1 and "another circuit" in err


def test_a_file_that_is_no_receipt_exits_2(command, signed):
    report = command("run", signed.with_name("bell.qasm"), "--json")[1].encode()
    body = json.loads(signed.read_text())
    del body["signer"], body["signature"]
    later = Receipt._issue(body | {"version": 2}, None).dumps().encode()
    hollow = Receipt._issue({}, None).dumps().encode()
    certificate = next(DATA.parent.glob("certificate-*.json")).read_bytes()
    cut = signed.read_bytes()[:-9]
    for data in (b"", b"[]", b"{}", b"null", b"\xff\x00\x81", b"[" * 10**5, cut, report, later, hollow, certificate):  # fmt: skip
        signed.write_bytes(data)
        status, out, err = command("receipt", signed)
        assert (status, out) == (2, "") and len(err.splitlines()) <= 2
    assert command("receipt", signed.parent)[0] == command("receipt", "missing.json")[0] == 2


def test_keygen_is_private_and_never_overwrites(command, tmp_path):
    status, out, _ = command("keygen", tmp_path / "key")
    assert status == 0 and out == (tmp_path / "key.pub").read_text()
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    (tmp_path / "half.pub").write_text("mine")
    before = {path: path.exists() and path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("key", "link", "half", "no/folder"):
        assert command("keygen", tmp_path / name)[0] == 2
    assert before == {path: path.exists() and path.read_bytes() for path in tmp_path.iterdir()}


def test_a_receipt_beside_a_saved_state(command, signed):
    state = signed.with_name("state.npy")
    assert (
        command("run", signed.with_name("bell.qasm"), "--receipt", signed, "--save", state)[0] == 0
    )
    assert Receipt.load(signed)["outputs"][0]["digest"] == sb.digest(np.load(state))


def test_a_dynamic_circuit_with_an_input(command, tmp_path):
    circuit, path = tmp_path / "retry.qasm", tmp_path / "r.json"
    circuit.write_text(
        QASM3 + "input float t; qubit q; bit b; while (!b) { rx(t) q; b = measure q; }"
    )
    assert command("run", circuit, "--input", "t=2", "--receipt", path)[0] == 0
    assert [Receipt.load(path)[name] for name in ("outputs", "shots", "seed")] == [[], 1024, 0]
    for angle, status in ((2, 0), (3, 1)):
        assert command("receipt", path, "--replay", circuit, "--input", f"t={angle}")[0] == status


def test_a_run_that_fails_leaves_the_files_alone(command, signed, key):
    circuit, before = signed.with_name("bell.qasm"), (signed.read_bytes(), key.read_bytes())
    for options in (
        ["--key", key],
        ["--receipt", signed, "--key", f"{key}.pub"],
        ["--receipt", key, "--key", key],
        ["--receipt", circuit],
        ["--receipt", signed, "--format", "q31"],
    ):
        assert command("run", circuit, *options)[0] == 2
    assert before == (signed.read_bytes(), key.read_bytes()) and circuit.read_text() == BELL


def test_importing_loads_no_cryptography():
    script = "import sys, samebits; print(*{name.split('.')[0] for name in sys.modules})"
    assert "cryptography" not in python("-c", script).stdout.split()
