"""From a traced module to source for a target, and from source to a program."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.backend import Backend
from samebits.codegen.iree.processors import PROCESSORS, host_processors
from samebits.codegen.program import Program, Source, Target
from samebits.ir.builder import main_of
from samebits.ir.errors import UnavailableError
from samebits.ir.text import to_text
from samebits.passes.exact.buffers import donate
from samebits.passes.pipeline import Observer, Pipeline, run_passes
from samebits.runtime import cache


def backend_for(target: Target) -> Backend:
    if target.backend == "iree":
        from samebits.codegen.iree.backend import IreeBackend

        return IreeBackend()
    from samebits.codegen.cuda.backend import CudaBackend

    return CudaBackend()


def target_named(name: str) -> Target:
    """A target that needs no device. The CUDA source is the same for every card."""
    if name == "cpu":
        return Target("iree", host_processors()[0])
    if name.startswith("cpu:") and name[4:] in PROCESSORS:
        return Target("iree", name[4:])
    if name in ("cuda", "cuda:emulated"):
        return Target("cuda", "sm_90")
    known = ", ".join(["cpu", *(f"cpu:{processor}" for processor in PROCESSORS), "cuda"])
    raise UnavailableError(f"there is no target called {name!r}", hint=f"the targets are {known}")


def lower_semantic(
    module: ModuleOp, target: Target, pipeline: Pipeline, observe: Observer | None = None
) -> Source:
    """Takes a module that has been through the semantic passes. It is changed in place."""
    backend = backend_for(target)
    backend.hints(target).attach(module)
    run_passes(module, (*pipeline.exact, *backend.passes(target)), observe)
    return backend.emit(module, target)


def build_unit(text: str, target: Target) -> bytes:
    backend = backend_for(target)
    key = cache.key_of(text, target.backend, target.arch, backend.toolchain(target))
    return cache.fetch(key, lambda: backend.build(text, target))


def build(source: Source) -> Program:
    build_one, texts = partial(build_unit, target=source.target), source.units.values()
    # A pool takes no work once the main thread has ended, when a stream may still be running.
    if len(texts) > 1 and threading.current_thread() is threading.main_thread():
        with ThreadPoolExecutor() as pool:
            binaries = list(pool.map(build_one, texts))
    else:
        binaries = list(map(build_one, texts))
    return Program(source.target, dict(zip(source.units, binaries)), source.schedule)


@dataclass(frozen=True)
class Lowered:
    """`stages` has the IR after each pass, from `traced` to `kernel`. `source` is the output."""

    stages: dict[str, str]
    source: str


def inspect(
    module: ModuleOp, target_name: str, pipeline: Pipeline | None, donated: tuple[int, ...] = ()
) -> Lowered:
    target, pipeline = target_named(target_name), pipeline or Pipeline()
    stages = {"traced": to_text(module)}

    def keep(name: str, module: ModuleOp) -> None:
        repeats = sum(stage.partition("#")[0] == name for stage in stages)
        stages[f"{name}#{repeats + 1}" if repeats else name] = to_text(module)

    run_passes(module, pipeline.semantic, keep)
    donate(main_of(module), donated)
    source = lower_semantic(module, target, pipeline, keep)
    keep("kernel", module)
    return Lowered(stages, "\n".join(source.units.values()))
