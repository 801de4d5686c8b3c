"""
Prints a line for each Vulkan device. It runs as a script, so that a broken driver ends only it.

The offsets are those of Vulkan's structures on a 64-bit machine.
"""

import ctypes
import struct
import sys

_VERSION_1_3 = 1 << 22 | 3 << 12
_INSTANCE_CREATE_INFO = 1
_LIMITS = 296
# Among the limits, counted in words.
_BUFFER_RANGE, _STAGE_BUFFERS, _GROUP_THREADS, _GROUP_WIDTH = 7, 19, 58, 59
# The types of the structures with the features of Vulkan 1.0, 1.1 and 1.2.
_FEATURES = (1000059000, 49, 51)
# A feature is its structure, and its place there.
_FLOAT64 = (0, 39)
_INTEGERS = {
    "shaderInt64": (0, 40),
    "shaderInt16": (0, 41),
    "storageBuffer16BitAccess": (1, 0),
    "storageBuffer8BitAccess": (2, 2),
    "shaderInt8": (2, 8),
}
_DEVICE_LOCAL = 1
_MOST_DEVICES = 64


def _features(vulkan: ctypes.CDLL, handle: int | None) -> set[tuple[int, int]]:
    chain = [ctypes.create_string_buffer(256) for _ in _FEATURES]
    for link, kind, following in zip(chain, _FEATURES, [*map(ctypes.addressof, chain[1:]), 0]):
        struct.pack_into("iP", link, 0, kind, following)
    vulkan.vkGetPhysicalDeviceFeatures2(ctypes.c_void_p(handle), chain[0])
    flags = [struct.unpack_from("55I", link, 16) for link in chain]
    return {(k, place) for k, own in enumerate(flags) for place, flag in enumerate(own) if flag}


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
        limits = struct.unpack_from("60I", properties, _LIMITS)
        heaps = [*struct.iter_unpack("QI4x", memory[264:520])][: memory[260]]
        own = max((size for size, flags in heaps if flags & _DEVICE_LOCAL), default=0)
        features = _features(vulkan, handle) if version >= _VERSION_1_3 else set()
        is_able, has_float64 = int(features >= {*_INTEGERS.values()}), int(_FLOAT64 in features)
        threads = min(limits[_GROUP_THREADS], limits[_GROUP_WIDTH])
        sizes = (own, limits[_BUFFER_RANGE], limits[_STAGE_BUFFERS], threads)
        shown = name.partition(b"\0")[0].decode(errors="replace")
        print("device", kind, is_able, has_float64, *sizes, shown)


if __name__ == "__main__":
    main()
