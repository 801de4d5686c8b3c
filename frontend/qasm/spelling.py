"""Hints for misspelt names."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, known: Iterable[str], otherwise: str, close: bool = True) -> str:
    """
    >>> suggestion("H", ["h", "x"], "")
    "names are case-sensitive: did you mean 'h'?"
    """
    known = list(known)
    for candidate in known:
        if candidate.lower() == name.lower():
            return f"names are case-sensitive: did you mean {candidate!r}?"
    found = get_close_matches(name[:100], known, n=1, cutoff=0.7) if close else []
    return f"did you mean {found[0]!r}?" if found else otherwise
