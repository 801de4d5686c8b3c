"""Ways in which stock IREE is not exact. Where a cure can be taken away, the test does so too."""

import gc
import platform
import re

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree import arithmetic, backend, processors, writer
from samebits.codegen.program import Target
from samebits.frontend.graph import Node
from samebits.ir.types import F32, ArrayType
from samebits.runtime import host
from samebits.runtime.drivers import iree
from samebits.runtime.progress import watching
from tests.helpers import assert_same_bits, python


def on_cpu(function, *args):
    return np.asarray(sb.compile(function, device="cpu", check="probe")(*args))


def without_flag(monkeypatch, name):
    kept = tuple(flag for flag in backend.FLAGS if name not in flag)
    assert len(kept) == len(backend.FLAGS) - 1
    monkeypatch.setattr(backend, "FLAGS", kept)


def test_a_product_and_a_sum_round_twice(monkeypatch):
    args = np.full(20, 1 + 2**-12, F32), np.full(20, -(1 + 2**-11), F32)
    assert not on_cpu(lambda a, c: a * a + c, *args).any()
    monkeypatch.setattr(arithmetic, "EXPLICIT_ROUNDING", "")
    assert on_cpu(lambda a, c: a * a + c, *args).all()


def test_subnormals_are_kept(monkeypatch):
    on_workers, inline = (np.full(size, 2.0**-140, F32) for size in (1 << 21, 4))
    assert np.all(on_cpu(sb.sqrt, on_workers) == 2.0**-70)
    assert np.all(on_cpu(sb.sqrt, inline) == 2.0**-70)
    monkeypatch.setattr(writer, "reset_float_mode", lambda processor: "")
    assert not on_cpu(sb.sqrt, inline).any()


def test_constant_evaluation_keeps_subnormals():
    """Our kernels give IREE nothing to evaluate, so the flag is tried on a module that does."""
    text = """
func.func @f() -> tensor<64xf32> {
  %a = arith.constant dense<0x00000200> : tensor<64xf32>
  %i = tensor.empty() : tensor<64xf32>
  %b = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%a : tensor<64xf32>) outs(%i : tensor<64xf32>) {
  ^bb0(%x: f32, %o: f32):
    %k = linalg.index 0 : index
    %n = arith.index_cast %k : index to i32
    %f = arith.sitofp %n : i32 to f32
    %y = arith.mulf %x, %f : f32
    linalg.yield %y : f32 } -> tensor<64xf32>
  return %b : tensor<64xf32> }
"""
    command = [str(backend.compiler()[0]), "-", "--compile-to=flow"]
    flags = backend.flags(Target("iree", processors.host_processors()[0]))
    stock = [flag for flag in flags if "const-eval" not in flag]
    flushed = b"dense<0.000000e+00>"
    assert flushed in backend.run_tool("iree", [*command, *stock], text)
    assert flushed not in backend.run_tool("iree", [*command, *flags], text)


def test_float64_is_not_demoted(monkeypatch):
    def difference(x):
        return (x.astype(sb.float64) + 1e-10) - x.astype(sb.float64)

    assert on_cpu(difference, np.float32(1)) == (1 + 1e-10) - 1
    # Our units start after the pass that demotes, so they need the flag only if they do not.
    monkeypatch.setattr(backend, "_QUICK_FLAGS", ())
    without_flag(monkeypatch, "demote-f64")
    with pytest.raises((AssertionError, sb.BuildError)):
        assert on_cpu(difference, np.float32(1)) == (1 + 1e-10) - 1


def test_quick_compilation_leaves_the_kernels_as_they_are(tmp_path):
    def function(x):
        return sb.rint(sb.floor(x) * sb.exp(x)).astype(sb.float16), sb.fma(x, x, x).sum(axis=1)

    source = sb.compile(function).lower(np.ones((5, 37), F32)).source
    target = Target("iree", processors.host_processors()[0])

    def instructions(flags, folder):
        command = [str(backend.compiler()[0]), "-", *backend.flags(target), *flags]
        dump = f"--iree-hal-dump-executable-intermediates-to={folder}"
        backend.run_tool("iree", [*command, dump], source)
        (assembly,) = folder.glob("*.s")
        ours = assembly.read_text().partition("iree_hal_executable_library_query:")[0]
        return re.findall(r"^\t[a-z].*", ours, re.MULTILINE)

    quick = instructions(backend._quick_flags(source), tmp_path / "quick")
    assert len(quick) > 100 and quick == instructions([], tmp_path / "whole")
    assert not re.search(rf"\b({'|'.join(backend._UNUSED_LIBRARY)})\b", "".join(quick))
    with pytest.raises(sb.BuildError, match="math.ctpop. op operand"):
        backend.IreeBackend().build(source.replace("math.floor", "math.ctpop"), target)


def test_a_processor_without_fma_is_refused(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(processors, "_features", lambda: {"AVX2": True, "F16C": True})
    with pytest.raises(sb.UnavailableError, match="x86-64-v3"):
        iree.CpuDevice()


def test_every_nan_leaves_as_the_same_one():
    infinity = np.array([np.inf, -np.inf], F32)
    result = sb.compile(lambda x: x - x, device="cpu")(infinity)
    assert np.asarray(result).view(np.uint32).tolist() == [0x7FC00000] * 2
    assert sb.digest(result) == sb.digest(np.full(2, 0x7FC00000, np.uint32))


def test_floats_saturate_on_the_way_to_integers():
    values = np.array([np.nan, np.inf, -np.inf, 3e9, -2.9], F32)
    result = on_cpu(lambda x: x.astype(sb.int32), values)
    assert result.tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -2]


def test_kernels_assume_no_alignment(monkeypatch):
    data = np.arange(65, dtype=F32)[1:]
    buffer = host.HostBuffer(host.Block(data.view(np.uint8)), data.nbytes, pooled=False)
    assert buffer.block.address % 16
    unaligned, double = sb.Array(Node(ArrayType((64,), F32), None, buffer)), lambda x: x + x
    assert_same_bits(on_cpu(double, unaligned), data + data)

    def assumes_alignment():
        flags = backend.flags(Target("iree", processors.host_processors()[0]))
        command = [str(backend.compiler()[0]), "-", "--compile-to=executable-sources", *flags]
        source = sb.compile(double).lower(data).source
        return b"alignment(64)" in backend.run_tool("iree", command, source)

    assert not assumes_alignment()
    without_flag(monkeypatch, "alignment")
    assert assumes_alignment()


def test_a_result_outlives_its_array():
    view = np.asarray(sb.simulate(sb.Circuit(10).x(0), device="cpu").words)
    gc.collect()
    sb.simulate(sb.Circuit(10).h(range(10)), device="cpu")
    assert view[1, 0] == 2**30 and not view.flags.writeable


def test_a_long_circuit_returns_to_python_between_sweeps():
    circuit, seen = sb.Circuit(3), []
    for _ in range(5000):
        circuit.h(0)
    with watching(lambda done, total: seen.append(done)):
        sb.simulate(circuit, device="cpu")
    assert seen == [2048, 4096, 5000]


def test_a_forked_child_does_not_hang():
    script = """
import os, signal, samebits as sb
run = lambda: sb.simulate(sb.Circuit(18).h(range(18)).h(0), device="cpu").digest()
before = run()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(run() != before)
raise SystemExit(os.wait()[1] != 0)
"""
    done = python("-W", "ignore", "-c", script, SAMEBITS_THREADS=2)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_thread_count_reaches_iree():
    script = """
import os, samebits as sb
sb.simulate(sb.Circuit(18).h(range(18)).h(0), device="cpu")
names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
print(sum(name.startswith("iree-worker") for name in names))
"""
    if platform.system() != "Linux":
        pytest.skip("threads are counted through /proc")
    assert python("-c", script, SAMEBITS_THREADS=5).stdout.strip() == "5"


def test_a_sum_is_the_tree_of_adjacent_pairs():
    values = np.random.default_rng(0).standard_normal(1 << 13).astype(F32)
    tree = values
    while len(tree) > 1:
        tree = tree[::2] + tree[1::2]
    assert_same_bits(on_cpu(sb.sum, values), tree[0])
    assert tree[0] not in (values.sum(), values.cumsum()[-1])


def test_narrow_floats_round_once_and_every_time():
    def narrowed(single, double):
        through = single.astype(sb.bfloat16).astype(sb.float32)
        return sb.stack([through, double.astype(sb.float16).astype(sb.float32)])

    above_a_tie = np.float64(1 + 2**-11 + 2**-40)
    assert on_cpu(narrowed, np.float32(1 + 2**-10), above_a_tie).tolist() == [1, 1 + 2**-10]


def test_division_and_shifts_are_defined_everywhere():
    a, b = np.array([5, -(2**31), -7], np.int32), np.array([0, -1, 40], np.int32)
    result = on_cpu(lambda a, b: sb.stack([a // b, a % b, a << b, a >> b]), a, b)
    assert result.tolist() == [[0, -(2**31), -1], [0, 0, 33], [5, 0, 0], [5, -1, -1]]
    assert on_cpu(sb.fmod, np.float64(1e300), np.float64(7)) == int(1e300) % 7
