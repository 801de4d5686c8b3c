"""
Runs the command, or a script, where IREE's compiler and NVRTC cannot be imported.

    python -m tests.no_compiler [--card CAPABILITY TWIN] (COMMAND... | -c SCRIPT)

Its last line on standard error lists the compilers that were asked for. With --card, the CUDA
driver is a stand-in. That checks each image as a card would, and then runs the kernel of the same
name, and so of the same source, from TWIN: the same pack, built for cuda:emulated.
"""

import atexit
import ctypes
import re
import struct
import sys

COMPILERS = ("iree.compiler", "cuda.bindings.nvrtc")


class Blocker:
    asked = set()

    def find_spec(self, name, path=None, target=None):
        if name in COMPILERS:
            self.asked.add(name)
            raise ModuleNotFoundError(f"No module named {name!r}")


def _take(values, groups, threads):
    source, index, taken, count, width = struct.unpack("5q", values)
    for at in range(min(count, groups * threads)):
        position = ctypes.c_int64.from_address(index + 8 * at).value
        ctypes.memmove(taken + at * width, source + position * width, width)


def _image(address):
    """The bytes, and the capability of machine code or None for PTX, which ends with a zero."""
    head = ctypes.string_at(address, 64)
    if not head.startswith(b"\x7fELF"):
        return ctypes.string_at(address), None
    sections, flags, size, count = struct.unpack_from("QI6xHH", head, 40)
    return ctypes.string_at(address, sections + size * count), flags >> 8 & 0xFF


def use_made_up_card(capability, twin):
    from types import SimpleNamespace

    import numpy as np

    from samebits.runtime.drivers import cuda_context
    from samebits.runtime.packs import container
    from tests.made_up_cuda import Driver, Status

    class Card(Driver):
        CUdevice_attribute = SimpleNamespace(
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=capability // 10,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=capability % 10,
        )

        def _ModuleLoadData(self, address):
            image, built = _image(address)
            if built is None:
                runs = int(re.search(rb"\.target sm_(\d+)", image)[1]) <= capability
            else:
                runs = built // 10 == capability // 10 and built <= capability
            self.require(runs, f"an image for {built} suits a card of {capability}")
            return [(self.stack[-1], image)] if runs else Status.CUDA_ERROR_ILLEGAL_ADDRESS

        def _ModuleGetFunction(self, module, name):
            self.require(name in module[1], "a function is in its module")
            if name == b"take":
                return [(module[0], _take)]
            library = next(one for one in libraries if b"launch_" + name in one)
            (own,) = Driver._ModuleLoadData(self, np.frombuffer(library, np.uint8).ctypes.data)
            return Driver._ModuleGetFunction(self, own, name)

    libraries = [one for one in container.read(twin).members.values() if one[:4] == b"\x7fELF"]
    card = Card()
    cuda_context._bindings = lambda: card
    atexit.register(lambda: print("broken rules:", card.broken_rules, file=sys.stderr))


def main():
    sys.meta_path.insert(0, Blocker())
    atexit.register(lambda: print("compilers:", sorted(Blocker.asked), file=sys.stderr))
    if sys.argv[1] == "--card":
        use_made_up_card(int(sys.argv[2]), sys.argv[3])
        del sys.argv[1:4]
    if sys.argv[1] == "-c":
        return exec(sys.argv[2], {})
    from samebits.cli import main

    main()


if __name__ == "__main__":
    main()
