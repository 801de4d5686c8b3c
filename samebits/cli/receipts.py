"""`samebits receipt`, `samebits keygen` and `samebits certify`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from samebits.cli import files, plugins
from samebits.frontend.receipts import Receipt, circuit_receipt
from samebits.ir.errors import TraceError
from samebits.runtime import certificates
from samebits.runtime.documents import Document, signing_key

Key = Annotated[
    Path | None, typer.Option(help="Sign with this private key. See `samebits keygen`.")
]
Written = Annotated[Path | None, typer.Option(help="Write a receipt of the run to this file.")]
Trust = Annotated[
    str | None,
    typer.Option(metavar="PUBLIC_KEY", help="Demand this signer: 64 hex digits, or a .pub file."),
]
_Device = Annotated[str | None, typer.Option(help="See `samebits devices`.")]
_SHOWN = 5


def _say(line: str, file: Any = None) -> None:
    """A document is someone else's text, which must not steer the terminal or forge a line."""
    print("".join(char if " " <= char <= "~" else "?" for char in line), file=file)


def _signature(document: Document, trust: str | None) -> str:
    if document.signer is None:
        return "not signed, so anyone could have written it"
    trusted = "the trusted key" if trust else "which was not checked against --trust"
    return f"signed by {document.signer}, {trusted}"


def _require_apart(written: Path | None, *others: Path | str | None) -> None:
    """A slip of the hand must not replace a private key, or the circuit."""
    for other in filter(None, others):
        if written is not None and os.path.realpath(written) == os.path.realpath(other):
            raise TraceError(f"{str(written)!r} is given for two things", hint="name another file")


@contextmanager
def issuing(
    path: Path | None, key: Path | None, circuit: str, save: Path | None
) -> Iterator[Callable[..., None]]:
    """For `run`: gives a `circuit_receipt` that writes to `path`. Bad files are found at once."""
    if path is None:
        if key is not None:
            raise TraceError("--key signs a receipt", hint="add --receipt FILE")
        yield lambda *args, **options: None
        return
    _require_apart(path, key, circuit, save)
    _require_apart(save, key)
    signer = signing_key(key)
    with files.replacing(path) as stream:

        def write(*args: Any, **options: Any) -> None:
            stream.write(circuit_receipt(*args, **options, key=signer).dumps().encode())

        yield write


def receipt(
    file: Annotated[str, typer.Argument(help="A receipt, or - for standard input.")],
    trust: Trust = None,
    replay: Annotated[
        str | None, typer.Option(metavar="FILE", help="Run this circuit, and compare the results.")
    ] = None,
    device: _Device = None,
    inputs: files.Inputs = None,
    as_json: files.Json = False,
) -> None:
    """Verify a receipt, and replay it if asked."""
    if replay is None and (device is not None or inputs):
        raise TraceError("--device and --input are for a replay", hint="add --replay FILE")
    if file == replay == "-":
        raise TraceError("the receipt and the circuit cannot both come from standard input")
    read = Receipt.loads(files.read_bytes(file), "<stdin>") if file == "-" else Receipt.load(file)
    read.verify(trust)
    again = None
    if replay is not None:
        again = read.replay(files.read_circuit(replay, inputs), device=device).evidence
    if as_json:
        verdict = {"ok": True, "signer": read.signer, "trusted": trust is not None}
        print(json.dumps({**verdict, "replay": again and again.to_json(), "receipt": dict(read)}))
        return
    _say(f"the receipt is intact, and {_signature(read, trust)}")
    _say(f"{read['subject']} {read['program']}")
    _say(f"ran on {read['device']} ({read['provenance']}), with the check {read['check']}")
    if "resumed" in read["coverage"]:
        _say("it went on from a checkpoint, and took the earlier work on that folder's word")
    if again:
        _say(f"replayed on {again.device} ({again.provenance}): the results are the same")
    else:
        _say("not replayed, so its results are only a claim")


def keygen(
    key: Annotated[Path, typer.Argument(help="A new file. KEY.pub gets the public key.")],
    as_json: files.Json = False,
) -> None:
    """Make a key to sign receipts with, and print its public half."""
    from samebits.runtime.signing import generate

    public = generate(key)
    print(json.dumps({"public_key": public, "file": str(key)}) if as_json else public)


def _summary(certificate: certificates.Certificate) -> list[str]:
    failed, refused = certificate.failed, certificate.refused
    agreed = len(certificate["cases"].keys() - failed.keys())
    reasons = Counter(map(str, refused.values())).most_common(_SHOWN)
    return [
        f"{certificate['device']} ({certificate['provenance']}): {certificate['description']}",
        f"{agreed} cases agree with the interpreter, {len(failed)} differ, "
        f"{len(refused)} were refused",
        *(f"  {failure}" for failure in [*failed.values()][:_SHOWN]),
        *(f"  {count} refused: {reason}" for reason, count in reasons),
        f"outputs {certificate['outputs']}",
    ]


def _verify(path: Path, trust: str | None, as_json: bool) -> None:
    certificate = certificates.Certificate.load(path)
    certificate.verify(trust)
    if as_json:
        verdict = {"ok": True, "signer": certificate.signer, "trusted": trust is not None}
        print(json.dumps({**verdict, "certificate": dict(certificate)}))
        return
    _say(f"the certificate is intact, and {_signature(certificate, trust)}")
    for line in _summary(certificate):
        _say(line)


def certify(
    device: _Device = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write it here, not to standard output.")
    ] = None,
    key: Key = None,
    verify: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check a stored certificate instead.")
    ] = None,
    trust: Trust = None,
    plugin: plugins.Option = None,
    as_json: files.Json = False,
) -> None:
    """Run the fixed corpus on a device, and write its certificate."""
    if verify is not None:
        if any(option is not None for option in (device, output, key)) or plugin:
            raise TraceError("--verify runs on no device, and takes only --trust and --json")
        return _verify(verify, trust, as_json)
    if trust is not None:
        raise TraceError("--trust is for a stored certificate", hint="add --verify FILE")
    pipeline = plugins.pipeline_in(plugins.load(plugin))
    _require_apart(output, key)
    with files.replacing(output) if output else nullcontext() as stream:
        certificate = certificates.certify(device, pipeline=pipeline, key=key)
        if stream:
            stream.write(certificate.dumps().encode())
    prints_json = as_json or output is None
    if prints_json:
        sys.stdout.write(certificate.dumps())
    for line in () if as_json else _summary(certificate):
        _say(line, sys.stderr if prints_json else None)
    certificate.require_ok()
