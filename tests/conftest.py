import gc
import os
import re
import signal
from pathlib import Path

import pytest

import samebits as sb
from tests.skips import HARDWARE, pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401

# One cache for all workers and all runs, so that each kernel is compiled once.
os.environ["SAMEBITS_CACHE"] = str(Path(__file__).parent.parent / ".pytest_cache" / "samebits")
os.environ.pop("SAMEBITS_DEVICE", None)
os.environ.pop("SAMEBITS_TUNING", None)
# IR is many small objects, and looking for cycles among them every 700 takes a tenth of the time.
gc.set_threshold(50_000)
# A shell's background jobs ignore Ctrl-C, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.helpers")

COMPILED = ["cpu", "cuda:emulated", "cuda"]
_SILICON = ("cuda", "aie", "coreml")
# Without these files, `make test` takes under ten minutes on two cores. CI runs them as well.
_WIDE = re.compile(
    r"test_(aie.*|coreml.*|vulkan|gpu_drivers|corpus|docs|compiler|random_.*|sweep_shortcuts"
    r"|worker_packs|mutants|certificates)\.py"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _WIDE.fullmatch(item.path.name):
            item.add_marker(pytest.mark.wide)


def present(name):
    (info,) = (info for info in sb.devices() if info.name == name)
    if info.status != "found":
        pytest.skip(f"{HARDWARE * (name in _SILICON)}{name}: {info.detail}")
    return name


@pytest.fixture(scope="session", params=COMPILED)
def device(request):
    """Each device that runs compiled code."""
    return present(request.param)


@pytest.fixture(scope="session", params=["interpreter", *COMPILED])
def any_device(request):
    return present(request.param)


@pytest.fixture(params=["q30", "c64", "c128"])
def format(request):
    return request.param


@pytest.fixture
def on_interpreter(monkeypatch):
    """Work that names no device compiles nothing."""
    monkeypatch.setenv("SAMEBITS_DEVICE", "interpreter")


@pytest.fixture(scope="session", autouse=True)
def probed_first():
    """Some tests break a backend on purpose, which its probe would notice."""
    sb.devices()
