"""
Saves and reloads `.mlpackage`s with coremltools, which takes seconds to import.

So both results are plain data that the cache can keep, and a warm run never imports it.
"""

import io
import logging
import os
import re
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samebits.codegen import encoding
from samebits.codegen.coreml.script import model_name
from samebits.ir.errors import BuildError, Error, UnavailableError
from samebits.ir.extras import install_hint
from samebits.ir.types import Data, Shape

_HEADER = b"samebits coreml package 1\n"
# Its builder keeps the program under construction in globals. A fork waits for that to be done.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire,
    after_in_parent=_lock.release,
    after_in_child=_lock.release,
)


class Package(NamedTuple):
    """`layout` has the fields of a `digits.Layout`, and `archive` is the package as a zip file."""

    name: str
    layout: tuple[Any, ...]
    archive: bytes


class Step(NamedTuple):
    """An op of MIL. An operand is the name of a value, or a constant."""

    fn: str
    operands: dict[str, str | Data]
    result: str
    dtype: str


class Graph(NamedTuple):
    """A model as coremltools reads it from a package. An input has a shape and a type."""

    inputs: dict[str, tuple[Shape, str]]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]


def to_binary(package: Package) -> bytes:
    return _HEADER + encoding.encode(package)


def from_binary(binary: bytes) -> Package:
    if not binary.startswith(_HEADER):
        raise BuildError("this is no Core ML package of this release", hint="build it again")
    package: Package = encoding.decode(binary[len(_HEADER) :])
    return package


@cache
def version() -> str:
    """Of coremltools, without importing it."""
    spec = find_spec("coremltools")
    if spec is None or spec.origin is None:
        hint = f"with Python 3.11 to 3.13, {install_hint('coreml')}"
        raise UnavailableError("coremltools is not installed", hint=hint)
    text = Path(spec.origin).with_name("version.py").read_text()
    return str(re.findall(r"__version__ = \"([^\"]+)\"", text)[0])


@contextmanager
def coremltools(doing: str, kind: type[Error] = BuildError) -> Iterator[Any]:
    """The module, without its notices and progress bars. Its errors become a `kind` of ours."""
    version()
    logger = logging.getLogger("coremltools")
    with _lock:
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            import coremltools as module
            from coremltools.converters.mil.mil.passes import pass_pipeline

            bar, pass_pipeline.tqdm = pass_pipeline.tqdm, partial(pass_pipeline.tqdm, disable=True)
            try:
                yield module
            finally:
                pass_pipeline.tqdm = bar
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise kind(f"coremltools failed to {doing}: {error}".strip()) from error
        finally:
            logger.setLevel(level)


def zipped(folder: Path) -> bytes:
    """With its empty folders, as a manifest lists that of the weights even so."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return stream.getvalue()


def unzip(archive: bytes, folder: Path) -> Path:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        opened.extractall(folder)
    return folder


def _graph(function: Any) -> Graph:
    from coremltools.converters.mil.mil import types

    def operand(value: Any) -> str | Data:
        is_constant = value.op is not None and value.op.op_type == "const"
        return np.array(value.val) if is_constant else str(value.name)

    def dtype(value: Any) -> str:
        return str(types.builtin_to_string(value.dtype))

    steps = [
        Step(op.op_type, {key: operand(x) for key, x in op.inputs.items()}, made.name, dtype(made))
        for op in function.operations
        for made in op.outputs
        if op.op_type != "const"
    ]
    inputs = {name: (tuple(map(int, x.shape)), dtype(x)) for name, x in function.inputs.items()}
    return Graph(inputs, tuple(steps), tuple(value.name for value in function.outputs))


def reload(package: Package) -> Graph:
    with coremltools(f"reload {package.name}") as ct, tempfile.TemporaryDirectory() as folder:
        from coremltools.converters.mil.frontend.milproto.load import load

        path = unzip(package.archive, Path(folder, f"{package.name}.mlpackage"))
        model = ct.models.MLModel(str(path), skip_model_load=True)
        spec = model.get_spec()
        return _graph(load(spec, spec.specificationVersion, model.weights_dir).functions["main"])


def _spelled(graph: Graph) -> list[object]:
    def spell(x: str | Data) -> object:
        return x if isinstance(x, str) else (x.dtype.kind, x.ravel().tolist())

    steps = [(s.fn, {k: spell(x) for k, x in s.operands.items()}, *s[2:]) for s in graph.steps]
    return [graph.inputs, steps, graph.outputs]


def save(script: str) -> Package:
    """Some of coremltools' passes run whatever is asked, so the package is read back."""
    name, scope = str(model_name(script)), dict[str, Any](__name__="model")
    with coremltools(f"save {name}"), tempfile.TemporaryDirectory() as folder:
        exec(compile(script, f"{name}.py", "exec"), scope)
        emitted = _graph(scope["program"].functions["main"])
        scope["save"](str(path := Path(folder, f"{name}.mlpackage")))
        package = Package(name, tuple(scope["LAYOUT"].values()), zipped(path))
    if _spelled(saved := reload(package)) != _spelled(emitted):
        before, after = (", ".join(step.fn for step in one.steps) for one in (emitted, saved))
        raise BuildError(
            f"coremltools {version()} changed the model {name}, from {before} to {after}",
            hint="its bound is proved only as it was emitted; try coremltools 9.0",
        )
    return package
