"""How much memory and how many processors this process may use. Container limits count."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")
_allotted: list[int] = []


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _number(path: Path, key: str | None = None) -> int | None:
    """The file's first word, or the word after `key`, if that is a number."""
    words = _words(path)
    if key is not None:
        words = words[words.index(key) + 1 :] if key in words else []
    return int(words[0]) if words and words[0].isdecimal() else None


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of our group and of all above it, in both versions of the hierarchy."""
    for line in _words(ROOT / "proc/self/cgroup"):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            mount = ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / folder for folder in (own, *own.parents))


def _memory_left(is_shared: bool) -> Iterator[int]:
    if (kilobytes := _number(ROOT / "proc/meminfo", "MemAvailable:")) is not None:
        yield kilobytes * 1024
    else:
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _control_groups("memory"):
        for limit_file, usage_file, cache_key in (
            ("memory.max", "memory.current", "inactive_file"),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ):
            if (limit := _number(group / limit_file)) is not None:
                reclaimable = _number(group / "memory.stat", cache_key) or 0
                yield limit - (_number(group / usage_file) or 0) + reclaimable
    limits = [] if is_shared else _words(ROOT / "proc/self/limits")
    # The rows "Max address space" and "Max data size".
    for row, usage_key in (("address", "VmSize:"), ("data", "VmData:")):
        if row in limits and (soft := limits[limits.index(row) + 2]).isdecimal():
            yield int(soft) - 1024 * (_number(ROOT / "proc/self/status", usage_key) or 0)


def free_memory(is_shared: bool = False) -> int:
    """What `is_shared` with the processes beside this one has no limit of this one's own."""
    return max(0, min(_memory_left(is_shared)))


def quotas() -> Iterator[int]:
    """In processors, for this process and those beside it together."""
    for group in _control_groups("cpu"):
        words = _words(group / "cpu.max")
        words = words or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdecimal():
            yield math.ceil(int(words[0]) / int(words[1]))


def keep_to(count: int) -> None:
    """Leaves the other processors to the ranks beside this one."""
    _allotted[:] = [min([count, *_allotted])]


def processors() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    usable = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([usable, *quotas(), *_allotted]))


def describe_bytes(count: int) -> str:
    """
    >>> describe_bytes(8 << 40)
    '8 TiB (8,796,093,022,208 bytes)'
    """
    if count >= 1 << 70:
        return f"2^{count.bit_length() - 1} bytes"
    power = max(count.bit_length() - 1, 0) // 10
    rounded = f"{count / 1024**power:.4g} {' KMGTPE'[power]}iB"
    return f"{rounded} ({count:,} bytes)" if power else f"{count} bytes"
