"""The wheel and the sdist, the commands that missing extras name, and CI's rule on skips."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree import backend
from samebits.codegen.program import Target
from samebits.ir import extras
from tests.helpers import python

ROOT = Path(__file__).parent.parent
LAYERS = ("codegen", "frontend", "ir", "passes", "runtime")
PIP = [sys.executable, "-m", "pip", "install"]


def sources():
    """Each file that must ship, by its path in the checkout. The walk follows no symlink."""
    walks = (os.walk(ROOT / top) for top in ("samebits", *LAYERS))
    paths = (Path(folder, name) for walk in walks for folder, _, names in walk for name in names)
    kept = (path for path in paths if path.suffix and "__pycache__" not in path.parts)
    return {str(path.relative_to(ROOT)) for path in kept}


def build(target, source, folder):
    pytest.importorskip("hatchling")
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(folder.glob("*.whl" if target == "wheel" else "*.tar.gz"))


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(build("sdist", ROOT, folder)) as archive:
        archive.extractall(folder, filter="data")
    return folder / f"samebits-{sb.__version__}"


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    """Made from the sdist, so it shows that both are whole."""
    return build("wheel", sdist, tmp_path_factory.mktemp("a wheel"))


def test_every_source_ships_and_nothing_else(sdist, wheel):
    wanted = sources()
    assert {Path(name).suffix for name in wanted} == {".py", ".cuh", ".cu", ".h", ".typed"}
    unpacked = {str(path.relative_to(sdist)) for path in sdist.rglob("*") if path.is_file()}
    assert unpacked == wanted | {".gitignore", "PKG-INFO", "README.md", "pyproject.toml"}
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {"samebits/" + name.removeprefix("samebits/") for name in wanted}


def test_the_wheel_runs_outside_the_checkout_with_no_compiler(wheel, tmp_path):
    offline = ["--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    site = tmp_path / "site"
    subprocess.run([*PIP, *offline, "--target", site, wheel], check=True, capture_output=True)
    script = """
import json, sys, numpy as np, samebits as sb
from samebits.ir.extras import install_hint
bell = sb.Circuit(2).h(0).cx(0, 1)
results = [sb.simulate(bell, device="cpu").words, sb.compile(np.exp, device="cpu")(np.arange(5.0))]
assert "__global__" in sb.lower(bell, "cuda").source
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("samebits")]
print(json.dumps([[*map(sb.digest, results)], files, install_hint("cuda")]))
"""

    def outside(*command):
        environment = os.environ | {"PATH": "", "PYTHONPATH": str(site)}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    digests, files, hint = json.loads(outside(sys.executable, "-c", script))
    bell = sb.simulate(sb.Circuit(2).h(0).cx(0, 1), device="interpreter")
    powers = sb.exp(sb.arange(5.0, device="interpreter"))
    assert digests == [bell.digest(), sb.digest(powers)]
    assert all(Path(file).is_relative_to(site) for file in files)
    assert shlex.split(hint) == ["run:", *PIP, f"{wheel}[cuda]"]
    assert outside(site / "bin" / "samebits", "--version") == f"samebits {sb.__version__}\n"


def test_importing_loads_no_heavy_package():
    loaded = python("-c", "import sys, samebits; print(*sys.modules)").stdout.split()
    heavy = "coremltools cryptography cuda iree matplotlib mpi4py qiskit rich typer xdsl".split()
    assert "numpy" in loaded and not set(heavy) & set(loaded)


def test_in_a_checkout_the_hint_installs_that_checkout():
    assert shlex.split(extras.install_hint("mpi", ROOT)) == ["run:", *PIP, "-e", f"{ROOT}[mpi]"]


def test_the_hint_names_what_the_installer_recorded(tmp_path):
    (record := tmp_path / "samebits-1.0.dist-info").mkdir()
    (folder := tmp_path / "my café").mkdir()
    git = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}
    remote, gone = "https://example.org/samebits", (tmp_path / "gone").as_uri()

    def hint(origin, extra="plots"):
        (record / "direct_url.json").write_text(json.dumps(origin))
        return extras.install_hint(extra, tmp_path)

    for origin, requirement in [
        ({"url": folder.as_uri(), "dir_info": {}}, f"{folder}[plots]"),
        ({"url": folder.as_uri(), **git}, f"samebits[plots] @ git+{folder.as_uri()}@abc"),
        ({"url": remote, "subdirectory": "a", **git}, f"samebits[plots] @ git+{remote}@abc#subdirectory=a"),
        ({"url": f"{remote}.whl", "archive_info": {}}, f"samebits[plots] @ {remote}.whl"),
    ]:  # fmt: skip
        assert shlex.split(hint(origin)) == ["run:", *PIP, requirement]
    for origin in ({"url": gone}, {}, [], {"url": 3}):
        assert hint(origin) == f"in the samebits folder, run: {shlex.join([*PIP, '.[plots]'])}"
    (record / "INSTALLER").write_text("uv")
    uv = ["uv", "pip", "install", "--python", sys.executable]
    assert shlex.split(hint({"url": folder.as_uri()}, None)) == ["run:", *uv, str(folder)]


def test_a_missing_module_is_both_kinds_of_error():
    with pytest.raises(sb.UnavailableError, match=r"this needs absent: .*\n.*\[plots\]") as caught:
        extras.require("absent.module", "plots")
    assert isinstance(caught.value, ImportError)


def test_every_extra_exists_and_only_one_file_spells_the_command():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == sb.__version__
    assert set(get_args(extras.Extra)) == project["optional-dependencies"].keys() - {"dev", "bench"}
    files = [*(ROOT / name for name in sources()), *ROOT.glob("examples/*.py")]
    assert [path for path in files if re.search("pip3? install", path.read_text())] == []


@pytest.mark.parametrize("strict, failed", [("", "mute"), ("1", "module mute tool")])
def test_in_ci_only_hardware_may_skip(tmp_path, strict, failed):
    for name, body in {
        "module": "pytest.importorskip('absent')",
        "tool": "@pytest.mark.skipif(True, reason='no g++')\ndef test(): pass",
        "mute": "def test(): pytest.skip()",
        "card": "def test(): pytest.skip('needs hardware: a card')",
        "known": "@pytest.mark.xfail\ndef test(): assert False",
    }.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest\n{body}\n")
    options = ["-p", "tests.skips", "--continue-on-collection-errors", "--rootdir", tmp_path]
    done = python(
        *("-m", "pytest", *options, "-c", os.devnull, tmp_path),
        ONLY_HARDWARE_SKIPS=strict,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
    )
    found = re.findall(r"^(?:FAILED|ERROR) \S*test_(\w+)\.py", done.stdout, re.MULTILINE)
    assert done.returncode == 1 and sorted(found) == failed.split(), done.stdout


def test_iree_compiles_from_a_folder_whose_name_a_shell_would_split(tmp_path, monkeypatch):
    """It starts its linker through a shell, and quotes neither that nor its temporary files."""
    program, version = backend.compiler()
    (folder := tmp_path / "my café's $files").mkdir()
    for path in program.parent.iterdir():
        # It looks for the linker beside its own real path.
        (shutil.copy if path == program else os.symlink)(path, folder / path.name)
    monkeypatch.setattr(backend, "compiler", lambda: (folder / program.name, version))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    source = sb.compile(lambda x: x + 1).lower(np.ones(3), target="cpu:avx2").source
    assert b"\x7fELF" in backend.IreeBackend().build(source, Target("iree", "avx2"))
