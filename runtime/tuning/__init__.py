"""Races the variants of kernels, keeps the winners, and builds programs with them."""


class TuningWarning(UserWarning):
    """The tuning file, or a part of it, is not used. That costs speed at the most."""
