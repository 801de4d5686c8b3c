"""
Matrix products and conv2d, beside OpenBLAS or cuBLAS and PyTorch, all in float32 with TF32 off.

    python -m benchmarks.products [--device cuda] [--only matmul]
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import samebits as sb
from samebits.runtime.devices import open_device

MATMUL_BOUND = 0.85
CONV_BOUNDS = {"cpu": 0.6, "cuda": 0.5}
# The side of the images, and the channels, in each of ResNet's four stages.
RESNET = ((56, 64), (28, 128), (14, 256), (7, 512))
ROUNDS = 3
# A peer's threads spin for a while after its last call.
PAUSE = 0.15


class Row(NamedTuple):
    name: str
    ours: Callable[[], Any]
    peers: list[Callable[[], Any]]
    bound: float | None
    flop: int = 0


def use_true_float32() -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def seconds(action: Callable[[], Any], device: str, span: float) -> float:
    """The median of a call, over about `span` seconds. A card gets several calls at a time."""
    together = 1 if device == "cpu" else 10
    times: list[float] = []
    while len(times) < 4 or sum(times) < span:
        started = time.perf_counter()
        for _ in range(together):
            action()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:]) / together


def report(row: Row, device: str) -> bool:
    """Times the row in alternating rounds, against its fastest peer. True if its bound holds."""
    actions = [row.ours, *row.peers]
    times = np.empty((ROUNDS, len(actions)))
    for at in np.ndindex(times.shape):
        time.sleep(PAUSE if device == "cpu" else 0)
        times[at] = seconds(actions[at[1]], device, 0.2 if device == "cpu" else 0.03)
    ours, *peers = times.min(axis=0)
    ratio = min(peers) / ours
    rate = f"{row.flop / ours / 1e9:8.0f} GFLOP/s" if row.flop else ""
    bound = f" (at least {row.bound})" if row.bound else ""
    print(
        f"{row.name:32} {ours * 1e3:8.3f} ms{rate}, peer {min(peers) * 1e3:8.3f} ms:"
        f" {ratio:.2f}{bound}",
        flush=True,
    )
    return ratio >= (row.bound or 0)


def check(name: str, ours: Any, theirs: Any, corner: Any, expected: Any) -> None:
    """All is close to the peer's result, and a corner has the interpreter's bytes."""
    ours = np.asarray(ours)
    theirs = theirs.cpu().numpy() if isinstance(theirs, torch.Tensor) else theirs
    if not np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max():
        sys.exit(f"{name} differs from its peer")
    if ours[corner].tobytes() != np.asarray(expected).tobytes():
        sys.exit(f"{name} differs from the interpreter")


def noise(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def product(
    device: str, name: str, a: Any, b: Any, bound: float | None = None, turned: str = ""
) -> Row:
    """The factors named in `turned` are multiplied as their transposes."""

    def factors(a: Any, b: Any) -> tuple[Any, Any]:
        return a.mT if "a" in turned else a, b.mT if "b" in turned else b

    def multiply(a: Any, b: Any) -> Any:
        left, right = factors(a, b)
        return left @ right

    ours = partial(sb.compile(multiply), *(sb.asarray(x, device=device) for x in (a, b)))
    theirs = (x if device == "cpu" else torch.from_numpy(x).cuda() for x in (a, b))
    peer, (left, right) = partial(multiply, *theirs), factors(a, b)
    expected = sb.asarray(left[..., -3:, :], device="interpreter") @ right[..., -20:]
    check(name, ours(), peer(), np.s_[..., -3:, -20:], expected)
    return Row(name, ours, [peer], bound, 2 * left.size * right.shape[-1])


def matmuls(device: str) -> Iterator[Row]:
    n = 2048 if device == "cpu" else 4096
    yield product(device, f"matmul {n}", noise(n, n), noise(n, n).T.copy(), MATMUL_BOUND)


def other_shapes(device: str) -> Iterator[Row]:
    n, long = (1024, 4096) if device == "cpu" else (4096, 8192)
    yield product(device, f"a.T @ b, {n}", noise(n, n), noise(n, n), turned="a")
    yield product(device, f"a @ b.T, {n}", noise(n, n), noise(n, n), turned="b")
    yield product(device, f"{n // 16} products of 128", *[noise(n // 16, 128, 128)] * 2)
    yield product(device, f"row @ matrix, {long}", noise(1, long), noise(long, long))
    yield product(device, f"matrix @ column, {long}", noise(long, long), noise(long, 1))
    yield product(device, f"256 x {long} x 256", noise(256, long), noise(long, 256))


def convolutions(device: str) -> Iterator[Row]:
    """PyTorch gets both of its layouts, and the faster counts."""
    batch = 8 if device == "cpu" else 32
    for side, channels in RESNET:
        name = f"conv2d {batch}x{side}x{side}x{channels}"
        x, weights = noise(batch, side, side, channels), noise(3, 3, channels, channels)
        convolve = partial(sb.conv2d, padding=1)
        ours = partial(sb.compile(convolve), *(sb.asarray(v, device=device) for v in (x, weights)))
        given = [
            torch.from_numpy(x).permute(0, 3, 1, 2),
            torch.from_numpy(weights).permute(3, 2, 0, 1),
        ]
        peers = [
            partial(
                torch.nn.functional.conv2d,
                *(v.to(device).contiguous(memory_format=layout) for v in given),
                padding=1,
            )
            for layout in (torch.contiguous_format, torch.channels_last)
        ]
        corner = sb.asarray(x[-1:, -3:, -3:], device="interpreter")
        expected = convolve(corner, weights[..., -8:])[0, 1:, 1:]
        check(name, ours(), peers[0]().permute(0, 2, 3, 1), np.s_[-1, -2:, -2:, -8:], expected)
        yield Row(name, ours, peers, CONV_BOUNDS[device], 2 * x.size * 9 * channels)


GROUPS = {"matmul": matmuls, "conv2d": convolutions, "shapes": other_shapes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", choices=GROUPS, nargs="+", default=GROUPS)
    options = parser.parse_args()
    use_true_float32()
    print(open_device(options.device).description, "; PyTorch", torch.__version__)
    rows = (row for group in options.only for row in GROUPS[group](options.device))
    if missed := [row.name for row in rows if not report(row, options.device)]:
        sys.exit(f"too slow: {', '.join(missed)}")


if __name__ == "__main__":
    main()
