"""
Lists the public interface, which tests/data/interface.json freezes.

`python -m tools.interface` records what is new and writes docs/reference.md. It refuses to record
a removal or a change.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import sys
import typing
from pathlib import Path

import numpy as np
import typer

import samebits as sb
from samebits.cli.app import app
from samebits.runtime import plugins, settings

ROOT = Path(__file__).parent.parent
SNAPSHOT = ROOT / "tests" / "data" / "interface.json"
# Classes that users get from a call, and never import.
RETURNED = """
    frontend.charts.api:Chart frontend.classical.handle:Classical frontend.compile:Compiled
    frontend.mlir:MlirModule frontend.numpy.assignment:Elements
    frontend.numpy.inspection:NamespaceInfo
    frontend.numpy.promotion:FloatInfo frontend.numpy.promotion:IntegerInfo
    frontend.receipts:Replay frontend.verify:Verdict
    passes.pipeline:Pipeline runtime.inventory:DeviceInfo runtime.lowering:Lowered
    runtime.tuning.results:TuningReport frontend.sharded.state:ShardedState frontend.packs.api:Pack
    frontend.packs.circuits:PackedCircuit frontend.packs.functions:PackedFunction
""".split()
# What these import from our layers is public too.
EXTENSION_GUIDES = ("docs/extending.md", "examples/shift_pass.py", "examples/tiny-backend/**/*.py")
# A reproducer imports it.
_STORED_IMPORTS = ("samebits.runtime.checks.reproducer.reproduce",)
# Python makes these, or changes them from version to version.
_MACHINERY = re.compile(
    r"__(init|new|init_subclass|class_getitem|getnewargs|replace|annotate.*|dir|del|(set|del)attr"
    r"|[gs]etstate|reduce.*|subclasshook|post_init|repr)__"
)


def _is_ours(cls):
    return cls.__module__.partition(".")[0] == "samebits"


def _default(value):
    if isinstance(value, np.dtype):
        return value.name
    is_plain = isinstance(value, str | int | float | tuple | None)
    return repr(value) if is_plain else "..."


def parameters(function):
    """As Python prints them, with no annotations and no `self`."""
    found, kinds = [], set()
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for p, following in zip(listed, [*listed[1:], None]):
        if p.kind is p.KEYWORD_ONLY and not kinds & {p.KEYWORD_ONLY, p.VAR_POSITIONAL}:
            found.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        found.append(stars + p.name + ("" if p.default is p.empty else f"={_default(p.default)}"))
        if p.kind is p.POSITIONAL_ONLY and (following is None or following.kind is not p.kind):
            found.append("/")
        kinds.add(p.kind)
    return found


def members(cls):
    """Methods and operators with their functions, properties, and other attributes with None."""
    found = {}
    for base in filter(_is_ours, reversed(cls.__mro__)):
        names = [*inspect.get_annotations(base), *vars(base)]
        if inspect.isfunction(start := vars(base).get("__init__")):
            if not dataclasses.is_dataclass(base):
                names += re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(start))
        for name in names:
            value = inspect.getattr_static(cls, name, None)
            is_method = inspect.isfunction(value) or isinstance(value, staticmethod | classmethod)
            is_special = is_method and name.startswith(("__", "_repr_"))
            if not name.startswith("_") or (is_special and not _MACHINERY.fullmatch(name)):
                is_property = hasattr(value, "fget") or hasattr(value, "attrname")
                found[name] = getattr(cls, name) if is_method else value if is_property else None
    return {name: found[name] for name in sorted(found.keys() - getattr(cls, "_internal", set()))}


def exported():
    import samebits.qiskit
    import samebits.worker

    found = {f"sb.{name}": getattr(sb, name) for name in sb.__all__ if name != "random"}
    for module in (sb.random, samebits.qiskit, samebits.worker):
        prefix = module.__name__.replace("samebits.random", "sb.random")
        for name, value in vars(module).items():
            if not name.startswith("_") and not inspect.ismodule(value):
                found[f"{prefix}.{name}"] = value
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def returned():
    return {path.partition(":")[2]: pkgutil.resolve_name(f"samebits.{path}") for path in RETURNED}


def commands():
    group = typer.main.get_command(app)
    return {"samebits": group} | {f"samebits {name}": each for name, each in group.commands.items()}


def is_option(parameter):
    return parameter.param_type_name == "option"


def variables():
    return sorted(set(re.findall(r'"(SAMEBITS_\w+)"', inspect.getsource(settings))))


def extension_names():
    found = set(_STORED_IMPORTS)
    for path in (path for pattern in EXTENSION_GUIDES for path in ROOT.glob(pattern)):
        imports = re.findall(r"from (samebits\.\S+) import (\([^)]*|.*)", path.read_text("utf-8"))
        for module, names in imports:
            found |= {f"{module}.{name}" for name in re.findall(r"\w+", names.partition("#")[0])}
    return sorted(found)


def _describe(name, value, found, with_members=True):
    if not inspect.isclass(value):
        is_function = callable(value) and not typing.get_origin(value)
        found[name] = f"({', '.join(parameters(value))})" if is_function else "value"
        return
    found[name] = "class"
    for base in value.__mro__[1:]:
        is_plain = base.__module__ in ("builtins", "collections.abc") and base is not object
        if is_plain or base in (getattr(sb, base.__name__, None), *returned().values()):
            found[f"{name} is a {base.__name__}"] = "base"
    for member, content in members(value).items() if with_members else ():
        if member.startswith("_"):
            found[f"{name}.{member}"] = "special"
        else:
            _describe(f"{name}.{member}", content, found)


# Users make these themselves. The others' constructors are ours.
CONSTRUCTED = ("Circuit", "State", "Stream", "Error", "Sampler", "Estimator", "Client")


def _describe_command(name, command, found):
    found[name] = "command"
    arguments = [parameter for parameter in command.params if not is_option(parameter)]
    for position, argument in enumerate(arguments, 1):
        found[f"{name}, argument {position}"] = "required" if argument.required else "optional"
    for option in filter(is_option, command.params):
        kind = "flag" if option.is_flag else "repeated" if option.multiple else "value"
        default = "required" if option.required else f"default {_default(option.default)}"
        found |= {f"{name} {flag}": f"{kind}, {default}" for flag in option.opts}


def current(recorded=()):
    """Each public thing, with its form. A `recorded` extension name counts while it exists."""
    found = {}
    for name, value in (exported() | returned()).items():
        _describe(name, value, found)
        if name.rpartition(".")[2] in CONSTRUCTED:
            found[f"{name}.__init__"] = f"({', '.join(parameters(value.__init__))})"
    kept = [name.removeprefix("import ") for name in recorded if re.fullmatch(r"import \S+", name)]
    for name in {*extension_names(), *kept}:
        module, _, member = name.rpartition(".")
        try:
            value = getattr(importlib.import_module(module), member)
        except (ImportError, AttributeError):
            continue
        _describe(f"import {name}", value, found, with_members=False)
    for name, command in commands().items():
        _describe_command(name, command, found)
    found |= {f"${name}": "variable" for name in variables()}
    found |= {f"sb.{name}": "special" for name in vars(sb) if re.match("__(array|version)", name)}
    found[f"entry points {plugins.GROUP}"] = "group"
    return dict(sorted(found.items()))


def _calls(form):
    """What a caller may pass by position, what by name, and what it must pass."""
    parts = re.split(r", (?![^()]*\))", form[1:-1]) if form != "()" else []
    unnamed = parts.index("/") if "/" in parts else 0
    star = next((k for k, part in enumerate(parts) if part.startswith("*")), len(parts))
    # The name of a parameter that is only positional is no part of a call.
    placed = [part.partition("=")[1:] for part in parts[:unnamed]]
    placed += [part.partition("=")[1:] for part in parts[unnamed:star] if part != "/"]
    order = {part: k for k, part in enumerate(p for p in parts[:star] if p != "/")}
    named = {part for part in parts[unnamed:] if part not in ("*", "/")}
    required = [part for part in parts if "=" not in part and part[0] not in "*/"]
    return placed, {(part, order.get(part)) for part in named}, len(required)


def is_compatible(old, new):
    """
    Whether all that worked still does: a call may gain parameters that have defaults.

    >>> is_compatible("(x, *, b=2)", "(x, a=1, *, c=3, b=2)"), is_compatible("(x, a=1)", "(x, a=2)")
    (True, False)
    """
    if not (old.startswith("(") and new.startswith("(")):
        return old == new or (old, new) == ("required", "optional")
    (placed, named, required), (now_placed, now_named, now_required) = _calls(old), _calls(new)
    names = {name for name, _ in now_named}
    return (
        now_placed[: len(placed)] == placed
        and all(name in names if k is None else (name, k) in now_named for name, k in named)
        and now_required <= required
    )


def broken(recorded, found):
    return [
        f"{name}: {form} is now {found[name]}" if name in found else f"{name} is gone"
        for name, form in recorded.items()
        if name not in found or not is_compatible(form, found[name])
    ]


def recorded():
    return json.loads(SNAPSHOT.read_text())


def main():
    from tools import reference

    found = current(recorded())
    if problems := broken(recorded(), found):
        sys.exit("\n".join(["Released interfaces must keep working:", *problems]))
    SNAPSHOT.write_text(json.dumps(found, indent=0) + "\n")
    reference.PATH.write_text(reference.page(), "utf-8")


if __name__ == "__main__":
    main()
