"""A design's unit, which is the files of a folder, each after a line with its name."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_NAME_LINE = re.compile(r"^==> (\S+) <==\n", re.MULTILINE)
_KERNEL = re.compile(r'Kernel\("(\w+)"')


class Built(NamedTuple):
    """A design's binary. Its `files` are the toolchain's outputs, or the emulator's inputs."""

    name: str
    files: Mapping[str, bytes]


def packaged(name: str) -> str:
    """One of the files beside this module."""
    return Path(__file__).with_name(name).read_text()


def as_unit(files: Mapping[str, str]) -> str:
    return "".join(f"==> {name} <==\n{text}" for name, text in files.items())


def files_of(unit: str) -> dict[str, str]:
    """Empty for a unit that is no design."""
    _, *parts = _NAME_LINE.split(unit)
    return dict(zip(parts[::2], parts[1::2]))


def design_name(files: Mapping[str, str]) -> str:
    return str(_KERNEL.findall(files["design.py"])[0])
