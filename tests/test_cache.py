"""The cache: damaged, unwritable, full, crowded, and over its limit."""

import os
import resource
import sys
import time

import pytest

import samebits as sb
from samebits.runtime import cache, settings
from tests.helpers import python

KEY = cache.key_of("source", "target")
# With its seal, an entry of these bytes takes one block.
SMALL, BLOCK = b"x" * 1000, 4096


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path))
    return tmp_path / "binaries"


def test_an_entry_is_built_once(folder):
    assert cache.fetch(KEY, lambda: b"first") == cache.fetch(KEY, lambda: b"second") == b"first"
    assert cache.key_of("sourc", "etarget") != KEY
    assert not list(folder.glob("*.lock"))


def rewrite(change):
    return lambda path, data: path.write_bytes(change(data))


DAMAGE = {
    "cut short": rewrite(lambda data: data[:-1]),
    "longer": rewrite(lambda data: data + b"\0"),
    "a changed byte": rewrite(lambda data: data[:-1] + b"?"),
    "another version": rewrite(lambda data: data.replace(b"cache 1", b"cache 2")),
    "empty": rewrite(lambda data: b""),
    "zeros": rewrite(lambda data: bytes(len(data))),
    "another's": lambda path, _: next(path.parent.glob(f"{cache.key_of()}.*")).rename(path),
    "a dangling link": lambda path, _: path.symlink_to("nowhere"),
    "a link to itself": lambda path, _: path.symlink_to(path),
    "a pipe": lambda path, _: os.mkfifo(path),
    "a folder": lambda path, _: path.mkdir(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(folder, damage):
    def spoil(suffix):
        cache.store(cache.key_of(), b"other")
        data = (path := folder / (KEY + suffix)).read_bytes()
        path.unlink()
        DAMAGE[damage](path, data)

    cache.fetch(KEY, lambda: b"first")
    cache.store(KEY, b"passed")
    spoil(".bin"), spoil(".record")
    assert cache.fetch(KEY, lambda: b"second") == b"second" and cache.peek(KEY) is None
    assert cache.fetch(KEY, lambda: b"third") == (b"third" if damage == "a folder" else b"second")


def test_a_failed_build_leaves_nothing(folder):
    with pytest.raises(ZeroDivisionError):
        cache.fetch(KEY, lambda: 1 / 0)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("place", ["behind a file", "read-only"])
def test_a_cache_that_cannot_be_written_is_no_error(place, folder, monkeypatch):
    folder.write_text("in the way")
    if place == "read-only":
        # Not even root can make a folder there.
        monkeypatch.setenv("SAMEBITS_CACHE", "/proc/samebits" if sys.platform == "linux" else "/System/samebits")  # fmt: skip
    cache.store(KEY, b"passed")
    assert cache.fetch(KEY, lambda: b"built") == b"built" and cache.peek(KEY) is None
    cache.clear()
    assert cache.usage() == (0, 0)


def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        binary = cache.fetch(KEY, lambda: bytes(2 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert binary == bytes(2 << 20) and not list(folder.iterdir())


def test_a_stopped_builder_is_not_waited_for_for_ever(folder, monkeypatch):
    from filelock import FileLock

    monkeypatch.setattr(cache, "_LONGEST_WAIT", 0.1)
    folder.mkdir()
    with FileLock(folder / f"{KEY}.lock"):
        assert cache.fetch(KEY, lambda: b"built") == b"built"


def keys(count):
    return [cache.key_of(str(number)) for number in range(count)]


def test_what_was_used_longest_ago_goes_first(folder, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE_LIMIT", "40K")
    *old, new = keys(11)
    for age, key in enumerate(old):
        cache.fetch(key, lambda: SMALL)
        os.utime(folder / f"{key}.bin", (0, time.time() - 1000 + age))
    assert cache.fetch(old[0], bytes) == SMALL and cache.usage()[0] == 10
    cache.store(new, SMALL)
    assert {path.stem for path in folder.glob("[!.]*")} == {old[0], *old[4:], new}


@pytest.mark.parametrize("tally", ["kept", "lost"])
def test_a_lower_limit_holds_from_the_next_write(tally, folder, monkeypatch):
    for key in keys(20):
        cache.fetch(key, lambda: SMALL)
    if tally == "lost":
        (folder / ".samebits-tally").unlink()
    monkeypatch.setenv("SAMEBITS_CACHE_LIMIT", "20K")
    assert cache.fetch(KEY, lambda: bytes(30_000)) == bytes(30_000) and cache.usage()[0] == 20
    cache.fetch(KEY, lambda: SMALL)
    assert cache.usage()[0] == 4


def test_only_our_own_entries_are_ever_removed(folder, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE_LIMIT", "20K")
    names = ["notes.bin", f"{KEY}.bin", f"{KEY}.lock", "../tuning.json", "../mismatches/a.py"]
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine" * 9999)
        os.utime(folder / name, (0, 0))
    for key in keys(20):
        cache.fetch(key, lambda: SMALL)
    assert 0 < cache.usage()[0] <= 5
    cache.clear()
    assert all((folder / name).exists() for name in names) and len(os.listdir(folder)) == 3


def test_the_limit_is_a_size(monkeypatch):
    for text, nbytes in {"": 1 << 30, "0": 0, "500M": 500 << 20, "2 GiB": 2 << 30}.items():
        monkeypatch.setenv("SAMEBITS_CACHE_LIMIT", text)
        assert settings.cache_limit() == nbytes
    monkeypatch.setenv("SAMEBITS_CACHE_LIMIT", "lots")
    with pytest.raises(sb.TraceError, match="such as 500M or 2G, got 'lots'"):
        cache.fetch(KEY, bytes)


# The processes are forked, which saves eight imports, before any of them has seen the cache.
EIGHT = """
import multiprocessing, os, filelock, samebits as sb, samebits.runtime.runner
from samebits.runtime import cache
from samebits.codegen.iree import backend
real = backend.run_tool
backend.run_tool = lambda *args: (os.write(1, b"compiled "), real(*args))[1]

def compute(_):
    together.wait()
    return (sb.asarray([1.5], device="cpu") * 3).item()

def crowd(seed):
    os.environ["SAMEBITS_CACHE_LIMIT"] = "200K"
    together.wait()
    texts = [str(k * seed % 97) for k in range(60)]
    return all(cache.fetch(cache.key_of(text), text.encode) == text.encode() for text in texts)

context = multiprocessing.get_context("fork")
together = context.Barrier(8)
with context.Pool(8) as pool:
    print(set(pool.map(compute, range(8), 1)), cache.usage()[0], set(pool.map(crowd, range(1, 9), 1)))
"""


def test_eight_processes_on_a_cold_cache_and_then_on_a_small_one(folder):
    done = python("-c", EIGHT)
    # The program has one entry, and the probe its binary and its cases.
    assert (done.stdout, done.stderr) == ("compiled compiled {4.5} 3 {True}\n", "")
    assert not list(folder.glob("*.draft"))
    assert sum(-(-path.stat().st_size // BLOCK) for path in folder.glob("*.bin")) <= 50 + 8
