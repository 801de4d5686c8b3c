"""What a kernel takes of a card's multiprocessor, as the driver reports it."""

from typing import Any

from samebits.codegen.program import Launch
from samebits.runtime.drivers.cuda import CudaDevice

_WARP = 32


def occupancy(device: CudaDevice, binary: bytes, launch: Launch) -> dict[str, Any]:
    """`occupancy` is the share of a multiprocessor's warps that such blocks fill."""
    from cuda.bindings import driver

    kernel: Any = device.load(binary, [launch.entry])[launch.entry]
    function = kernel.function

    def attribute(name: str) -> Any:
        return getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")

    limit = attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
    device.call("cuFuncSetAttribute", function, limit, launch.scratch)
    registers, local, shared = (
        int(device.call("cuFuncGetAttribute", attribute(name), function))
        for name in ("NUM_REGS", "LOCAL_SIZE_BYTES", "SHARED_SIZE_BYTES")
    )
    shape = (function, launch.threads, launch.scratch)
    blocks = int(device.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *shape))
    threads = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR
    room = int(device.call("cuDeviceGetAttribute", threads, device.call("cuCtxGetDevice")))
    return {
        "registers": registers,
        "threads": launch.threads,
        "local_bytes": local,
        "shared_bytes": shared + launch.scratch,
        "occupancy": blocks * -(-launch.threads // _WARP) * _WARP / room,
    }
