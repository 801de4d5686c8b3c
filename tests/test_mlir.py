"""`compile_mlir`."""

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree.backend import IreeBackend
from tests.helpers import assert_same_bits

TEXT = """
func.func @main(%a: tensor<?x2xf64>, %b: tensor<?x2xf64>) -> tensor<?x2xf64> {
  %sum = arith.addf %a, %b : tensor<?x2xf64>
  return %sum : tensor<?x2xf64>
}
func.func @several(%a: tensor<3xi32>, %n: i32, %x: f32) -> (tensor<3xi1>, tensor<3xi32>, i32, f32) {
  %empty = tensor.empty() : tensor<3xi32>
  %ns = linalg.fill ins(%n : i32) outs(%empty : tensor<3xi32>) -> tensor<3xi32>
  %less = arith.cmpi slt, %a, %ns : tensor<3xi32>
  return %less, %a, %n, %x : tensor<3xi1>, tensor<3xi32>, i32, f32
}
"""


@pytest.fixture(scope="module")
def module():
    return sb.compile_mlir(TEXT, "cpu")


def test_a_module_runs_on_both_kinds_of_array(module):
    a = np.arange(6.0).reshape(2, 3).T
    result = module(a, sb.asarray(np.ones((3, 2))) * 1e-10)
    assert_same_bits(result, a + 1e-10)
    assert result.device == "cpu" and module(a[:0], a[:0]).shape == (0, 2)


def test_functions_take_scalars_and_give_several_results(module):
    results = module["several"](np.uint32([1, 2, 3]), 3, 0.5)
    expected = np.array([True, True, False]), np.int32([1, 2, 3]), np.int32(3), np.float32(0.5)
    for result, wanted in zip(results, expected, strict=True):
        assert_same_bits(result, wanted)


def test_the_binary_comes_from_the_cache(module, monkeypatch):
    monkeypatch.setattr(IreeBackend, "build", None)
    assert sb.compile_mlir(TEXT).vmfb == module.vmfb


def test_a_call_must_fit(module):
    ones = np.ones((1, 2))
    for args in ((ones,), (ones, np.ones((1, 3))), (ones, ones.astype(np.float32))):
        with pytest.raises(sb.TraceError, match=r"test_mlir.py:\d+: .*tensor<\?x2xf64>"):
            module(*args)
    with pytest.raises(sb.TraceError, match="main, several"):
        module["other"]


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [("addf %a, %b", "addf %a, %c", "3:25"), ("-> tensor<?x2xf64> {", "-> f32 {", "4:3")],
)
def test_invalid_text_is_refused_with_its_location(old, new, place):
    with pytest.raises(sb.TraceError, match=rf"^<mlir>:{place}: .*\n.*\n *\^"):
        sb.compile_mlir(TEXT.replace(old, new), "cpu")


def test_only_iree_targets_are_served():
    with pytest.raises(sb.UnsupportedError):
        sb.compile_mlir(TEXT, "cuda")
