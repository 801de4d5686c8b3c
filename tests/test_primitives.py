"""Each primitive on each device, and the interpreter's own arithmetic against fractions."""

from fractions import Fraction

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.numpy.elementwise import apply
from samebits.ir import types
from samebits.ir.primitives import PRIMITIVES
from samebits.ir.value import evaluate
from tests.helpers import assert_same_bits, operands
from tests.samples import rounded

NATIVE = sorted(types.NATIVE, key=str)


def every_primitive(a, b, c):
    """Operands are first brought inside the domains of the partial primitives."""
    dtype, results = a.dtype, {}
    for name, primitive in PRIMITIVES.items():
        if dtype in primitive.dtypes and primitive.result is not None:
            args = [a, b, c][: primitive.arity]
            if name in ("shl", "shr"):
                args[1] = b & types.width(dtype) - 1
            elif name in ("quot", "rem"):
                args[1] = sb.where((b == 0) | (b + 1 == 0), 7, b)
            elif name == "where":
                args[0] = a < b
            results[name] = apply(name, *args)
    for other in NATIVE:
        results[f"to {other}"] = a.astype(other)
    if dtype != types.BOOL:
        number = sb.where(a == a, a, 0)
        results["bits"] = apply("reinterpret", number, dtype=types.unsigned_like(dtype))
    return results


@pytest.mark.parametrize("dtype", NATIVE, ids=str)
def test_device_matches_the_interpreter(dtype, device):
    args = operands(dtype, 3)
    expected = sb.compile(every_primitive, device="interpreter")(*args)
    for name, result in sb.compile(every_primitive, device=device)(*args).items():
        try:
            assert_same_bits(result, expected[name], *args)
        except AssertionError as error:
            raise AssertionError(f"{name}: {error}") from None


@pytest.mark.parametrize("dtype", [types.F32, types.F64], ids=str)
def test_fma_rounds_once(dtype):
    rng, digits = np.random.default_rng(0), np.finfo(dtype).nmant + 1
    # Products that are ties, with an addend too small to show in anything but the direction.
    a, b = (rng.integers(2 ** (digits // 2), 2 ** (digits // 2 + 1), (2, 2000)) | 1).astype(dtype)
    c = (rng.choice([-1, 0, 1], 2000) * 2.0**-70).astype(dtype)
    cases = [np.concatenate(pair) for pair in zip((a, b, c), operands(dtype, 3))]
    results = evaluate("fma", *cases)
    for *args, result in zip(*cases, results):
        if np.isfinite(args).all():
            x, y, z = (Fraction(float(arg)) for arg in args)
            if x * y + z:
                assert_same_bits(result, rounded(x * y + z, dtype))


@pytest.mark.parametrize("dtype", sorted(types.INTEGERS, key=str), ids=str)
def test_mulhi_is_the_high_half(dtype):
    a, b = operands(dtype, 2)
    expected = [x * y >> types.width(dtype) for x, y in zip(a.tolist(), b.tolist())]
    assert evaluate("mulhi", a, b).tolist() == expected
