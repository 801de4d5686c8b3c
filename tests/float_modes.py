"""
Work whose bits a floating-point mode could change. As a script, it sets a mode before it imports
samebits, since constants and remembered values would hide a fault later.
"""

import ctypes
import json
import platform
import struct
import sys

import numpy as np

# Where fenv_t has the control word, the bits of it that are no status flags, and those of each mode.
_OFFSET, _MASK, MODES = {
    ("Linux", "x86_64"): (7, 0xFFC0, {"up": 0x4000, "down": 0x2000, "zero": 0x6000, "flush": 0x8000, "daz": 0x40}),
    ("Linux", "aarch64"): (0, 0x1C00000, {"up": 0x400000, "down": 0x800000, "zero": 0xC00000, "flush": 0x1000000, "daz": 0x1000000}),
}.get((platform.system(), platform.machine()), (0, 0, {}))  # fmt: skip
_libc = ctypes.CDLL(None)


def _environment():
    _libc.fegetenv(environment := (ctypes.c_uint32 * 64)())
    return environment


def current_mode():
    return _environment()[_OFFSET] & _MASK, np.geterr()


def enter(names):
    environment = _environment()
    for name in names:
        environment[_OFFSET] |= MODES[name]
    _libc.fesetenv(environment)


# All of these are made before any mode is set.
NUMBERS = [0.1, -0.7, 1 / 3, 1e-40, -1e-45, 5e-324, 1e-310, 1e-50, 3e38, 1e300, 16777217.0, 0.0]
DOUBLES = np.array(NUMBERS)
SINGLES = np.array(NUMBERS[:8], np.float32)
LARGE = np.resize(SINGLES, 1 << 20)
QASM = """
OPENQASM 3.0; include "stdgates.inc"; qubit[3] q; bit[3] c;
gate g(a, b) x, y { rx(a / 3 + b) x; cp(a * b - 0.1) x, y; }
h q; rz(0.1) q[0]; ry(pi / 3 + 1e-7) q[1]; g(0.7, sin(0.3)) q[0], q[2]; rx(1e-310) q[1];
pow(0.3) @ h q[2]; inv @ u2(0.1, 0.2) q[0]; const float[32] f = 0.1; rz(f * 1.1) q[1]; cx q[1], q[0];
"""
DYNAMIC = (
    QASM + "c[0] = measure q[0]; float x = 0.1; if (c[0]) x = x / 3; rx(x) q[1]; c = measure q;"
)


def arithmetic(x):
    return np.stack([x * x + 0.1, x / 3, x + x, np.sqrt(abs(x)), x * (np.float32(0.5))])


def _host_cases(sb):
    x, narrow = sb.asarray(SINGLES), (sb.float16, sb.bfloat16, sb.float32, sb.complex64)
    yield "asarray", [sb.asarray(data, dtype) for dtype in narrow for data in (NUMBERS, DOUBLES)]
    yield (
        "integers",
        [sb.asarray([2**53 + 1, 2**24 + 1, -(2**62) - 1], t) for t in (sb.float32, sb.float64)],
    )
    for dtype in (*narrow, sb.float64):
        yield f"scalars {dtype}", [sb.stack([sb.ones((), dtype) * k for k in NUMBERS])]
        yield f"full {dtype}", [sb.stack([sb.full((), k, dtype) for k in NUMBERS])]
    yield (
        "ranges",
        [sb.arange(0.1, 0.7, 0.1), sb.arange(0.1, 1, 0.3, sb.float32), sb.linspace(0.1, 0.7, 7)],
    )
    wide = sb.asarray(DOUBLES)
    yield "round", [sb.round(wide, 23), sb.round(wide, 44), sb.round(x, 2)]
    yield "functions", [sb.exp(wide), sb.log(x), sb.sin(x), x.mean(), np.linalg.norm(wide[:3], 3)]
    yield (
        "random",
        [sb.random.normal(sb.random.key(1), (4,)), sb.random.uniform(sb.random.key(1), (4,))],
    )
    yield "grad", [sb.grad(lambda v: (sb.log2(v) * 0.1 + sb.erf(v)).sum())(abs(wide[:3]))]
    values = [*x.tolist(), x[3].item(), float(x[4]), bool(wide[5])]
    yield (
        "reading",
        [struct.pack("11d", *values), np.asarray(x, np.float64), repr(x), f"{wide[5]:g}"],
    )
    # The emitted text has the constants that were folded.
    folded = sb.compile(lambda v: v * (sb.exp(sb.full((), 0.1, sb.float32)) / 3) + 1e-40)
    yield "folding", [folded.lower(x, target="cuda").source, folded(x)]

    read = sb.Circuit.from_qasm(QASM)
    built = sb.Circuit(3).h(0).r(0.1, 0.2, 1).rzz(5e-324, 0, 1).cu(0.1, 0.2, 0.3, 0.7, 0, 2)
    built = built.gate([[0.6, 0.8], [-0.8, 0.6]], 1).rx(SINGLES[3], 0).inverse().compose(read)
    yield "circuits", [read.digest(), built.digest(), built.to_qasm()]
    for format, recipe in (("q30", 0), ("c64", 1)):
        state = sb.simulate(built, format, optimize=recipe)
        yield (
            format,
            [state.words, state.sample(20, 1), state.expectation({"Z0": 0.1, "X1": 1e-310})],
        )
    dynamic = sb.Circuit.from_qasm(DYNAMIC)
    yield (
        "dynamic",
        [repr(sb.sample(dynamic, 30)), sb.simulate(dynamic, "c128", seed=1, shot=2).words],
    )


def _device_cases(sb, device):
    function = sb.compile(arithmetic, device=device, check="probe")
    # The second and third calls take the short path, and large work goes to other threads.
    for call in range(3):
        yield f"{device} {call}", [function(SINGLES)]
    yield f"{device} threads", [function(LARGE)]
    with sb.Stream():
        sb.async_eval(later := function(SINGLES) * 0.1)
    yield f"{device} stream", [later]


def results(devices):
    """A digest for each case. After each, the mode must be as it was."""
    mode = current_mode()
    import samebits as sb

    def digest(part):
        part = part.encode() if isinstance(part, str) else part
        return sb.digest(np.frombuffer(part, np.uint8) if isinstance(part, bytes) else part)[:16]

    found = {}
    for cases in (_host_cases(sb), *(_device_cases(sb, device) for device in devices)):
        for name, parts in cases:
            found[name] = [digest(part) for part in parts]
            assert current_mode() == mode, f"{name} changed the mode"
    return found


if __name__ == "__main__":
    # Bytecode would keep the literals that were misread in this mode.
    sys.dont_write_bytecode = True
    enter(sys.argv[1].split("+"))
    np.seterr(all="raise")
    print(json.dumps(results(sys.argv[2:])))
