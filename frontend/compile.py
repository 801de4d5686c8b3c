"""`compile`: traces a function once for each signature, and runs the program after that."""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.frontend import trees
from samebits.frontend.arguments import NUMBERS, Arguments, Parameters, as_operand
from samebits.frontend.array import Array
from samebits.frontend.evaluate import buffer_of, evaluate
from samebits.frontend.graph import GRAPH_LOCK, Node, caller, joint_device
from samebits.frontend.segments import is_only_holder
from samebits.frontend.tracing import ENTERED, Traced, inline, trace_call
from samebits.frontend.transforms.context import note_device
from samebits.ir.errors import TraceError, UnsupportedError
from samebits.ir.float_mode import default_rounding
from samebits.ir.types import ALL, BOOL, ArrayType, with_plain_bools
from samebits.runtime import host, settings
from samebits.runtime.device import Buffer
from samebits.runtime.devices import device_name, open_device
from samebits.runtime.evidence import Evidence, check_level
from samebits.runtime.garbage import without_full_collections
from samebits.runtime.locks import Lock

if TYPE_CHECKING:
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.lowering import Lowered
    from samebits.runtime.packs.shelf import Shelf
    from samebits.runtime.runner import Runner

_REMEMBERED_SIGNATURES = 4096
_READY = frozenset({Array, *NUMBERS})


class Frozen:
    """Stands for a function whose one trace comes from a pack, with the binaries for that."""

    def __init__(self, name: str, traced: Traced, shelf: Shelf):
        self.__name__, self.traced, self.shelf = name, traced, shelf
        self._runners: dict[Hashable, Runner] = {}

    def __call__(self, *leaves: Any) -> Any:
        raise UnsupportedError(
            f"{self.__name__} comes from a pack, so it cannot be traced again",
            where=caller(),
            hint="call it outside compile, vmap and grad, or pack the outermost function",
        )

    def runner(self, device: str, donated: tuple[int, ...], check: str | None) -> Runner:
        if (key := (device, check)) not in self._runners:
            made = _new_runner(self.traced, device, None, donated, check, self.shelf)
            self._runners.setdefault(key, made)
        return self._runners[key]


def _trace(function: Callable[..., Any], call: Arguments) -> Traced:
    return function.traced if isinstance(function, Frozen) else trace_call(function, call)


def _new_runner(traced: Traced, *options: Any) -> Runner:
    from samebits.frontend.modules import to_module
    from samebits.runtime.runner import Runner

    return Runner(to_module(traced.listing), *options)


class _Program:
    """A trace, ready to run. Its results ask for `device`."""

    __slots__ = ("captured", "device", "is_fresh", "owner", "runner", "single", "traced")

    def __init__(self, traced: Traced, runner: Runner, device: str | None):
        self.traced = traced
        self.runner = runner
        self.device = device
        self.is_fresh = traced.watch.holds
        # The type of the result, if that is just one array.
        is_single = traced.structure is None and type(traced.outline[0]) is ArrayType
        self.single: ArrayType | None = traced.outline[0] if is_single else None
        self.captured = [buffer_of(node) for node in traced.captured]
        # A method's instance, or a weak reference to it. Either way its id is not used again.
        self.owner: Any = None

    def results(self, buffers: Sequence[Buffer], evidence: Evidence) -> Any:
        if self.single:
            node = Node(self.single, self.device, buffers[0])
            node.evidence = evidence
            return Array(node)
        remaining, leaves = iter(buffers), []
        for item in self.traced.outline:
            if type(item) is ArrayType:
                node = Node(item, self.device, next(remaining))
                node.evidence = evidence
                item = Array(node)
            leaves.append(item)
        return trees.unflatten(self.traced.structure, iter(leaves))


def _copy(buffer: Buffer) -> Buffer:
    if buffer.space == host.SPACE:
        return host.copy_of(buffer.read())
    return open_device(buffer.space).duplicate(buffer)


class Compiled:
    """A compiled function. See `compile`."""

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Parameters,
        device: str | None,
        pipeline: Pipeline | None,
        check: str | None,
    ):
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._parameters = parameters
        self._device = device
        self._pipeline = pipeline
        self._check = check
        self._programs: dict[Hashable, _Program] = {}
        self._lock = Lock()

    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        return self if instance is None else _Bound(self, instance)

    def __repr__(self) -> str:
        return f"<compiled function {getattr(self, '__qualname__', '')}".rstrip() + ">"

    def __reduce__(self) -> str:
        """Pickled and copied by name, as a function is."""
        return str(getattr(self, "__qualname__", "compiled"))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not self._parameters.are_all_traced or ENTERED.get():
            return self._call(self._parameters.sort(args, kwargs, is_bound=False))
        # The common case in short: arrays and numbers by position, in a call that was seen before.
        if described := self._describe(args, None):
            key, buffers = described
            program = self._programs.get(key)
            if program is not None and program.is_fresh():
                results, evidence = program.runner.run(buffers + program.captured)
                return program.results(results, evidence)
        return self._call(self._parameters.sort(args, kwargs, is_bound=False))

    def _describe(self, leaves: Iterable[Any], rest: Hashable) -> tuple[Any, list[Buffer]] | None:
        """
        The signature, which ends with the device that was asked for, and the leaves' buffers.

        None unless every leaf is an evaluated array or a number.
        """
        key: list[Any] = [rest]
        buffers: list[Buffer] = []
        device = self._device
        for value in leaves:
            kind = type(value)
            if kind is Array:
                node = value.node
                if node.buffer is None:
                    return None
                key.append(node.type)
                buffers.append(node.buffer)
                if node.device is not None and self._device is None:
                    device = joint_device(device, node.device)
            elif kind is np.ndarray and (dtype := value.dtype) in ALL:
                key.append((value.shape, dtype))
                buffers.append(host.borrow(with_plain_bools(value) if dtype == BOOL else value))
            elif kind in NUMBERS:
                data = as_operand(value)
                key.append((kind, data.dtype))
                buffers.append(host.from_bytes(data.tobytes()))
            else:
                return None
        return (*key, device or settings.default_device(), device), buffers

    def _program(self, key: Any, call: Arguments) -> _Program:
        if (program := self._programs.get(key)) and program.is_fresh():
            return program
        with self._lock():
            earlier = self._programs.get(key)
            if earlier is not None and earlier is not program and earlier.is_fresh():
                return earlier
            traced = _trace(self._function, call)
            evaluate(traced.captured)
            device = key[-1] or traced.device
            # If only captured arrays have changed, the compiled code still serves.
            if earlier and (earlier.traced.listing, earlier.device) == (traced.listing, device):
                runner = earlier.runner
            elif isinstance(self._function, Frozen) and self._pipeline is None:
                runner = self._function.runner(device_name(device), call.donated, self._check)
            else:
                options = (self._pipeline, call.donated, self._check)
                runner = _new_runner(traced, device_name(device), *options)
            program = _Program(traced, runner, device)
            self._remember(key, program, call)
            return program

    def _remember(self, key: Hashable, program: _Program, call: Arguments) -> None:
        programs = self._programs
        if call.is_method:
            try:
                program.owner = weakref.ref(call.owner, lambda _: programs.pop(key, None))
            except TypeError:
                program.owner = call.owner
        programs[key] = program
        if len(programs) > _REMEMBERED_SIGNATURES:
            programs.pop(list(programs)[0], None)

    @default_rounding
    def _call(self, call: Arguments) -> Any:
        if ENTERED.get() or _has_tracer(call.leaves):
            note_device(self._device)
            return inline(self._function, call)
        call.leaves = [value if type(value) in _READY else _ready(value) for value in call.leaves]
        _evaluate(call.leaves)
        # This must come before anything here refers to their nodes or buffers.
        spare = _spare(call.leaves, call.donated) if call.donated else []
        described = self._describe(call.leaves, call.key)
        assert described is not None
        key, buffers = described
        if key in self._programs:
            return self._run(self._program(key, call), call, buffers, spare)
        with without_full_collections():
            return self._run(self._program(key, call), call, buffers, spare)

    def _run(
        self, program: _Program, call: Arguments, buffers: list[Buffer], spare: list[int]
    ) -> Any:
        if not call.donated:
            return program.results(*program.runner.run(buffers + program.captured))

        # The trace may have captured one of them just now.
        spare = [number for number in spare if buffers[number] not in program.captured]
        for number in set(call.donated).difference(spare):
            if isinstance(call.leaves[number], Array) or not buffers[number].is_ours:
                buffers[number] = _copy(buffers[number])
        give_up = functools.partial(self._give_up, [call.leaves[number] for number in spare])
        outcome = program.runner.run(buffers + program.captured, give_up)
        give_up()
        return program.results(*outcome)

    def _give_up(self, arrays: list[Array]) -> None:
        if not arrays:
            return
        name, place = getattr(self._function, "__name__", "a compiled function"), caller()
        hint = "use the function's result, or leave the argument out of donate="
        with GRAPH_LOCK():
            while arrays:
                error = TraceError(f"this array was donated to {name}", where=place, hint=hint)
                arrays.pop().node.settle(None, error)

    def lower(self, /, *args: Any, target: str = "cpu", **kwargs: Any) -> Lowered:
        """Every stage of the compiler for these arguments. It needs no device."""
        return self._lower(self._parameters.sort(args, kwargs, is_bound=False), target)

    @default_rounding
    def _lower(self, call: Arguments, target: str) -> Lowered:
        from samebits.frontend.modules import to_module
        from samebits.runtime.lowering import inspect

        module = to_module(_trace(self._function, call).listing)
        return inspect(module, target, self._pipeline, call.donated)


def _has_tracer(leaves: Sequence[Any]) -> bool:
    traces = [value.node.trace for value in leaves if isinstance(value, Array)]
    return any(trace is not None and trace.is_open for trace in traces)


def _ready(value: Any) -> Any:
    operand = as_operand(value)
    return (
        Array(operand.node)
        if isinstance(operand, Array) and type(operand) is not Array
        else operand
    )


def _evaluate(leaves: Sequence[Any]) -> None:
    lazy = [value.node for value in leaves if type(value) is Array and value.node.buffer is None]
    if lazy:
        evaluate(lazy)
        for node in lazy:
            buffer_of(node)


def _spare(leaves: Sequence[Any], donated: Sequence[int]) -> list[int]:
    """The donated arguments whose overwriting would change no array but that one."""
    counts = Counter(map(id, leaves))
    return [
        number
        for number in donated
        if type(array := leaves[number]) is Array
        and counts[id(array)] == 1
        and is_only_holder(array)
    ]


class _Bound:
    """A compiled method of one instance."""

    __slots__ = ("__func__", "__self__")

    def __init__(self, compiled: Compiled, instance: Any):
        self.__func__ = compiled
        self.__self__ = instance

    @property
    def __wrapped__(self) -> MethodType:
        return MethodType(self.__func__._function, self.__self__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__name__)

    def _sort(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        return self.__func__._parameters.sort((self.__self__, *args), kwargs, is_bound=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__._call(self._sort(args, kwargs))

    def lower(self, /, *args: Any, target: str = "cpu", **kwargs: Any) -> Lowered:
        return self.__func__._lower(self._sort(args, kwargs), target)


def compile(
    function: Callable[..., Any] | None = None,
    *,
    device: str | None = None,
    check: str | None = None,
    pipeline: Pipeline | None = None,
    static: str | Iterable[str] = (),
    donate: str | Iterable[str] = (),
) -> Any:
    """
    Compiles a function of arrays, scalars, and tuples, lists and dicts of them.

    The arguments named in `static` reach it as they are, and each value gets a trace of its own.
    Those in `donate` may be overwritten, and must not be used again.

    >>> compile(lambda x, n: x[:n] * 2, static="n")(np.arange(5), 3).tolist()
    [0, 2, 4]
    """
    if function is None:
        return functools.partial(
            compile, device=device, check=check, pipeline=pipeline, static=static, donate=donate
        )
    if not callable(function):
        hint = "give options by keyword, as in @compile(device=...)"
        raise TraceError(f"compile takes a function, got {function!r}", where=caller(), hint=hint)
    device = None if device is None else device_name(device)
    check = None if check is None else check_level(check)
    check_pipeline(pipeline)
    return Compiled(function, Parameters(function, static, donate), device, pipeline, check)


def check_pipeline(pipeline: object) -> None:
    if pipeline is not None and not isinstance(pipeline, type(default_pipeline())):
        hint = "put your pass in one with sb.default_pipeline().insert(MyPass(), after=...)"
        message = f"pipeline must be a Pipeline, got {type(pipeline).__name__}"
        raise TraceError(message, where=caller(), hint=hint)


def recompiled(function: Any, device: str, check: str, pipeline: Pipeline | None) -> Any:
    """A function, compiled or not, with these options in place of its own."""
    if isinstance(function, _Bound):
        return _Bound(recompiled(function.__func__, device, check, pipeline), function.__self__)
    own = function if isinstance(function, Compiled) else compile(function)
    return Compiled(own._function, own._parameters, device, pipeline or own._pipeline, check)


def default_pipeline() -> Pipeline:
    """The passes that run unless others are given."""
    from samebits.passes.pipeline import Pipeline

    return Pipeline()
