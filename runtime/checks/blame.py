"""Says which pass or backend makes a case go wrong."""

from dataclasses import dataclass

from xdsl.passes import ModulePass

from samebits.ir.errors import Error
from samebits.passes.pipeline import Pipeline, is_ours, run_passes
from samebits.runtime import lowering
from samebits.runtime.checks.cases import Case
from samebits.runtime.checks.narrowing import Search
from samebits.runtime.checks.slice_rules import TooCostly
from samebits.runtime.device import Device


@dataclass(frozen=True)
class Blame:
    """If a user's pass is at fault, the case goes wrong with `done` and then `remaining`."""

    culprit: str
    phrase: str
    done: tuple[ModulePass, ...] = ()
    remaining: tuple[ModulePass, ...] = Pipeline().exact


def _ours_after(done: tuple[ModulePass, ...]) -> tuple[ModulePass, ...]:
    stock = Pipeline().exact
    names = [step.name for step in stock]
    reached = [names.index(step.name) + 1 for step in done if is_ours(step) and step.name in names]
    return stock[max(reached, default=0) :]


def _our_pass(search: Search, case: Case) -> str | None:
    """The first whose output the interpreter can still run, and gets wrong."""
    module, target = case.module.clone(), search.device.target
    assert target is not None
    lowering.backend_for(target).hints(target).attach(module)
    for step in Pipeline().exact:
        try:
            run_passes(module, [step])
            if case.wrong(case.interpreted(module)):
                return step.name
        except (Error, TooCostly, LookupError):
            break
    return None


def _backend(name: str) -> Blame:
    return Blame(name, f"the backend {name}, or a pass that writes its kernels")


def suspect(device: Device, pipeline: Pipeline) -> Blame:
    """For a difference that did not come again, so that nothing can be tested."""
    names = [step.name for step in pipeline.exact if not is_ours(step)]
    if not names:
        return _backend(device.name)
    return Blame(names[0], f"the pass {' or '.join(names)}, or the backend {device.name}")


def blame(search: Search, case: Case) -> Blame:
    """The user's passes are brought in one by one, with ours doing the rest."""
    exact = search.pipeline.exact
    theirs = [at for at, step in enumerate(exact) if not is_ours(step)]
    if theirs and not search.wrong(case, Pipeline()):
        for at in theirs:
            done = exact[: at + 1]
            remaining = _ours_after(done)
            if at == theirs[-1] or search.wrong(case, Pipeline(exact=(*done, *remaining))):
                return Blame(exact[at].name, f"the pass {exact[at].name}", done, remaining)
    if name := _our_pass(search, case):
        return Blame(name, f"the pass {name}")
    return _backend(search.device.name)
