"""`--plugin`: runs a user's Python file or module, and finds the passes and the pipeline in it."""

from __future__ import annotations

import importlib
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from samebits.ir.errors import Error, Place, TraceError

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from samebits.passes.pipeline import Pipeline

Option = Annotated[
    list[str] | None,
    typer.Option("--plugin", help="A Python file or module to run first. It may be repeated."),
]


def _run_file(path: Path) -> ModuleType:
    # From its text: Python's own cache would miss an edit made within the same second.
    code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    module = sys.modules[f"_plugin_{path.stem}"] = ModuleType(f"_plugin_{path.stem}")
    module.__file__ = str(path)
    sys.path.append(str(path.parent))
    exec(code, vars(module))
    return module


def _load(name: str) -> ModuleType:
    is_file = name.endswith(".py") or "/" in name
    try:
        return _run_file(Path(name)) if is_file else importlib.import_module(name)
    except Error:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(Path(name))]
        raise TraceError(
            f"cannot load the plug-in {name}: {type(error).__name__}: {error}",
            where=Place(name, lines[-1] or 0) if lines else None,
        ) from error


def load(names: Sequence[str] | None) -> list[ModuleType]:
    return [_load(name) for name in names or ()]


def passes_in(modules: Sequence[ModuleType]) -> dict[str, Any]:
    """Pass classes and instances, by name. An instance wins, as it has its options set."""
    from xdsl.passes import ModulePass

    from samebits.passes.pipeline import PASSES

    found: dict[str, Any] = {}
    values = [value for module in modules for value in vars(module).values()]
    classes = [item for item in values if isinstance(item, type) and issubclass(item, ModulePass)]
    for item in (*classes, *(item for item in values if isinstance(item, ModulePass))):
        name, kind = getattr(item, "name", None), item if isinstance(item, type) else type(item)
        if name is None or kind is type(PASSES.get(name)):
            continue
        if name in PASSES or (isinstance(item, type) and found.get(name, item) is not item):
            raise TraceError(f"two passes are called {name!r}", hint=f"rename {kind.__name__}")
        found[name] = item
    return found


def instance(step: Any) -> ModulePass:
    try:
        made: ModulePass = step() if isinstance(step, type) else step
    except TypeError as error:
        hint = "keep an instance of it in a variable of the plug-in"
        raise TraceError(f"cannot make the pass {step.name}: {error}", hint=hint) from None
    return made


def pipeline_in(modules: Sequence[ModuleType]) -> Pipeline | None:
    """The last variable called `pipeline`."""
    from samebits.passes.pipeline import Pipeline

    for module in reversed(modules):
        if isinstance(pipeline := getattr(module, "pipeline", None), Pipeline):
            return pipeline
    if passes := passes_in(modules):
        hint = 'add: pipeline = samebits.default_pipeline().insert(MyPass(), after="simplify")'
        raise TraceError(f"the plug-in does not say where {', '.join(passes)} runs", hint=hint)
    return None
