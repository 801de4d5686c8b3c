"""Hints for misspelt names."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """
    >>> suggestion("H", ["h", "x"], "")
    "names are case-sensitive: did you mean 'h'?"
    """
    known = list(known)
    for candidate in known:
        if candidate.lower() == name.lower():
            return f"names are case-sensitive: did you mean {candidate!r}?"
    close = get_close_matches(name[:100], known, n=1, cutoff=0.7)
    return f"did you mean {close[0]!r}?" if close else otherwise
