"""Starts a worker, and talks to it."""

import base64
import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.ir import errors
from samebits.worker import arrays
from samebits.worker.protocol import VERSION, Fields, name_of, quoted


@dataclass(frozen=True)
class Program:
    """`name` is the digest that the worker knows it by. `raced` gets the end of its race."""

    name: str
    prepared: Fields = field(repr=False, compare=False)
    raced: Future[Fields] | None = field(repr=False, compare=False)
    _source: Fields = field(repr=False, compare=False)


def _name_and_source(program: Any) -> tuple[str | None, Fields]:
    if isinstance(program, Program):
        return program.name, program._source
    if isinstance(program, os.PathLike):
        return None, {"file": os.path.abspath(program)}
    if isinstance(program, bytes):
        return name_of(program), {"data": base64.b64encode(program).decode()}
    if isinstance(program, str) and ";" not in program and program.endswith((".qasm", ".sbpack")):
        hint = "give a file as a pathlib.Path"
        raise errors.TraceError(f"a string is OpenQASM text, got {quoted(program)}", hint=hint)
    if isinstance(program, str | Circuit):
        return None, {"qasm": program if isinstance(program, str) else program.to_qasm()}
    hint = "give OpenQASM text, a Circuit, a pathlib.Path, or the bytes of a file"
    raise errors.TraceError(f"a {type(program).__name__} is no program", hint=hint)


def _argument(value: Any) -> Fields:
    if isinstance(value, os.PathLike):
        return {"file": os.path.abspath(value)}
    return arrays.inline(np.asarray(value))


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, Array | np.ndarray | np.generic):
        return np.asarray(value).tolist()
    if isinstance(value, complex):
        return f"{value.real!r} + {value.imag!r}im"
    if isinstance(value, Mapping):
        return dict(value)
    raise errors.TraceError(f"a {type(value).__name__} cannot be sent to a worker")


def _error(answer: Fields) -> errors.Error:
    code = "TraceError" if answer["code"] == "RequestError" else answer["code"]
    where = answer["where"] and errors.Place(**answer["where"], text="")
    kind: type[errors.Error] = getattr(errors, code, errors.Error)
    error = kind(answer["message"], where=where, hint=answer["hint"])
    if isinstance(error, errors.OutOfRangeError | errors.MismatchError):
        error.gate = answer["gate"]
    return error


class _Pending(Future[Fields]):
    """`again` is the line with the source, for a `need`. `next` gets the end of a race."""

    def __init__(self, id: int, again: Fields | None = None):
        super().__init__()
        self.id, self.again = id, again
        self.next: _Pending | None = None
        self.set_running_or_notify_cancel()


class Client:
    """
    A worker in a process of its own. Any number of threads may use it.

    The options are those of `samebits serve`. `command` replaces that name, as with
    `["ssh", "node", "samebits", "serve"]`. `ready` is the worker's first line.
    """

    def __init__(
        self,
        device: str | None = None,
        *,
        includes: str | os.PathLike[str] | None = None,
        trust: str | os.PathLike[str] | None = None,
        key: str | os.PathLike[str] | None = None,
        memory: int | None = None,
        max_line: int | None = None,
        command: Sequence[str] | None = None,
    ):
        options = dict(device=device, includes=includes, trust=trust, key=key, memory=memory)
        given = {**options, "max-line": max_line}.items()
        flags = [f"--{name}={value}" for name, value in given if value is not None]
        words = [*(command or (sys.executable, "-P", "-m", "samebits", "serve")), *flags]
        # Ctrl-C at a prompt must not end the worker. Another command may need the terminal.
        pipe, is_apart = subprocess.PIPE, not command
        try:
            self.process = subprocess.Popen(
                words, stdin=pipe, stdout=pipe, start_new_session=is_apart
            )
        except OSError as error:
            raise errors.UnavailableError(f"cannot start {words[0]}: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self.ready: Fields = self._first_line()
        self._ids = itertools.count()
        self._writing, self._changing = threading.Lock(), threading.Lock()
        self._pending: dict[int, _Pending] = {}
        self._ended: str | None = None
        # The reader must never wait for the worker to read, so another thread answers a `need`.
        self._resending = ThreadPoolExecutor(1)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _first_line(self) -> Fields:
        line = self._output.readline()
        with contextlib.suppress(ValueError, TypeError, KeyError):
            if (ready := json.loads(line))["type"] == "ready" and ready["version"] == VERSION:
                return dict(ready)
        with self.process:
            if line:
                self.process.kill()
        if line:
            raise errors.UnavailableError(f"the worker began with {line[:100]!r}, not with ready")
        kind = errors.TraceError if self.process.returncode == 2 else errors.UnavailableError
        message = f"the worker did not start: it ended with status {self.process.returncode}"
        raise kind(message, hint="its standard error says why")

    def _receive(self, answer: Fields) -> None:
        with self._changing:
            if (future := self._pending.pop(answer["id"], None)) is None:
                return
            if answer["type"] == "need" and (again := future.again):
                self._pending[future.id], future.again = future, None
                with contextlib.suppress(RuntimeError):
                    self._resending.submit(self._send_again, future, again)
                return
            if answer["type"] == "prepared" and answer["racing"]:
                self._pending[future.id] = future.next = _Pending(future.id)
        if answer["type"] == "error":
            future.set_exception(_error(answer))
        elif answer["type"] == "cancelled":
            future.set_exception(CancelledError())
        else:
            for output in answer.get("outputs", ()):
                if "data" in output:
                    output["data"] = arrays.from_inline(output, "an output")
            future.set_result(answer)

    def _read(self) -> None:
        try:
            for line in self._output:
                if line.endswith(b"\n"):
                    self._receive(json.loads(line))
        finally:
            self._output.close()
            with self._changing:
                self._ended = f"the worker has ended, with status {self.process.wait()}"
                unanswered, self._pending = self._pending, {}
            for future in unanswered.values():
                future.set_exception(errors.DeviceError(self._ended))

    def _line(self, fields: Fields) -> bytes:
        try:
            line = json.dumps(fields, default=_as_json, allow_nan=False).encode()
        except ValueError as error:
            raise errors.TraceError(f"this cannot be sent to a worker: {error}") from None
        # The worker could not tell which request such a line was.
        if len(line) > (longest := self.ready["limits"]["line"]):
            message = f"this request has {len(line):,} bytes, and the limit is {longest:,}"
            raise errors.TraceError(message, hint="give large things as paths, or raise max_line")
        return line + b"\n"

    def _write(self, line: bytes) -> None:
        """If the worker has gone, the reader fails all that waits."""
        with self._writing, contextlib.suppress(OSError, ValueError):
            self._input.write(line)
            self._input.flush()

    def _send_again(self, future: _Pending, fields: Fields) -> None:
        try:
            self._write(self._line(fields))
        except errors.Error as error:
            if self._pending.pop(future.id, None):
                future.set_exception(error)

    def _request(self, kind: str, fields: Fields, source: Fields | None = None) -> _Pending:
        fields = {**fields, "version": VERSION, "type": kind, "id": next(self._ids)}
        line, future = self._line(fields), _Pending(fields["id"], source and fields | source)
        with self._changing:
            if self._ended:
                raise errors.DeviceError(self._ended)
            self._pending[future.id] = future
        self._write(line)
        return future

    def _job(
        self, kind: str, name: str | None, source: Fields, inputs: Any, options: Fields
    ) -> _Pending:
        if isinstance(inputs, list | tuple):
            inputs = [_argument(value) for value in inputs]
        fields = {**options, "inputs": inputs}
        if name is None:
            return self._request(kind, fields | source)
        return self._request(kind, fields | {"program": name}, source)

    def prepare(self, program: Any, inputs: Any = None, **options: Any) -> Program:
        """Waits until the program is ready. Its race goes on after that."""
        name, source = _name_and_source(program)
        future = self._job("prepare", name, source, inputs, options)
        return Program(future.result()["program"], future.result(), future.next, source)

    def submit(self, program: Any, inputs: Any = None, **options: Any) -> Future[Fields]:
        """Starts a `run`. It waits only while the worker's queue is full."""
        return self._job("run", *_name_and_source(program), inputs, options)

    def run(self, program: Any, inputs: Any = None, **options: Any) -> Fields:
        """The `result` line. An `error` line is raised."""
        return self.submit(program, inputs, **options).result()

    def cancel(self, future: Future[Fields]) -> bool:
        """Whether it was in time. If so, the future raises CancelledError."""
        if not isinstance(future, _Pending):
            raise errors.TraceError(f"cancel takes a result of submit, got {future!r}")
        return bool(self._request("cancel", {"job": future.id}).result()["found"])

    def status(self) -> Fields:
        return self._request("status", {}).result()

    def close(self, now: bool = False) -> int:
        """Waits for the jobs, or with `now` cancels them. Gives the worker's exit status."""
        if now:
            self.process.terminate()
        # A job may yet get `need`, and its source must go before the end of input does.
        for future in [] if now else list(self._pending.values()):
            if future.again is not None:
                future.exception()
        self._resending.shutdown()
        with self._writing, contextlib.suppress(OSError):
            self._input.close()
        self._reader.join()
        return self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self.close(now=kind is not None)
