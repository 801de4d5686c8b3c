"""A case as a script that runs by itself, and the function that such a script calls."""

import base64
import pprint
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.errors import UnsupportedError
from samebits.ir.text import from_text, to_text
from samebits.ir.types import I64, ArrayType, Data, DType
from samebits.passes.pipeline import PASSES, Pipeline, run_passes
from samebits.runtime import cache, lowering, settings
from samebits.runtime.checks.blame import Blame
from samebits.runtime.checks.cases import Case
from samebits.runtime.checks.words import Words, in_hex
from samebits.runtime.device import Device
from samebits.runtime.devices import device_name, open_device
from samebits.runtime.outputs import drafting

VERSION = 1
_SCRIPT = """\
# Written by samebits. It exits with 1 as long as the device and the interpreter disagree:
{message}
# Give another device's name as an argument to try that one.
import sys

from samebits.runtime.checks.reproducer import reproduce

MODULE = {module}
# What a user's pass made of it, if one is at fault.
REWRITTEN = {rewritten}
# Only the elements that matter are kept: their positions, then their bytes.
CASE = {case}

sys.exit(reproduce(MODULE, REWRITTEN, CASE, *sys.argv[1:]))
"""


def _packed(data: Data | None) -> str | None:
    return None if data is None else base64.b64encode(zlib.compress(data.tobytes())).decode()


def _unpacked(text: str, dtype: DType) -> Data:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def _words(type: ArrayType, index: str | None, data: str) -> Words:
    return Words(
        type, None if index is None else _unpacked(index, I64), _unpacked(data, type.dtype)
    )


def _literal(text: str) -> str:
    return "(\n" + "".join(f"    {line!r}\n" for line in text.splitlines(keepends=True)) + ")"


def save(case: Case, device: Device, blame: Blame, message: str) -> Path | None:
    """In the cache's folder, if that can be written to."""
    rewritten = "None"
    if blame.done and device.target:
        module = case.module.clone()
        lowering.backend_for(device.target).hints(device.target).attach(module)
        run_passes(module, blame.done)
        rewritten = _literal(to_text(module))
    stored = {
        "version": VERSION,
        "device": device.name,
        "passes": [step.name for step in blame.remaining],
        "arguments": [(_packed(words.index), _packed(words.data)) for words in case.arguments],
        "watched": [_packed(words.index) for words in case.expected],
    }
    script = _SCRIPT.format(
        message="\n".join(f"#   {ascii(line)[1:-1]}" for line in message.splitlines()),
        module=_literal(to_text(case.module)),
        rewritten=rewritten,
        case=pprint.pformat(stored, width=100, sort_dicts=False),
    )
    path = settings.cache_folder() / "mismatches" / f"mismatch_{cache.key_of(script)[:12]}.py"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with drafting(path) as file:
            file.write(script.encode())
    except OSError:
        return None
    return path


def reproduce(text: str, rewritten: str | None, stored: dict[str, Any], name: str = "") -> int:
    """Prints what it finds, and returns the exit status."""
    if stored["version"] != VERSION:
        raise UnsupportedError("this reproducer was written by a newer samebits")
    module, device = from_text(text), open_device(device_name(name or stored["device"]))
    signature = main_of(module).function_type
    arguments = [
        _words(array_type(type), *pair) for type, pair in zip(signature.inputs, stored["arguments"])
    ]
    watched = [
        Words(array_type(type), None if index is None else _unpacked(index, I64), np.empty(0))
        for type, index in zip(signature.outputs, stored["watched"])
    ]
    answers = Case(module, arguments, watched).interpreted(module)
    case = Case(module, arguments, [Words(w.type, w.index, a) for w, a in zip(watched, answers)])
    wrong = None
    if device.target is not None:
        lowered = from_text(rewritten) if rewritten else None
        passes = tuple(PASSES[step] for step in stored["passes"] if step in PASSES)
        pipeline = Pipeline(exact=passes) if lowered else Pipeline()
        wrong = case.wrong(case.computed(device, pipeline, lowered))
    if wrong is None:
        print(f"{device.name} agrees with the interpreter")
        return 0
    print(
        f"element {wrong.position} is {in_hex(wrong.actual)} on {device.name}, "
        f"but {in_hex(wrong.expected)} on the interpreter"
    )
    return 1
