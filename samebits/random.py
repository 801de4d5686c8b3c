"""Random numbers that are the same on every device. Each function takes a key."""

from samebits.frontend.numpy.random import bits, fold_in, integers, key, normal, split, uniform

__all__ = ["bits", "fold_in", "integers", "key", "normal", "split", "uniform"]
