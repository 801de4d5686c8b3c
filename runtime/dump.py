"""
Writes each stage of each program into the folder that SAMEBITS_DUMP names.

A file is called PROGRAM-STAGE-NAME. The program's number travels on its module, so that the
stages of a copy that is lowered later still carry it.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp, StringAttr

from samebits.ir.errors import TraceError
from samebits.ir.text import to_text
from samebits.runtime import settings
from samebits.runtime.outputs import drafting

_ATTRIBUTE = "samebits.dump"
_NUMBERED = re.compile(r"([0-9]+)-[0-9]+-")
_LONGEST_NAME = 100
# By the path of a program's files, up to its number.
_stages: dict[str, Iterator[int]] = {}


def _cannot_write(folder: Path, error: OSError) -> TraceError:
    return TraceError(f"SAMEBITS_DUMP: cannot write to {folder}: {error.strerror}")


def _claim(folder: Path) -> str:
    """Creating the first file claims a number, even against another process."""
    folder.mkdir(parents=True, exist_ok=True)
    matches = (_NUMBERED.match(path.name) for path in folder.iterdir())
    number = max((int(match[1]) for match in matches if match), default=0)
    while True:
        number += 1
        try:
            (folder / f"{number:04}-00-traced.mlir").touch(exist_ok=False)
        except FileExistsError:
            continue
        return str(folder / f"{number:04}")


def begin(module: ModuleOp) -> None:
    """Starts the files of a traced module, if any are wanted."""
    if folder := settings.dump_folder():
        try:
            prefix = _claim(folder.absolute())
        except OSError as error:
            raise _cannot_write(folder, error) from None
        _stages[prefix] = itertools.count()
        module.attributes[_ATTRIBUTE] = StringAttr(prefix)
        stage("traced", module)


def is_wanted(module: ModuleOp) -> bool:
    return _ATTRIBUTE in module.attributes


def text_of(module: ModuleOp) -> str:
    """The module as it would print if nothing were being dumped."""
    mark = module.attributes.pop(_ATTRIBUTE, None)
    try:
        return to_text(module)
    finally:
        if mark is not None:
            module.attributes[_ATTRIBUTE] = mark


def write(name: str, text: str, module: ModuleOp) -> None:
    mark = module.attributes.get(_ATTRIBUTE)
    if isinstance(mark, StringAttr) and mark.data in _stages:
        name = re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII)[-_LONGEST_NAME:]
        path = Path(f"{mark.data}-{next(_stages[mark.data]):02}-{name}")
        try:
            with drafting(path, durable=False) as file:
                file.write(text.encode(errors="backslashreplace"))
        except OSError as error:
            raise _cannot_write(path.parent, error) from None


def stage(name: str, module: ModuleOp) -> None:
    if is_wanted(module):
        write(f"{name}.mlir", text_of(module), module)
