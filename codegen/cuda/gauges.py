"""The kernels of `codegen.gauges`, for CUDA."""

from pathlib import Path
from string import Template

from samebits.codegen import gauges
from samebits.codegen.cuda.expressions import c_type
from samebits.codegen.gauges import Gauge

_THREADS = 256
# Of 16 bytes, for each thread of a streaming kernel.
_STEPS = 16


def kernels() -> tuple[list[str], dict[str, Gauge]]:
    stream = Gauge(_THREADS, 1, words=4, steps=_STEPS, wraps=True)
    calls = {
        "fill": ("fill(table)", stream),
        "read": ("read_all(table, results, groups)", stream),
        "update": ("update(table, groups)", stream),
    }
    for width in gauges.WIDTHS:
        sharing = 4 if width == 64 else 1
        for kind, flag in (("dependent", "true"), ("independent", "false")):
            call = f"walk<{width}, {flag}>(table, results, lanes, steps, seed, shift)"
            calls[f"{kind}_{width}"] = call, Gauge(_THREADS // sharing, sharing)
    for name, dtype in gauges.ARITHMETIC.items():
        call = f"arithmetic<{c_type(dtype)}>(results, steps, seed, shift)"
        calls[name] = call, Gauge(_THREADS, 1)

    shared = Template(Path(__file__).with_name("gauges.cuh").read_text()).substitute(
        mix=" ".join(f"x *= {factor}u; x ^= x >> {shift};" for factor, shift in gauges.MIX),
        threads=_THREADS,
        steps=_STEPS,
        mark=gauges.MARK,
        stride=gauges.STRIDE,
        chains=gauges.CHAINS,
        factor=gauges.FACTOR,
        term=gauges.TERM,
    )
    head = f'extern "C" __global__ void __launch_bounds__({_THREADS})'
    scalars = ", ".join(f"i64 {name}" for name in gauges.SCALARS)
    entries = [
        f"{head} gauge_{name}(Quad* table, u32* results, {scalars}) {{ {call}; }}"
        for name, (call, _) in calls.items()
    ]
    return [shared, *entries], {name: gauge for name, (_, gauge) in calls.items()}
