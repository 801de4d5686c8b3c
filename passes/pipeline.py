"""The order of the passes, and running them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir.builder import main_of
from samebits.ir.errors import BuildError, TraceError
from samebits.ir.internals import internal
from samebits.ir.text import new_context
from samebits.ir.verification import verify
from samebits.passes.exact.buffers import Buffers
from samebits.passes.exact.cleanup import CommonSubexpressions, DeadCode
from samebits.passes.exact.decompose import Decompose
from samebits.passes.exact.epilogues import Epilogues
from samebits.passes.exact.float_products import FloatProducts
from samebits.passes.exact.fuse import Fuse
from samebits.passes.exact.halves import Halves
from samebits.passes.exact.loops import Loops
from samebits.passes.exact.products import Products
from samebits.passes.exact.readout import Readout
from samebits.passes.exact.simplify import Simplify
from samebits.passes.exact.specialize import Specialize
from samebits.passes.exact.sweeps import Sweeps
from samebits.passes.foreign import apply_foreign
from samebits.passes.semantic.expand import Expand

Observer = Callable[[str, ModuleOp], None]

_SEMANTIC = (Expand(),)
_EXACT = (
    Products(),
    Decompose(),
    Readout(),
    Sweeps(),
    Simplify(),
    CommonSubexpressions(),
    DeadCode(),
    Halves(),
    Specialize(),
    Loops(),
    Fuse(),
    Epilogues(),
    Buffers(),
)
PASSES: dict[str, ModulePass] = {p.name: p for p in (*_SEMANTIC, *_EXACT, FloatProducts())}


def changes_bits(step: ModulePass) -> bool:
    """A pass declares that with a class attribute. Every other pass is held to the bits."""
    return bool(getattr(step, "changes_bits", False))


def stage_names(names: Iterable[str]) -> list[str]:
    """The second pass of one name is `name#2`."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return numbered


def _require_pass(new: object) -> None:
    if not isinstance(new, ModulePass):
        is_class = isinstance(new, type) and issubclass(new, ModulePass)
        hint = "give an instance, not the class" if is_class else None
        raise TraceError(f"a pipeline holds xDSL ModulePass objects, got {new!r}", hint=hint)
    if not isinstance(getattr(new, "name", None), str):
        hint = 'give its class an attribute, such as name = "my-pass"'
        raise TraceError(f"the pass {type(new).__name__} has no name", hint=hint)


@internal("semantic", "exact", "changing")
@dataclass(frozen=True)
class Pipeline:
    """The interpreter runs the result of `semantic`. Backends go on through `exact`."""

    semantic: tuple[ModulePass, ...] = _SEMANTIC
    exact: tuple[ModulePass, ...] = _EXACT

    def __post_init__(self) -> None:
        for step in self.exact:
            if changes_bits(step):
                raise TraceError(
                    f"{step.name} changes bits, so the interpreter has to run its output, "
                    "which it cannot do once an exact pass has run",
                    hint='insert it before or after "expand"',
                )

    @property
    def names(self) -> list[str]:
        return stage_names(step.name for step in (*self.semantic, *self.exact))

    @property
    def changing(self) -> tuple[ModulePass, ...]:
        """The user's passes that change bits."""
        return tuple(step for step in self.semantic if not is_ours(step))

    def _position(self, name: object) -> int:
        if name not in (names := self.names):
            raise TraceError(f"no pass is called {name!r}", hint=f"there are {', '.join(names)}")
        return names.index(str(name))

    def _with(self, new: ModulePass, at: int) -> "Pipeline":
        semantic, exact = list(self.semantic), list(self.exact)
        if changes_bits(new) and at <= len(semantic):
            semantic.insert(at, new)
        elif at >= len(semantic):
            exact.insert(at - len(semantic), new)
        else:
            raise TraceError(
                f"{new.name} is held to the bits, so it cannot come before {semantic[at].name}, "
                "whose output defines them",
                hint=f'insert it after "{semantic[-1].name}", or give it changes_bits = True',
            )
        return Pipeline(tuple(semantic), tuple(exact))

    def _without(self, at: int) -> "Pipeline":
        semantic = tuple(step for k, step in enumerate(self.semantic) if k != at)
        exact = tuple(step for k, step in enumerate(self.exact, len(self.semantic)) if k != at)
        return Pipeline(semantic, exact)

    def insert(
        self, new: ModulePass, *, after: str | None = None, before: str | None = None
    ) -> "Pipeline":
        """A copy with one more pass. After a semantic pass, an exact one is the first exact one."""
        _require_pass(new)
        if (after is None) == (before is None):
            raise TraceError("insert takes one of after= and before=")
        if after is None:
            return self._with(new, self._position(before))
        at = self._position(after) + 1
        return self._with(new, at if changes_bits(new) else max(at, len(self.semantic)))

    def replace(self, name: str, new: ModulePass) -> "Pipeline":
        """A copy with `new` in the place of the pass `name`."""
        _require_pass(new)
        at = self._position(name)
        if not changes_bits(new):
            self._require_optional(at)
        return self._without(at)._with(new, at)

    def remove(self, name: str) -> "Pipeline":
        """A copy without the pass `name`."""
        at = self._position(name)
        self._require_optional(at)
        return self._without(at)

    def _require_optional(self, at: int) -> None:
        if at < len(self.semantic) and is_ours(step := self.semantic[at]):
            raise TraceError(
                f"the output of {step.name} defines the bits, so the pipeline needs it",
                hint="only a pass with changes_bits = True can replace it",
            )


def is_ours(step: ModulePass) -> bool:
    return type(step) is type(PASSES.get(step.name))


def run_passes(
    module: ModuleOp, passes: Sequence[ModulePass], observe: Observer | None = None
) -> None:
    """Our own passes are verified only when someone watches, as verifying doubles the time."""
    context = new_context()
    for step in passes:
        if is_ours(step):
            step.apply(context, module)
        else:
            apply_foreign(step, context, module)
        if (observe or not is_ours(step)) and (problem := verify(module)):
            raise BuildError(f"the pass {step.name} left invalid IR: {problem}")
        if observe:
            observe(step.name, module)


def run_semantic(module: ModuleOp, pipeline: Pipeline, observe: Observer | None = None) -> None:
    """Leaves a module that the interpreter can run."""
    for step in pipeline.semantic:
        run_passes(module, [step], observe)
        if is_ours(step):
            continue
        for op in main_of(module).body.walk():
            if op.dialect_name() not in ("array", "circuit", "control", "func"):
                raise BuildError(
                    f"the pass {step.name} left {op.name}, which the interpreter cannot run",
                    hint="it may use the array, circuit and control dialects",
                )
    # The user's last pass may have brought composites back.
    if not pipeline.semantic or not is_ours(pipeline.semantic[-1]):
        run_passes(module, _SEMANTIC, observe)
