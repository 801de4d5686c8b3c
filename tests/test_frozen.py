"""The promise that released bits never change."""

import pytest

import samebits as sb
from samebits.ir.circuit_types import RECIPES
from tests.frozen import FROZEN, arrays, circuits, digests
from tests.helpers import python


@pytest.mark.parametrize("types", ["--quick", pytest.param("--all", marks=pytest.mark.slow)])
def test_every_op_gate_and_recipe_has_its_released_bits(types):
    done = python("-m", "tests.frozen", types)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("recipe", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in RECIPES)])
def test_devices_give_the_released_bits_of_circuits(device, format, recipe):
    words = circuits.mixed(format, optimize=recipe, device=device)
    assert words.device == device
    assert digests.digest_of(words) == FROZEN["circuits"][f"optimize={recipe} gates"][format]


@pytest.mark.slow
@pytest.mark.parametrize("name", FROZEN["arrays"])
def test_devices_give_the_released_bits_of_arrays(device, name, monkeypatch):
    monkeypatch.setenv("SAMEBITS_DEVICE", device)
    frozen = FROZEN["arrays"][name]
    dtype = "float32" if "float32" in frozen else list(frozen)[-1]
    assert digests.digest_of(arrays.cases()[name](getattr(sb, dtype))) == frozen[dtype]


def test_a_changed_lost_or_new_digest_is_a_problem():
    frozen = {"arrays": {"exp": {"float32": "aa"}, "gone": {"int8": "bb"}, "same": {"int8": "cc"}}}
    found = {"arrays": {"exp": {"float32": "ab"}, "new": {"int8": "dd"}, "same": {"int8": "cc"}}}
    named = {problem.partition(":")[0] for problem in digests.problems(frozen, found)}
    assert named == {"arrays, exp", "arrays, gone", "arrays, new"}


def test_a_new_function_gets_a_case(monkeypatch, on_interpreter):
    monkeypatch.setattr(sb, "__all__", ["twice", "total"])
    monkeypatch.setattr(sb, "twice", lambda x: x + x, raising=False)
    monkeypatch.setattr(sb, "total", lambda x: x.sum(), raising=False)
    assert arrays.cases()["twice"](sb.int8).tolist()[:4] == [0, 2, 4, 14]
    with pytest.raises(AssertionError, match="add it to CALLS"):
        arrays.cases()["total"](sb.int8)
