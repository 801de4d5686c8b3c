"""From a traced module to source for a target, and from source to a program."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.backend import Backend
from samebits.codegen.iree.processors import PROCESSORS, host_processors
from samebits.codegen.program import Program, Source, Target
from samebits.ir.errors import UnavailableError
from samebits.ir.text import to_text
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


def build(source: Source) -> Program:
    backend, target = backend_for(source.target), source.target
    toolchain = backend.toolchain(target)

    def binary(text: str) -> bytes:
        key = cache.key_of(text, target.backend, target.arch, toolchain)
        return cache.fetch(key, lambda: backend.build(text, target))

    with ThreadPoolExecutor() as pool:
        binaries = dict(zip(source.units, pool.map(binary, source.units.values())))
    return Program(target, binaries, source.schedule)


@dataclass(frozen=True)
class Lowered:
    """`stages` has the IR after each pass, from `traced` to `kernel`. `source` is the output."""

    stages: dict[str, str]
    source: str


def inspect(module: ModuleOp, target_name: str, pipeline: Pipeline | None) -> Lowered:
    target, pipeline = target_named(target_name), pipeline or Pipeline()
    stages = {"traced": to_text(module)}

    def keep(name: str, module: ModuleOp) -> None:
        repeats = sum(stage.partition("#")[0] == name for stage in stages)
        stages[f"{name}#{repeats + 1}" if repeats else name] = to_text(module)

    run_passes(module, pipeline.semantic, keep)
    source = lower_semantic(module, target, pipeline, keep)
    keep("kernel", module)
    return Lowered(stages, "\n".join(source.units.values()))
