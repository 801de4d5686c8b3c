"""A new op, which every device can run at once. See docs/extending.md."""

import numpy as np

import samebits as sb


@sb.composite(dtypes=[sb.float32, sb.float64])
def lerp(a: sb.Array, b: sb.Array, t: sb.Array) -> sb.Array:
    """Interpolates with two roundings: the difference, then the fma."""
    return sb.fma(t, b - a, a)


if __name__ == "__main__":
    black, orange = np.zeros(3, np.float32), np.array([1, 0.5, 0], np.float32)
    steps = np.array([[0.25], [0.5]], np.float32)
    print(lerp(black, orange, steps).tolist())
