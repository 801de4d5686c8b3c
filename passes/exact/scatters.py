"""Updates of chosen rows. Those of one row apply in order, and all else may run in parallel."""

from samebits.ir.builder import IRBuilder
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.types import I64
from samebits.ir.value import Value, call, where
from samebits.passes.exact.elements import joined, load_element, parts_of, store_element


def in_turn(builder: IRBuilder, x: Value, rows: Value, values: Value, fn: str) -> Value:
    """Each column has a point, which takes every update."""
    columns, dtype = x.shape[1], x.dtype

    def body(inner: BodyBuilder, column: Value, stride: Value, count: Value) -> None:
        def step(update: Value) -> list[Value]:
            at = inner.load(1, update, I64).convert(column.dtype) * stride + column
            value = load_element(inner, 2, update * stride + column, dtype)
            if fn != "set":
                value = call(fn, load_element(inner, 0, at, dtype), value)
            store_element(inner, 3, at, value)
            return []

        inner.loop(count, [], step)

    inputs, scalars = [x, rows, values], (columns, rows.type.size)
    return map_kernel(builder, (columns,), inputs, [x.type], body, scalars=scalars, ties=(0,))[0]


def by_rows(
    builder: IRBuilder, x: Value, rows: Value, values: Value, fn: str, order: Value
) -> Value:
    """
    `order` sorts the rows, and is stable. Each row's first update then takes all of them.

    The loops' counts differ from point to point, which a backend must allow through its hints.
    """
    (count, columns), dtype = values.shape, x.dtype

    def body(inner: BodyBuilder, update: Value, column: Value) -> None:
        def row_of(place: Value) -> Value:
            return inner.load(1, place, I64).convert(update.dtype)

        row = row_of(update)
        at = row * columns + column

        def probe(number: Value, last: Value) -> list[Value]:
            further = last + (last.like(1 << probes - 1) >> number)
            is_own = row_of(call("minimum", further, count - 1)).eq(row) & (further < count)
            return [where(is_own, further, last)]

        def value_of(place: Value) -> Value:
            source = inner.load(2, place, I64).convert(update.dtype)
            return load_element(inner, 3, source * columns + column, dtype)

        def step(offset: Value, *so_far: Value) -> list[Value]:
            return parts_of(call(fn, joined(*so_far), value_of(update + offset)))

        def take_all(_: Value) -> list[Value]:
            (last,) = inner.loop(update.like(probes), [update], probe)
            if fn == "set":
                total = value_of(last)
            else:
                first = parts_of(load_element(inner, 0, at, dtype))
                total = joined(*inner.loop(last - update + 1, first, step))
            store_element(inner, 4, at, total)
            return []

        is_first = update.eq(0) | row_of(call("maximum", update - 1, 0)).ne(row)
        inner.loop(is_first.convert(update.dtype), [], take_all)

    probes, inputs = count.bit_length(), [x, rows.gather(order), order, values]
    return map_kernel(builder, (count, columns), inputs, [x.type], body, ties=(0,))[0]
