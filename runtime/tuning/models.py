"""The name of a device's model, under which a tuning file keeps its winners. It must not change."""

import platform
import subprocess
import sys
from functools import cache

from samebits.runtime import machine
from samebits.runtime.device import Device
from samebits.runtime.plugins import EMULATED, Name

# A virtual machine may give one name to several generations, and Arm gives none.
_NUMBERS = ("cpu family", "model", "CPU implementer", "CPU part")


def _brand() -> str:
    if sys.platform != "darwin":
        return platform.machine()
    command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@cache
def processor() -> str:
    try:
        with (machine.ROOT / "proc/cpuinfo").open(errors="replace") as file:
            lines = [line.partition(":") for line in iter(lambda: file.readline().strip(), "")]
    except OSError:
        lines = []
    fields = {name.strip(): " ".join(value.split()) for name, _, value in lines}
    name = fields.get("model name") or _brand()
    numbers = "/".join(fields[number] for number in _NUMBERS if number in fields)
    return f"{name} ({numbers})" if numbers else name


def model_of(device: Device) -> str:
    """A description starts with the model, and goes on after a comma with what may be upgraded."""
    name = Name.parse(device.name)
    if name.family == "cpu" or name.variant == EMULATED:
        return f"{name}: {processor()}"
    return f"{name._replace(variant='')}: {device.description.partition(',')[0]}"
