"""From a traced module to source for a target, and from source to a program."""

import threading
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.program import Program, Source, Target
from samebits.ir import interrupts
from samebits.ir.builder import main_of
from samebits.ir.errors import BuildError, UnsupportedError
from samebits.ir.float_mode import default_float_mode
from samebits.passes.exact.buffers import donate
from samebits.passes.host_parts import mark_host_parts
from samebits.passes.pipeline import Observer, Pipeline, run_passes, run_semantic, stage_names
from samebits.runtime import cache, dump
from samebits.runtime.packs.active import SHELF
from samebits.runtime.plugins import Name, blaming
from samebits.runtime.targets import able_devices, plugin_for, require_support
from samebits.runtime.targets import backend_for as backend_for
from samebits.runtime.targets import target_named as target_named


def _dumping(module: ModuleOp, observe: Observer | None) -> Observer | None:
    def both(name: str, module: ModuleOp) -> None:
        dump.stage(name, module)
        if observe:
            observe(name, module)

    return both if dump.is_wanted(module) else observe


@default_float_mode
def make_semantic(module: ModuleOp, pipeline: Pipeline, observe: Observer | None = None) -> None:
    """Turns a traced module, in place, into the one that the interpreter runs."""
    dump.begin(module)
    mark_host_parts(module)
    run_semantic(module, pipeline, _dumping(module, observe))


@default_float_mode
def lower_semantic(
    module: ModuleOp, target: Target, pipeline: Pipeline, observe: Observer | None = None
) -> Source:
    """Takes a module that has been through the semantic passes. It is changed in place."""
    require_support(module, target)
    plugin, backend = plugin_for(target), backend_for(target)
    with blaming(plugin.name, BuildError):
        backend.hints(target).attach(module)
        passes = (*pipeline.exact, *backend.passes(target))
    run_passes(module, passes, _dumping(module, observe))
    dump.stage("kernel", module)
    try:
        with blaming(plugin.name, BuildError):
            source = backend.emit(module, target)
    except UnsupportedError as error:
        if pipeline == Pipeline():
            error.hint = error.hint or able_devices(None, but=plugin)
        raise
    for unit, text in source.units.items():
        dump.write(f"{unit}.source{plugin.source_suffix}", text, module)
    return source


@default_float_mode
def build_unit(text: str, target: Target) -> bytes:
    if (shelf := SHELF.get()) and (packed := shelf.unit(text, target)):
        return packed
    backend = backend_for(target)
    with blaming(plugin_for(target).name, BuildError):
        # A mutant that builds as the real backend does can share its binaries.
        builder = getattr(backend, "builds_as_real", False) and Name.parse(target.backend).family
        key = cache.key_of(text, builder or target.backend, target.arch, backend.toolchain(target))
        return cache.fetch(key, lambda: backend.build(text, target))


def build(source: Source) -> Program:
    build_one, texts = partial(build_unit, target=source.target), source.units.values()
    # A pool takes no work once the main thread has ended, when a stream may still be running.
    if len(texts) > 1 and threading.current_thread() is threading.main_thread():
        with interrupts.workers() as pool:
            binaries = list(pool.map(build_one, texts))
    else:
        binaries = list(map(build_one, texts))
    return Program(source.target, dict(zip(source.units, binaries)), source.schedule)


@dataclass(frozen=True)
class Lowered:
    """
    `stages` has the IR after each pass, from `traced` to `kernel`. `source` is the output, and
    `files` is that output as the files of a folder.
    """

    stages: dict[str, str]
    source: str
    files: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = len(self.source.splitlines())
        return f"<Lowered to {lines} lines of source, through {', '.join(self.stages)}>"


def inspect(
    module: ModuleOp, target_name: str, pipeline: Pipeline | None, donated: tuple[int, ...] = ()
) -> Lowered:
    target, pipeline = target_named(target_name), pipeline or Pipeline()
    names, texts = [], []

    def keep(name: str, module: ModuleOp) -> None:
        names.append(name)
        texts.append(dump.text_of(module))

    keep("traced", module)
    make_semantic(module, pipeline, keep)
    donate(main_of(module), donated)
    source = lower_semantic(module, target, pipeline, keep)
    keep("kernel", module)
    plugin = plugin_for(target)
    with blaming(plugin.name, BuildError):
        files = plugin.files(source.units)
    return Lowered(dict(zip(stage_names(names), texts)), "\n".join(source.units.values()), files)
