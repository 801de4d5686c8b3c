"""
How a packed function is called, and what it returns, as JSON. docs/packs.md gives the layout.

A pack names no class to import. A named tuple or a dataclass is known by its name and its fields.
"""

import collections
import dataclasses
import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from samebits.frontend import trees
from samebits.frontend.arguments import NUMBERS, Arguments, as_operand, is_array_like
from samebits.frontend.graph import caller
from samebits.frontend.packs.listings import read_dtype, read_type, spell_type
from samebits.ir.errors import TraceError, UnsupportedError
from samebits.ir.types import ALL, U64, ArrayType

Tree = list[Any]


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _plain(value: Any) -> Tree | None:
    """A value that can be made again from this."""
    if value is None or type(value) in (bool, str):
        return ["plain", value]
    if type(value) is int:
        return ["int", hex(value)]
    if type(value) is float:
        return ["float", value.hex()]
    if type(value) is bytes:
        return ["bytes", value.hex()]
    if isinstance(value, np.dtype) and value in ALL:
        return ["dtype", value.name]
    if type(value) is tuple and None not in (items := list(map(_plain, value))):
        return ["tuple", items]
    return None


def _read_plain(spelled: Tree) -> Any:
    kind, body = spelled
    if kind == "tuple":
        return tuple(map(_read_plain, body))
    readers = {"float": float.fromhex, "bytes": bytes.fromhex, "dtype": read_dtype}
    return body if kind == "plain" else int(body, 16) if kind == "int" else readers[kind](body)


def _full_name(value: Any) -> str | None:
    """Of a function or a class that its module defines once."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    is_bound = not isinstance(getattr(value, "__self__", None), type(None) | type(np))
    if not callable(value) or not isinstance(name, str) or "<" in name or is_bound:
        return None
    module = "numpy" if isinstance(value, np.ufunc) else str(getattr(value, "__module__", None))
    # These two move their functions between modules from one release to the next.
    package = module.partition(".")[0]
    return f"{package if package in ('numpy', 'samebits') else module}.{name}"


def _static(value: Any) -> Tree | None:
    """Enough to know the value again."""
    if plain := _plain(value):
        return plain
    if isinstance(value, enum.Enum):
        return ["enum", type(value).__name__, value.name]
    if isinstance(value, complex | np.generic):
        return ["scalar", type(value).__name__, np.asarray(value).tobytes().hex()]
    if (fields := _fields(value)) is not None or isinstance(value, tuple | frozenset):
        items = list(map(_static, value if fields is None else fields.items()))
        items = sorted(items, key=repr) if isinstance(value, frozenset) else items
        return None if None in items else ["items", type(value).__name__, items]
    return ["named", name] if (name := _full_name(value)) else None


def _required(spelled: Tree | None, value: Any, what: str, hint: str) -> Tree:
    if spelled is None:
        message = f"a pack cannot hold a {type(value).__name__} as {what}"
        raise UnsupportedError(message, where=caller(), hint=hint)
    return spelled


def _leaf(value: Any) -> Tree:
    if isinstance(value, ArrayType):
        return ["array", spell_type(value)]
    if not is_array_like(value):
        return ["value", _required(_plain(value), value, "a result", "return arrays or strings")]
    operand = as_operand(value)
    type_ = spell_type(ArrayType(operand.shape, operand.dtype))
    return ["number" if type(value) in NUMBERS else "array", type_]


def spell_tree(structure: Any, leaves: Iterator[Any]) -> Tree:
    """`structure` is from `trees.flatten`."""
    if not structure:
        return _leaf(next(leaves)) if structure is None else ["none"]
    kind, extra, own = structure
    children = [spell_tree(child, leaves) for child in own]
    if extra is not None:
        keys = [_required(_plain(key), key, "a key", "use strings or numbers") for key in extra[0]]
        return ["dict", keys, children]
    if hasattr(kind, "_fields"):
        return ["namedtuple", kind.__name__, list(kind._fields), children]
    if issubclass(kind, tuple | list):
        return ["tuple" if issubclass(kind, tuple) else "list", children]
    names = [field.name for field in dataclasses.fields(kind)]
    return ["dataclass", kind.__name__, names, children]


def read_result(tree: Tree, outline: list[Any]) -> Any:
    """A structure for `trees.unflatten`. `outline` gets a type for each array, and other leaves."""
    kind = tree[0]
    if kind in ("array", "value"):
        outline.append((read_type if kind == "array" else _read_plain)(tree[1]))
        return None
    if kind == "none":
        return ()
    children = tuple(read_result(child, outline) for child in tree[-1])
    if kind not in ("tuple", "list") and len(tree[-2]) != len(children):
        raise ValueError("a result's names do not fit its parts")
    if kind == "dict":
        return dict, (tuple(map(_read_plain, tree[1])), None, None), children
    if kind == "namedtuple":
        return collections.namedtuple(tree[1], tree[2], rename=True), None, children
    if kind == "dataclass":
        return dataclasses.make_dataclass(tree[1], list(map(str, tree[2]))), None, children
    return {"tuple": tuple, "list": list}[kind], None, children


def spell_call(call: Arguments, positional: Sequence[str]) -> dict[str, Any]:
    """A method's instance is left out, as its arrays are captured."""
    leaves, arguments, skipped = iter(call.leaves), [], int(call.is_method)
    for slot, structure in call.structure[skipped:]:
        is_named = isinstance(slot, int) and slot < len(positional)
        name = positional[slot] if is_named else slot if isinstance(slot, str) else slot - skipped
        if slot in call.fixed:
            value, hint = call.fixed[slot], "bind it first, as with functools.partial"
            tree = ["static", _required(_static(value), value, "a static argument", hint)]
        else:
            tree = spell_tree(structure, leaves)
        arguments.append([name, tree])
    names = list(positional[skipped:])
    return {"positional": names, "arguments": arguments, "donated": list(call.donated)}


def _said(tree: Tree) -> str:
    """Also checks a tree that was read."""
    kind = tree[0]
    if kind in ("array", "number"):
        type_ = read_type(tree[1])
        weak = {"b": "bool", "f": "float", "c": "complex"}.get(type_.dtype.kind, "int")
        weak += " of 2^63 or more" * (type_.dtype == U64)
        return f"a {type_}" if kind == "array" else f"a Python {weak}"
    if kind in ("tuple", "list"):
        return f"a {kind} of {len(tree[1])}"
    if kind == "dict":
        return f"a dict with the keys {', '.join(repr(_read_plain(key)) for key in tree[1])}"
    return {"none": "None"}.get(kind) or f"a {tree[1]} with the fields {', '.join(tree[2])}"


def leaf_types(tree: Tree) -> list[ArrayType]:
    if tree[0] in ("static", "none"):
        return []
    _said(tree)
    if tree[0] in ("array", "number"):
        return [read_type(tree[1])]
    return [type_ for child in tree[-1] for type_ in leaf_types(child)]


def _parts(tree: Tree, value: Any) -> list[tuple[str, Any]] | None:
    """The value's parts in the packed order, each with its path. None if it has another form."""
    kind = tree[0]
    if kind == "none":
        return [] if value is None else None
    if kind in ("tuple", "list"):
        fits = isinstance(value, tuple | list) and len(value) == len(tree[1])
        return [(f"[{k}]", item) for k, item in enumerate(value)] if fits else None
    if kind == "dict":
        keys = list(map(_read_plain, tree[1]))
        fits = isinstance(value, dict) and value.keys() == set(keys)
        return [(f"[{key!r}]", value[key]) for key in keys] if fits else None
    # The function may have used its methods, or its parts by position.
    if (fields := _fields(value)) is None or [type(value).__name__, list(fields)] != tree[1:3]:
        return None
    return [(f".{name}", part) for name, part in fields.items()]


class PackedParameters:
    """Sorts a call as `arguments.Parameters` does, if it has the form that was packed."""

    def __init__(self, name: str, spelled: Mapping[str, Any]):
        self.spelled = spelled
        self._name, self._positional = name, list(map(str, spelled["positional"]))
        self._trees: dict[int | str, Tree] = dict(spelled["arguments"])
        self.donated: tuple[int, ...] = tuple(spelled["donated"])
        self.types = [one for tree in self._trees.values() for one in leaf_types(tree)]
        if not all(type(k) is int and 0 <= k < len(self.types) for k in self.donated):
            raise ValueError("an argument that does not exist is donated")
        is_flat = all(tree[0] in ("array", "number") for tree in self._trees.values())
        in_order = list(self._trees) == list(self._named(range(len(self._trees))))
        self.are_all_traced = is_flat and in_order and not self.donated

    def _named(self, args: Any) -> dict[int | str, Any]:
        return {
            self._positional[k] if k < len(self._positional) else k: x for k, x in enumerate(args)
        }

    def _refusal(self, message: str) -> TraceError:
        hint = "a pack serves the one kind of call that it was built from; pack this one too"
        return TraceError(f"{self._name} was packed {message}", where=caller(), hint=hint)

    def _gather(self, tree: Tree, value: Any, path: str, leaves: list[Any]) -> None:
        if tree[0] == "static":
            if _static(value) != tree[1]:
                is_plain = tree[1][0] not in ("enum", "scalar", "items", "named")
                packed = repr(_read_plain(tree[1])) if is_plain else "another value"
                packed = tree[1][1] if tree[1][0] == "named" else packed
                raise self._refusal(f"with {packed} as {path}, got {value!r}")
        elif tree[0] in ("array", "number") and is_array_like(value) and _leaf(value) == tree:
            leaves.append(value)
        elif tree[0] not in ("array", "number") and (parts := _parts(tree, value)) is not None:
            for child, (step, part) in zip(tree[-1], parts):
                self._gather(child, part, path + step, leaves)
        else:
            found, structure = trees.flatten(value)
            is_known = all(map(is_array_like, found))
            got = _said(spell_tree(structure, iter(found))) if is_known else repr(value)[:80]
            raise self._refusal(f"with {_said(tree)} as {path}, got {got}")

    def sort(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_bound: bool) -> Arguments:
        given, leaves = self._named(args), list[Any]()
        for name in given.keys() & kwargs.keys():
            raise TraceError(f"{self._name} got the argument {name} twice", where=caller())
        given.update(kwargs.items())
        for slot in given.keys() - self._trees.keys():
            raise self._refusal(f"without the argument {slot}")
        for slot, tree in self._trees.items():
            if slot in given:
                self._gather(tree, given[slot], f"argument {slot}", leaves)
            elif tree[0] != "static":
                raise self._refusal(f"with the argument {slot}, which is missing")
        return Arguments(leaves, (), {}, None, self.donated)
