"""
The last argument of a kernel for a CPU: which portion of its work to do, and in how many groups.

Nothing can interrupt a call, so the driver runs a long kernel a portion at a time.
"""

# Of the number of groups, and of a position in the work.
GROUP_BITS, POSITION_BITS = 16, 20
WHOLE = 1 << POSITION_BITS
# Where the argument has the work that is left out before the portion, and after it.
BEFORE, AFTER = GROUP_BITS, GROUP_BITS + POSITION_BITS + 1


def portion(groups: int, start: int, stop: int, total: int) -> int:
    """
    The work from `start / total` up to `stop / total`. For all of it, that is just `groups`.

    >>> portion(8, 0, 5, 5)
    8
    """
    return groups | start * WHOLE // total << BEFORE | WHOLE - stop * WHOLE // total << AFTER
