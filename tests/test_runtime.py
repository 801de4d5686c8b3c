"""The cache, the machine's limits, and the list of devices."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import samebits as sb
from samebits.runtime import cache, machine
from tests.helpers import python

KEY = cache.key_of("source", "target")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path))
    return tmp_path / "binaries"


def test_an_entry_is_built_once(folder):
    assert cache.fetch(KEY, lambda: b"first") == cache.fetch(KEY, lambda: b"second") == b"first"
    assert cache.key_of("sourc", "etarget") != KEY


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda _: b""]
)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cache.fetch(KEY, lambda: b"first")
    (entry,) = folder.glob("*.bin")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch(KEY, lambda: b"second") == cache.fetch(KEY, lambda: b"third") == b"second"


def test_a_failed_build_leaves_no_entry(folder):
    with pytest.raises(ZeroDivisionError):
        cache.fetch(KEY, lambda: 1 / 0)
    assert cache.usage() == (0, 0)


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file is in the way")
    assert cache.fetch(KEY, lambda: b"built") == b"built"


def test_clearing_spares_other_files(folder):
    cache.fetch(KEY, lambda: b"first")
    (folder / "notes.bin").write_text("mine")
    cache.clear()
    assert [path.name for path in folder.iterdir()] == ["notes.bin"]


def test_two_processes_on_a_cold_cache(folder):
    script = "import samebits as sb; print((sb.asarray([1.5], device='cpu') * 3).item())"
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: python("-c", script), range(2)))
    assert [(run.stdout, run.stderr) for run in runs] == [("4.5\n", "")] * 2
    # The program has one entry, and the probe two.
    assert cache.usage()[0] == 3 and not list(folder.glob("*.draft"))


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
