"""The machine's limits, and the list of devices."""

import numpy as np
import pytest

import samebits as sb
from samebits.runtime import machine
from tests.helpers import python


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/jobs/mine",
            "sys/fs/cgroup/jobs/mine/memory.max": "max",
            "sys/fs/cgroup/jobs/memory.max": "300000000",
            "sys/fs/cgroup/jobs/memory.current": "250000000",
            "sys/fs/cgroup/jobs/memory.stat": "anon 1\ninactive_file 50000000",
            "sys/fs/cgroup/jobs/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "300000000",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "200000000",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_container_limits_count(files, tmp_path, monkeypatch):
    for name, text in {"proc/meminfo": "MemAvailable: 64000000 kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    assert (machine.free_memory(), machine.processors()) == (100_000_000, 1)
    with pytest.raises(sb.TooLargeError, match=r"512 MiB \(536,870,912 bytes\)"):
        sb.simulate(sb.Circuit(26), device="cpu")
    # Linux would grant this, and kill the process as it is filled.
    with pytest.raises(sb.TooLargeError, match="cannot allocate 512 MiB"):
        sb.asarray(np.broadcast_to(1.0, 1 << 26))


def test_the_default_device(monkeypatch):
    monkeypatch.setenv("SAMEBITS_DEVICE", "cuda:emulated")
    assert sb.simulate(sb.Circuit(1)).device == "cuda:emulated"


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "cuda:x", 3])
def test_a_named_device_runs_the_work_or_raises(name):
    with pytest.raises(sb.UnavailableError):
        sb.simulate(sb.Circuit(1), device=name)


def test_importing_loads_no_compiler():
    script = "import sys, samebits; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(python("-c", script).stdout.split())
    assert "samebits" in loaded and not loaded & {"xdsl", "iree", "cuda", "typer", "rich"}
