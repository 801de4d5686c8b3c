"""A pack's file and its IR. Nothing here compiles."""

import collections
import dataclasses
import enum
import io
import json
import math
import operator
import pickle
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.packs import listings
from samebits.frontend.packs.files import unpack
from samebits.ir import functions
from samebits.ir.gates import KINDS
from samebits.ir.primitives import PRIMITIVES
from samebits.runtime import signing
from samebits.runtime.packs import container, targets
from tests.helpers import QASM3, assert_same_bits, random_circuit

pytestmark = pytest.mark.usefixtures("on_interpreter")
DATA = Path(__file__).parent / "data"
DYNAMIC = (
    QASM3
    + """
qubit[3] q; bit[2] a; bit b; int[8] k = 1; array[float, 2] turns = {0.25, -1.5}; complex z = 1 + 2im;
h q[0]; cx q[0], q[1]; a[0] = measure q[0];
if (a[0]) { k += 1; z *= z; } else { x q[2]; }
reset q[0]; rx(turns[k - 1] * imag(z)) q[k];
while (!b) { h q[1]; b = measure q[1]; if (k > 5) { break; } k += 1; }
a[1] = measure q[2];
"""
)
# What the circuit and the function in the samples gave before they were packed.
SIGNER = "070b705cabacf14a5350b8e144db1874403c415facc73f61079e8f5d46b2a489"
COUNTS = {"0 01": 1, "1 01": 28, "1 10": 35}
DIGESTS = ["04004be85ccafdfb", "1d5c387b48ce5f03", "9fb885c637c0c834", "d8afd6d280836fee"]
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Options:
    scale: float
    shift: int = 0


class Mode(enum.Enum):
    UP, DOWN = 1, 2


def ir_only(program, *examples, **options):
    return sb.pack(program, *examples, targets=(), **options)


def resealed(pack, members=None, **fields):
    """With other fields or members, under a checksum that holds."""
    contents = container.read(pack)
    own = {name: value for name, value in contents.manifest.items() if name != "checksum"}
    return container.assemble(own | fields, members or contents.members, None)


def with_ir(pack, change):
    contents = container.read(pack)
    ir, members = contents.manifest["ir"], contents.members
    return resealed(pack, members, ir=ir | {"member": members.add(change(members[ir["member"]]))})


def energy(theta):
    circuit = sb.Circuit(2).ry(theta[0], 0).cx(0, 1).rz(theta[1], 1)
    return sb.simulate(circuit, format="c64").expectation({"Z0 X1": 1.0, "Z1": -0.5})


@sb.composite(dtypes=["float64"])
def halfway(a, b):
    return a + (sb.sin(b) - a) * 0.5


def everything(x, parts, n=2):
    """Loops, branches, a gradient, a circuit, captured arrays and random bits."""
    total, rows = sb.scan(lambda carry, row: (carry + row, carry * row), x[0], x)
    looped = sb.fori_loop(0, n, lambda i, v: sb.cond(i > 0, lambda: v * 0.5, lambda: -v), total)
    weights = np.array([0.5, -0.0, 3.0])
    noise = sb.random.uniform(sb.random.key(parts["seed"]), (3,))
    slopes = sb.grad(energy)(parts["angles"].first)
    return {"y": np.tanh(x @ weights) * parts["angles"].second, "z": (looped + noise, rows, slopes)}


EXAMPLE = np.arange(6.0).reshape(2, 3) / 7, {"seed": 3, "angles": Pair(np.array([0.3, 1.1]), 2.0)}


def digests(result):
    return [sb.digest(array) for array in (result["y"], *result["z"])]


def test_the_samples_open_for_ever():
    circuit = sb.load(DATA / "circuit-1.sbpack")
    assert (circuit.format, circuit.optimize, circuit.signer) == ("c64", 1, SIGNER)
    assert circuit.sample(64, seed=5) == COUNTS
    assert sb.load(DATA / "circuit-1.sbpack", trust=SIGNER).circuit.registers == {"a": 2, "b": 1}
    assert [one[:16] for one in digests(sb.load(DATA / "function-1.sbpack")(*EXAMPLE))] == DIGESTS


def test_a_function_gives_the_same_bits_and_the_same_receipt():
    compiled = sb.compile(everything, static="n")
    loaded = sb.load(ir_only(compiled, *EXAMPLE, n=3))
    other = EXAMPLE[0] - 1, {"angles": Pair(np.array([2.0, -1.0]), -0.5), "seed": 9}
    result, receipt = sb.with_receipt(loaded)(*other)
    assert digests(result) == digests(compiled(*other, n=3)) == digests(loaded(*other, 3))
    assert receipt["program"] == loaded.manifest["program"]
    receipt.replay(compiled, other[0], dict(reversed(other[1].items())), n=3)


@pytest.mark.parametrize("optimize", [0, 1])
def test_a_circuit_keeps_its_meaning(format, optimize):
    for circuit in (random_circuit(4, 20, 1).measure_all(), sb.Circuit.from_qasm(DYNAMIC)):
        loaded = sb.load(ir_only(circuit, format=format, optimize=optimize))
        assert loaded.circuit.digest() == circuit.digest()
        assert loaded.circuit.to_qasm() == circuit.to_qasm()
    assert loaded.sample(8, 1) == sb.sample(circuit, 8, 1, format, optimize=optimize)


def test_errors_give_the_line_but_a_pack_holds_no_folder():
    def pick(x, at):
        return x[at]

    pack = ir_only(pick, np.arange(3), np.array(1))
    with pytest.raises(sb.BoundsError) as caught:
        sb.eval(sb.load(pack)(np.arange(3), np.array(7)))
    assert caught.value.where[:2] == ("<test_pack_files.py>", pick.__code__.co_firstlineno + 1)
    circuit = ir_only(sb.Circuit(1).gate(np.eye(2) * 1.5, 0).gate(np.eye(2) * 1.5, 0))
    with pytest.raises(sb.OutOfRangeError, match="^<test_pack_files.py>:.*gate 1"):
        sb.load(circuit).simulate()
    assert str(Path(__file__).parent).encode() not in pack + circuit


def test_composites_and_methods_need_none_of_their_code():
    class Model:
        weights = np.array([1.0, 2.0])

        @sb.compile
        def apply(self, x, *more):
            return sb.fori_loop(0, 2, lambda _, v: halfway(v, self.weights), x + more[0])

    model, x = Model(), np.array([0.1, 0.2])
    pack = ir_only(model.apply, x, x)
    assert b"halfway" not in pack
    assert_same_bits(sb.load(pack)(x, -3 * x), model.apply(x, -3 * x))


def test_results_keep_their_containers():
    def f(x, options, mode, kind):
        return [Pair(x * options.scale, None), Options(x, "name"), {(1, 2): x.astype(kind)}]

    static = Options(2.0), Mode.UP, np.float32
    loaded = sb.load(ir_only(sb.compile(f, static=("options", "mode", "kind")), 1.5, *static))
    pair, options, mapping = loaded(3.0, *static)
    assert (pair.first.item(), pair.second, options.shift) == (6.0, None, "name")
    assert mapping[1, 2].dtype == np.float32
    assert '"mul"' in loaded.lower(3.0).stages["traced"]
    for wrong in ({"options": Options(2.5)}, {"mode": Mode.DOWN}, {"kind": np.int8}):
        with pytest.raises(sb.TraceError, match="was packed with (another value|numpy.float32)"):
            loaded(3.0, **wrong)


def test_a_lookalike_argument_is_refused():
    """The function would have made another program of each."""
    up, down = (dataclasses.make_dataclass(name, [], frozen=True)() for name in ("Up", "Down"))
    for static, packed, other in (
        ("what", math.pow, operator.pow),
        ("what", up, down),
        ("what", (Mode.UP,), frozenset([Mode.UP])),
        ((), Pair(1, 2), collections.namedtuple("Pair", "second first")(1, 2)),
        ((), Pair(1, 2), collections.namedtuple("Span", "first second")(1, 2)),
    ):
        loaded = sb.load(ir_only(sb.compile(lambda x, what: -x, static=static), 1, packed))
        assert loaded(2, packed).item() == -2
        with pytest.raises(sb.TraceError, match="was packed with .* as argument what"):
            loaded(2, other)


def test_a_pack_loads_from_any_binary_file():
    with tempfile.NamedTemporaryFile() as file:
        file.write(ir_only(abs, 1))
        file.seek(0)
        assert sb.load(file)(-2).item() == 2
    with pytest.raises(sb.TraceError, match="cannot read the pack: .*closed"):
        sb.load(file)


def test_the_words_of_version_1_keep_their_meaning():
    """A pack names ops, their parameters and functions, and its gates go by their number."""
    words = json.loads((DATA / "pack-words-1.json").read_text())
    assert {name: list(listings._OPS[name].params) for name in words["ops"]} == words["ops"]
    assert [kind.name for kind in KINDS[: len(words["gates"])]] == words["gates"]
    assert set(words["functions"]) <= function_names()


def function_names():
    functions.load_library()
    composites = {composite.name for composite in functions._COMPOSITES.values()}
    return {name for name in composites if not functions.is_users(name)} | set(PRIMITIVES)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda f, x: f(x[:2], {"a": 1}), r"with a float64\[3\] as argument x, got a float64\[2\]"),
        (lambda f, x: f(x, {"a": 1.0}), r"a Python int as argument d\['a'\], got a Python float"),
        (lambda f, x: f(x, {"a": np.int64(1)}), r"a Python int as .*, got a int64\[\]"),
        (lambda f, x: f(x, {"b": 1}), "keys 'a' as argument d, got a dict with the keys 'b'"),
        (lambda f, x: f(x, {"a": 2**63}), r"a Python int as .*, got a Python int of 2\^63"),
        (lambda f, x: f(x, "text"), "got 'text'"),
        (lambda f, x: f(x), "the argument d, which is missing"),
        (lambda f, x: f(x, {"a": 1}, n=3), "with 2 as argument n, got 3"),
        (lambda f, x: f(x, {"a": 1}, other=3), "without the argument other"),
        (lambda f, x: f(x, {"a": 1}, x=x), "got the argument x twice"),
        (lambda f, x: sb.grad(lambda x: f(x, {"a": 1}).sum())(x), "cannot be traced again"),
        (lambda f, x: pickle.dumps(f), "cannot be pickled"),
    ],
)
def test_another_kind_of_call_is_refused(call, message):
    x = np.arange(3.0)
    loaded = sb.load(ir_only(sb.compile(lambda x, d, n=2: x * d["a"], static="n"), x, {"a": 1}))
    with pytest.raises(sb.Error, match=message):
        call(loaded, x)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: sb.pack(3), "takes a function or a Circuit, got int"),
        (lambda: sb.pack(sb.Circuit(1), 3), "takes only format= and optimize="),
        (lambda: sb.pack(sb.Circuit(1), format="f8"), "unknown format"),
        (lambda: sb.pack(sb.Circuit(47)), "at most 46 qubits"),
        (lambda: sb.pack(sb.Circuit(1), targets="tpu"), "no target called 'tpu'"),
        (lambda: sb.pack(sb.Circuit(1), targets=["aie"]), "not for aie"),
        (lambda: sb.pack(sb.Circuit(1), path="/no/such/folder/x"), "cannot write"),
        (lambda: ir_only(lambda x: None, 1), "returns an array"),
        (lambda: ir_only(sb.compile(lambda x, f: f(x), static="f"), 1, lambda x: x), "cannot hold"),
        (lambda: sb.load(3), "a pack's path or its bytes"),
        (lambda: sb.load("/no/such.sbpack"), "cannot read"),
        (lambda: sb.load("a\0b"), "cannot read"),
        (lambda: sb.load(io.StringIO()), 'needs the mode "rb"'),
        (lambda: ir_only(lambda x: (x, np.dtype("U3")), 1), "cannot hold a StrDType"),
        (lambda: sb.load(b"OPENQASM 3.0;"), "is not a pack"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(sb.Error, match=message):
        call()


def test_every_cut_and_every_changed_byte_is_refused():
    pack = bytes(ir_only(sb.Circuit(2).h(0).measure_all()))
    for at in range(len(pack)):
        with pytest.raises(sb.TraceError, match="cut short" if at else "not a pack"):
            sb.load(pack[:at])
        with pytest.raises(sb.TraceError):
            sb.load(pack[:at] + bytes([pack[at] ^ 1 << at % 8]) + pack[at + 1 :])
    with pytest.raises(sb.TraceError, match="goes on after its last member"):
        sb.load(pack + b"\0")


def test_a_newer_pack_asks_for_an_upgrade():
    pack = ir_only(lambda x: -x, 1.0)
    for newer, message in (
        (pack[:8] + struct.pack("<I", 2) + pack[12:], "version 2, and this release reads 1"),
        (resealed(pack, numerics=2), "numerics 2"),
        (resealed(pack, subject="graph"), "cannot read the IR"),
        (with_ir(pack, lambda ir: ir.replace(b"array.map", b"array.new")), "array.new"),
    ):
        with pytest.raises(sb.TraceError, match=f"(?s){message}.*upgrade"):
            sb.load(newer)


def test_sizes_that_are_only_claimed_take_no_memory(monkeypatch):
    pack, issue = ir_only(sb.Circuit(1)), container.Manifest._issue
    monkeypatch.setattr(container, "MOST_MEMBERS", 99)

    def claiming(members):
        fields = dict(container.read(pack).manifest) | {"members": members}
        text = issue(fields, None).dumps().encode()
        return pack[:12] + struct.pack("<I", len(text)) + text

    for data, message in (
        (pack[:12] + b"\xff" * 4, "a manifest of .*, and the limit is 8 MiB"),
        (claiming([["0" * 64, 1 << 50]]), "members of .*, and the limit is 16 GiB"),
        (claiming([["0" * 64, 15 << 30]]), "cut short"),
        (claiming([["0" * 64, 0]] * 100), "100 members, and the limit is 99"),
        (claiming([["../../x", 1]]), "no valid list of members"),
        (claiming([["0" * 64, -1]]), "no valid list of members"),
        (with_ir(pack, lambda _: zlib.compress(bytes(1 << 20))), "unknown encoding"),
        (with_ir(ir_only(abs, 1), lambda _: b"[" * 100_000), "cannot read the IR"),
    ):
        with pytest.raises(sb.TraceError, match=message):
            sb.load(data)
    monkeypatch.setattr(container, "LARGEST_PACK", 100)
    with pytest.raises(sb.TraceError, match="this pack has members of"):
        ir_only(sb.Circuit(1))


def test_wrong_ir_under_a_good_checksum_is_an_error():
    random = np.random.default_rng(0)
    for pack in (ir_only(sb.Circuit.from_qasm(DYNAMIC)), ir_only(everything, *EXAMPLE)):
        refused = 0
        for _ in range(40):

            def change(ir):
                at = random.integers(len(ir))
                return ir[:at] + bytes([ir[at] ^ 1 << random.integers(4)]) + ir[at + 1 :]

            try:
                unpack(container.read(with_ir(pack, change)))
            except sb.TraceError:
                refused += 1
        # A change to a name or a line is harmless, and many bytes are those.
        assert refused >= 10


def test_trust_comes_before_any_member_is_read(tmp_path):
    ours, theirs = (signing.generate(tmp_path / name) for name in ("ours", "theirs"))
    signed = ir_only(sb.Circuit(1), key=tmp_path / "ours", path=tmp_path / "x.sbpack")
    assert sb.load(tmp_path / "x.sbpack", trust=tmp_path / "ours.pub").signer == ours
    with pytest.raises(sb.MismatchError, match=f"signed by {ours}, but {theirs} was demanded"):
        sb.load(signed[:-5], trust=theirs)
    with pytest.raises(sb.MismatchError, match="not signed"):
        sb.load(ir_only(sb.Circuit(1))[:-5], trust=ours)
    with pytest.raises(sb.TraceError, match="signature does not hold"):
        sb.load(resealed(signed, program="0"), trust=ours)
    with pytest.raises(sb.TraceError, match="given for two things"):
        ir_only(sb.Circuit(1), key=tmp_path / "ours", path=tmp_path / "ours")
    assert json.loads(signed[16:].partition(b"\n")[0])["signer"] == ours


@pytest.mark.parametrize(
    "card, best",
    [(75, None), (80, "sm_80"), (89, "sm_80"), (90, "sm_90"), (100, "compute_80"), (120, "compute_80")],
)  # fmt: skip
def test_each_card_gets_code_that_it_can_run(card, best):
    own = dataclasses.replace(targets.targets_named("cuda:sm_90")[0], arch=f"sm_{card}")
    ranks = {one.arch: targets.rank(one, own) for one in targets.targets_named(["cuda", "cpu"])}
    usable = {arch: rank for arch, rank in ranks.items() if rank is not None}
    assert min(usable, key=usable.get, default=None) == best
