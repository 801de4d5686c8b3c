"""Checkpoints under kills, a full disk and damage, and folders that are not theirs."""

import errno
import itertools
import os
import random
import resource
import shutil
import signal
import time
from contextlib import contextmanager

import pytest
from blake3 import blake3

import samebits as sb
from samebits.frontend.checkpoints import folder as folders
from samebits.frontend.checkpoints import saves
from samebits.runtime.ranks.group import Group
from tests.checkpointed import (
    DYNAMIC,
    SMALL,
    manifest,
    refused,
    results,
    resumed_at,
    rewrite,
    run,
    saved,
    stop,
)
from tests.helpers import random_circuit

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def in_a_child(work, seconds=None):
    """Whether it was killed: by itself, or after so long."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def test_a_kill_at_each_step_of_a_save_loses_only_that_save(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(saves, "FILE_BYTES", 32)
    expected, positions = run(SMALL)["digest"], []
    stop(SMALL, tmp_path / "start", after=2, every=0)

    def die_at(step, folder):
        steps = itertools.count()

        def counted(function):
            def call(*args, **kwargs):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*args, **kwargs)

            return call

        for name in ("fsync", "mkdir", "rename", "rmdir", "unlink"):
            setattr(os, name, counted(getattr(os, name)))
        saves.blake3 = counted(blake3)
        run(SMALL, folder)

    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        if not in_a_child(lambda: die_at(step, folder)):  # noqa: B023
            break
        found = run(SMALL, folder)
        assert found["digest"] == expected
        positions.append(resumed_at(found))
    assert positions == sorted(positions) and positions.count(2) > 10 and positions.count(4) > 3
    assert not [warning for warning in recwarn if "damaged" in str(warning.message)]


def test_a_save_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    steps, fsync, rename = [], os.fsync, os.rename
    monkeypatch.setattr(os, "fsync", lambda fd: (steps.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "rename", lambda *paths: (steps.append("rename"), rename(*paths)))
    run(SMALL, tmp_path)
    (save,) = saved(tmp_path)
    before = [path.stat().st_ino for path in (save / "data-000000", save / "checkpoint.json", save)]
    assert steps == [*before, "rename", tmp_path.stat().st_ino]


@pytest.mark.parametrize("circuit", [random_circuit(8, 10, 2), DYNAMIC], ids=["static", "dynamic"])
def test_kills_at_random_moments(tmp_path, circuit):
    rng, expected = random.Random(0), results(run(circuit, shots=300))
    for kills in itertools.count():
        # The moments get later, so that a slow machine comes to an end too.
        if not in_a_child(
            lambda: run(circuit, tmp_path, 0, shots=300), rng.uniform(0, 0.01) * kills
        ):
            break
    assert kills > 2 and results(run(circuit, tmp_path, shots=300)) == expected


@contextmanager
def files_up_to(nbytes):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.mark.parametrize("limit", [10, 100], ids=["in the data", "in the manifest"])
def test_a_full_disk_leaves_the_last_save_whole(tmp_path, limit):
    stop(SMALL, tmp_path, after=2, every=0)
    with pytest.raises(sb.TraceError, match="cannot write a checkpoint .*too large\n.*is whole"):
        with files_up_to(limit):
            run(SMALL, tmp_path, every=0)
    assert sorted(os.listdir(tmp_path)) == ["samebits.lock", "save-000002"]
    found = run(SMALL, tmp_path)
    assert (resumed_at(found), found["digest"]) == (2, run(SMALL)["digest"])


def test_a_result_outlives_the_failure_of_its_last_save(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    stop(SMALL, tmp_path, every=0)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(UserWarning, match="No space left"):
        assert run(SMALL, tmp_path)["digest"] == run(SMALL)["digest"]
    assert manifest(tmp_path)["position"] == 1


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "does not have its digest": lambda save: flip(save / "data-000000"),
    "has 5 bytes, not 64": lambda save: os.truncate(save / "data-000000", 5),
    "data-000000 cannot be read": lambda save: (save / "data-000000").unlink(),
    "checkpoint.json cannot be read": lambda save: (save / "checkpoint.json").unlink(),
    "is not JSON": lambda save: os.truncate(save / "checkpoint.json", 40),
    "is not a checkpoint": lambda save: (save / "checkpoint.json").write_text("[]"),
    "checksum": lambda save: (path := save / "checkpoint.json").write_text(path.read_text().replace('"version":1', '"version":2')),
    "make no sense": lambda save: rewrite(save, position=5),
    "no sense": lambda save: rewrite(save, runs=[{"device": "cpu"}]),
    "no valid 'files'": lambda save: rewrite(save, files=None),
    "is not of 4 gates": lambda save: rewrite(save, length=9),
}  # fmt: skip


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_costs_one_save_or_gets_one_error(tmp_path, fault):
    stop(SMALL, tmp_path / "one", after=3, every=0)
    DAMAGE[fault](saved(tmp_path / "one")[1])
    both = shutil.copytree(tmp_path / "one", tmp_path / "both")
    with pytest.warns(UserWarning, match=f"goes on from save-000002: .*{fault}"):
        found = run(SMALL, tmp_path / "one")
    assert (resumed_at(found), found["digest"]) == (2, run(SMALL)["digest"])
    DAMAGE[fault](saved(both)[0])
    with refused(both, f"is damaged: in save-000003, .*{fault}.*; in save-000002"):
        run(SMALL, both)


@pytest.mark.parametrize("field", ["version", "numerics"])
def test_a_newer_format_is_not_taken_for_damage(tmp_path, field):
    stop(SMALL, tmp_path, after=2, every=0)
    rewrite(saved(tmp_path)[1], **{field: 2})
    with refused(tmp_path, f"has {field} 2, and this release reads 1\nhint: upgrade"):
        run(SMALL, tmp_path)


@pytest.mark.parametrize("has_lock", [True, False])
def test_another_programs_checkpoint_is_refused(tmp_path, has_lock):
    stop(SMALL, tmp_path, every=0)
    if not has_lock:
        (tmp_path / "samebits.lock").unlink()
    for circuit, options, how in [
        (sb.Circuit(3).h(0).rx(0.31, 1).cx(0, 2).t(2), {}, "other gates"),
        (sb.Circuit(4), {}, "qubits 3, not 4"),
        (SMALL, {"format": "c64", "optimize": 1}, "format 'q30', not 'c64'; optimize 0, not 1"),
        (DYNAMIC, {}, ""),
    ]:
        with refused(tmp_path, f"another program: it has {how}"):
            run(circuit, tmp_path, **options)


def test_other_files_are_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with refused(tmp_path, "no checkpoint, but other files, such as 'notes.txt'"):
        run(SMALL, tmp_path)
    with refused(tmp_path, "is not a folder"):
        run(SMALL, notes)
    with refused(tmp_path, "cannot write a checkpoint to .*Not a directory"):
        run(SMALL, notes / "below")
    (volume := tmp_path / "volume").mkdir()
    (volume / "lost+found").mkdir()
    stop(SMALL, volume, every=0)
    shutil.copy(notes, volume)
    run(SMALL, volume, every=0)
    assert sorted(os.listdir(volume)) == ["lost+found", "notes.txt", "samebits.lock", "save-000004"]


def test_one_run_at_a_time(tmp_path, monkeypatch):
    stop(SMALL, tmp_path, every=0)
    with folders.Folder(tmp_path, manifest(tmp_path), Group()).claimed():
        with refused(tmp_path, "another run is using"):
            run(SMALL, tmp_path)

    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(folders.fcntl, "flock", unsupported)
    with pytest.warns(UserWarning, match="cannot be locked"):
        assert resumed_at(run(SMALL, tmp_path)) == 1
