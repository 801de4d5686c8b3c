"""`tune`: finds the fastest variants of a function's or a circuit's kernels on a device."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from samebits.frontend import trees
from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.simulate import simulate
from samebits.frontend.compile import Compiled, compile, recompiled
from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError, UnsupportedError
from samebits.runtime.devices import device_name
from samebits.runtime.evidence import PROBE, checking

if TYPE_CHECKING:
    from samebits.runtime.tuning.jobs import Job, Recording
    from samebits.runtime.tuning.results import TuningReport

BUDGET = 60.0


def gate_work(job: Job) -> tuple[bool, float]:
    """A circuit also runs a program for its matrices, and a dynamic one has many stretches."""
    from samebits.ir.builder import main_of
    from samebits.ir.dialects.circuit import ApplyOp
    from samebits.runtime.costs import block_seconds

    has_gates = any(isinstance(op, ApplyOp) for op in job.module.walk())
    return has_gates, block_seconds(main_of(job.module).body.block)


def _simulate(
    circuit: Circuit, device: str | None, format: str = "q30", initial: Any = 0, optimize: int = 0
) -> None:
    simulate(circuit, format, device, initial, optimize, seed=0)


def _call(function: Any, device: str | None, /, *args: Any, **kwargs: Any) -> None:
    leaves, structure = trees.flatten((args, kwargs))
    # A second array on the same value keeps a donated argument for the caller.
    leaves = [Array(leaf.node) if isinstance(leaf, Array) else leaf for leaf in leaves]
    positional, named = trees.unflatten(structure, iter(leaves))
    if device is not None:
        function = recompiled(function, device, PROBE, None)
    elif not isinstance(getattr(function, "__func__", function), Compiled):
        function = compile(function)
    function(*positional, **named)


def recorded(program: Any, device: str | None, /, *args: Any, **kwargs: Any) -> Recording:
    """Runs the program once. The job that is worth a race is the recording's `chosen`."""
    from samebits.runtime.tuning.jobs import recording

    run: Callable[..., None]
    if isinstance(program, Circuit):
        run = partial(_simulate, program, device)
        try:
            inspect.signature(run).bind(*args, **kwargs)
        except TypeError as error:
            hint = "a circuit takes format=, initial= and optimize="
            raise TraceError(str(error), where=caller(), hint=hint) from None
    elif callable(program):
        run = partial(_call, program, device)
    else:
        kind = type(program).__name__
        raise TraceError(f"tune takes a function or a Circuit, got {kind}", where=caller())
    # The race has checks of its own, and must be able to replace a winner that has gone wrong.
    weigh = gate_work if isinstance(program, Circuit) else lambda job: 0
    with checking(PROBE), recording(weigh) as found:
        run(*args, **kwargs)
    return found


def tune(
    program: Any,
    /,
    *args: Any,
    device: str | None = None,
    budget: float = BUDGET,
    save: bool = True,
    **kwargs: Any,
) -> TuningReport:
    """
    Races the kernels of a function on its arguments, or of a circuit with `simulate`'s options.

    It takes about `budget` seconds at the most. With `save`, the winners go to the tuning file, and
    every program on this model of device uses them from now on. No bit changes.
    """
    from samebits.runtime.runner import retune
    from samebits.runtime.tuning.race import race

    if isinstance(budget, bool) or not isinstance(budget, numbers.Real) or not float(budget) > 0:
        message = f"the budget must be a positive number of seconds, got {budget!r}"
        raise TraceError(message, where=caller())
    started = perf_counter()
    found = recorded(program, None if device is None else device_name(device), *args, **kwargs)
    if found.chosen is None:
        hint = "call tune outside compile, vmap and grad"
        raise UnsupportedError("nothing ran that could be tuned", where=caller(), hint=hint)
    try:
        return race(found.chosen, found.arguments, budget + started - perf_counter(), save)
    finally:
        retune()
