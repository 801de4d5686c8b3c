"""The door for backends: an installed package, one registered in the process, and broken ones."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.mutants import MUTANTS
from samebits.runtime import devices, placement, plugins, probe
from samebits.runtime.certificates import certify
from tests.helpers import assert_same_bits, operands, python

ROOT = Path(__file__).parent.parent
X = np.arange(-3, 3, dtype=np.int32)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that pip has installed the example into, with no network."""
    folder = tmp_path_factory.mktemp("tiny")
    # Building leaves files beside the source.
    source = shutil.copytree(ROOT / "examples" / "tiny-backend", folder / "source")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"]
    done = python("-m", "pip", "install", *offline, "--target", folder / "site", source)
    assert done.returncode == 0, done.stderr
    return folder / "site"


def forget_searches():
    plugins._entry_points.cache_clear()
    placement._opened_or_why_not.cache_clear()


@pytest.fixture
def fresh(monkeypatch):
    """Plug-ins that a test adds are gone after it."""
    tables = {plugins: "_table _failures", devices: "_spellings _drivers _opened _refusals"}
    for module, names in tables.items():
        for name in names.split():
            monkeypatch.setattr(module, name, dict(getattr(module, name)))
    forget_searches()
    yield
    forget_searches()


@pytest.fixture
def tiny(site, fresh, monkeypatch):
    monkeypatch.syspath_prepend(site)
    from samebits_tiny import Tiny

    return Tiny


def listed():
    return {info.name: info for info in sb.devices()}


def scramble(a, b):
    mixed = (a * b + 7) ^ (a >> 3)
    return np.where(mixed < b, mixed // b, np.maximum(a, b) << 2)[::-1].astype(np.int64)


def test_the_command_finds_an_installed_backend(site):
    path = os.pathsep.join([str(site), str(ROOT), *sys.path])
    found = json.loads(python("-m", "samebits", "devices", "--json", PYTHONPATH=path).stdout)
    assert [info["status"] for info in found if info["name"] == "tiny"] == ["found"]


@pytest.mark.parametrize("dtype", [sb.int8, sb.uint32, sb.int64], ids=str)
def test_it_has_the_interpreters_bits(tiny, dtype):
    args = operands(dtype, 2)
    result = sb.compile(scramble, device="tiny")(*args)
    assert (result.device, result.evidence.check) == ("tiny", "spot")
    assert_same_bits(result, sb.compile(scramble, device="interpreter")(*args))
    assert (sb.asarray(X, device="tiny") * 2).tolist() == (X * 2).tolist()


def test_it_is_a_target_and_gets_a_certificate(tiny):
    assert "import numpy" in sb.compile(scramble).lower(X, X, target="tiny").source
    certificate = certify("tiny")
    assert certificate.ok and "int32 shr" in certificate["cases"]
    assert "float32 add" in certificate.refused


def test_what_it_cannot_run_is_named_with_its_line(tiny):
    def program(x):
        doubled = x * 2
        return doubled.sum(dtype=np.int32)

    with pytest.raises(
        sb.UnsupportedError, match="tiny cannot run array.reduce on int32"
    ) as caught:
        sb.compile(program, device="tiny")(X)
    assert caught.value.where[:2] == (__file__, program.__code__.co_firstlineno + 2)
    assert caught.value.hint.startswith("it can run on interpreter, cpu, cuda")
    assert "tiny" not in caught.value.hint
    with pytest.raises(sb.UnsupportedError, match="tiny cannot run circuit.apply"):
        sb.lower(sb.Circuit(1).h(0), "tiny")


def test_its_mutant_is_refused_with_the_operands(tiny):
    assert devices.mutants_of("tiny") == ["tiny+shift"]
    for _ in range(2):
        with pytest.raises(sb.MismatchError, match="tiny.shift failed its probe: .*operands 0x"):
            sb.asarray(X, device="tiny+shift")
    with pytest.raises(sb.UnavailableError, match="no mutant 'flush'\nhint: its mutants are shift"):
        sb.asarray(X, device="tiny+flush")


def test_its_mutant_fails_the_certificate_and_the_spot_check(tiny, monkeypatch):
    monkeypatch.setattr(probe, "probe", lambda device: None)
    assert "int32 shr" in certify("tiny+shift").failed
    large = np.arange(1 << 21, dtype=np.int32)
    with pytest.raises(sb.MismatchError) as caught:
        sb.compile(scramble, device="tiny+shift")(large, large[::-1])
    assert caught.value.culprit == "tiny+shift"


def test_auto_ranks_plugins_by_speed_and_moves_on(tiny):
    class Quick(tiny):
        name, speed = "quick", 1000

        def variants(self):
            return ("", "emulated")

    class Wrong(tiny):
        name, speed = "wrong", 2000

        def backend(self):
            return MUTANTS["shift"](super().backend())

    sb.register_device(Quick), sb.register_device(Wrong())
    names = devices.auto_names(True)
    assert names[:3] == ["wrong", "quick", "cuda"] and names[-1] == "cpu"
    assert listed()["quick:emulated"].provenance == "emulated"
    assert listed()["wrong"].status == "refused" and "operands 0x" in listed()["wrong"].detail

    large, pipeline = np.arange(1 << 20, dtype=np.int32), sb.default_pipeline()
    result = sb.compile(lambda x: x >> 1, pipeline=pipeline)(large)
    assert result.device == "quick" and list(dict(result.evidence.passed_over)) == ["wrong"]
    result = sb.compile(lambda x: x * 0.5, pipeline=pipeline)(large)
    assert "cannot run" in dict(result.evidence.passed_over)["quick"]


def test_a_name_is_registered_again_only_until_it_is_used(tiny):
    class Mine(tiny):
        name = "mine"

    sb.register_device(Mine), sb.register_device(Mine)
    sb.asarray(X, device="mine")
    with pytest.raises(sb.TraceError, match="already in use"):
        sb.register_device(Mine)
    for name, message in (("cpu", "built-in"), ("auto", "cannot have"), ("a:b", "cannot have")):
        with pytest.raises(sb.TraceError, match=message):
            sb.register_device(type("Bad", (tiny,), {"name": name}))
    with pytest.raises(sb.TraceError, match="a plug-in is a samebits.DevicePlugin"):
        sb.register_device("tiny")


BROKEN = """
import samebits as sb
def plugin(name, open, **more):
    return type("Plugin", (sb.DevicePlugin,), {"name": name, "speed": 5, "open": open, **more})
def absent(self, variant):
    raise sb.UnavailableError("no card is plugged in", hint="plug one in")
unplugged = plugin("unplugged", absent)
crashes = plugin("crashes", lambda self, variant: 1 / 0)
no_device = plugin("no-device", lambda self, variant: 7)
no_list = plugin("no-list", absent, variants=lambda self: [][0])
"""
CLAIMS = {
    "unplugged": ("broken:unplugged", "absent", "no card is plugged in"),
    "crashes": ("broken:crashes", "refused", "raised ZeroDivisionError"),
    "no-device": ("broken:no_device", "refused", "opened 7, not a Device"),
    "no-list": ("broken:no_list", "refused", "raised IndexError"),
    "misnamed": ("broken:crashes", "refused", "gives a plug-in called crashes"),
    "no-plugin": ("broken:absent", "refused", "a plug-in is a samebits.DevicePlugin"),
    "no-module": ("not_installed:Plugin", "refused", "No module named 'not_installed'"),
    "exits": ("exits:Plugin", "refused", "raised SystemExit"),
    "twice": ("broken:one", "refused", "both claim the name twice"),
}


def test_broken_plugins_are_listed_and_harm_nothing_else(fresh, tmp_path, monkeypatch):
    entries = {
        "first": "\n".join(f"{name} = {claim[0]}" for name, claim in CLAIMS.items()),
        "second": "twice = broken:other\ncpu = broken:usurper",
        "damaged": "this is no entry point",
    }
    for name, text in entries.items():
        (folder := tmp_path / f"{name}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[samebits.devices]\n{text}\n")
    (tmp_path / "broken.py").write_text(BROKEN)
    (tmp_path / "exits.py").write_text("raise SystemExit(5)")
    monkeypatch.syspath_prepend(tmp_path)

    found = listed()
    for name, (_, status, reason) in CLAIMS.items():
        assert found[name].status == status and reason in found[name].detail, found[name]
        with pytest.raises((sb.DeviceError, sb.UnavailableError), match=reason):
            sb.asarray(X, device=name)
    assert (found["cpu"].status, found["broken:usurper"].status) == ("found", "refused")
    assert sb.simulate(sb.Circuit(20).h(range(20))).device in ("cpu", "cuda")
    del sys.modules["broken"]


def test_a_built_in_device_needs_no_entry_points(fresh, monkeypatch):
    monkeypatch.setattr(plugins, "_may_be_installed", None)
    devices._spellings.pop("cpu", None)
    assert sb.compile(lambda x: x + 1, device="cpu")(X).device == "cpu"
    assert (sb.asarray(X) + 1).tolist() == (X + 1).tolist()
    with pytest.raises(TypeError):
        sb.devices()
