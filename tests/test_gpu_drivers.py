"""Finding Vulkan's and Metal's devices, and what is emitted for them without one."""

import platform
import struct
import subprocess

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree.gpu import backend
from samebits.runtime import certificates, devices, plugins
from samebits.runtime.drivers.gpu import adapters, device
from tests.helpers import python, samebits

BELL = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; creg c[2]; h q[0]; cx q[0], q[1];'
LIST = "import samebits as sb; print(*(d for d in sb.devices() if d.name == 'vulkan')); print(open('/proc/self/maps').read())"


def listed(family):
    return {info.name: info for info in sb.devices() if info.name.startswith(family)}


def test_real_gpus_come_first(monkeypatch):
    kinds = [(4, 1, "llvmpipe (LLVM)"), (1, 0, "Old"), (2, 1, "Card")]
    lines = [f"device {kind} {is_able} 1 9 9 32 256 {name}" for kind, is_able, name in kinds]
    monkeypatch.setattr(adapters, "_survey", lambda: [*lines, lines[-1]])
    monkeypatch.setattr(devices, "_opened", {k: v for k, v in devices._opened.items() if "vulkan" not in k})  # fmt: skip
    found = listed("vulkan")
    assert [(info.status, info.provenance) for info in found.values()] == [
        *[("present", "silicon")] * 2,
        ("absent", None),
        ("present", "emulated"),
    ]
    assert "Old lacks" in found["vulkan:2"].detail and adapters.find_adapter(1).twins == 1
    with pytest.raises(sb.UnavailableError, match="no device 7: it lists 4"):
        devices.open_device("vulkan:7")


def test_a_device_with_small_workgroups_is_absent(monkeypatch):
    monkeypatch.setattr(adapters, "_survey", lambda: ["device 1 1 1 9 9 32 128 Small"])
    with pytest.raises(sb.UnavailableError, match="Small has workgroups of 128 threads, not 256"):
        adapters.find_adapter(0)


def test_listing_loads_no_driver():
    done = python("-c", LIST)
    assert "name='vulkan'" in done.stdout and "/libvulkan" not in done.stdout


@pytest.mark.parametrize("body, reason", [("__builtin_trap();", "crashed"), ("return -9;", "no working driver")])  # fmt: skip
def test_a_broken_driver_is_only_absent(body, reason, tmp_path, monkeypatch):
    loader, source = tmp_path / "loader.so", f'extern "C" int vkCreateInstance() {{ {body} }}'
    subprocess.run(
        ["c++", "-shared", "-xc++", "-", "-o", loader], input=source.encode(), check=True
    )
    monkeypatch.setattr(adapters, "_LOADER", str(loader))
    monkeypatch.setattr(adapters, "_survey", adapters._survey.__wrapped__)
    info = listed("vulkan")["vulkan"]
    assert info.status == "absent" and reason in info.detail and "mesa-vulkan-drivers" in info.hint


@pytest.mark.skipif(platform.system() == "Darwin", reason="Metal is here")
def test_metal_says_what_is_missing(monkeypatch):
    done = samebits("run", "-", "--device", "metal", stdin=BELL)
    assert done.returncode == 3 and "Metal needs macOS" in done.stderr
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(sb.UnavailableError, match="runtime has no metal driver"):
        devices.open_device("metal")


def test_metal_refuses_float64_by_name():
    with pytest.raises(sb.UnsupportedError, match="metal cannot run add on float64") as caught:
        sb.compile(lambda x: x + x).lower(np.ones(3), target="metal")
    assert caught.value.where.file == __file__ and "cpu" in caught.value.hint


def emitted(target, function, argument, folder):
    files = sb.compile(function).lower(argument, target=target).files
    return [*plugins.find(target).save_built(files, folder)]


def test_metal_source_is_emitted(tmp_path):
    module, shader = emitted("metal", lambda x: x.sum(), np.arange(99), tmp_path)
    assert b"kernel void" in module.read_bytes() and "threadgroup_barrier" in shader.read_text()


def test_no_float_op_may_be_contracted(tmp_path):
    _, shader = emitted("vulkan", lambda x: x * x + x / (x - 1), np.ones(9), tmp_path)
    words = [word for (word,) in struct.iter_unpack("<I", shader.read_bytes())]
    at, rounding, exact = 5, set(), set()
    while at < len(words):
        opcode, *operands = words[at] & 0xFFFF, *words[at + 1 : at + (words[at] >> 16)]
        # OpFAdd, OpFSub, OpFMul and OpFDiv; then OpDecorate with NoContraction.
        rounding.update(operands[1:2] if opcode in (129, 131, 133, 136) else ())
        exact.update(operands[:1] if opcode == 71 and operands[1] == 42 else ())
        at += words[at] >> 16
    assert rounding and rounding == exact


@pytest.mark.slow
def test_the_whole_corpus_compiles_for_metal_but_for_float64():
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime import corpus, lowering, trials

    for group in corpus.GROUPS.values():
        cases = [case for case in group() if "float64" not in case.types and "complex128" not in case.types]  # fmt: skip
        lowered, refused = trials.lower_cases(cases, lowering.target_named("metal"), Pipeline())
        assert not refused
        for _, source in lowered:
            assert b"kernel void" in lowering.build(source).binaries["arrays"]


@pytest.mark.slow
def test_metals_kernels_and_driver_with_lavapipe_in_metals_place(monkeypatch):
    """This runs what IREE would turn into Metal's source. It says nothing of that last step."""
    if "llvmpipe" not in listed("vulkan")["vulkan"].detail:
        pytest.skip("needs hardware: no GPU, so that vulkan is lavapipe")
    lavapipe, open_real = adapters.find_adapter(0), device._open
    monkeypatch.setattr(adapters, "metal_adapter", lambda: lavapipe)
    monkeypatch.setattr(device, "_open", lambda api, _, one: open_real(api, "vulkan", one))
    monkeypatch.setattr(backend, "_METAL_FLAGS", backend._VULKAN_FLAGS)
    for table in ("_opened", "_drivers"):
        monkeypatch.setattr(devices, table, dict(getattr(devices, table)))
    assert "failed its probe: float32" in devices.open_device("metal").withheld["float32"]
    assert all(one.digest and not one.failure for one in certificates.outcomes("metal", groups=["q30"]))  # fmt: skip
    with pytest.raises(sb.UnsupportedError, match="metal does not offer float32"):
        sb.simulate(sb.Circuit(1).h(0), "c64", "metal").digest()
