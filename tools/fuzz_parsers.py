"""
Fuzzes one or more of our parsers with atheris, and prints each distinct finding with its input.

    python -m tools.fuzz_parsers qasm --seconds 600 --corpus build/fuzz
    python -m tools.fuzz_parsers input pauli einsum

A parser must return or raise `samebits.Error`, within a second. tests/test_fuzz_findings.py holds
what has been found.
"""

import argparse
import os
import random
import re
import sys
import time
import traceback
import warnings
from pathlib import Path

_TOKEN = re.compile(rb'\s*(?:"[^"\n]*"|\w+(?:\.\w*)?|[-+*/<>=!&|]+|.)', re.DOTALL)
_ODD = b"""0 -1 1e999 0.5 63 64 65 99999999999999999999 null true [] {} "" "a" NaN [[]]""".split()
_PARSERS = """frontend.qasm frontend.classical frontend.numpy.contraction frontend.circuit.state
    frontend.receipts frontend.checkpoints frontend.packs runtime.documents runtime.reading
    runtime.certificates runtime.signing runtime.tuning.file runtime.packs runtime.allowance
    codegen.encoding ir.text ir.table ir.plan ir.dialects.attributes worker.protocol""".split()


def _spliced(data: bytes, donor: bytes, rng: random.Random) -> bytes:
    """Changes whole tokens, as a changed byte seldom gets past the lexer."""
    tokens, others = _TOKEN.findall(data), _TOKEN.findall(donor) or [b""]
    for _ in range(rng.choice((1, 1, 2))):
        at, start = rng.randrange(len(tokens) + 1), rng.randrange(len(others))
        if rng.random() < 0.3:
            ends = [k + 1 for k, token in enumerate(tokens) if token[-1:] in b";}"]
            tokens[(at := rng.choice([0, *ends])) : at] = [rng.choice(donor.split(b";")), b";"]
        elif rng.random() < 0.4:
            values = [k for k, token in enumerate(tokens) if re.match(rb'\s*[\d"]', token)]
            tokens[(at := rng.choice(values or [0])) : at + 1] = [b" " + rng.choice(_ODD)]
        else:
            piece = others[start : start + rng.choice((0, 1, 1, 1, 3, 8))]
            tokens[at : at + rng.choice((0, 1, 1, 1, 3))] = piece
    return b"".join(tokens)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("targets", nargs="+", help="names in tests/parser_targets.py")
    options.add_argument("--seconds", type=float, default=60, help="of processor time")
    options.add_argument("--corpus", type=Path, default=Path("build/fuzz"))
    args = options.parse_args()

    import atheris

    with atheris.instrument_imports(include=[f"samebits.{name}" for name in _PARSERS]):
        from tests.parser_targets import TARGETS, attempt

    warnings.simplefilter("ignore")
    names, folder = args.targets, args.corpus / "-".join(args.targets)
    seeds = [TARGETS[name].seeds() for name in names]
    folder.mkdir(parents=True, exist_ok=True)
    # An input's first byte chooses the target.
    for number, samples in enumerate(seeds):
        for k, sample in enumerate(samples):
            (folder / f"seed-{number}-{k}").write_bytes(bytes([number]) + sample)
    runs, found = dict.fromkeys(names, 0), set()
    deadline = time.process_time() + args.seconds

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        rng, first = random.Random(seed), data[:1] or b"\0"
        if rng.random() < 0.3:
            return first + atheris.Mutate(data[1:], longest - 1)
        return (first + _spliced(data[1:], rng.choice(seeds[first[0] % len(names)]), rng))[:longest]

    def run(data: bytes) -> None:
        name, started = names[data[0] % len(names) if data else 0], time.process_time()
        runs[name] += 1
        try:
            attempt(name, data[1:])
            assert time.process_time() - started < 1, "it is slow"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (key := (name, type(error), place.filename, place.lineno)) not in found:
                found.add(key)
                print(f"{name}: {error!r:.200} at {place.filename}:{place.lineno}\n  {data[1:]!r}")
        if time.process_time() > deadline:
            print(f"executions {runs}, findings {len(found)}", flush=True)
            # libFuzzer never returns.
            os._exit(bool(found))

    flags = [
        "-verbosity=0",
        "-timeout=120",
        "-report_slow_units=120",
        f"-artifact_prefix={folder}-",
    ]
    atheris.Setup([sys.argv[0], str(folder), *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
