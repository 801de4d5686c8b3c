"""`samebits bench`: its gauges check their results, and its counts are right."""

import json

import numpy as np
import pytest

import samebits as sb
from samebits.cli import speed
from samebits.codegen import gauges
from samebits.frontend.circuit import bench
from samebits.runtime import meter as meters
from samebits.runtime.devices import open_device
from tests.conftest import present
from tests.helpers import QASM3, samebits


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(meters, "SECONDS", 1e-4)
    monkeypatch.setattr(meters, "_TIMINGS", 1)
    monkeypatch.setattr(meters, "_LONE_STEPS", 512)
    monkeypatch.setattr(meters, "_WALK_STEPS", 16)
    monkeypatch.setattr(meters, "_ARITHMETIC_STEPS", 64)


def test_every_limit_is_measured(device, monkeypatch):
    monkeypatch.setattr(open_device(device), "free_bytes", lambda: 1 << 28)
    report = meters.measure(device, [1 << 20, 1 << 30])
    table, too_large = report["tables"]
    reads = table["reads_per_second"]
    assert {kind: [*rates] for kind, rates in reads.items()} == dict.fromkeys(
        ("dependent", "independent"), ["4", "16", "64"]
    )
    groups = (*reads.values(), table["bytes_per_second"], report["multiply_adds_per_second"])
    assert [rate > 0 for group in groups for rate in group.values()] == [True] * 12
    assert "256 MiB" in too_large["skipped"]
    text = "\n".join(speed._limit_lines(report))
    assert "left out: the table needs" in text and ("(emulated)" in text) == ("emulated" in device)


MEASURES = {
    "fill": lambda meter: meter.streaming("read"),
    "read": lambda meter: meter.streaming("read"),
    "update": lambda meter: meter.streaming("update"),
    "dependent_4": lambda meter: meter.latency(),
    "dependent_64": lambda meter: meter.random_reads(64, True),
    "independent_16": lambda meter: meter.random_reads(16, False),
    **{name: lambda meter, name=name: meter.multiply_adds(name) for name in gauges.ARITHMETIC},
}


@pytest.mark.parametrize("name", MEASURES)
def test_a_gauge_that_skips_work_is_caught(name):
    meter = meters.Meter(open_device(present("cpu")))
    kernel = meter._kernels[f"gauge_{name}"]

    def lazy(launch, buffers):
        groups, lanes, steps, *rest = launch.scalars
        fewer = (
            (groups - 1, lanes, steps)
            if meter._gauges[name].steps
            else (groups, lanes, max(steps - 8, 0))
        )
        kernel(type(launch)(**vars(launch) | {"scalars": (*fewer, *rest)}), buffers)

    meter.use_table(1 << 20)
    meter._table.block.memory[:] = 0
    meter._kernels[f"gauge_{name}"] = lazy
    meter._fill()
    with pytest.raises(sb.MismatchError, match="the kernel that measures"):
        MEASURES[name](meter)


def timed(circuit, device, monkeypatch):
    monkeypatch.setattr(bench, "_compile_seconds", lambda programs: 1.0)
    return bench.bench(circuit, format="c64", device=device, optimize=0, runs=3)


def test_a_circuit_is_set_beside_its_floor(device, monkeypatch):
    circuit = (
        sb.Circuit(6)
        .h(0)
        .h(1)
        .cx(0, 2)
        .cp(0.3, 0, 1)
        .gate(np.array([[1j, 1], [1, 1j]]) / 2, 3, [0])
    )
    report = timed(circuit, device, monkeypatch)
    assert report["digest"] == sb.simulate(circuit, "c64", "interpreter").digest()
    assert (report["sweeps"], report["bytes"]) == (1, 2 * 64 * 8)
    assert report["multiply_adds"] == 2 * 4 * 64 + 4 * 16 + 8 * 32
    floor = report["floor"]
    assert (floor["bound"], floor["unit"], floor["memory_seconds"]) == (
        "arithmetic",
        "float32",
        None,
    )
    assert floor["seconds"] == report["multiply_adds"] / floor["multiply_adds_per_second"]
    assert report["distance"] == sorted(report["runs"])[1] / floor["seconds"]
    text = "\n".join(speed._circuit_lines(report))
    assert report["digest"] in text and ("registers" in text) == (device == "cuda")
    if device == "cuda":
        assert 16 <= report["registers"] <= 255 and 0 < report["occupancy"] <= 1


def test_a_large_state_has_a_floor_from_memory(monkeypatch):
    monkeypatch.setattr("samebits.runtime.floors._BEYOND_CACHES", 1 << 20)
    circuit = sb.Circuit(17)
    for qubit in [*range(17)] * 2:
        circuit.h(qubit)
    report = timed(circuit, present("cpu"), monkeypatch)
    assert 2 << 20 < report["bytes"] < report["sweeps"] * 2 << 20
    assert (
        report["floor"]["memory_seconds"] == report["bytes"] / report["floor"]["bytes_per_second"]
    )


def test_dynamic_and_empty_circuits_are_timed_too(monkeypatch):
    text = (
        QASM3
        + "qubit[2] q; bit[2] c; h q[0]; c[0] = measure q[0]; if (c[0]) h q[1]; c[1] = measure q[1];"
    )
    report = timed(sb.Circuit.from_qasm(text), present("cpu"), monkeypatch)
    assert (
        report["digest"] is None
        and sum(report["counts"].values()) == 1024
        and report["seconds"] > 0
    )
    assert "dynamic" in "\n".join(speed._circuit_lines(report))
    empty = timed(sb.Circuit(2), "cpu", monkeypatch)
    assert empty["distance"] is None and "distance" not in "\n".join(speed._circuit_lines(empty))


def test_the_command_measures_memory():
    report = json.loads(
        samebits("bench", "--memory", "--device", present("cpu"), "--table", "2", "--json").stdout
    )
    assert [table["bytes"] for table in report["tables"]] == [2 << 20] and report[
        "provenance"
    ] == "silicon"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a file or --memory"),
        ({"file": "c.qasm", "memory": True}, "either a file or --memory"),
        ({"file": "c.qasm", "table": [4]}, "--table goes with --memory"),
        ({"memory": True, "table": [4, 3]}, "power of two from 1 to 8192 MiB, got 3"),
        ({"memory": True, "device": "interpreter"}, "interpreter has no kernels"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(sb.Error, match=message):
        speed.bench(**options)
