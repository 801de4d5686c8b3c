"""`einsum`, in an order that the subscripts alone decide."""

import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits.frontend.array import Array
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise, products, rearrange, reductions, views
from samebits.frontend.numpy.arguments import as_dtype
from samebits.frontend.numpy.promotion import astype, can_cast, cast, widened
from samebits.ir.errors import TraceError
from samebits.ir.types import c_strides

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """An array with a label for each axis: a letter, or for `...` a count from the right."""

    array: Array
    labels: list[str]

    def axes(self, labels: Sequence[str]) -> list[int]:
        return [self.labels.index(label) for label in labels]


def _refusal(reason: str) -> TraceError:
    return TraceError(f"einsum: {reason}", where=caller())


def _spelled(sublist: Any) -> str:
    """Subscripts that were given as a list of ints."""
    known: dict[Any, str] = {**dict(enumerate(_LETTERS)), ...: "..."}
    try:
        return "".join(known[item] for item in sublist)
    except (KeyError, TypeError):
        raise _refusal(f"{sublist!r} is not a list of ints from 0 to 51") from None


def _labels(subscripts: str, rank: int) -> list[str]:
    before, dots, after = subscripts.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise _refusal(f"{subscripts!r} is not made of letters and one '...'")
    unnamed = rank - len(before + after) if dots else 0
    return [*before, *(f"...{count}" for count in range(unnamed, 0, -1)), *after]


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[_Term], list[str]]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    parts = inputs.split(",")
    if len(parts) != len(arrays):
        raise _refusal(f"{subscripts!r} describes {len(parts)} operands, but got {len(arrays)}")
    terms = [_Term(array, _labels(part, array.ndim)) for part, array in zip(parts, arrays)]
    for part, (array, labels) in zip(parts, terms):
        if len(labels) != array.ndim:
            raise _refusal(f"{part!r} does not fit the shape {array.shape}")
    counts = Counter(label for term in terms for label in term.labels)
    unnamed = sum(label not in _LETTERS for label in counts)
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    if unnamed and "..." not in output:
        raise _refusal(f"the output {output!r} has no '...' for the axes that have no letter")
    labels = _labels(output, len(output) - len("...") + unnamed)
    if len(set(labels)) < len(labels) or not set(labels) <= set(counts):
        raise _refusal(f"the output {output!r} repeats a letter, or has one that no operand has")
    return terms, labels


def _extents(terms: Sequence[_Term]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for array, labels in terms:
        own = dict(zip(labels, array.shape))
        for label, extent in zip(labels, array.shape):
            known = extents.get(label, 1)
            if own[label] != extent or (1 not in (known, extent) and known != extent):
                shapes = " and ".join(str(term.array.shape) for term in terms)
                raise _refusal(f"the sizes of {label[:3]!r} disagree in the shapes {shapes}")
            extents[label] = extent if known == 1 else known
    return extents


def _aligned(term: _Term, labels: list[str], extents: dict[str, int]) -> _Term:
    """One axis for each of `labels`: repeated ones give a diagonal, and missing ones broadcast."""
    strides, shape = dict.fromkeys(labels, 0), term.array.shape
    for label, extent, stride in zip(term.labels, shape, c_strides(shape)):
        strides[label] += 0 if extent == 1 else stride
    wanted = [extents[label] for label in labels]
    return _Term(views.view(term.array, wanted, list(strides.values())), labels)


def _summed(term: _Term, needed: set[str]) -> _Term:
    unneeded = term.axes([label for label in term.labels if label not in needed])
    if not unneeded:
        return term
    total = reductions.sum(term.array, unneeded, term.array.dtype)
    return _Term(total, [label for label in term.labels if label in needed])


def _product(a: _Term, b: _Term, needed: set[str], extents: dict[str, int]) -> _Term:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    summed = [label for label in a.labels if label not in needed]
    labels = [label for label in dict.fromkeys(a.labels + b.labels) if label in needed]
    if not summed:
        left, right = (_aligned(term, labels, extents).array for term in (a, b))
        return _Term(elementwise.multiply(left, right), labels)
    batch = [label for label in labels if label in a.labels and label in b.labels]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    stack = products.stacked_product(
        rearrange.grouped(a.array, *map(a.axes, (batch, rows, summed))),
        rearrange.grouped(b.array, *map(b.axes, (batch, summed, columns))),
    )
    order = batch + rows + columns
    result = _Term(views.reshaped(stack, tuple(extents[label] for label in order)), order)
    return _aligned(result, labels, extents)


def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Array:
    """
    Einstein summation, with NumPy's subscripts.

    Operands are multiplied from left to right. `optimize` is ignored, as it would change bits.
    """
    if len(operands) < 2:
        raise _refusal("it needs subscripts and at least one operand")
    if isinstance(operands[0], str):
        subscripts, values = operands[0], operands[1:]
    else:
        subscripts, values = ",".join(map(_spelled, operands[1::2])), operands[:-1:2]
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    arrays = products.factors(*values)
    dtype = arrays[0].dtype if dtype is None else as_dtype(dtype)
    if not can_cast(arrays[0], dtype):
        raise _refusal(f"{dtype} cannot hold every {arrays[0].dtype}")
    terms, output = _parse(subscripts, [widened(astype(array, dtype)) for array in arrays])
    extents = _extents(terms)
    result, *later = (_aligned(term, list(dict.fromkeys(term.labels)), extents) for term in terms)
    for index, term in enumerate(later, 1):
        needed = set(output).union(*(other.labels for other in later[index:]))
        result = _product(result, term, needed, extents)
    result = _summed(result, set(output))
    return cast(rearrange.permuted(result.array, result.axes(output)), dtype)
