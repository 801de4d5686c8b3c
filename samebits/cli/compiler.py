"""`samebits emit` and `samebits opt`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from samebits.cli import files, plugins
from samebits.frontend.circuit.simulate import lower
from samebits.ir.errors import BuildError, TraceError, printable
from samebits.runtime.outputs import write_whole
from samebits.runtime.reading import decode


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TraceError(f"cannot make the folder {str(path)!r}: {error.strerror}") from None


def _write(path: Path, data: bytes) -> None:
    _make_folder(path.parent)
    write_whole(path, data)


def _save(sources: Mapping[str, str], target: str, output: Path) -> None:
    """A plug-in's tools work in another folder, as they might leave a file half written."""
    from samebits.runtime.plugins import blaming
    from samebits.runtime.targets import plugin_for, target_named

    owner = plugin_for(target_named(target))
    with TemporaryDirectory() as folder:
        for name, text in sources.items():
            for place in (output, Path(folder)):
                _write(place / name, text.encode())
            print(printable(str(output / name)))
        with blaming(owner.name, BuildError):
            built = [path.relative_to(folder) for path in owner.save_built(sources, Path(folder))]
        for path in Path(folder).rglob("*"):
            name = str(path.relative_to(folder))
            # Even an empty folder counts: a Core ML package does not open without its weights'.
            if path.is_dir():
                _make_folder(output / name)
            elif name not in sources:
                _write(output / name, path.read_bytes())
    for path in built:
        print(printable(str(output / path)))


def emit(
    file: files.CircuitFile,
    target: Annotated[str, typer.Option(help="A device, or one such as cpu:aarch64.")],
    stage: Annotated[str | None, typer.Option(help="Print the IR after this pass.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the source's files to this folder.")
    ] = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    inputs: files.Inputs = None,
    plugin: plugins.Option = None,
) -> None:
    """Print the source that a circuit lowers to. It needs no device."""
    if stage is not None and output is not None:
        raise TraceError("--output writes source, not a stage", hint="leave one of the two out")
    pipeline = plugins.pipeline_in(plugins.load(plugin))
    lowered = lower(
        files.read_circuit(file, inputs), target, format, optimize=optimize, pipeline=pipeline
    )
    if stage is not None and stage not in lowered.stages:
        hint = f"the stages are {', '.join(lowered.stages)}"
        raise TraceError(f"there is no stage called {stage!r}", hint=hint)
    if output is None:
        sys.stdout.write(lowered.source if stage is None else lowered.stages[stage])
        return
    _save(lowered.files, target, output)


def opt(
    file: Annotated[str, typer.Argument(help="A stage from `emit`, or - for standard input.")],
    passes: Annotated[str, typer.Option("--passes", "-p", help="Names, between commas.")] = "",
    plugin: plugins.Option = None,
) -> None:
    """Verify a module, run passes on it, and print the result."""
    from samebits.ir.text import from_text, to_text
    from samebits.passes.pipeline import PASSES, run_passes

    known = PASSES | plugins.passes_in(plugins.load(plugin))
    names = [name.strip() for name in passes.split(",") if name.strip()]
    for name in names:
        if name not in known:
            raise TraceError(f"no pass is called {name!r}", hint=f"there are {', '.join(known)}")
    steps = [plugins.instance(known[name]) for name in names]
    module = from_text(decode(files.read_bytes(file)), "<stdin>" if file == "-" else file)
    run_passes(module, steps, observe=lambda name, module: None)
    sys.stdout.write(to_text(module))
