"""
Random arrays from Philox4x32-10. Element i, in C order, depends only on the key and on i.

A key is a uint64 array of rank 0, so it can be traced. One key always gives the same numbers:
`split` it to draw more.
"""

from samebits.frontend.numpy.draws import bits, fold_in, integers, key, normal, split, uniform

__all__ = ["bits", "fold_in", "integers", "key", "normal", "split", "uniform"]
