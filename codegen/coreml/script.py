"""A model as a Python script, which builds its MIL with coremltools and saves the package."""

import re

from xdsl.ir import SSAValue

from samebits.ir.dialects import mil
from samebits.ir.dialects.attributes import array_type
from samebits.ir.types import Data

OUTPUT = "out"
_HEADER = re.compile(r"# The Core ML model (\w+), ")
_SCRIPT = """\
# The Core ML model {name}, emitted by samebits.
# Its inputs are digits in radix {radix}. No product or partial sum exceeds {peak}.
import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

LAYOUT = {layout}
INPUTS = [mb.TensorSpec(shape, types.fp16) for shape in {shapes}]


@mb.program(input_specs=INPUTS, opset_version=ct.target.macOS13)
def program({inputs}):
{body}
    return {output}


def save(path):
    ct.convert(
        program,
        convert_to="mlprogram",
        minimum_deployment_target=ct.target.macOS13,
        # The usual passes fold and fuse, and the bound is proved for these ops alone.
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
    ).save(path)


if __name__ == "__main__":
    save("{name}.mlpackage")
"""


def input_name(number: int) -> str:
    return f"x{number}"


def model_name(text: str) -> str | None:
    """None for a unit that is no model."""
    return found[1] if (found := _HEADER.match(text)) else None


def _literal(value: Data) -> str:
    if not value.ndim:
        return f"np.float16({int(value)})"
    rows = "".join(
        f"        {row},\n" for row in value.astype(int).reshape(-1, value.shape[-1]).tolist()
    )
    return f"np.array([\n{rows}    ], np.float16).reshape{value.shape}"


def script_of(model: mil.ModelOp) -> str:
    *ops, last = model.body.ops
    names: dict[SSAValue, str] = {arg: input_name(k) for k, arg in enumerate(model.body.args)}
    lines = []
    for number, op in enumerate(ops):
        name = names[op.results[0]] = OUTPUT if op.results[0] in last.operands else f"t{number}"
        if isinstance(op, mil.ConstOp):
            lines.append(f"    {name} = {_literal(op.value)}")
            continue
        assert isinstance(op, mil.ComputeOp)
        given = [f"{key}={names[x]}" for key, x in zip(mil.OPERANDS[op.fn].split(), op.operands)]
        if op.fn == "reduce_sum":
            given += [f"axes=[{mil.SUMMED_AXIS}]", "keep_dims=True"]
        lines.append(f'    {name} = mb.{op.fn}({", ".join(given)}, name="{name}")')
    layout = model.layout
    return _SCRIPT.format(
        name=model.param("name"),
        radix=layout.radix,
        peak=model.peak(),
        layout=layout._asdict(),
        shapes=[array_type(arg.type).shape for arg in model.body.args],
        inputs=", ".join(names[arg] for arg in model.body.args),
        body="\n".join(lines),
        output=OUTPUT,
    )
