"""Broken designs: the dialect's verifier and the emulator must each notice by itself."""

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.aie import emulation, layout
from samebits.codegen.aie.folders import Built
from samebits.codegen.tools import host_compiler, run_tool
from samebits.ir.dialects import aie
from samebits.ir.text import from_text, to_text, verify
from samebits.runtime.drivers.aie.emulated import load_design
from tests.conftest import present
from tests.emitted import emitted


@pytest.fixture(scope="module")
def lowered():
    return sb.lower(sb.Circuit(2).h(0), "aie:npu1")


@pytest.fixture(scope="module")
def module(lowered):
    return from_text(lowered.stages["kernel"])


def design_in(module):
    (design,) = (op for op in module.ops if isinstance(op, aie.DesignOp))
    return design


def test_a_design_has_every_core_and_survives_as_text(lowered, module):
    assert to_text(module) == lowered.stages["kernel"]
    assert len(design_in(module).parts(aie.WorkerOp)) == 16
    assert emitted(sb.Circuit(1), "aie")["design.py"].count("Worker(work") == 32


def setting(kind, **params):
    def edit(design):
        for name, value in params.items():
            design.parts(kind)[0].set_param(name, value)

    return edit


def with_more_inputs(design):
    """Two more streams from the first shim, each to a core of its own."""
    for k in range(2):
        fifo = {"name": f"more_{k}", "producer": "shim_0", "consumer": "core_0_2"}
        span = {"buffer": 2 + k, "offset": 0, "words": 1}
        added = (
            aie.FifoOp.make(**fifo, words=1, depth=1),
            aie.TransferOp.make(kind="fill", fifo=fifo["name"], **span),
        )
        design.regions[0].block.add_ops(added)
    design.set_param("buffers", (*design.param("buffers"), 1, 1))


@pytest.mark.parametrize(
    "edit, message",
    [
        (setting(aie.WorkerOp, stack=40_000), "bytes, but a core has 65536"),
        (setting(aie.FifoOp, depth=20), "bytes, but a memory tile has 524288"),
        (setting(aie.FifoOp, depth=5), "56 descriptors, but a memory tile has 48"),
        (setting(aie.FifoOp, depth=3), "30 descriptors for its even channels, but a memory"),
        (setting(aie.FifoOp, words=1 << 17), "too long for a descriptor"),
        (with_more_inputs, "shim_0 needs 3 output channels"),
        (setting(aie.TileOp, name="print(1); shim"), "is no plain name"),
        (lambda design: design.set_param("name", 'gates", "'), "is no plain name"),
        (setting(aie.TileOp, column=4), "npu1 has no tile at column 4"),
        (
            setting(aie.LinkOp, offsets=(1, 2528, 5056, 7584)),
            "words 0 to 1 of to_memory_0 are left",
        ),
        (setting(aie.TransferOp, offset=10112), "of buffer 0 are left uncovered"),
        (setting(aie.WorkerOp, source="to_core_0_3"), "does not reach core_0_2"),
        (lambda design: design.parts(aie.WorkerOp)[0].detach(), "needs exactly one consumer"),
    ],
)
def test_the_verifier(edit, message, module):
    broken = module.clone()
    edit(design_in(broken))
    assert message in verify(broken)


@pytest.fixture(scope="module")
def built(lowered):
    present("aie:emulated")
    return emulation.build(lowered.files)


def run(files):
    array = load_design(Built("", files), "npu1")
    source = np.zeros((32, layout.GATES.source), np.int32)
    source[:, layout.COUNT] = 1
    array.run([source.ravel(), np.zeros(32 * layout.GATES.sink, np.int32)])


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("    sink.release(1)\n", "", "deadlock, with the host waiting on from_memory_0"),
        ("    source.release(1)\n", "", "data is left in"),
        ("    sink.release(1)\n", "    sink.release(1)\n" * 2, "used without being acquired"),
        ("stack_size=7680", "stack_size=40960", r"the core at Tile\(col=0, row=2\) is overfull"),
        ("[0, 2528, ", "[0, 2529, ", "word 2528 of the objects of to_memory_0 is left uncovered"),
        ("    from_memory_3.drain", "    # ", "of buffer 1 is left uncovered"),
        (", wait=True", "", "nothing waits for the transfer"),
        ("    group.finish()", "", "never finished"),
        ("tile=core_0_2", "placement=core_0_2", "TypeError.*placement"),
        ("Tile(3, 5)", "Tile(4, 5)", "npu1 has no Tile"),
        ("NPU1", "NPU2", "it is for npu2"),
    ],
)
def test_the_emulator_runs_the_text(old, new, message, built):
    text = built["design.py"].decode()
    assert old in text
    with pytest.raises(sb.DeviceError, match=message):
        run(built | {"design.py": text.replace(old, new).encode()})


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("  set_modes();", "out[2] = in[COUNT] + INT32_MAX;", "UBSan reports add_overflow"),
        ("  set_modes();", "", "before setting the rounding"),
        ("  set_modes();", "set_modes(); out[-1] = 0;", "wrote outside its objects"),
        ("splat(536870912)", "splat(-1)", "vector and scalar forms disagree"),
    ],
)
def test_the_emulator_runs_the_kernel(old, new, message, lowered, built):
    source = lowered.files["kernel.cc"]
    with pytest.raises(sb.DeviceError, match=message):
        run(emulation.build(lowered.files | {"kernel.cc": source.replace(old, new)}))


def test_the_sound_design_runs_and_its_scalar_form_stands_alone(lowered, built):
    run(built)
    command = [host_compiler()[0], "-xc++", "-std=c++20", "-DSAMEBITS_SCALAR", "-S", "-o-", "-"]
    assert b"gates_" in run_tool("c++", command, lowered.files["kernel.cc"])
