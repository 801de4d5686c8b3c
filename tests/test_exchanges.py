"""The planning of exchanges, with no ranks: one array holds every share, and NumPy moves them."""

import random

import numpy as np
import pytest

import samebits as sb
from benchmarks.workloads import WORKLOADS, to_circuit
from samebits.frontend.sharded.estimate import estimate
from samebits.frontend.sharded.gates import final_gates
from samebits.ir import ops
from samebits.ir.formats import FORMATS, one
from samebits.ir.reference import circuits
from samebits.ir.table import GateTable
from samebits.ir.value import EagerBuilder
from samebits.passes.exact.exchanges import plan_route
from samebits.passes.exact.shares import itinerary_of
from tests.helpers import assert_same_bits, random_circuit


def shortcuts(qubits, gates, seed):
    """Mostly the gates that need no exchange, so that they meet each other."""
    rng, circuit = random.Random(seed), sb.Circuit(qubits)
    for _ in range(gates):
        name = rng.choice("x x cx cx ccx swap rzz cz cp crz rz s z h ch cy u".split())
        angles = {"rzz": 1, "cp": 1, "crz": 1, "rz": 1, "u": 3}.get(name, 0)
        width = 3 if name == "ccx" else 2 if name[0] == "c" or name in ("swap", "rzz") else 1
        on = rng.sample(range(qubits), width)
        getattr(circuit, name)(*(rng.uniform(-3, 3) for _ in range(angles)), *on)
    return circuit


def traded(shares, exchanges):
    index, after = np.arange(len(shares[0])), [share.copy() for share in shares]
    for rank, (positions, partners, own) in enumerate(exchanges):
        values = sum((index >> position & 1) << k for k, position in enumerate(positions))
        assert partners[own] == rank
        for value, partner in enumerate(partners):
            after[rank][values == value] = shares[partner][values == own]
    return after


def in_shares(gates, ranks, initial, word):
    qubits, is_basis = gates.table.qubits, isinstance(initial, int)
    local = qubits - ranks.bit_length() + 1
    route = plan_route(gates.table.as_tuples(), qubits, local, initial if is_basis else None)
    plans = [itinerary_of(route, rank, ranks) for rank in range(ranks)]
    if is_basis:
        shares = [circuits.basis(index=p.start, shape=(1 << local, 2), dtype=word) for p in plans]
    else:
        assert [plans[plan.takes_from].gives_to for plan in plans] == list(range(ranks))
        shares = [np.split(initial, ranks)[plan.takes_from] for plan in plans]
    for parts in zip(*(plan.parts for plan in plans)):
        if parts[0].exchange:
            shares = traded(shares, [part.exchange for part in parts])
        shares = [
            circuits.apply(
                share,
                part.matrices(gates.matrices),
                gates=GateTable.from_bytes(part.gates.to_bytes()),
            )
            for share, part in zip(shares, parts)
        ]
    return np.concatenate(shares)


def compare_with_one_array(format, seeds):
    word = FORMATS[format]
    for seed in seeds:
        rng = random.Random(seed)
        qubits = rng.randint(3, 6)
        circuit = rng.choice([shortcuts, shortcuts, random_circuit])(
            qubits, rng.randint(0, 24), seed
        )
        eager, storage = EagerBuilder(), circuit.storage
        columns = (
            np.array([*storage.kinds, 0]),
            np.append(storage.slots(), 0),
            np.append(storage.params, np.zeros(8)),
        )
        matrices = eager.apply(ops.MATRICES, *map(eager.wrap, columns)).handle
        gates = final_gates(circuit.storage.table(qubits), matrices, word, seed % 4 == 0)
        index, shape = rng.randrange(1 << qubits), (1 << qubits, 2)
        dense = (np.random.default_rng(seed).uniform(-0.08, 0.08, shape) * one(word)).astype(word)
        for initial, first in (
            (index, circuits.basis(index=index, shape=shape, dtype=word)),
            (dense, dense),
        ):
            wanted = circuits.apply(first, gates.matrices, gates=gates.table)
            assert_same_bits(
                in_shares(gates, 1 << rng.randint(1, min(qubits - 1, 3)), initial, word), wanted
            )


def test_shares_end_with_the_bits_of_one_array(format, on_interpreter):
    compare_with_one_array(format, range(30) if format == "q30" else range(30, 40))


@pytest.mark.slow
def test_many_more_circuits(format, on_interpreter):
    compare_with_one_array(format, range(1000, 1400))


def exchanges(circuit, ranks):
    return estimate(circuit, "q30", 0, ranks)["exchanges"]


def test_only_gates_that_mix_need_an_exchange():
    circuit = sb.Circuit(6)
    for qubit in range(6):
        circuit.x(qubit).h(qubit)
    circuit.rz(1, 5).cp(1, 4, 5).rzz(1, 0, 5).rzz(1, 4, 5).swap(0, 5).x(5).cx(5, 4).crx(1, 4, 1)
    assert exchanges(circuit, 4) == 0
    for qubit in reversed(range(6)):
        circuit.rx(1, qubit)
    assert exchanges(circuit, 4) == 1


@pytest.mark.parametrize(("name", "most"), [("QFT", 2), ("Brick", 12), ("QAOA", 5)])
def test_forty_qubits_take_about_one_exchange_for_a_layer(name, most):
    plan = estimate(to_circuit(WORKLOADS[name](40), 40), "c64", 0, 256)
    assert 0 < plan["exchanges"] <= most and plan["share_bytes"] == 32 << 30
    assert (
        plan["exchanges"] * (16 << 30)
        <= plan["sent_bytes_per_rank"]
        < plan["exchanges"] * (32 << 30)
    )


def test_any_size_has_a_plan():
    circuit = to_circuit(WORKLOADS["QAOA"](100), 100)
    plan = estimate(circuit, "c128", 1, 1 << 40)
    assert plan["share_bytes"] == 16 << 60 and plan["exchanges"] > 0 and not plan["runnable"]
