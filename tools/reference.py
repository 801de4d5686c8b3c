"""Writes docs/reference.md from signatures, docstrings and the commands' help."""

import inspect
import textwrap

import numpy as np

from samebits.frontend.circuit.methods import GateMethods
from tools import interface

PATH = interface.ROOT / "docs" / "reference.md"
_HEAD = """\
# Reference

Every public name, with `import samebits as sb`. `python -m tools.interface` writes this page.

What is listed here is public, and so are the [settings](command.md#settings), the
[stored formats](formats.md), the exit statuses, the documented fields of `--json`, the entry-point
group `samebits.devices`, and the bits of every result. Each keeps working in later releases,
which may add names, and parameters that have defaults. All else is internal: the other modules
under `samebits`, other members, the IR and the emitted source, and the wording and layout of
messages, drawings and charts.
"""


def _summary(value):
    function = getattr(value, "fget", None) or getattr(value, "func", value)
    text = "" if function is None else inspect.cleandoc(function.__doc__ or "")
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        return ""
    return " ".join(text.split("\n\n")[0].split())


def _call(name, value):
    has_parameters = callable(value) and not inspect.isclass(value)
    return f"`{name}({', '.join(interface.parameters(value))})`" if has_parameters else f"`{name}`"


def _paragraph(text):
    """A line never breaks inside backticks."""
    parts = text.split("`")
    joined = "`".join(part.replace(" ", "\0") if k % 2 else part for k, part in enumerate(parts))
    lines = textwrap.fill(joined, 100, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ") + "\n"


def _table(head, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (head, *rows)]
    lines.insert(1, " | ".join("---" for _ in head))
    return "".join(f"| {line} |\n" for line in lines)


def _listing(things):
    """Those that describe themselves get a row, and the others share a paragraph."""
    rows = [(_call(name, value), _summary(value)) for name, value in things.items()]
    plain, told = [call for call, text in rows if not text], [row for row in rows if row[1]]
    return [_paragraph(", ".join(plain))] * bool(plain) + [_table(("Name", "Is"), told)] * bool(
        told
    )


def _public_classes():
    return list(filter(inspect.isclass, (interface.exported() | interface.returned()).values()))


def _class(name, cls):
    found = {key: value for key, value in interface.members(cls).items() if key[0] != "_"}
    bases = [base for base in cls.__bases__ if base in _public_classes()]
    for base in bases:
        found = {key: value for key, value in found.items() if key not in interface.members(base)}
    gates = {
        key: found.pop(key)
        for key in list(found)
        if hasattr(GateMethods, key) and issubclass(cls, GateMethods)
    }
    like_numpy = [
        key
        for key in found
        if name == "sb.Array" and hasattr(np.ndarray, key) and key not in ("device", "to_device")
    ]
    made = name.rpartition(".")[2] in interface.CONSTRUCTED
    start = [f"{_call(name, cls.__init__)}."] * made
    end = [f"It also has the members of `{base.__name__}`." for base in bases]
    parts = [f"### `{name}`\n", _paragraph(" ".join([*start, _summary(cls), *end]).strip())]
    parts += _listing({key: value for key, value in found.items() if key not in like_numpy})
    if like_numpy:
        parts.append(_paragraph("As in NumPy: " + ", ".join(f"`{key}`" for key in like_numpy)))
    if gates:
        calls = ", ".join(_call(key, value) for key, value in gates.items())
        parts.append(_paragraph(f"[Gates](numerics-circuits.md#words): {calls}"))
    return [part for part in parts if part.strip()]


def _errors(errors):
    rows = []
    for name, cls in errors.items():
        inherited = set().union(*(interface.members(base) for base in cls.__bases__))
        fields = [key for key in interface.members(cls).keys() - inherited if key[0] != "_"]
        bases = " ".join(f"`{base.__name__}`" for base in cls.__bases__)
        rows.append(
            (f"`{name}`", bases, " ".join(f"`{key}`" for key in sorted(fields)), _summary(cls))
        )
    return _table(("Class", "Derives from", "Adds", "Means"), rows)


def _help(parameter):
    has_default = parameter.default not in (None, False, [], "") or type(parameter.default) is int
    is_shown = interface.is_option(parameter) and has_default and not parameter.required
    return (parameter.help or "") + f" Default: `{parameter.default}`." * is_shown


def _commands():
    """An option that several commands have in the same form is listed once."""
    uses, rows = {}, []
    for name, command in interface.commands().items():
        usage = name
        for parameter in command.params:
            if interface.is_option(parameter):
                flags = " ".join(f"`{flag}`" for flag in parameter.opts)
                uses.setdefault((flags, _help(parameter).strip()), []).append(name.split()[-1])
            else:
                word = parameter.name.upper()
                usage += f" {word}" if parameter.required else f" [{word}]"
        rows.append((f"`{usage}`", " ".join((command.help or "").split())))
    options = [(flags, ", ".join(names), text) for (flags, text), names in sorted(uses.items())]
    return [_table(("Command", "Does"), rows), _table(("Option", "Of", "Effect"), options)]


def _is_numpys(name):
    short = name.removeprefix("sb.")
    # NumPy has a `load` too, of other files.
    return "." not in short and hasattr(np, short) and short != "load"


def page():
    things = interface.exported()
    classes = {name: things.pop(name) for name in list(things) if inspect.isclass(things[name])}
    errors = {n: classes.pop(n) for n in list(classes) if issubclass(classes[n], Exception)}
    values = [name[3:] for name in things if not callable(things[name])]
    functions = {name: value for name, value in things.items() if callable(value)}
    like_numpy = ", ".join(f"`{name[3:]}`" for name in functions if _is_numpys(name))
    parts = [_HEAD, "## Commands\n", *_commands(), "## Functions\n"]
    parts += _listing({name: value for name, value in functions.items() if not _is_numpys(name)})
    parts += [
        "## Arrays\n",
        _paragraph("Dtypes and constants: " + ", ".join(f"`{name}`" for name in values)),
        "These have NumPy's meaning, with [our numerics](numerics-arrays.md). `help` shows the\n"
        "arguments that each takes.\n",
        _paragraph(like_numpy),
        "## Errors and warnings\n",
        _errors(errors),
        "## Classes\n",
        "Those without a prefix come from calls, and are not imported.\n",
    ]
    for name, cls in (classes | interface.returned()).items():
        parts += _class(name, cls)
    imports = ", ".join(f"`{name}`" for name in interface.extension_names())
    parts += [
        "## For extensions\n",
        "These keep their names and signatures. The IR that they handle may change.\n",
        _paragraph(imports),
    ]
    return "\n".join(parts)
