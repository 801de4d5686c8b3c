"""
Notices when something that a traced function has read is changed, so that no result is stale.

Finding what the function can reach is slow, and is done once. It leaves a flat list of checks.
"""

import sys
from array import array as typed_array
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from operator import is_
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.reads import Attribute, Path, reads_of
from samebits.ir.errors import TraceError
from samebits.ir.types import U8, Data

# Entering a function, a container or an object is one step. Following a path costs none.
DEPTH = 12
_MISSING: Any = object()
_PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None), range, object})
_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"samebits", "numpy", "ml_dtypes"}
_ONLY_WRITE = (Attribute("append"), Attribute("extend"), Attribute("add"))
_DICT_VIEWS: Any = tuple(map(type, ({}.keys(), {}.values(), {}.items())))
_COPIED_UP_TO = 4096


class Watch:
    def __init__(self) -> None:
        self.entries: list[tuple[Callable[[Any, Any], Any], Any, Any]] = []
        self.attributes: list[tuple[Any, str, Any]] = []
        self.probes: list[Callable[[], bool]] = []

    def holds(self) -> bool:
        """Whether everything is as it was."""
        for get, key, value in self.entries:
            if get(key, _MISSING) is not value:
                return False
        try:
            for owner, name, value in self.attributes:
                if getattr(owner, name, _MISSING) is not value:
                    return False
            for probe in self.probes:
                if not probe():
                    return False
        except ValueError:
            # A variable was deleted, memory was released, or an assignment left an array behind.
            return False
        return True


def _bytes_of(data: Data) -> Any:
    """Something that a bytearray compares with at the speed of memory."""
    if data.nbytes > _COPIED_UP_TO and data.flags.forc and not data.dtype.hasobject:
        return data.ravel("A").view(U8).data
    return data.tobytes()


def _array_probe(array: Data) -> Callable[[], bool]:
    layout, saved = (array.shape, array.strides, array.dtype), bytearray(_bytes_of(array))
    return lambda: (array.shape, array.strides, array.dtype) == layout and saved == _bytes_of(array)


def _memory_probe(memory: Any) -> Callable[[], bool]:
    saved = memory.tobytes()
    return lambda: bool(memory.tobytes() == saved)


def _items_probe(items: Any) -> Callable[[], bool]:
    saved = list(items)
    return lambda: len(items) == len(saved) and all(map(is_, items, saved))


def _circuit_probe(circuit: Circuit) -> Callable[[], bool]:
    """Circuits only grow."""
    size = len(circuit), len(circuit.storage.events)
    return lambda: (len(circuit), len(circuit.storage.events)) == size


def _package(module: str | None) -> str:
    return str(module).partition(".")[0]


class _Search:
    """Breadth first, so that each value is entered at its least depth."""

    def __init__(self, packages: set[str]):
        self.watch = Watch()
        self._packages = packages
        self._waiting: deque[tuple[Any, Path, int]] = deque()
        self._depth = 0
        # These hold the objects too, so that no id is used twice.
        self._visited: dict[Any, Any] = {}
        self._checked: dict[Any, Any] = {}

    def run(self, roots: Iterable[Any]) -> Watch:
        self._waiting += ((root, (), 0) for root in roots)
        while self._waiting:
            value, path, self._depth = self._waiting.popleft()
            is_bound = isinstance(value, MethodType)
            key = (id(value.__func__), id(value.__self__)) if is_bound else id(value)
            if self._depth <= DEPTH and (key, path) not in self._visited:
                self._visited[key, path] = value
                if path:
                    self._follow(value, path)
                else:
                    self._enter(value)
        return self.watch

    def _is_users(self, module: str | None) -> bool:
        package = _package(module)
        if package in _LIBRARIES:
            return False
        file = str(getattr(sys.modules.get(package), "__file__", ""))
        return package in self._packages or not ("site-packages" in file or "dist-packages" in file)

    def _deeper(self, value: Any, path: Path = ()) -> None:
        if type(value) not in _PLAIN:
            self._waiting.append((value, path, self._depth + 1))

    def _along(self, value: Any, path: Path) -> None:
        if type(value) not in _PLAIN:
            self._waiting.appendleft((value, path, self._depth))

    def _entry(self, mapping: Mapping[Any, Any], key: Any) -> Any:
        value = mapping.get(key, _MISSING)
        if (id(mapping), key) not in self._checked:
            self._checked[id(mapping), key] = mapping
            self.watch.entries.append((mapping.get, key, value))
        return value

    def _attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name, _MISSING)
        if (id(owner), Attribute(name)) not in self._checked:
            self._checked[id(owner), Attribute(name)] = owner
            self.watch.attributes.append((owner, name, value))
        return value

    def _classes(self, value: Any) -> list[type]:
        lineage = (value if isinstance(value, type) else type(value)).__mro__
        return [kind for kind in lineage if self._is_users(kind.__module__)]

    def _is_open(self, value: Any) -> bool:
        """Whether the object's attributes are the user's business."""
        is_record = isinstance(value, SimpleNamespace) or hasattr(
            type(value), "__dataclass_fields__"
        )
        return (
            is_record
            or _package(type(value).__module__) == "argparse"
            or bool(self._classes(value))
        )

    def _member(self, owner: Any, name: str, member: Any, path: Path) -> None:
        """Follows what a class defines, as `owner` sees it."""
        is_class = isinstance(owner, type)
        if isinstance(member, MemberDescriptorType):
            if not is_class:
                self._along(self._attribute(owner, name), path)
        elif isinstance(member, staticmethod):
            self._along(member.__func__, path)
        elif isinstance(member, classmethod):
            self._along(MethodType(member.__func__, owner if is_class else type(owner)), ())
        elif is_class or not hasattr(type(member), "__get__"):
            self._along(member, path)
        elif callable(function := member.fget if isinstance(member, property) else member):
            self._along(MethodType(function, owner), ())
        else:
            self._along(owner, ())

    def _follow_attribute(self, value: Any, name: str, rest: Path) -> None:
        if isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                self._along(self._entry(vars(value), name), rest)
            return
        if self._is_open(value):
            if not isinstance(value, type) and hasattr(value, "__dict__"):
                if (own := self._entry(vars(value), name)) is not _MISSING:
                    self._along(own, rest)
                    if not isinstance(getattr(type(value), name, None), property):
                        return
            for kind in self._classes(value):
                if (member := self._entry(vars(kind), name)) is not _MISSING:
                    self._member(value, name, member, rest)
                    return
        elif isinstance(value, FunctionType):
            self._along(self._entry(vars(value), name), rest)
        self._along(value, ())

    def _follow(self, value: Any, path: Path) -> None:
        step, rest = path[0], path[1:]
        if type(value) in (list, set, deque) and step in _ONLY_WRITE:
            return
        if isinstance(step, Attribute):
            self._follow_attribute(value, step.name, rest)
        elif isinstance(value, dict) and not self._classes(value):
            self._along(self._entry(value, step.key), rest)
        else:
            self._along(value, ())

    def _enter_function(self, function: FunctionType, owner: Any = _MISSING) -> None:
        code = function.__code__
        if vars(function).keys() - {"__wrapped__"}:
            self._along(vars(function), ())
        is_users = self._is_users(function.__globals__.get("__name__"))
        if not is_users and not hasattr(function, "__wrapped__"):
            self._deeper(owner)
            return
        reads = reads_of(code)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            for path in reads.variables.get(name, ()):
                try:
                    self._deeper(self._attribute(cell, "cell_contents"), path)
                except ValueError:
                    continue
        first = reads.variables.get(code.co_varnames[0], ()) if code.co_argcount else [()]
        for path in first:
            self._deeper(owner, path)
        if is_users:
            self._attribute(function, "__code__")
            for name, paths in reads.globals.items():
                for path in paths:
                    self._deeper(self._entry(function.__globals__, name), path)
            if function.__defaults__:
                self._along(self._attribute(function, "__defaults__"), ())
            if function.__kwdefaults__:
                self._along(self._attribute(function, "__kwdefaults__"), ())

    def _enter_method(self, function: Any, owner: Any) -> None:
        if isinstance(function, FunctionType):
            self._enter_function(function, owner)
        elif callable(inner := getattr(function, "__wrapped__", None)):
            self._along(MethodType(inner, owner), ())
        else:
            self._along(function, ())
            self._along(owner, ())

    def _enter_items(self, items: Any) -> None:
        if not isinstance(items, tuple | frozenset):
            self.watch.probes.append(_items_probe(items))
        for item in list(items):
            self._deeper(item)

    def _enter_object(self, value: Any) -> None:
        if not isinstance(value, type) and hasattr(value, "__dict__"):
            self._along(vars(value), ())
        for kind in self._classes(value):
            for name in list(vars(kind)):
                is_idle = name in ("__dict__", "__weakref__", "__annotations__") or (
                    name == "__init__" and not isinstance(value, type)
                )
                if not is_idle and not name.startswith("__dataclass"):
                    self._member(value, name, self._entry(vars(kind), name), ())

    def _enter_array(self, array: Data) -> None:
        plain = np.asarray(array)
        self.watch.probes.append(_array_probe(plain))
        if plain.dtype == object:
            self._along(tuple(plain.flat), ())
        # A subclass may hold more, such as a mask.
        self._along(getattr(array, "__dict__", None), ())

    def _enter_module(self, module: ModuleType) -> None:
        names = vars(module) if self._is_users(module.__name__) else {}
        for name in [name for name in names if not name.startswith("__")]:
            self._deeper(self._entry(names, name))
        if names:
            self.watch.probes.append(_items_probe(names))

    def _enter(self, value: Any) -> None:
        """Watches all of a value."""
        if isinstance(value, Array):
            # An array that an assignment has left behind has no value to change.
            with suppress(TraceError):
                self._attribute(value, "node")
        elif isinstance(value, np.ndarray):
            self._enter_array(value)
        elif isinstance(value, typed_array | memoryview | np.void):
            with suppress(ValueError):
                self.watch.probes.append(_memory_probe(value))
        elif isinstance(value, ModuleType):
            self._enter_module(value)
        elif isinstance(value, Circuit):
            self.watch.probes.append(_circuit_probe(value))
        elif isinstance(value, FunctionType):
            self._enter_function(value)
        elif isinstance(value, MethodType):
            self._enter_method(value.__func__, value.__self__)
        elif isinstance(value, BuiltinMethodType):
            self._along(value.__self__, (Attribute(value.__name__),))
        elif isinstance(value, partial):
            self._along((value.func, *value.args, value.keywords), ())
        elif isinstance(value, np.vectorize):
            self._along(value.pyfunc, ())
        elif isinstance(value, ChainMap | UserDict | UserList):
            self._along(vars(value), ())
        elif isinstance(value, _DICT_VIEWS):
            self._along(value.mapping, ())
        elif isinstance(value, dict | MappingProxyType):
            self._enter_items(value.keys())
            self._enter_items(value.values())
        elif isinstance(value, tuple | list | set | frozenset | deque | bytearray):
            self._enter_items(value)
        elif callable(value) and not isinstance(value, type):
            self._along(getattr(value, "__dict__", {}).get("__wrapped__"), ())
        if self._is_open(value):
            self._enter_object(value)


def watch(functions: Iterable[Any], values: Iterable[Any]) -> Watch:
    """Watches the values, and what the functions read. Their packages count as the user's own."""
    functions = list(functions)
    packages = {_package(getattr(function, "__module__", None)) for function in functions}
    return _Search(packages).run([*functions, *values])
