"""Lets Ctrl-C end the command with no traceback while it is still being imported."""

import os
import signal
import sys


def _is_the_command() -> bool:
    name = sys.argv[0] if sys.argv else ""
    # While Python looks for the module of `-m`, only the original arguments name it.
    if name == "-m" and len(sys.orig_argv) > len(sys.argv):
        name = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return os.path.basename(name) == "samebits"


def _leave(*_: object) -> None:
    """Nothing needs cleaning up yet, and an exception could come out as NumPy's ImportError."""
    os._exit(128 + signal.SIGINT)


def finish() -> None:
    """From here on, Ctrl-C raises KeyboardInterrupt again."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
