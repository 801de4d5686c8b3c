"""Finds Qiskit, which is optional."""

from importlib import import_module

from samebits.ir.errors import UnavailableError


class _MissingQiskit(UnavailableError, ImportError):
    """Code that imports an optional package expects to catch ImportError."""


def require_qiskit() -> None:
    try:
        import_module("qiskit")
    except ImportError as error:
        hint = "install it with: pip install 'samebits[qiskit]'"
        raise _MissingQiskit(f"this needs Qiskit: {error}", hint=hint) from None
