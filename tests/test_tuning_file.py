"""The tuning file: what is read from it, and what a write keeps."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import samebits as sb
from samebits.runtime import machine, settings
from samebits.runtime.targets import target_named
from samebits.runtime.tuning import choices, file, models
from samebits.runtime.tuning.file import Entry

pytestmark = pytest.mark.filterwarnings("error::samebits.TuningWarning")

SAMPLE = (Path(__file__).parent / "data" / "tuning-1.json").read_text()
CARD, EPYC = "cuda: NVIDIA H100 80GB HBM3", "cpu: AMD EPYC (25/1)"
HEAD = '{"kind": "samebits tuning", "version": 1'


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_TUNING", str(tmp_path / "tuning.json"))
    return tmp_path / "tuning.json"


@pytest.fixture
def cpuinfo(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "proc").mkdir()
        (tmp_path / "proc" / "cpuinfo").write_text(text)

    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(models, "processor", models.processor.__wrapped__)
    return write


def test_the_sample_chooses_by_model(path, cpuinfo, monkeypatch):
    path.write_text(SAMPLE)
    cpuinfo("cpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD  EPYC\n\nmodel\t\t: 9\n")
    monkeypatch.setattr(choices, "families_for", lambda _, target: choices.families_of(target))

    def chosen(name, description):
        target = target_named(name.partition(":")[0])
        device = SimpleNamespace(name=name, description=description, target=target)
        return dict(choices.tuned_target(device, None).choices)

    assert chosen("cuda:1", "NVIDIA H100 80GB HBM3, sm_90, NVRTC 99.0") == {"sweep_c64": "tile12"}
    assert chosen("cuda", "NVIDIA H200, sm_90, NVRTC 13.0") == {}
    assert chosen("cuda:emulated", "NVIDIA H100 80GB HBM3") == {}
    assert chosen("cpu", "avx2, 2 threads") == {"product_q30": "integer", "sweep_c64": "tile14"}


def test_an_arm_processor_is_known_by_its_numbers(cpuinfo):
    cpuinfo("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n")
    assert models.processor().endswith(" (0x41/0xd40)")


def test_it_lies_in_the_cache_folder_unless_it_is_named(monkeypatch):
    monkeypatch.delenv("SAMEBITS_TUNING")
    assert settings.tuning_file() == settings.cache_folder() / "tuning.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_an_editor_may_save_it_again_and_a_write_keeps_all_else(path, encoding):
    path.write_bytes(SAMPLE.replace("\n", "\r\n").encode(encoding))
    assert file.read().entry(CARD, "sweep_c128") == Entry(
        "of_another_release", None, ("run4", "tile11")
    )
    file.store(CARD, "sweep_q30", {"winner": "run5"})
    expected = json.loads(SAMPLE)
    expected["devices"][CARD]["sweep_q30"]["winner"] = "run5"
    assert json.loads(path.read_bytes()) == expected
    assert file.read().entry(CARD, "sweep_q30") == Entry("run5", "base")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (SAMPLE[:300].encode(), "it is not JSON"),
        (bytes(range(128, 256)), "it is not JSON"),
        (b"[" * 100_000, "it is not JSON"),
        (b"[]", "it lacks"),
        (b'{"name": "another program"}', "it lacks"),
        (b'{"kind": "samebits tuning", "version": "1"}', "no valid version"),
        (HEAD.encode() + b', "devices": []}', "not an object"),
        (HEAD.encode() + b', "devices": {"a": {}, "a": {}}}', "'a' twice"),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_ignored_with_one_warning_and_kept(path, text, reason):
    path.write_bytes(text)
    with pytest.warns(sb.TuningWarning, match=reason):
        assert not file.read()
    assert not file.read()
    file.require_writable()
    assert path.read_bytes() == text
    with pytest.warns(sb.TuningWarning, match="was kept as"):
        file.store(CARD, "reduce", {"winner": "base"})
    assert [kept.read_bytes() for kept in path.parent.glob("*.damaged-*")] == [text]
    assert file.read().entry(CARD, "reduce").winner == "base"


@pytest.mark.parametrize("entry", ["tile12", {"pin": 3}, {"winner": []}, {"order": "tile12"}])
def test_a_damaged_entry_spoils_no_other(path, entry):
    fields = json.loads(SAMPLE)
    fields["devices"][CARD]["sweep_q30"] = entry
    path.write_text(json.dumps(fields))
    with pytest.warns(sb.TuningWarning, match="the entry for sweep_q30"):
        assert file.read().entry(CARD, "sweep_q30") == Entry()
    with pytest.warns(sb.TuningWarning, match="was kept as"):
        file.store(CARD, "sweep_q30", {"winner": "run5"})
    assert [file.read().entry(CARD, f"sweep_{f}").winner for f in ("q30", "c64")] == [
        "run5",
        "tile12",
    ]
    assert [json.loads(kept.read_text()) for kept in path.parent.glob("*.damaged-*")] == [fields]


def test_a_newer_file_is_neither_used_nor_written(path):
    path.write_text(text := SAMPLE.replace('"version": 1', '"version": 2'))
    with pytest.warns(sb.TuningWarning, match="has version 2, and this release reads 1"):
        assert not file.read()
    for write in (file.require_writable, lambda: file.store(CARD, "reduce", {})):
        with pytest.raises(sb.UnsupportedError, match="version 2"):
            write()
    assert path.read_text() == text


def test_no_file_and_an_empty_one_say_nothing(path, monkeypatch):
    assert not file.read()
    path.touch()
    assert not file.read()
    monkeypatch.setenv("SAMEBITS_TUNING", os.devnull)
    assert not file.read()


def test_a_folder_is_no_tuning_file(path):
    path.mkdir()
    with pytest.warns(sb.TuningWarning, match="not a file"):
        assert not file.read()
    with pytest.raises(sb.Error, match="not a file"):
        file.require_writable()


def test_a_write_goes_through_a_link_and_keeps_the_mode(path):
    (real := path.with_name("real.json")).write_text(SAMPLE)
    real.chmod(0o640)
    path.symlink_to(real)
    file.store(EPYC, "reduce", {"winner": "block512"})
    assert path.is_symlink() and "block512" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_failed_write_leaves_the_file_whole(path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text(SAMPLE)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(sb.Error, match="No space left"):
        file.store(EPYC, "reduce", {"winner": "block512"})
    assert path.read_text() == SAMPLE and not list(path.parent.glob("*.draft"))


def test_processes_that_write_at_once_lose_nothing(path):
    code = """
import sys
from samebits.runtime.tuning import file
print(flush=True)
input()
for k in range(25):
    file.store(sys.argv[1], f"family{k}", {"winner": "base"})
    assert file.read().entry(sys.argv[1], f"family{k}").winner
"""
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "cwd": Path(__file__).parent.parent,
    }
    writers = [subprocess.Popen([sys.executable, "-c", code, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    assert [writer.communicate(timeout=120) and writer.returncode for writer in writers] == [0] * 3
    assert {k: len(v) for k, v in json.loads(path.read_text())["devices"].items()} == dict.fromkeys(
        "abc", 25
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_editor_may_empty_it_or_add_an_accent(path, encoding):
    path.write_bytes("\r\n".encode(encoding))
    assert not file.read()
    fields = {"note": "café", "devices": {"m": {"f": {"pin": "base"}}}, "version": 1}
    text = json.dumps(fields | {"kind": "samebits tuning"}, ensure_ascii=False, indent="\t")
    path.write_bytes(text.replace("\n", "\r").encode(encoding))
    file.store("m", "g", {"winner": "base"})
    assert file.read().entry("m", "f").pin == "base"
    assert json.loads(path.read_bytes())["note"] == "café"
