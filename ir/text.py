"""Modules as text. The text stands alone: gate tables and plans follow it as comments."""

import base64
import io
import re
import zlib

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from samebits.ir.dialects.aie import AIE
from samebits.ir.dialects.array import ARRAY
from samebits.ir.dialects.attributes import APPENDIX, GateTableAttr, PlanAttr, appendix_name
from samebits.ir.dialects.circuit import CIRCUIT
from samebits.ir.dialects.control import CONTROL
from samebits.ir.dialects.kernel import KERNEL
from samebits.ir.dialects.mil import MIL
from samebits.ir.dialects.products import DotKernelOp
from samebits.ir.errors import Place, TraceError
from samebits.ir.verification import verify

_DATA_LINE = re.compile(r"^// data (\w+) (\S+)\s*$", re.MULTILINE)
# A few megabytes of text could unpack to all of memory. This holds 50 million gates.
_LARGEST_APPENDIX = 1 << 29
# A comment, or a string and its closing quote if it has one.
_STRING = re.compile(r'//[^\n]*+|"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+("?)')


def new_context() -> Context:
    context = Context()
    for dialect in (Builtin, Func, ARRAY, CIRCUIT, CONTROL, KERNEL, AIE, MIL):
        context.load_dialect(dialect)
    context.load_op(DotKernelOp)
    return context


def to_text(module: ModuleOp, *, locations: bool = False) -> str:
    stream = io.StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    appendix = {
        appendix_name(attribute.data): attribute.data
        for op in module.walk()
        for attribute in op.properties.values()
        if isinstance(attribute, GateTableAttr | PlanAttr)
    }
    for name, data in appendix.items():
        stream.write(
            f"\n// data {name} {base64.b64encode(zlib.compress(data.to_bytes())).decode()}"
        )
    return stream.getvalue() + "\n"


def _place(text: str, name: str, offset: int) -> Place:
    lines = text[:offset].split("\n")
    return Place(name, len(lines), len(lines[-1]) + 1, text.split("\n")[len(lines) - 1])


def _appendix(text: str) -> dict[str, bytes]:
    appendix, room = {}, _LARGEST_APPENDIX
    for key, data in _DATA_LINE.findall(text):
        stream = zlib.decompressobj()
        appendix[key] = stream.decompress(base64.b64decode(data), room + 1)
        if (room := room - len(appendix[key])) < 0 or not stream.eof:
            raise ValueError("it is cut short, or too long")
    return appendix


def from_text(text: str, name: str = "<text>") -> ModuleOp:
    # xDSL takes exponential time to reject such a string.
    for match in _STRING.finditer(text):
        if match[1] == "":
            where = _place(text, name, match.start())
            raise TraceError("this string is never closed, or has a bad escape", where=where)
    try:
        appendix = _appendix(text)
    except (zlib.error, ValueError):
        raise TraceError(f"{name}: a `// data` line is damaged, or too long") from None
    token = APPENDIX.set(appendix)
    try:
        module = Parser(new_context(), text, name).parse_module()
        problem = verify(module)
    except ParseError as error:
        raise TraceError(error.msg, where=_place(text, name, error.span.start)) from None
    except RecursionError:
        raise TraceError(f"{name}: this module is nested too deeply") from None
    except Exception as error:
        # xDSL reports damaged text with errors of many classes.
        raise TraceError(f"{name}: {str(error) or 'this module is malformed'}") from error
    finally:
        APPENDIX.reset(token)
    if problem:
        raise TraceError(f"{name}: {problem}")
    return module
