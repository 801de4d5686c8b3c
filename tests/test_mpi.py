"""Real ranks, started by mpiexec. test_shares.py has the breadth."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from benchmarks.mpi import launcher
from tests import mpi_cases
from tests.conftest import present
from tests.helpers import QASM3, samebits

# Open MPI needs these in a container, and with more ranks than processors.
PERMISSIONS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
RUN = (sys.executable, "-m", "samebits", "run")
CASES = (sys.executable, "-m", "tests.mpi_cases")


def mpiexec(ranks, *command, stdin=""):
    with subprocess.Popen(
        [*launcher(ranks), *map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parent.parent,
        env=os.environ | PERMISSIONS,
    ) as process:
        try:
            output = process.communicate(stdin, timeout=280)
        except subprocess.TimeoutExpired:
            # This signal, unlike a kill, reaches the ranks.
            process.terminate()
            raise
    return subprocess.CompletedProcess(command, process.returncode, *output)


@cache
def alone(device, qubits):
    return mpi_cases.results(None, device, qubits)


def assert_ranks_agree(ranks, device, qubits, reference="interpreter"):
    done = mpiexec(ranks, *CASES, "agree", device, qubits)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [alone(reference, qubits)] * ranks
    assert "range" in alone(reference, qubits)


def test_1_2_4_and_8_ranks_give_one_processes_results_in_every_format_and_level():
    done = mpiexec(8, *CASES, "parts")
    assert done.returncode == 0, done.stderr
    sizes, found = zip(*json.loads(done.stdout))
    assert sorted(sizes) == [1] + [2] * 2 + [4] * 4 + [8] * 8
    assert list(found) == [alone("interpreter", 7)] * 15 and "range" in found[0]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_so_it_does_on_cpu_with_many_chunks(ranks):
    assert_ranks_agree(ranks, "cpu", 22, "cpu")


@pytest.mark.slow
def test_each_rank_takes_its_own_emulated_card():
    present("cuda:emulated")
    done = mpiexec(2, *CASES, "cards")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [alone("interpreter", 7)] * 2


def test_two_ranks_share_a_cuda_card():
    assert_ranks_agree(2, present("cuda"), 7)
    assert_ranks_agree(2, "cuda", 24, "cuda")


def test_the_command_reads_once_prints_once_and_writes_whole_files(tmp_path):
    text = mpi_cases.mixed(7).to_qasm() + "\ninput float turn;\nry(turn) q[6];"
    paths = saved, receipt, chart = [tmp_path / name for name in ("s.npy", "r.json", "c.svg")]
    options = ["--input", "turn=0.5", "--device", "cpu", "--check", "full", "--json"]
    outputs = ["--save", saved, "--receipt", receipt, "--plot", chart]
    done = mpiexec(2, *RUN, "-", "--mpi", *options, *outputs, stdin=text)
    assert (done.returncode, done.stderr) == (0, "")

    circuit, report = sb.Circuit.from_qasm(text, inputs={"turn": 0.5}), json.loads(done.stdout)
    state = sb.simulate(circuit, device="interpreter")
    assert report["digest"] == state.digest() == sb.digest(np.load(saved))
    assert (report["ranks"], report["device"], report["coverage"]["method"]) == (2, "cpu", "whole")
    sb.Receipt.load(receipt).replay(circuit, device="interpreter")
    assert chart.read_text() == sb.plot(state).svg and set(tmp_path.iterdir()) == set(paths)


def test_three_ranks_are_refused_once():
    done = mpiexec(3, *RUN, "examples/grover.qasm", "--mpi")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("a power-of-two number of ranks, got 3\nhint: use 2 or 4") == 1


def test_ranks_with_other_options_are_refused():
    command = (*RUN, "examples/grover.qasm", "--mpi", "--shots")
    done = mpiexec(1, *command, 5, ":", "-n", 1, *command, 6)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("the ranks differ in --shots: rank 0 has 5, and rank 1 has 6") == 1


def test_a_rank_that_cannot_parse_its_options_is_not_waited_for():
    command = (*RUN, "examples/grover.qasm", "--mpi")
    done = mpiexec(1, *command, "--shoots", ":", "-n", 1, *command)
    assert done.returncode != 0 and done.stderr.count("No such option") == 1


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("early", "a mistake before the first call"),
        ("raises", "a mistake of the script's own"),
        ("exits", "on rank 1: it has left"),
        ("killed", ""),
    ],
)
def test_a_rank_that_fails_ends_the_job(how, said):
    done = mpiexec(2, *CASES, "fail", how)
    assert done.returncode != 0 and "finished" not in done.stdout and said in done.stderr


def test_a_plan_needs_no_mpi_and_no_memory():
    text = QASM3 + "qubit[40] q; h q; rx(1) q;"
    plan = json.loads(samebits("run", "-", "--plan", "--ranks", 1024, "--json", stdin=text).stdout)
    assert (plan["share_bytes"], plan["exchanges"]) == (8 << 30, 2)
    assert plan["sent_bytes"] == 2 * 1023 * (8 << 30)
