"""
The manual is true: its examples run, print what it says, and its links lead somewhere.

A page's `python` and `sh` blocks run in order, in a folder that has a copy of examples/. An `output`
block is what the block before it prints, with `...` for any text. A command that must fail ends in
`# exits N`.
"""

import doctest
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

import samebits as sb

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_LANGUAGES = ("python", "sh", "output", "text", "json", "toml")
# What a page's examples may need, by a word in them.
_PACKAGES = {"qiskit": "qiskit", "coreml:": "coremltools", "mpi": "mpi4py", ".png": "matplotlib"}
_DEVICES = ("cuda:emulated", "aie:emulated", "vulkan")
# `make test` does not activate the environment, which has mpiexec.
_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


class Block(NamedTuple):
    language: str
    line: int
    text: str


def blocks_of(page):
    text = page.read_text("utf-8")
    return [
        Block(match[2], text.count("\n", 0, match.start()) + 1, textwrap.dedent(match[3]))
        for match in _BLOCK.finditer(text)
    ]


def _skip_without_tools(code):
    for word, package in _PACKAGES.items():
        if re.search(rf"(?<![a-z]){re.escape(word)}", code) and not importlib.util.find_spec(
            package
        ):
            pytest.skip(f"{package} is not installed")
    for name in _DEVICES:
        if re.search(rf'device[ =]"?{name}', code):
            _require_device(name)
    for tool in ("make", "mpiexec"):
        if re.search(rf"(?m)^{tool} ", code) and not shutil.which(tool, path=_PATH):
            pytest.skip(f"{tool} is not installed")


def _require_device(name):
    (info,) = (info for info in sb.devices() if info.name == name)
    if info.status == "absent":
        pytest.skip(f"{name}: {info.detail}")


def _shell(text, folder):
    """`make` only plans, as CI itself runs its targets."""
    python = shlex.quote(sys.executable)
    programs = {
        "python": f'{python} "$@"',
        "samebits": f'{python} -m samebits "$@"',
        "pip": "sh -c 'echo an example must not change the environment >&2; exit 1'",
        "make": f'{shutil.which("make")} --dry-run -C {shlex.quote(str(ROOT))} "$@"',
    }
    (folder / ".bin").mkdir(exist_ok=True)
    for name, command in programs.items():
        (folder / ".bin" / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (folder / ".bin" / name).chmod(0o755)
    text = re.sub(r"(?m)^(.*?) +# exits (\d+).*$", r"s=0; \1 || s=$?; test $s = \2", text)
    environment = {
        "PATH": os.pathsep.join([str(folder / ".bin"), _PATH]),
        "PYTHONPATH": str(ROOT),
        "PYTHONIOENCODING": "utf-8",
    }
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", text],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, f"{text}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    # An example must not tune the other tests' kernels.
    monkeypatch.setenv("SAMEBITS_TUNING", str(tmp_path / "tuning.json"))

    def run(page):
        blocks, names, printed = blocks_of(page), {"__name__": "__main__"}, None
        _skip_without_tools("".join(b.text for b in blocks if b.language in ("python", "sh")))
        for language, line, text in blocks:
            assert language in _LANGUAGES, f"{page.name}:{line}: use one of {_LANGUAGES}"
            if language == "python":
                exec(compile("\n" * line + text, page, "exec"), names)
                printed = capsys.readouterr().out
            elif language == "sh":
                printed = _shell(text, tmp_path)
            elif language == "output":
                is_same = doctest.OutputChecker().check_output(text, printed, doctest.ELLIPSIS)
                assert is_same, f"{page.name}:{line}: it printed\n{printed}"

    return run


@each_page
def test_the_examples_run(page, run):
    run(page)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nassert 1 == 2\n```",
        "1. A step\n\n   ```sh\n   false | true\n   ```",
        "```sh\ntrue  # exits 1\n```",
        "```python\nprint(12)\n```\n\n```output\n13\n```",
        "```bash\ntrue\n```",
    ],
)
def test_a_false_example_fails(text, run, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        run(tmp_path / "page.md")


def _prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def _anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", _prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def _links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", _prose(page)))
    for link in (link for link in found if "://" not in link):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_and_paths_lead_somewhere(page):
    for path, anchor in _links(page):
        assert path.exists() and (not anchor or anchor in _anchors(path)), f"{path}#{anchor}"
    folders = "benchmarks|codegen|examples|frontend|ir|passes|runtime|samebits|tests|tools"
    paths = re.findall(rf"`((?:{folders})/[\w./-]*)`", _prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in _links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page.resolve() not in linked] == []
