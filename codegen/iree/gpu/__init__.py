"""Compute shaders for Vulkan and Metal, through IREE and SPIR-V."""

# In each workgroup. Vulkan promises only 128, so its devices are asked.
THREADS = 256
