"""
Random array programs for Hypothesis, and the comparisons that they must pass.

A program is a list of steps. Each takes earlier values, and adds one.
"""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import samebits as sb
from samebits.ir import types
from tests.helpers import assert_same_bits, edge_values

DTYPES = [types.F32] * 5 + sorted(types.ALL, key=str)
# Around the widths of vectors, warps, reduction blocks and the runs of a product.
EXTENTS = [1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 64, 0, 100, 259, 2051]
LARGEST = 20_000

UNARY = """negative abs sign square sqrt floor ceil rint trunc isnan isfinite signbit logical_not
bitwise_invert real imag conj relu reciprocal exp log tanh sin expm1 sigmoid erf atan""".split()
BINARY = """add subtract multiply divide add multiply minimum maximum floor_divide remainder less
equal greater_equal bitwise_and bitwise_xor bitwise_left_shift bitwise_right_shift copysign
nextafter mulhi rotl logical_or pow hypot""".split()
REDUCTIONS = "sum sum prod min max mean var argmax argmin any count_nonzero".split()
ALONG_AN_AXIS = "cumsum cumprod softmax sort argsort flip".split()


@dataclass(frozen=True)
class Step:
    """`text` is a Python expression over the values `v`, so a failure prints as a program."""

    text: str

    def __call__(self, values):
        return eval(self.text, {"sb": sb, "np": np, "v": values})


@dataclass(frozen=True)
class Program:
    """If `by_rows`, no step mixes the rows of the first axis."""

    inputs: tuple
    steps: tuple
    results: tuple
    by_rows: bool

    def arguments(self):
        return [_data(*spec) for spec in self.inputs]

    def __call__(self, *arguments, evaluate_each=False):
        values = list(arguments)
        for step in self.steps:
            values.append(step(values))
            if evaluate_each:
                sb.eval(values[-1])
        return [values[number] for number in self.results]


def _data(shape, dtype, seed):
    """Ordinary numbers, with edge values among them for odd seeds."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype in types.COMPLEX:
        return _data((*shape, 2), types.part_of(dtype), seed).view(dtype)[..., 0].copy()
    with np.errstate(all="ignore"):
        data = (rng.standard_normal(shape) * 5).astype(types.I64 if dtype.kind in "iu" else float)
        data = np.asarray(data > 0 if dtype == types.BOOL else data).astype(dtype)
        edges = edge_values(types.F32 if dtype == types.BF16 else dtype).astype(dtype)
    return np.where(rng.random(shape) < 0.1 * (seed % 2), rng.choice(edges, shape), data)


def _expression(draw, values, first):
    """A step's text. Axes before `first` are left alone."""

    def pick(options):
        return draw(st.sampled_from(list(options)))

    # Recent values come first, which makes chains.
    number = pick(reversed(range(len(values))))
    x, shape = f"v[{number}]", values[number].shape
    alike = [k for k, value in enumerate(values) if not first or value.ndim == len(shape)]
    y, z = (f"v[{pick(alike)}]" for _ in range(2))
    axes = range(first, len(shape))
    kinds = ["unary", "binary", "binary", "scalar", "ternary", "cast", "expand"]
    kinds += ["reduce", "reduce", "along", "slice", "permute", "reshape", "join"] * bool(axes)
    kinds += ["take", "scatter", "update", "pad", "product", "center"] * bool(axes)
    kind, axis = pick(kinds), pick(axes or [0])
    lead = ":, " * axis

    def a_slice():
        return f"{pick(['', 1, 2, -3])}:{pick(['', -1, 7])}:{pick(['', 2, 3, -1, -2])}"

    def indices():
        extent = max(shape[axis], 1)
        return draw(st.lists(st.integers(-extent, extent - 1), min_size=1, max_size=9))

    if kind == "unary":
        return f"sb.{pick(UNARY)}({x})"
    if kind == "binary":
        return f"sb.{pick(BINARY)}({x}, {y})"
    if kind == "scalar":
        return f"sb.{pick(BINARY)}({x}, {pick([1, 0, 3, -0.0, 1.0, 0.1, -1, 2])})"
    if kind == "ternary":
        return pick([f"sb.where({z} != 0, {x}, {y})", f"sb.fma({x}, {y}, {z})", f"{x} * {y} + {z}"])
    if kind == "cast":
        return f"{x}.astype(sb.{pick(DTYPES).name})"
    if kind == "expand":
        return f"sb.repeat(sb.expand_dims({x}, axis=-1), {pick([1, 2, 3])}, axis=-1)"
    if kind == "reduce":
        name = pick(REDUCTIONS)
        over = axis if name.startswith("arg") else pick([axis, tuple(axes)])
        return f"sb.{name}({x}, axis={over}, keepdims={draw(st.booleans())})"
    if kind == "center":
        return f"{x} - sb.{pick(['mean', 'max'])}({x}, axis={axis}, keepdims=True)"
    if kind == "along":
        return f"sb.{pick(ALONG_AN_AXIS)}({x}, axis={axis})"
    if kind == "slice":
        return f"{x}[{lead}{pick([a_slice(), 0, -1])}]"
    if kind == "permute":
        return f"sb.permute_dims({x}, {(*range(first), *draw(st.permutations(axes)))})"
    if kind == "reshape":
        size = math.prod(shape[first:])
        factor = pick([k for k in (1, 2, 3, 4, 8) if size % k == 0])
        return f"{x}.reshape(*{x}.shape[:{first}], *{pick([(size,), (factor, size // factor)])})"
    if kind == "join":
        return pick([f"sb.concat([{x}, {y}], axis={axis})", f"sb.roll({x}, 3, axis={axis})"])
    if kind == "take":
        return f"sb.take({x}, np.array({indices()}), axis={axis})"
    if kind == "scatter":
        key = f"{lead}np.array({indices()})"
        return f"{x}.at[{key}].{pick(['set', 'add'])}(sb.flip({x}, axis={axis})[{key}])"
    if kind == "update":
        key = lead + a_slice()
        return f"{x}.at[{key}].{pick(['set', 'add'])}(sb.flip({x}, axis={axis})[{key}])"
    if kind == "pad":
        widths = [(pick([0, 1, 4]), 2) if k == axis else (0, 0) for k in range(len(shape))]
        return f"sb.pad({x}, {widths})"
    weights = f"np.linspace(-1, 1, {shape[-1] * 3}).reshape({shape[-1]}, 3).astype({x}.dtype)"
    return pick([f"{x} @ {weights}", f"sb.vecdot({x}, {y})"])


@st.composite
def programs(draw):
    by_rows = draw(st.booleans())
    shape = draw(st.lists(st.sampled_from(EXTENTS), min_size=by_rows, max_size=3))
    if by_rows:
        shape = [draw(st.sampled_from([2, 3, 9])), *shape[:2]]
    while math.prod(shape) > LARGEST:
        shape.pop()
    dtype, inputs = draw(st.sampled_from(DTYPES)), []
    for _ in range(draw(st.integers(1, 3))):
        own = [n if k < by_rows or draw(st.integers(0, 5)) < 5 else 1 for k, n in enumerate(shape)]
        kind = dtype if draw(st.integers(0, 3)) < 3 else draw(st.sampled_from(DTYPES))
        inputs.append((tuple(own), kind.name, draw(st.integers(0, 999))))

    # Lazy arrays know their types without running, and refuse a step that does not fit.
    values, steps = [sb.asarray(_data(*spec), device="interpreter") for spec in inputs], []
    for _ in range(draw(st.integers(1, 14))):
        step = Step(_expression(draw, values, int(by_rows)))
        try:
            value = step(values)
        except (sb.TraceError, sb.OutOfRangeError):
            continue
        if value.size <= LARGEST and value.ndim <= 5:
            values.append(value)
            steps.append(step)
    extra = draw(st.sets(st.integers(0, len(values) - 1), max_size=3))
    return Program(tuple(inputs), tuple(steps), tuple({len(values) - 1, *extra}), by_rows)


def check(program, device):
    """`device`, compiled and lazy, against the interpreter taking one step at a time."""
    arguments = program.arguments()

    def on(name):
        return [sb.asarray(argument, device=name) for argument in arguments]

    def compare(results, rows=...):
        for result, wanted in zip(results, expected, strict=True):
            assert_same_bits(result, wanted[rows])

    expected = [np.asarray(result) for result in program(*on("interpreter"), evaluate_each=True)]
    compiled = sb.compile(lambda *inputs: program(*inputs), device=device)
    compare(compiled(*arguments))
    compare(compiled(*(np.array(argument, order="F") for argument in arguments)))
    lazy = program(*on(device))
    sb.eval(lazy)
    compare(lazy)
    if program.by_rows:
        compare(compiled(*(argument[1:2] for argument in arguments)), slice(1, 2))
