"""Inputs that once broke a parser, and a check that tools/fuzz_parsers.py starts from valid ones."""

import base64
import zlib

import pytest

import samebits as sb
from samebits.ir import text
from tests.parser_targets import TARGETS, attempt

FINDINGS = [
    ("qasm", b"qubit q; bit[0] out; out += 1;"),
    ("einsum", b"a,.. .n,...i"),
]
LONG = f'qubit q; const bit[20000] b = "{"1" * 20000}";'


@pytest.mark.parametrize("name, data", FINDINGS, ids=lambda value: str(value)[:30])
def test_a_finding(name, data):
    attempt(name, data)


@pytest.mark.filterwarnings("ignore::samebits.QasmWarning")
@pytest.mark.parametrize("name", sorted(TARGETS.keys() - {"key", "encoding", "pack"}))
def test_the_seeds_are_valid(name):
    assert (seeds := TARGETS[name].seeds())
    for seed in seeds:
        TARGETS[name].parse(seed)


@pytest.mark.parametrize("line", ["switch (1) { case b, b { } }", "rx(1 << -b) q;", "input int v;"])
def test_a_message_about_an_integer_that_python_will_not_write(line):
    with sb.allowing(integer_bits=30_000), pytest.raises(sb.QasmError, match="an integer of"):
        sb.Circuit.from_qasm(LONG + line, {"v": 10**5000})


@pytest.mark.parametrize("seed", [0, 1])
def test_a_data_line_with_a_count_beyond_any_index(seed):
    with pytest.raises(sb.TraceError):
        TARGETS["data-line"].parse(bytes([seed, 3, 0, 0, 0, 0, 0, 0, 250]) + b"\xa6" * 96)


def test_a_path_with_a_null():
    for load in (sb.Circuit.load, sb.Receipt.load):
        with pytest.raises(sb.Error, match="cannot read"):
            load("a\0b")


def test_a_data_line_that_unpacks_to_too_much(monkeypatch):
    monkeypatch.setattr(text, "_LARGEST_APPENDIX", 999)
    with pytest.raises(sb.TraceError, match="too long"):
        text.from_text(f"// data a {base64.b64encode(zlib.compress(bytes(1000))).decode()}")
