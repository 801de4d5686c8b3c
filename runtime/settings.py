"""Everything that is read from the environment."""

import os
import re
from pathlib import Path

from samebits.ir.errors import TraceError


def default_device() -> str:
    return os.environ.get("SAMEBITS_DEVICE") or "auto"


def cache_folder() -> Path:
    if chosen := os.environ.get("SAMEBITS_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "samebits").expanduser()


def cache_limit() -> int:
    """In bytes. It is given as in 500M or 2G."""
    chosen = os.environ.get("SAMEBITS_CACHE_LIMIT") or "1G"
    if not (match := re.fullmatch(r"([0-9]{1,18}) ?(?:([KMGT])I?)?B?", chosen.upper())):
        raise TraceError(f"SAMEBITS_CACHE_LIMIT must be a size such as 500M or 2G, got {chosen!r}")
    return int(match[1]) << 10 * " KMGT".index(match[2] or " ")


def threads() -> int | None:
    """How many threads `cpu` uses, if the user has said."""
    chosen = os.environ.get("SAMEBITS_THREADS")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise TraceError(f"SAMEBITS_THREADS must be a positive whole number, got {chosen!r}")
    return int(chosen) if chosen else None


def dump_folder() -> Path | None:
    chosen = os.environ.get("SAMEBITS_DUMP")
    return Path(chosen).expanduser() if chosen else None


def aie_python() -> str | None:
    """The Python that has mlir-aie, if it is not this one."""
    return os.path.expanduser(os.environ.get("SAMEBITS_AIE_PYTHON", "")) or None


def aie_scalar() -> bool:
    """Whether the NPU's kernels are built without the vector API."""
    return os.environ.get("SAMEBITS_AIE_SCALAR", "") not in ("", "0")


def tuning_file() -> Path:
    chosen = os.environ.get("SAMEBITS_TUNING")
    return Path(chosen).expanduser() if chosen else cache_folder() / "tuning.json"


def allowance() -> str:
    """Limits on input, as in `gates=1e8,nesting=2000`."""
    return os.environ.get("SAMEBITS_ALLOW", "")
