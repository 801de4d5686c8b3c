"""
Maps, row kernels and sums of a float32 matrix, and the table walk, beside NumPy, JAX and PyTorch.

    python -m benchmarks.arrays [--device cuda] [--only softmax gelu]

Our results must have the interpreter's bytes, and each peer's must be close to ours.
"""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import samebits as sb
from benchmarks.overhead import check
from examples import table_walk
from samebits.runtime.meter import read_rate

SIZE = 4096
TABLE_ENTRIES = 1 << 28
# A sum is over so soon that a few rounds could all fall into a busy moment of the machine.
ROUNDS = {"map": 7, "sum": 40, "walk": 3}
# A card runs ahead of Python, so there a round is many calls and one wait.
CALLS = {"cpu": 3, "cuda": 200}
LANES = {"cpu": 1 << 18, "cuda": 1 << 22}
# How many times as fast as each peer.
BOUNDS = {
    "cpu": {"map": {"NumPy": 2, "JAX": 1.2}, "sum": {"NumPy": 1.2}, "walk": {"NumPy": 5}},
    "cuda": {"map": {"PyTorch": 1.5, "JAX": 0.8}, "sum": {"PyTorch": 0.9}, "walk": {"bench": 0.8}},
}
# Every 67th row or column, of which the last is the matrix's last.
SAMPLE = slice((SIZE - 1) % 67, None, 67)


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - (xp.max if xp is sb else xp.amax)(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    d = x - x.mean(axis=-1, keepdims=True)
    return d / xp.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


class Work(NamedTuple):
    """The result for `x[part]` is the result's `own` part."""

    kind: str
    function: Callable[..., Any]
    arguments: int = 1
    part: Any = SAMPLE
    own: Any = SAMPLE


WORK = {
    "gelu": Work("map", gelu),
    "softmax": Work("map", softmax),
    "layer-norm": Work("map", layer_norm, 3),
    "sum": Work("sum", lambda xp, x: x.sum(), 1, ..., ...),
    "sum-rows": Work("sum", lambda xp, x: x.sum(axis=1)),
    "sum-columns": Work("sum", lambda xp, x: x.sum(axis=0), 1, np.s_[:, SAMPLE]),
}


class Contender(NamedTuple):
    call: Callable[[], Any]
    wait: Callable[[Any], Any] = lambda result: None
    read: Callable[[Any], Any] = np.asarray


def ours(function: Callable[..., Any], inputs: list[Any], device: str) -> Contender:
    # A program's results lie on its device.
    placed = [sb.compile(lambda x: x, device=device)(x) for x in inputs]
    return Contender(partial(sb.compile(function, device=device), *placed), sb.eval)


def peer(name: str, function: Callable[..., Any], inputs: list[Any], device: str) -> Contender:
    if name == "NumPy":
        return Contender(partial(function, np, *inputs))
    if name == "JAX":
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        placed = jax.device_put(inputs, jax.devices(device)[0])
        call = partial(jax.jit(partial(function, jax.numpy)), *placed)
        return Contender(call, jax.block_until_ready)
    import torch

    call = partial(function, torch, *(torch.from_numpy(x).to(device) for x in inputs))
    return Contender(call, lambda _: torch.cuda.synchronize(), lambda y: y.cpu().numpy())


def race(contenders: dict[str, Contender], calls: int, rounds: int) -> dict[str, float]:
    """Seconds for one call, in the best of the rounds. They take turns."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, (call, wait, _) in contenders.items():
            wait(call())
            started = time.perf_counter()
            for _ in range(calls - 1):
                call()
            wait(call())
            best[name] = min(best[name], (time.perf_counter() - started) / calls)
    return best


def time_matrix(work: Work, device: str) -> dict[str, float]:
    rng = np.random.default_rng(0)
    shapes = [(SIZE, SIZE), (SIZE,), (SIZE,)][: work.arguments]
    x, *others = inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    function = partial(work.function, sb)
    contenders = {"samebits": ours(function, inputs, device)}
    expected = np.asarray(sb.compile(function, device="interpreter")(x[work.part], *others))
    # The third call takes the path that is timed.
    for _ in range(3):
        result = np.asarray(contenders["samebits"].call())
        check(result[work.own], expected)
    for name in BOUNDS[device][work.kind]:
        other = contenders[name] = peer(name, work.function, inputs, device)
        if np.abs(other.read(other.call()) - result).max() > 1e-4 * np.abs(result).max():
            sys.exit(f"{name} disagrees")
    return race(contenders, CALLS[device], ROUNDS[work.kind])


def walk_in_numpy(table: Any, lanes: Any) -> Any:
    def mulhi(x: Any, y: int) -> Any:
        return x * np.uint64(y) >> 32

    def rotl(x: Any, count: int) -> Any:
        return x << count | x >> 32 - count

    a, b = lanes * table_walk.SPREAD, lanes
    for _ in range(table_walk.READS):
        entry = table.take(mulhi(a, len(table)).view(np.int64))
        a = rotl(a * table_walk.SPREAD, 13) ^ entry ^ b
        b = rotl(b, 7) + mulhi(entry, table_walk.STIR).astype(np.uint32)
    return a ^ b


def time_walk(device: str) -> dict[str, float]:
    table = sb.compile(table_walk.fill, static="entries", device=device)(0, TABLE_ENTRIES)
    lanes, on_host = np.arange(LANES[device], dtype=np.uint32), np.asarray(table)
    contenders = {"samebits": ours(partial(table_walk.walk, table), [lanes], device)}
    result = np.asarray(contenders["samebits"].call())
    check(result[::61], walk_in_numpy(on_host, lanes[::61]))
    if device == "cpu":
        # Once it has freed a larger block, glibc stops mapping each of NumPy's temporaries afresh.
        np.ones(16 << 20, np.uint8)
        contenders["NumPy"] = Contender(partial(walk_in_numpy, on_host, lanes))
        return race(contenders, 1, ROUNDS["walk"])
    rate = read_rate(device, table_bytes=on_host.nbytes, width=4, dependent=True)
    return race(contenders, 1, ROUNDS["walk"]) | {"bench": len(lanes) * table_walk.READS / rate}


def report(name: str, seconds: dict[str, float], bounds: dict[str, float]) -> Iterator[str]:
    """Prints one line, and yields the bounds that were missed."""
    own = seconds.pop("samebits")
    shown = (f"{k} {t * 1e3:.4g} ms, {t / own:.2f}x ({bounds[k]})" for k, t in seconds.items())
    print(f"{name:12}{own * 1e3:8.4g} ms   {'   '.join(shown)}", flush=True)
    yield from (f"{name} against {k}" for k, t in seconds.items() if t / own < bounds[k])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=BOUNDS, default="cpu")
    parser.add_argument("--only", nargs="+", choices=[*WORK, "walk"], default=[*WORK, "walk"])
    options = parser.parse_args()
    device, missed = options.device, []
    for name in options.only:
        seconds = time_matrix(WORK[name], device) if name in WORK else time_walk(device)
        kind = WORK[name].kind if name in WORK else name
        missed += report(name, seconds, BOUNDS[device][kind])
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
