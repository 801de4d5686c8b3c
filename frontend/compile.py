"""`compile`: traces a function once for each signature, and runs the program after that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from samebits.frontend import trees
from samebits.frontend.array import Array, asarray
from samebits.frontend.evaluate import buffer_of
from samebits.frontend.graph import Node, Trace, in_order
from samebits.ir.types import ArrayType
from samebits.runtime.devices import device_name

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.lowering import Lowered
    from samebits.runtime.runner import Runner


@dataclass(frozen=True)
class _Traced:
    """The module takes the function's arguments, and then the arrays that it `captured`."""

    module: ModuleOp
    captured: list[Node]
    result_types: list[ArrayType]
    result_structure: Hashable


class Compiled:
    """A compiled function. See `compile`."""

    def __init__(self, function: Callable[..., Any], device: str | None, pipeline: Pipeline | None):
        functools.update_wrapper(self, function)
        self._function = function
        self._device = device
        self._pipeline = pipeline
        self._programs: dict[Hashable, tuple[_Traced, Runner]] = {}

    def _trace(self, structure: Hashable, types: list[ArrayType]) -> _Traced:
        from samebits.frontend.modules import to_module

        trace = Trace(getattr(self._function, "__name__", "a compiled function"))
        placeholders = [Node(array) for array in types]
        for placeholder in placeholders:
            placeholder.trace = trace
        args, kwargs = trees.unflatten(structure, map(Array, placeholders))
        try:
            leaves, result_structure = trees.flatten(self._function(*args, **kwargs))
            results = [asarray(result).node for result in leaves]
        finally:
            trace.is_open = False
        order = in_order(results)
        captured = [node for node in order if node.buffer is not None]
        module = to_module([*placeholders, *captured], order, results)
        return _Traced(module, captured, [node.type for node in results], result_structure)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        nodes = [asarray(value).node for value in leaves]
        if any(node.trace is not None for node in nodes):
            return self._function(*args, **kwargs)
        asked = self._device or next((node.device for node in nodes if node.device), None)
        types = [node.type for node in nodes]
        key = (device_name(asked), structure, *types)
        if key not in self._programs:
            from samebits.runtime.runner import Runner

            traced = self._trace(structure, types)
            self._programs[key] = traced, Runner(traced.module, device_name(asked), self._pipeline)
        traced, runner = self._programs[key]
        buffers, device = runner([buffer_of(node) for node in (*nodes, *traced.captured)])
        results = [
            Node(array, asked, buffer) for array, buffer in zip(traced.result_types, buffers)
        ]
        for result in results:
            result.ran_on = device.name
        return trees.unflatten(traced.result_structure, map(Array, results))

    def lower(self, *args: Any, target: str = "cpu", **kwargs: Any) -> Lowered:
        """Every stage of the compiler for these arguments. It needs no device."""
        from samebits.runtime.lowering import inspect

        leaves, structure = trees.flatten((args, kwargs))
        traced = self._trace(structure, [asarray(value).node.type for value in leaves])
        return inspect(traced.module, target, self._pipeline)


def compile(
    function: Callable[..., Any] | None = None,
    *,
    device: str | None = None,
    pipeline: Pipeline | None = None,
) -> Any:
    """Compiles a function of arrays, scalars, and tuples, lists and dicts of them."""
    if function is None:
        return functools.partial(compile, device=device, pipeline=pipeline)
    return Compiled(function, None if device is None else device_name(device), pipeline)


def default_pipeline() -> Pipeline:
    """The passes that run unless others are given."""
    from samebits.passes.pipeline import Pipeline

    return Pipeline()
