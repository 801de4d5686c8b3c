"""Output files appear whole or not at all, and a closed pipe is no fault."""

import os
import resource
import signal
import subprocess
import sys
import threading

import pytest

import samebits as sb
from samebits.cli import compiler
from samebits.runtime import outputs
from tests.helpers import python


@pytest.fixture(params=["nameless", "named"])
def path(request, tmp_path, monkeypatch):
    """An earlier file, with both kinds of draft."""
    if request.param == "named":
        monkeypatch.setattr(outputs, "_nameless", lambda *_: None)
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


@pytest.fixture
def little_room(monkeypatch):
    """Call it around work whose files must stay under 2,000 bytes."""
    # Python would keep bytecode that was cut short.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(work, *args, **options):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            return work(*args, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return run


def test_the_old_file_lasts_until_the_new_one_is_whole(path, little_room):
    with pytest.raises(KeyboardInterrupt), outputs.replacing(path) as file:
        file.write(bytes(100_000))
        assert path.read_bytes() == b"old"
        raise KeyboardInterrupt
    with pytest.raises(sb.TraceError, match="cannot write '.*out': File too large"):
        little_room(outputs.write_whole, path, bytes(3000))
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == ["out"]


def test_links_and_permissions_stay(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to("out")
    outputs.write_whole(link, b"new")
    assert link.is_symlink() and (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_written_to_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=outputs.write_whole, args=(pipe, b"through"))
    writer.start()
    assert pipe.read_bytes() == b"through"
    writer.join()


def test_a_log_that_takes_standard_output_is_not_replaced(tmp_path):
    (log := tmp_path / "log").write_bytes(b"earlier, ")
    usual = os.dup(1)
    try:
        with open(log, "ab") as file:
            os.dup2(file.fileno(), 1)
        outputs.write_whole("/dev/stdout", b"a receipt, ")
        os.write(1, b"later")
    finally:
        os.dup2(usual, 1)
        os.close(usual)
    assert log.read_bytes() == b"earlier, a receipt, later"


@pytest.mark.parametrize(
    ("name", "reason"), [(".", "a folder"), ("no/such", "No such file"), ("a\0", "NUL")]
)
def test_a_bad_path_is_found_before_the_work(name, reason, tmp_path):
    with pytest.raises(sb.TraceError, match=reason), outputs.replacing(tmp_path / name):
        pytest.fail("the work began")


def test_a_killed_process_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    script = f"""
import os
from samebits.runtime.outputs import replacing
with replacing({str(path)!r}) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""
    assert python("-c", script).returncode == -signal.SIGKILL and path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["out"] or sys.platform != "linux"


def test_emit_leaves_no_part_of_a_file(tmp_path, little_room):
    (source := tmp_path / "a.qasm").write_text("qubit q; h q;")
    with pytest.raises(sb.TraceError, match="cannot write"):
        little_room(compiler.emit, str(source), "cuda", output=tmp_path / "out")
    assert not os.listdir(tmp_path / "out")


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "samebits", "run", "-", "--device", "interpreter"]
    done = subprocess.run(command, input=b"qubit q;", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
