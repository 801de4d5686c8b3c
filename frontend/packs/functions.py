"""Packs of functions: making the IR, the exercises, and the function that a pack becomes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from samebits.codegen.known_answers import Captured, Input, Pattern
from samebits.codegen.program import Program
from samebits.frontend.arguments import Parameters, as_operand
from samebits.frontend.compile import Compiled, Frozen, _Bound, _has_tracer, compile
from samebits.frontend.digests import function_digest
from samebits.frontend.evaluate import evaluate, read
from samebits.frontend.graph import Listing, Node, caller
from samebits.frontend.modules import to_module
from samebits.frontend.packs import listings, signatures
from samebits.frontend.packs.loaded import Loaded, Subject
from samebits.frontend.tracing import ENTERED, Traced, trace_call
from samebits.frontend.watch import Watch
from samebits.ir.errors import TraceError
from samebits.ir.internals import internal
from samebits.ir.types import U8, ArrayType
from samebits.passes.pipeline import Pipeline
from samebits.runtime import host, lowering
from samebits.runtime.devices import device_name
from samebits.runtime.packs import answers, inputs
from samebits.runtime.packs.building import Builder, Wanted
from samebits.runtime.packs.container import Contents, Members
from samebits.runtime.packs.shelf import Shelf


def _example(value: Any) -> Pattern:
    data = np.asarray(as_operand(value))
    return Pattern(np.array(data.flat[: inputs.PERIOD]), data.size)


def _wanted(
    listing: Listing, examples: Sequence[Any], captured: list[str], donated: tuple[int, ...]
) -> Wanted:
    """The examples are used only where made-up words would fail, or might never end a loop."""
    lowering.make_semantic(module := to_module(listing), Pipeline())
    types: list[ArrayType] = [params for op, params, _ in listing.steps if op is None]

    def arguments(is_kept: Callable[[Any], bool], tiny: bool = False) -> tuple[Input, ...]:
        own = [
            _example(value) if is_kept(type.dtype) else inputs.made_up(type, number, tiny)
            for number, (value, type) in enumerate(zip(examples, types))
        ]
        return (*own, *map(Captured, captured))

    def choice(tiny: bool) -> list[tuple[Input, ...]]:
        return [arguments(lambda _: False, tiny), arguments(inputs.is_whole, tiny)]

    given = arguments(lambda _: True)
    has_floats = not all(inputs.is_whole(type.dtype) for type in types[: len(examples)])
    choices = [[*choice(False), given], choice(True) * has_floats]
    if answers.has_open_loop(module):
        choices = [[given], choice(False)[1:] * has_floats]
    return Wanted("the function", module, choices, arguments(inputs.is_whole), donated)


def subject_of(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], members: Members
) -> Subject:
    if isinstance(function, _Bound):
        compiled, call = function.__func__, function._sort(args, kwargs)
    else:
        compiled = function if isinstance(function, Compiled) else compile(function)
        call = compiled._parameters.sort(args, kwargs, is_bound=False)
    if ENTERED.get() or _has_tracer(call.leaves):
        raise TraceError("a call that is being traced cannot be packed", where=caller())
    pipeline, own = compiled._pipeline, compiled._function
    if isinstance(own, Frozen):
        traced, spelled = own.traced, cast(Any, compiled._parameters).spelled
    else:
        traced = trace_call(own, call)
        spelled = signatures.spell_call(call, compiled._parameters._positional)
    if not traced.listing.results:
        raise TraceError("a pack needs a function that returns an array", where=caller())
    evaluate(traced.captured)
    captured = [members.add(read(node).tobytes()) for node in traced.captured]
    described = {
        "name": str(getattr(own, "__name__", "a function")),
        **listings.spell_listing(listings.self_contained(traced.listing, pipeline), members),
        "captured": captured,
        "call": spelled,
        "result": signatures.spell_tree(traced.structure, iter(traced.outline)),
    }
    text = json.dumps(described, separators=(",", ":")).encode()
    # Binaries are built from the IR as it is read, so they agree with it, and hold no path either.
    listing = listings.read_listing(json.loads(text), members)
    wanted = cache(lambda: _wanted(listing, call.leaves, captured, call.donated))

    def build(builder: Builder) -> Program:
        return builder.add(wanted())

    ir = {"member": members.add(text)}
    exact = pipeline and Pipeline(exact=pipeline.exact)
    return Subject("function", function_digest(listing, None), ir, build, exact)


def _captured(member: bytes, type: ArrayType) -> Node:
    if len(member) != type.nbytes:
        raise ValueError(f"{len(member)} bytes do not make a {type}")
    return Node(type, None, host.borrow(np.frombuffer(member, U8)))


@internal("test")
class PackedFunction(Loaded, Compiled):
    """A compiled function from a pack. It takes arguments of the examples' shapes and dtypes."""

    def __init__(self, contents: Contents, device: str | None, check: str | None):
        members = contents.members
        described = json.loads(members[contents.manifest["ir"]["member"]])
        name, listing = str(described["name"]), listings.read_listing(described, members)
        parameters, outline = signatures.PackedParameters(name, described["call"]), list[Any]()
        structure = signatures.read_result(described["result"], outline)
        types, count = [p for op, p, _ in listing.steps if op is None], len(parameters.types)
        results = [listing.types[number] for number in listing.results]
        if types[:count] != parameters.types or results != [
            x for x in outline if type(x) is ArrayType
        ]:
            raise ValueError("its call does not fit its ops")
        captured = [
            _captured(members[member], type)
            for member, type in zip(described["captured"], types[count:], strict=True)
        ]
        # This also checks the types of loops and branches.
        if function_digest(listing, None) != contents.manifest["program"]:
            raise ValueError("its ops do not have the digest that the manifest gives")
        traced = Traced(listing, captured, None, outline, structure, Watch())
        self._frozen, self._donated = Frozen(name, traced, Shelf(contents)), parameters.donated
        Compiled.__init__(self, self._frozen, cast(Parameters, parameters), device, None, check)
        Loaded.__init__(self, contents)
        self.__doc__ = f"{name}, from a pack."

    def test(self) -> None:
        self._frozen.runner(device_name(self._device), self._donated, self._check).prepare()

    def __reduce__(self) -> Any:
        raise TraceError("a packed function cannot be pickled", hint="load the pack again there")

    def __repr__(self) -> str:
        return f"<PackedFunction {self._frozen.__name__}, {self._signature}>"
