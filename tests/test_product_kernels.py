"""The special kernels for products, against the interpreter."""

import ctypes
import mmap
import re
from functools import partial

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree import processors
from samebits.codegen.program import Target
from samebits.codegen.variants import Family
from samebits.ir.text import from_text, to_text
from samebits.runtime.lowering import build_unit
from tests.helpers import assert_same_bits

F32 = np.float32

# Each has a function, and the shapes of its arguments.
WIDE = {
    "ragged, with a short last run": (np.matmul, (37, 301), (301, 45)),
    "both transposed": (lambda a, b: a.T @ b.T, (68, 20), (36, 68)),
    "heads of one array": (lambda x: x.reshape(20, 2, 3, 16)[:, 0].transpose(1, 0, 2) @ x.reshape(20, 2, 3, 16)[:, 1].transpose(1, 2, 0), (20, 96)),
    "reversed, strided and shifted": (lambda a, b: a[::-1, 1:] @ b[:, 1::3], (13, 34), (33, 52)),
    "an epilogue with two results": (lambda a, b, c: (y := sb.relu(a @ b + c), y > 1), (30, 24), (24, 70), (70,)),
    "a constant and a broadcast": (lambda a: sb.ones((9, 5), a.dtype) @ np.broadcast_to(a, (5, 12)), (12,)),
    "runs side by side": (lambda a, b: a @ b * 3, (12, 2400), (2400, 20)),
    "a convolution": (lambda x, w: sb.conv2d(x, w, padding=1, stride=(1, 2)), (2, 5, 7, 32), (3, 3, 32, 12)),
}  # fmt: skip
THIN = {
    "a row": (lambda a, b, c: a @ b + c, (523,), (523, 77), (77,)),
    "a column": (lambda a, b, c: a @ b - c, (43, 523), (523,), (43,)),
    "three columns": (lambda a, b: a.T @ b, (70, 21), (70, 3)),
    "a batch of rows, with one transposed matrix": (lambda a, b: a @ np.broadcast_to(b.T, (2, 64, 19)), (2, 5, 64), (19, 64)),
    "a strided matrix": (lambda a, b: a @ b[::2, ::3], (2, 41), (82, 60)),
    "pairs of rows": (lambda a, b: np.vecdot(a, b) + 1, (11, 301), (11, 301)),
    "pairs of columns": (lambda a, b: np.vecdot(a, b, axis=0), (70, 19), (70, 19)),
    "a long dot": (np.dot, (6000,), (6000,)),
}  # fmt: skip
# More than one block, band, span and group of threads.
LARGE = {
    "tall": (lambda a, b: a @ b + 1, (1100, 270), (270, 24)),
    "broad": (lambda a, b: a @ b.T, (24, 270), (700, 270)),
    "square tiles": (np.matmul, (24, 128, 12), (24, 12, 256)),
    "a long row": (np.matmul, (2, 270), (270, 2500)),
    "a deep row": (np.matmul, (3000,), (3000, 300)),
}


def numbers(shape, dtype, random):
    if np.dtype(dtype).kind in "iu":
        return random.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]  # fmt: skip
    return random.standard_normal(shape).astype(dtype)


def program(cases, dtype=F32, placed=np.array):
    """One function that runs all the cases, and its argument."""
    random = np.random.default_rng(0)
    arguments = {
        name: [placed(numbers(shape, dtype, random)) for shape in shapes]
        for name, (_, *shapes) in cases.items()
    }
    return lambda given: {name: cases[name][0](*given[name]) for name in cases}, arguments


def check(cases, device, dtype=F32, placed=np.array):
    function, arguments = program(cases, dtype, placed)
    expected = sb.compile(function, device="interpreter")(arguments)
    actual = sb.compile(function, device=device, check="probe")(arguments)
    for name in cases:
        for results in zip(*(x[name] if type(x[name]) is tuple else [x[name]] for x in (actual, expected))):  # fmt: skip
            try:
                assert_same_bits(*results)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None


def kernels(function, *shapes, target="cpu"):
    lowered = sb.compile(function).lower(*(np.zeros(shape, F32) for shape in shapes), target=target)
    return re.findall(r"= kernel\.(dot|map|reduce|rows) ", lowered.stages["kernel"])


def test_layouts_and_edges(device):
    check(WIDE | THIN, device)


def test_sizes_beyond_one_block(device):
    check(LARGE, device)


def test_doubles(device):
    check(
        {name: (WIDE | THIN)[name] for name in ("both transposed", "a column")}, device, np.float64
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int32, np.uint64, np.complex64])
def test_other_types(device, dtype):
    cases = {name: case for name, case in (WIDE | THIN).items() if "epilogue" not in name}
    check(cases, device, dtype)


def test_zeros_and_infinities_stay_in_their_outputs(device):
    """Lanes and terms beyond the edges must leave no trace."""
    a, b = np.full((13, 261), -1e-30, F32), np.full((261, 19), 1e-30, F32)
    a[-1, -1], b[-1, -1], b[0, 0] = np.inf, np.nan, 1e-10

    def products(a, b):
        return a @ b, a[-2:] @ b

    actual, expected = (sb.compile(products, device=name)(a, b) for name in (device, "interpreter"))
    for pair in zip(actual, expected):
        assert_same_bits(*pair)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("name", [*list(WIDE)[:5], *list(THIN)[:7]])
def test_views_and_epilogues_take_no_kernel(name, target):
    assert kernels(*(WIDE | THIN)[name], target=target) == ["dot"]


def test_a_product_with_another_reader_keeps_its_result():
    assert kernels(lambda a: (y := a @ a, y + 1), (16, 16)) == ["dot", "map"]
    assert kernels(lambda a: (y := a @ a) + y.T, (16, 16)) == ["dot", "map"]


def test_a_small_part_of_a_computed_array_is_copied():
    text = sb.compile(lambda x: (x[:, None] * x)[:16, :16] @ x[:256].reshape(16, 16))
    assert "4096x4096" not in text.lower(np.zeros(4096, F32)).stages["kernel"]


def test_few_outputs_split_their_runs_on_a_card():
    shapes = (256, 1024), (1024, 256)
    assert kernels(np.matmul, *shapes, target="cuda") == ["dot", "map"]
    assert kernels(np.matmul, *shapes, target="cpu") == ["dot"]


def test_without_the_pass_products_are_general_kernels(device):
    function, arguments = program({"ragged": WIDE["ragged, with a short last run"]})
    general = sb.compile(function, device=device, pipeline=sb.default_pipeline().remove("products"))
    assert "kernel.dot" not in general.lower(arguments).stages["kernel"]
    assert_same_bits(general(arguments)["ragged"], sb.compile(function, device="interpreter")(arguments)["ragged"])  # fmt: skip


def test_a_failed_check_in_an_epilogue_is_raised(device):
    function = sb.compile(lambda a, table: table[(a @ a).astype(np.int32)], device=device)
    ones = np.ones((9, 9), F32)
    assert np.asarray(function(ones, np.arange(10))).tolist() == [[9] * 9] * 9
    with pytest.raises(IndexError, match="36"):
        function(2 * ones, np.arange(10))


def test_the_kernel_prints_parses_and_verifies():
    function, arguments = program(WIDE)
    text = sb.compile(function).lower(arguments).stages["kernel"]
    assert to_text(from_text(text)).count("kernel.dot") == text.count("kernel.dot") > 0
    with pytest.raises(sb.Error, match="a layout leaves its operand"):
        from_text(text.replace("left = array<i64: 0,", "left = array<i64: 1,", 1))


FEW = {name: (WIDE | THIN)[name] for name in ("both transposed", "a row", "a column")}


def test_sixteen_lanes(monkeypatch):
    """The tiles and transpositions of AVX-512, in whatever instructions this machine has."""
    arch = processors.host_processors()[0]
    wide = processors.PROCESSORS[arch]._replace(vector_bytes=64)
    monkeypatch.setitem(processors.PROCESSORS, arch, wide)
    check(FEW, "cpu")


@pytest.mark.parametrize("arch", ["avx512", "aarch64"])
def test_other_processors_build(arch):
    function, arguments = program(FEW)
    source = sb.compile(function).lower(arguments, target=f"cpu:{arch}").source
    assert source.count("func.func @dot_") == len(FEW)
    assert b"ELF" in build_unit(source, Target("iree", arch))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_arithmetic_comes_from_the_ir(target):
    """The mutant that flushes subnormals edits only kernel IR."""
    for shapes in ((16, 16), (16, 16)), ((64,), (64, 16)):
        lower = partial(sb.compile(np.matmul).lower, *(np.zeros(shape, F32) for shape in shapes))
        assert "absf" not in lower(target=target).source
        assert "absf" in lower(target=f"{target}+flush").source


def fenced(data):
    """A copy that ends where unreadable memory begins."""
    size = -(-data.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - data.nbytes : size].view(data.dtype).reshape(data.shape)
    copy[...] = data
    return copy


def random_case(random):
    """Factors in any order of axes, with any steps and offsets."""
    batch = random.choice([1, 1, 3, 9])
    rows, columns = random.choice([1, 1, 2, 7, 8, 9, 16, 33, 68, 131], 2)
    depth = random.choice([1, 3, 8, 64, 255, 256, 260, 530, 1024])

    def factor(shape):
        order, steps = random.permutation(3), random.choice([1, 1, 1, 1, 2, -1], 3)
        starts = random.choice([0, 0, 0, 1, 4], 3)
        stored = [int(shape[axis] * abs(step) + start) for axis, step, start in zip(order, steps, starts)]  # fmt: skip
        cut, walk = tuple(slice(int(n), None) for n in starts), tuple(slice(None, None, int(n)) for n in steps)  # fmt: skip
        return lambda x: x[cut][walk].transpose(np.argsort(order).tolist()), stored

    (left, a), (right, b) = factor((batch, rows, depth)), factor((batch, depth, columns))
    return lambda a, b, c: left(a) @ right(b) + c, a, b, [int(columns)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_layouts_read_nothing_outside(device, seed):
    random = np.random.default_rng(seed)
    cases = {str(number): random_case(random) for number in range(12)}
    check(cases, device, [F32, F32, np.float64, F32, np.int32, F32][seed], fenced)


@pytest.mark.slow
@pytest.mark.parametrize("turn", range(6))
def test_every_variant(device, turn, monkeypatch):
    """Each turn takes the next variant of every family of products."""
    usual = Family.chosen

    def chosen(family, target):
        if not family.name.startswith("dot"):
            return usual(family, target)
        settings = list(family.variants.values())
        assert len(settings) <= 6
        return settings[turn % len(settings)]

    monkeypatch.setattr(Family, "chosen", chosen)
    check(FEW | LARGE | {name: WIDE[name] for name in list(WIDE)[::4]}, device)
