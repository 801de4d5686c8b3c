"""
Optional packages, and the command that installs each group of them.

samebits is on no index, so the command names the folder, wheel or repository that it came from.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeAlias

from samebits.ir.errors import UnavailableError

Extra: TypeAlias = Literal["coreml", "cuda", "models", "mpi", "plots", "qiskit"]
# The checkout, or site-packages. It is not resolved, as a checkout's layers are symlinks.
_HOME = Path(__file__).absolute().parents[2]


class _Missing(UnavailableError, ImportError):
    """Code that imports an optional package expects to catch ImportError."""


def _recorded(home: Path, name: str) -> str:
    """A file of the installer's. importlib.metadata would add 30 ms to every run with no card."""
    return next((path.read_text("utf-8") for path in home.glob(f"samebits-*.dist-info/{name}")), "")


def _requirement(home: Path, suffix: str) -> list[str] | None:
    """The installer's arguments, if the origin is known and still there."""
    import json
    from urllib.parse import unquote, urlsplit

    if (home / "pyproject.toml").is_file() and (home / "samebits" / "ir").is_symlink():
        return ["-e", f"{home}{suffix}"]
    origin = json.loads(_recorded(home, "direct_url.json"))
    url, inner = origin["url"], origin.get("subdirectory")
    path = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    if path is not None and not path.exists():
        return None
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    elif path is not None and not inner:
        return [f"{path}{suffix}"]
    return [f"samebits{suffix} @ {url}" + (f"#subdirectory={inner}" if inner else "")]


def install_hint(extra: Extra | None = None, home: Path = _HOME) -> str:
    """For an error's `hint`. With no extra, it brings back what samebits always needs."""
    import shlex

    suffix, python = f"[{extra}]" if extra else "", sys.executable or "python3"
    try:
        is_uv = _recorded(home, "INSTALLER").strip() == "uv"
        requirement = _requirement(home, suffix)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        is_uv, requirement = False, None
    # An environment that uv made has no pip.
    pip = (
        ["uv", "pip", "install", "--python", python] if is_uv else [python, "-m", "pip", "install"]
    )
    command = shlex.join([*pip, *(requirement or [f".{suffix}"])])
    return f"run: {command}" if requirement else f"in the samebits folder, run: {command}"


def require(module: str, extra: Extra, name: str | None = None) -> Any:
    """Imports a module of an extra. `name` is what people call it."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"this needs {name or module.partition('.')[0]}: {error}"
        raise _Missing(message, hint=install_hint(extra)) from None
