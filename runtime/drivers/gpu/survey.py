"""
Prints a line for each Vulkan device. It runs as a script, so that a broken driver ends only it.

The offsets are those of the structures in Vulkan 1.0, on a 64-bit machine.
"""

import ctypes
import struct
import sys

_VERSION_1_3 = 1 << 22 | 3 << 12
_INSTANCE_CREATE_INFO = 1
_LIMITS = 296
_SHADER_INT64 = 40
_DEVICE_LOCAL = 1
_MOST_DEVICES = 64


def main() -> None:
    vulkan = ctypes.CDLL(sys.argv[1])
    application = ctypes.create_string_buffer(
        struct.pack("iPPIPII", 0, 0, 0, 0, 0, 0, _VERSION_1_3)
    )
    fields = (_INSTANCE_CREATE_INFO, 0, 0, ctypes.addressof(application), 0, 0, 0, 0)
    instance, count = ctypes.c_void_p(), ctypes.c_uint32(_MOST_DEVICES)
    handles = (ctypes.c_void_p * _MOST_DEVICES)()
    status = vulkan.vkCreateInstance(struct.pack("iPIPIPIP", *fields), None, ctypes.byref(instance))
    status = status or vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles)
    if status < 0:
        sys.exit(f"the loader found no working driver (VkResult {status})")

    def ask(what: str, handle: int | None) -> bytes:
        answer = ctypes.create_string_buffer(4096)
        getattr(vulkan, f"vkGetPhysicalDevice{what}")(ctypes.c_void_p(handle), answer)
        return answer.raw

    for handle in handles[: count.value]:
        properties, memory = ask("Properties", handle), ask("MemoryProperties", handle)
        version, _, _, _, kind, name = struct.unpack_from("5I256s", properties)
        limits = struct.unpack_from("20I", properties, _LIMITS)
        heaps = [*struct.iter_unpack("QI4x", memory[264:520])][: memory[260]]
        own = max((size for size, flags in heaps if flags & _DEVICE_LOCAL), default=0)
        has_int64 = struct.unpack_from("55I", ask("Features", handle))[_SHADER_INT64]
        is_able = int(has_int64 and version >= _VERSION_1_3)
        shown = name.partition(b"\0")[0].decode(errors="replace")
        print("device", kind, is_able, own, limits[7], limits[19], shown)


if __name__ == "__main__":
    main()
