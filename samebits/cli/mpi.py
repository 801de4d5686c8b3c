"""`--mpi` and `--plan` of `samebits run`. Every rank runs it, and only the first is heard."""

import functools
import io
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from samebits.cli import files
from samebits.frontend.circuit.state import State
from samebits.ir.errors import TraceError, UnavailableError
from samebits.ir.extras import require
from samebits.ir.table import MAX_QUBITS
from samebits.runtime.machine import describe_bytes
from samebits.runtime.outputs import write_npy_header
from samebits.runtime.reading import read_limited

# Each machine may have its own copy of the file, and its own kind of device.
_MAY_DIFFER = ("file", "device")
_FLAGS = {"inputs": "--input", "as_json": "--json", "use_mpi": "--mpi"}


@functools.cache
def _world() -> Any:
    from samebits.runtime.ranks import mpi

    # Other threads run kernels and compilers, and never call MPI.
    require("mpi4py", "mpi").rc.thread_level = "funneled"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        world = mpi.load().COMM_WORLD
    if any("suspicious MPI" in str(warning.message) for warning in caught):
        raise UnavailableError(
            "this mpiexec belongs to another MPI than mpi4py has loaded, so each rank is alone",
            hint="use the mpiexec beside this Python, or name the other library in MPI4PY_LIBMPI",
        )
    if world.Get_rank():
        sys.stdout = sys.stderr = open(os.devnull, "w")
    mpi.join(world)
    return world


def communicator(use_mpi: bool) -> Any:
    return _world() if use_mpi else None


def share_standard_input(group: Any) -> None:
    """A launcher gives it only to the first rank. It is buffered, so that a pack can be told."""
    own = b"" if group.rank else read_limited(sys.stdin.buffer, "<stdin>")
    sys.stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(group.gather_bytes(own)[0])))


def start_if_asked(arguments: list[str]) -> None:
    """Before they are parsed, so that a bad one is reported once, and leaves no rank waiting."""
    communicator(arguments[:1] == ["run"] and "--mpi" in takewhile("--".__ne__, arguments))


Mpi = Annotated[bool, typer.Option("--mpi", help="Share the state among mpiexec's ranks.")]
Plan = Annotated[
    bool, typer.Option("--plan", help="Print the ranks' memory and traffic, and run nothing.")
]
Ranks = Annotated[
    int | None, typer.Option(min=1, help="How many ranks --plan is for, if not those running.")
]


def _print_plan(plan: dict[str, Any]) -> None:
    ranks, exchanges = plan["ranks"], plan["exchanges"]
    rows = {
        "state": describe_bytes(plan["state_bytes"]),
        "share of a rank": describe_bytes(plan["share_bytes"]),
        "memory of a rank": "about " + describe_bytes(plan["memory_bytes_per_rank"]).split(" (")[0],
        "exchanges": f"{exchanges:,}",
        "sent by a rank": describe_bytes(plan["sent_bytes_per_rank"]),
        "sent in all": describe_bytes(plan["sent_bytes"]),
        "sent for the digest": describe_bytes(plan["digest_bytes"]),
    }
    print(
        f"{plan['qubits']} qubits, {plan['gates']} gates, {plan['format']} "
        f"on {ranks:,} rank{'s' * (ranks != 1)}: an estimate, as nothing has run"
    )
    print("\n".join(f"  {name:21}{value}" for name, value in rows.items()))
    if plan["dynamic"]:
        print("the circuit is dynamic: traffic is for one pass through each stretch of fixed gates")
    if not plan["runnable"]:
        print(f"samebits runs at most {MAX_QUBITS} qubits")
    if ranks == 1:
        print("add --ranks N to plan for more ranks")


def _plan(options: dict[str, Any], running: int) -> None:
    from samebits.frontend.sharded.estimate import estimate

    circuit = files.read_circuit(options["file"], options["inputs"])
    plan = estimate(circuit, options["format"], options["optimize"], options["ranks"] or running)
    # A count of bytes may have more digits than Python prints by default.
    sys.set_int_max_str_digits(0)
    print(json.dumps(plan)) if options["as_json"] else _print_plan(plan)


def _unseen_outputs(options: dict[str, Any], stack: ExitStack) -> dict[str, Any]:
    """The other ranks take part in saving and charting a state, but keep nothing."""
    outputs: dict[str, Any] = {"receipt": None, "key": None}
    if options["save"]:
        outputs["save"] = Path(os.devnull)
    if options["plot"]:
        outputs["plot"] = Path(stack.enter_context(tempfile.TemporaryDirectory()), "chart.svg")
    return outputs


def on_ranks(command: Callable[..., None]) -> Callable[..., None]:
    """For `run`, which has the options `use_mpi`, `plan` and `ranks`."""

    def run(options: dict[str, Any], running: int) -> None:
        if options["ranks"] is not None and not options["plan"]:
            hint = "a run takes its ranks from the launcher: mpiexec -n 4 samebits run FILE --mpi"
            raise TraceError("--ranks is for --plan", hint=hint)
        _plan(options, running) if options["plan"] else command(**options)

    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        if not options["use_mpi"]:
            return run(options, 1)
        from samebits.runtime.ranks.mpi import join

        group, _ = join(_world())
        with group.together(), ExitStack() as stack:
            flags = {
                _FLAGS.get(name, "--" + name.replace("_", "-")): str(value)
                for name, value in options.items()
                if name not in _MAY_DIFFER
            }
            group.require_same(flags | {"reading standard input": options["file"] == "-"})
            if options["file"] == "-":
                share_standard_input(group)
            run(options | (_unseen_outputs(options, stack) if group.rank else {}), group.size)

    return wrapped


def write_state(file: BinaryIO, state: State) -> None:
    """As .npy. Of a state in shares, rank 0's file gets every rank's words."""
    if (stream := getattr(state, "stream", None)) is None:
        return files.write_array(file, state.words)
    write_npy_header(file, state.words.dtype, (1 << state.num_qubits, 2))
    stream(lambda chunk: file.write(chunk.data))
