"""Starts and stops runs that have a checkpoint, and looks at their folders."""

import itertools
import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import samebits as sb
from samebits.frontend.checkpoints import pace
from samebits.frontend.checkpoints.resume import Checkpoint, Stopped
from samebits.frontend.circuit import report
from samebits.runtime.documents import digest_of_fields

SAMPLES = Path(__file__).parent / "data" / "checkpoints"
SMALL = sb.Circuit(3).h(0).rx(0.3, 1).cx(0, 2).t(2)
DYNAMIC = sb.Circuit.load(SAMPLES / "dynamic.qasm")
# Most other tests are of q30 with no recipe.
each_format_and_recipe = pytest.mark.parametrize(
    "format, optimize",
    [
        *[("q30", 1), ("c64", 0), ("c128", 1)],
        *[pytest.param(*x, marks=pytest.mark.slow) for x in [("q30", 0), ("c64", 1), ("c128", 0)]],
    ],
)


def run(circuit, folder=None, every=None, format="q30", optimize=0, **options):
    checkpoint = folder and Checkpoint(folder, every, circuit, format, optimize)
    options = {"device": "interpreter", "format": format, "optimize": optimize, **options}
    return report.run(circuit, checkpoint=checkpoint, **options)[0]


def stop(circuit, folder, after=1, every=None, **options):
    """Sends SIGTERM at that question whether to save, and gives the position."""
    asked, is_due = itertools.count(1), pace.Pace.is_due

    def signalling(self):
        if next(asked) == after:
            signal.raise_signal(signal.SIGTERM)
        return is_due(self)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped, match="go on from the save"):
        patch.setattr(pace.Pace, "is_due", signalling)
        run(circuit, folder, every, **options)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    return manifest(folder)["position"]


def saved(folder):
    return sorted(folder.glob("save-*[0-9]"))


def manifest(folder):
    return json.loads((saved(folder)[-1] / "checkpoint.json").read_text())


def rewrite(save, **changes):
    fields = json.loads((save / "checkpoint.json").read_text()) | changes
    fields["checksum"] = digest_of_fields(fields, "checksum")
    (save / "checkpoint.json").write_text(json.dumps(fields, indent=2))


def results(found):
    return found["digest"], list(found.get("counts", {}).items())


def resumed_at(found):
    return found["coverage"]["resumed"]["position"]


@contextmanager
def refused(folder, message):
    def contents():
        paths = [folder, *folder.rglob("*")]
        return {
            path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths
        }

    before = contents()
    with pytest.raises(sb.TraceError, match=message):
        yield
    assert contents() == before


def started(folder, *args, launcher=()):
    """The command, once it has made another save."""
    before = saved(folder)
    command = [*launcher, sys.executable, "-m", "samebits", "run", *args, "--checkpoint", folder]
    command = [*map(str, command), "--checkpoint-every", "0"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while saved(folder)[-1:] <= before[-1:]:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process
