"""Gathers the commands, and turns errors into a few lines and an exit status."""

import gc
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import samebits
from samebits import _starting
from samebits.cli import compiler, machine, mpi, packs, receipts, run, serve, speed, verify
from samebits.ir import errors, interrupts
from samebits.ir.float_mode import default_rounding
from samebits.runtime.statuses import status_of

_INTERRUPTED = 130

app = typer.Typer(
    help="Run quantum circuits with the same bits on every device.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    packs.taking_packs(run.run, runs=True),
    packs.taking_packs(verify.verify, runs=True),
    packs.taking_packs(packs.pack),
    packs.taking_packs(receipts.receipt, runs=True),
    receipts.keygen,
    receipts.certify,
    serve.serve,
    packs.taking_packs(speed.tune),
    packs.taking_packs(speed.bench),
    packs.taking_packs(compiler.emit),
    compiler.opt,
    machine.devices,
    machine.cache,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"samebits {samebits.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(errors.printable(f"warning: {message}", kept="\n"), file=sys.stderr)


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


@default_rounding
def main() -> None:
    # Python has None for a stream that the shell closed.
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, stream) is None:
            setattr(sys, stream, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
    warnings.showwarning = _print_warning
    # At the default rate, collecting garbage takes a fifth of a short run.
    gc.set_threshold(200_000)
    try:
        try:
            _starting.finish()
            mpi.start_if_asked(sys.argv[1:])
            app(prog_name="samebits")
        finally:
            gc.freeze()
            _flush_output()
    except (KeyboardInterrupt, SystemExit) as ending:
        if isinstance(ending, SystemExit) and ending.code != _INTERRUPTED:
            raise
        # A second Ctrl-C ends the process at once, with no traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        interrupts.abandon_all()
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        sys.exit(1)
    except (errors.Error, MemoryError, OSError, Warning) as error:
        # In a command, the nearest line that is not ours is typer's.
        if isinstance(error, errors.Error) and error.where:
            error.where = None if error.where.file == typer.main.__file__ else error.where
        located = isinstance(error, errors.Error) and error.where is not None
        print(error if located else f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(status_of(error))
