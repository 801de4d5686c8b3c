"""Checkpoints that change hands between numbers of ranks."""

import errno
import os
import sys
from pathlib import Path

import pytest

import samebits as sb
from samebits.frontend.checkpoints import pace, saves
from samebits.frontend.checkpoints.resume import Stopped
from tests.checkpointed import (
    DYNAMIC,
    each_format_and_recipe,
    manifest,
    refused,
    results,
    resumed_at,
    run,
    saved,
    started,
)
from tests.helpers import random_circuit
from tests.threaded_ranks import on_ranks, outcomes

CIRCUIT = random_circuit(5, 12, 4)


def stop_on(ranks, circuit, folder, gates=3, **options):
    """Only the last rank gets the signal."""
    is_due, asked = pace.Pace.is_due, []

    def signalling(self):
        if self._group.rank == ranks - 1:
            asked.append(True)
            self._is_signalled = len(asked) == gates
        return is_due(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pace.Pace, "is_due", signalling)
        ends = outcomes(ranks, lambda comm: run(circuit, folder, 0, comm=comm, **options))
    assert all(isinstance(end, Stopped) for end in ends), ends


@each_format_and_recipe
def test_every_number_of_ranks_goes_on_from_another(tmp_path, format, optimize):
    options = {"format": format, "optimize": optimize, "shots": 30}
    for ranks in (4, 1, 8):
        stop_on(ranks, CIRCUIT, tmp_path, **options)
        assert len(manifest(tmp_path)["files"]) == ranks
    for found in on_ranks(2, lambda comm: run(CIRCUIT, tmp_path, comm=comm, **options)):
        assert results(found) == results(run(CIRCUIT, **options)) and resumed_at(found) == 9
        assert [one["ranks"] for one in found["coverage"]["resumed"]["runs"]] == [4, 1, 8, 2]
        assert found["ranks"] == 2


def test_a_state_too_small_to_divide_is_saved_once(tmp_path):
    circuit = random_circuit(2, 12, 4)
    for ranks in (4, 2):
        stop_on(ranks, circuit, tmp_path)
        assert len(manifest(tmp_path)["files"]) == {4: 1, 2: 2}[ranks]
    for found in on_ranks(4, lambda comm: run(circuit, tmp_path, comm=comm)):
        assert (found["digest"], resumed_at(found)) == (run(circuit)["digest"], 6)


def test_ranks_share_a_device(tmp_path, device):
    stop_on(2, CIRCUIT, tmp_path, device=device)
    found, _ = on_ranks(2, lambda comm: run(CIRCUIT, tmp_path, comm=comm, device=device))
    assert (found["digest"], resumed_at(found)) == (run(CIRCUIT)["digest"], 3)


def test_shots_change_hands(tmp_path):
    stop_on(2, DYNAMIC, tmp_path, shots=40)
    stop_on(1, DYNAMIC, tmp_path, shots=40)
    for found in on_ranks(4, lambda comm: run(DYNAMIC, tmp_path, comm=comm, shots=40)):
        assert results(found) == results(run(DYNAMIC, shots=40)) and resumed_at(found) < 40


def test_damage_that_one_rank_sees_sends_all_to_the_save_before(tmp_path):
    stop_on(4, CIRCUIT, tmp_path)
    (saved(tmp_path)[-1] / "data-000003").write_bytes(b"?" * 64)
    with pytest.warns(UserWarning, match="data-000003 does not have its digest") as warned:
        found = on_ranks(4, lambda comm: run(CIRCUIT, tmp_path, comm=comm))[0]
    assert (found["digest"], resumed_at(found), len(warned)) == (run(CIRCUIT)["digest"], 2, 1)


def test_one_ranks_full_disk_stops_all_and_loses_no_save(tmp_path, monkeypatch):
    stop_on(2, CIRCUIT, tmp_path)
    write = saves.write_files

    def full(folder, first, *args):
        if first == 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(folder, first, *args)

    monkeypatch.setattr(saves, "write_files", full)
    for end in outcomes(2, lambda comm: run(CIRCUIT, tmp_path, 0, comm=comm)):
        assert isinstance(end, sb.TraceError) and "No space left" in str(end)
    assert sorted(os.listdir(tmp_path)) == ["samebits.lock", "save-000003"]


def test_all_ranks_refuse_another_programs_folder(tmp_path):
    run(sb.Circuit(5), tmp_path)
    with refused(tmp_path, "another program"):
        on_ranks(2, lambda comm: run(CIRCUIT, tmp_path, comm=comm))


def test_a_folder_that_a_rank_cannot_see_is_found_at_once(tmp_path):
    with pytest.raises(sb.TraceError, match="rank 1 cannot see .*\n.*all the ranks share"):
        on_ranks(2, lambda comm: run(CIRCUIT, tmp_path / str(comm.rank), comm=comm))


def test_mpiexec_hands_on_sigterm(tmp_path):
    pytest.importorskip("mpi4py")
    if not (mpiexec := Path(sys.executable).with_name("mpiexec")).exists():
        pytest.skip("the extra mpi is not installed")
    folder, file = tmp_path / "saves", tmp_path / "a.qasm"
    file.write_text((circuit := random_circuit(5, 300, 3)).to_qasm())
    options = file, "--mpi", "--device", "interpreter"
    with started(folder, *options, launcher=[mpiexec, "-n", 2]) as process:
        process.terminate()
        message = process.stderr.read()
    position = manifest(folder)["position"]
    assert process.returncode and message.count(f"stopped by SIGTERM after {position} of") == 1
    found = run(circuit, folder)
    assert (found["digest"], resumed_at(found)) == (run(circuit)["digest"], position)
