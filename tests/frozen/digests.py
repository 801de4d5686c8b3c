"""Runs the cases, and notes what they reach of the tables of ops."""

import numpy as np
from blake3 import blake3

import samebits as sb
from samebits.frontend.trees import flatten
from samebits.ir import control, functions, ops
from samebits.ir.formats import FORMATS
from samebits.ir.primitives import PRIMITIVES
from tests.frozen import arrays, circuits


def digest_of(result):
    """Of the types and the bytes. Its 48 bits are enough to notice a change."""
    parts = [np.asarray(leaf) for leaf in flatten(result)[0]]
    assert parts and all(part.dtype != object for part in parts), "it gives no arrays"
    text = "".join(f"{part.dtype}{part.shape}{sb.digest(part)}" for part in parts)
    return blake3(text.encode()).hexdigest(6)


def _entry(case, variants):
    """A variant that is refused has no digest, so a later release may add it."""
    found = {}
    for variant in variants:
        try:
            found[str(variant)] = digest_of(case(variant))
        except sb.Error:
            pass
    return found


def compute(skipped):
    dtypes = [dtype for dtype in arrays.DTYPES if dtype.name not in skipped]
    sections = {"arrays": (arrays, dtypes), "circuits": (circuits, FORMATS)}
    found = {section: {} for section in sections}
    for section, (module, variants) in sections.items():
        for name, case in module.cases().items():
            try:
                found[section][name] = _entry(case, variants)
            except Exception as error:
                error.add_note(f"in the case {name} of {module.__name__}")
                raise
    return found


def watch_tables():
    """A set of every op, primitive and composite. Each leaves it once it has been used."""
    functions.load_library()
    regions = [op for op in vars(control).values() if isinstance(op, control.RegionDef)]
    hooks = [(op, "infer_results") for op in regions]
    hooks += [(op, "infer") for op in ops.OPS.values()]
    hooks += [(primitive, "reference") for primitive in PRIMITIVES.values()]
    hooks += [(composite, "body") for composite in functions._COMPOSITES.values()]
    unused = {record.name for record, _ in hooks}

    def noting(name, function):
        return lambda *args, **kwargs: unused.discard(name) or function(*args, **kwargs)

    for record, field in hooks:
        object.__setattr__(record, field, noting(record.name, getattr(record, field)))
    return unused


def problems(frozen, found, skipped=()):
    for section, entries in found.items():
        for name in sorted(entries.keys() | frozen[section].keys()):
            old, new = frozen[section].get(name, {}), entries.get(name, {})
            if changed := [v for v in old if v not in skipped and new.get(v) != old[v]]:
                yield f"{section}, {name}: the released bits of {' '.join(changed)} changed or went"
            if not new or new.keys() - old.keys():
                yield f"{section}, {name}: a digest is missing; run python -m tests.frozen --add"
