"""Finds targets by name, and their backends. None of this needs a device."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from samebits.codegen.backend import Backend
from samebits.codegen.program import Target
from samebits.codegen.variants import Family
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.base import Op
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.errors import Error, Place, UnavailableError, UnsupportedError
from samebits.runtime import devices, plugins  # noqa: F401 (devices fills the table)
from samebits.runtime.drivers.families import BUILT_IN, OWNERS
from samebits.runtime.plugins import DevicePlugin, Name, blaming


def plugin_for(target: Target) -> DevicePlugin:
    backend = Name.parse(target.backend).family
    if plugin := plugins.find(OWNERS.get(backend, backend)):
        return plugin
    raise UnavailableError(f"there is no backend called {backend!r}", hint="install its plug-in")


def backend_for(target: Target) -> Backend:
    plugin, mutant = plugin_for(target), Name.parse(target.backend).mutant
    with blaming(plugin.name):
        return plugin.mutants()[mutant](plugin.backend()) if mutant else plugin.backend()


def families_of(target: Target) -> Sequence[Family[Any]]:
    """A mutant has those of the real backend."""
    plugin = plugin_for(target)
    with blaming(plugin.name):
        listing = getattr(plugin.backend(), "families", None)
        return list(listing(target)) if listing else []


def _target_names() -> Iterator[str]:
    for plugin in plugins.working():
        with contextlib.suppress(Error), blaming(plugin.name):
            yield from [str(Name(plugin.name, variant)) for variant in plugin.targets()]


def target_named(text: str) -> Target:
    name = Name.parse(str(text))
    plugin = plugins.find(name.family) if str(name) == text else None
    with blaming(name.family):
        if plugin and name.variant in plugin.targets():
            target = plugin.target(name.variant)
            if not name.mutant:
                return target
            if name.mutant in plugin.mutants():
                return replace(target, backend=f"{target.backend}+{name.mutant}")
    hint = f"the targets are {', '.join(_target_names())}"
    raise UnavailableError(f"there is no target called {text!r}", hint=hint)


def _has_subset(plugin: DevicePlugin) -> bool:
    return type(plugin).supports is not DevicePlugin.supports


def able_devices(ops: Sequence[Operation] | None, but: DevicePlugin) -> str:
    """A hint that names the other devices that support all of `ops`. None stands for every op."""
    able = []
    for plugin in plugins.working():
        with contextlib.suppress(Error), blaming(plugin.name):
            if ops is None:
                is_able = plugin in BUILT_IN and not _has_subset(plugin)
            else:
                is_able = all(plugin.supports(op, plugin.target("")) for op in ops)
            if is_able and plugin is not but:
                able.append(plugin.name)
    return f"it can run on {', '.join(able)}"


def _place_of(op: Op) -> Place | None:
    """A circuit from a file has its lines there. The call that runs it may be the command's own."""
    gates = op.param("gates") if isinstance(op, ApplyOp) else None
    first: Place | None = gates.place(0) if gates else None
    return first if first and not first.file.endswith(".py") else op.place


def require_support(module: ModuleOp, target: Target) -> None:
    plugin = plugin_for(target)
    if not _has_subset(plugin):
        return
    with blaming(plugin.name):
        ops = [op for op in module.walk() if isinstance(op, Op)]
        refused = [op for op in ops if not plugin.supports(op, target)]
    if refused:
        # A circuit says more than the arithmetic of its words, and a user more than its constant.
        op = max(refused, key=lambda op: (isinstance(op, ApplyOp), bool(op.operands)))
        what = op.fn if isinstance(op, MapOp) else op.name
        dtypes = dict.fromkeys(str(dtype_of(value)) for value in (*op.operands, *op.results))
        raise UnsupportedError(
            f"{plugin.name} cannot run {what} on {' and '.join(dtypes)}",
            where=_place_of(op),
            hint=able_devices(refused, but=plugin),
        )
