"""The driver of a real NPU, on a made-up machine. None of this is a run on silicon."""

import os
import subprocess
import sys

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.aie import toolchain
from samebits.codegen.aie.folders import as_unit
from samebits.codegen.program import Target
from samebits.frontend import memo
from samebits.runtime import devices, inventory
from samebits.runtime.drivers.aie import sysfs, xrt
from samebits.runtime.lowering import build_unit
from tests.emitted import emitted
from tests.fake_npu import machine, pyxrt
from tests.helpers import random_circuit, samebits

GROVER = "examples/grover.qasm"
STRIX = {"device": "0x17f0", "revision": "0x10"}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return machine.install_toolchain(tmp_path_factory.mktemp("toolchain")).parent


@pytest.fixture
def plug_in(tools, tmp_path, monkeypatch):
    """Starts with no accelerator, and leaves no trace of its devices."""
    monkeypatch.setenv("SAMEBITS_CACHE", str(tools / "cache"))
    monkeypatch.setenv("SAMEBITS_AIE_PYTHON", str(tools / "python"))
    monkeypatch.setattr(sysfs, "ACCELERATORS", tmp_path / "class")
    monkeypatch.setattr(sysfs, "NODES", tmp_path / "dev")
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    monkeypatch.setattr(pyxrt, "cards", {})
    monkeypatch.setattr(pyxrt, "contexts", type(pyxrt.contexts)())
    monkeypatch.setattr(pyxrt, "aborts", [])
    for table in ("_drivers", "_opened", "_refusals"):
        others = {k: v for k, v in getattr(devices, table).items() if k not in ("aie", "aie:1")}
        monkeypatch.setattr(devices, table, others)

    def add(number=0, **facts):
        generation = "npu2" if facts == STRIX else "npu1"
        pyxrt.cards[machine.plug_in(tmp_path, number, **facts)] = generation

    memo._slot.cache_clear()
    yield add
    memo._slot.cache_clear()


def told(name="aie"):
    info = inventory.describe(name)
    return f"{info.status}: {info.detail}; {info.hint}"


def build(design, target="npu1"):
    return build_unit(design, Target("aie", target))


@pytest.fixture(scope="module")
def design():
    return as_unit(emitted(sb.Circuit(1).h(0), "aie:npu1"))


@pytest.mark.skipif(sysfs.npu_folders() != [], reason="needs hardware: a machine with no NPU")
def test_the_command_says_what_is_missing():
    done = samebits("run", GROVER, "--device", "aie")
    assert done.returncode == 3
    assert "has the driver amdxdna" in done.stderr and "aie:emulated" in done.stderr


def test_no_device_and_another_driver(plug_in):
    assert told().startswith("absent: no device in")
    plug_in(driver="intel_vpu")
    assert "absent" in told() and "accel0 has the driver intel_vpu" in told()


def test_an_unknown_generation(plug_in):
    plug_in(device="0x17f1", revision="0x10")
    assert told().startswith("refused: accel0 is of an unknown generation") and "0x17f1" in told()


def test_what_is_missing_beside_the_npu(plug_in, tmp_path, monkeypatch):
    plug_in()
    pyxrt.cards.clear()
    assert told().startswith("refused: XRT cannot open 0000:c0:00.1: No such device")
    monkeypatch.setenv("SAMEBITS_AIE_PYTHON", str(tmp_path / "python"))
    assert told().startswith("absent: cannot start") and "SAMEBITS_AIE_PYTHON" in told()
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    (tmp_path / "bare").chmod(0o755)
    monkeypatch.setenv("SAMEBITS_AIE_PYTHON", str(tmp_path / "bare"))
    assert "has no mlir-aie" in told()
    monkeypatch.setitem(sys.modules, "pyxrt", None)
    assert told().startswith("absent: pyxrt cannot be imported") and "python3-xrt" in told()
    (tmp_path / "dev" / "accel0").unlink()
    assert "accel0 cannot be opened" in told()


def test_each_npu_runs_designs_of_its_own_generation(plug_in, tools):
    plug_in(0, driver="habanalabs")
    plug_in(1)
    assert told("aie:1").startswith("absent: there is only 1 NPU")
    plug_in(2, **STRIX)
    listed = {info.name: info.detail for info in sb.devices()}
    assert "(npu1, 16 cores)" in listed["aie"] and "(npu2, 32 cores)" in listed["aie:1"]
    log = (tools / "log").read_text()
    assert "--target=aie2-none-unknown-elf" in log and "--target=aie2p-none-unknown-elf" in log

    circuit = random_circuit(7, 20, seed=1)
    state = sb.simulate(circuit, device="aie")
    assert state.digest() == sb.simulate(circuit, device="interpreter").digest()
    assert state.evidence.coverage["probe"]["cases"] and "aie" not in devices.auto_names(True)


@pytest.mark.parametrize(
    "fault, message",
    [
        ("timeout", "the NPU timed out"),
        ("error", "ERT_CMD_STATE_ERROR"),
        ("zeros", "but returned only zeros"),
        ("busy", "CREATE_HWCTX IOCTL failed"),
        ("wrong", "aie failed its probe: int"),
    ],
)
def test_a_faulty_npu_is_refused(fault, message, plug_in, monkeypatch):
    plug_in()
    monkeypatch.setattr(pyxrt, "fault", fault)
    assert told().startswith("refused") and message in told()
    with pytest.raises(sb.DeviceError, match=message):
        sb.compile(lambda x: x + 1, device="aie")(np.arange(4))


def test_an_earlier_answer_does_not_pass_for_a_new_one(plug_in, monkeypatch):
    plug_in()
    add, x = sb.compile(lambda x: x + 1, device="aie"), np.arange(4)
    assert add(x).tolist() == [1, 2, 3, 4]
    monkeypatch.setattr(pyxrt, "fault", "zeros")
    with pytest.raises(sb.DeviceError, match="no answer for 32 of 32 objects"):
        add(x)


def test_signals_and_stuck_runs_never_free_a_run_in_progress(plug_in, monkeypatch):
    plug_in()
    monkeypatch.setattr(xrt, "_GRACE_SECONDS", 0.01)
    add, x = sb.compile(lambda x: x + 1, device="aie"), np.arange(4)

    def contexts_after(error, message):
        with pytest.raises(error, match=message):
            add(x)
        return len(pyxrt.contexts)

    add(x)
    signalled = "TIMELINE_WAIT IOCTL failed (err=-4): Interrupted system call"
    monkeypatch.setattr(pyxrt, "interruptions", [RuntimeError(signalled) for _ in range(2)])
    assert add(x).tolist() == [1, 2, 3, 4] and not pyxrt.interruptions
    others = len(pyxrt.contexts) - 1
    pyxrt.interruptions.append(KeyboardInterrupt)
    assert contexts_after(KeyboardInterrupt, None) == others
    for fault, message, kept in ("refuses", "EXEC_CMD", 0), ("hangs", "timed out", 1):
        monkeypatch.setattr(pyxrt, "fault", fault)
        assert contexts_after(sb.DeviceError, message) == others + kept
    monkeypatch.setattr(pyxrt, "fault", None)
    assert add(x).tolist() == [1, 2, 3, 4] and not pyxrt.aborts


def test_a_forked_child_is_refused(plug_in, monkeypatch):
    plug_in()
    add, x = sb.compile(lambda x: x + 1, device="aie"), np.arange(4)
    add(x)
    monkeypatch.setattr(os, "getpid", lambda: 1)
    with pytest.raises(sb.DeviceError, match="aie was opened before this process was forked"):
        add(x)


def test_designs_take_turns_in_the_few_contexts(plug_in, monkeypatch):
    plug_in()
    monkeypatch.setattr(xrt, "_MOST_CONTEXTS", 1)
    add, x = sb.compile(lambda x: x + 1, device="aie"), np.arange(4)
    for _ in range(2):
        assert add(x).tolist() == [1, 2, 3, 4] and len(pyxrt.contexts) == 1
        devices._probed(devices.open_device("aie"))


def test_a_failed_build_shows_the_end_of_its_log(design, plug_in, monkeypatch):
    monkeypatch.setenv("FAKE_AIECC", "fail")
    with pytest.raises(sb.BuildError) as caught:
        build(design + "# failing\n")
    lines = caught.value.message.splitlines()
    assert lines[-3:] == ["note 100", "error: program memory overflows", "aiecc exited with 1"]
    assert "note 1" not in lines
    monkeypatch.setenv("FAKE_AIECC", "silent")
    with pytest.raises(sb.BuildError, match="wrote no final.xclbin"):
        build(design + "# failing\n")


def test_the_first_release_is_told_to_use_peano(design, plug_in, tools, monkeypatch):
    monkeypatch.setenv("FAKE_AIECC", "1.4.0")
    build(design + "# 1.4.0\n")
    clang, aiecc = (tools / "log").read_text().splitlines()[-2:]
    assert "-fstack-size-section" in clang and "--no-xbridge" in aiecc


def test_builds_are_kept_by_design_generation_and_toolchain(design, plug_in, tools, monkeypatch):
    def builds(*args):
        before = (tools / "log").read_text().count("aiecc")
        build(*args)
        return (tools / "log").read_text().count("aiecc") - before

    design += "# kept\n"
    assert [builds(design), builds(design), builds(design + "#"), builds(design, "npu2")] == [
        1,
        0,
        1,
        1,
    ]
    (tools / "version").write_text("made-up aiecc 2")
    toolchain.versions.cache_clear()
    assert [builds(design), builds(design)] == [1, 0]
    monkeypatch.setenv("SAMEBITS_AIE_SCALAR", "1")
    assert builds(design) == 1 and "-DSAMEBITS_SCALAR" in (tools / "log").read_text()


def test_an_emitted_folder_builds_by_itself(tools, tmp_path):
    folder = tmp_path / "new" / "design"
    assert samebits("emit", GROVER, "--target", "aie", "-o", folder).returncode == 0
    assert {path.name for path in folder.iterdir()} == {"build.py", "design.py", "kernel.cc"}
    assert not any("import samebits" in path.read_text() for path in folder.iterdir())
    subprocess.run([tools / "python", folder / "build.py"], cwd="/", check=True)
    assert (folder / "design.mlir").read_text() == "aie.device(npu2)\n"
    assert (folder / "final.xclbin").exists() and (folder / "insts.bin").exists()
