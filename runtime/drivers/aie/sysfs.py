"""Finds NPUs among the accelerators that Linux lists."""

from pathlib import Path
from typing import NamedTuple

from samebits.ir.errors import DeviceError, UnavailableError

ACCELERATORS = Path("/sys/class/accel")
NODES = Path("/dev/accel")
_DRIVER = "amdxdna"
_AMD = "0x1022"
# By PCI device and revision. A binary for another generation can give zeros and no error.
_KNOWN = {
    ("0x1502", "0x00"): ("npu1", "Phoenix or Hawk Point"),
    ("0x17f0", "0x10"): ("npu2", "Strix"),
    ("0x17f0", "0x11"): ("npu2", "Strix Halo"),
    ("0x17f0", "0x20"): ("npu2", "Krackan"),
}
_EMULATE = "aie:emulated runs the same designs on this machine"


class Npu(NamedTuple):
    """`address` is its PCI address, and `node` its file in /dev."""

    generation: str
    model: str
    firmware: str
    address: str
    node: Path


def _read(folder: Path, name: str) -> str:
    try:
        return (folder / "device" / name).read_text(errors="replace").strip()
    except OSError:
        return "unknown"


def _drivers() -> dict[Path, str]:
    folders = sorted(ACCELERATORS.glob("accel*"), key=lambda path: (len(path.name), path.name))
    links = {folder: folder / "device" / "driver" for folder in folders}
    return {
        folder: link.resolve().name if link.exists() else "none" for folder, link in links.items()
    }


def npu_folders() -> list[Path]:
    return [folder for folder, driver in _drivers().items() if driver == _DRIVER]


def find_npu(number: int) -> Npu:
    folders = npu_folders()
    if not folders:
        others = "".join(
            f"; {path.name} has the driver {name}" for path, name in _drivers().items()
        )
        raise UnavailableError(
            f"no device in {ACCELERATORS} has the driver {_DRIVER}{others}",
            hint=f"it needs a Ryzen AI processor and Linux 6.14 or later; {_EMULATE}",
        )
    if number >= len(folders):
        count = "is only 1 NPU" if len(folders) == 1 else f"are only {len(folders)} NPUs"
        raise UnavailableError(f"there {count}", hint="they are called aie, aie:1 and so on")
    folder = folders[number]
    vendor, device, revision = (_read(folder, name) for name in ("vendor", "device", "revision"))
    if vendor != _AMD or (device, revision) not in _KNOWN:
        raise DeviceError(
            f"{folder.name} is of an unknown generation: "
            f"vendor {vendor}, device {device}, revision {revision}",
            hint=f"samebits has designs for npu1 and npu2 only; {_EMULATE}",
        )
    address, firmware = (folder / "device").resolve().name, _read(folder, "fw_version")
    return Npu(*_KNOWN[device, revision], firmware, address, NODES / folder.name)
