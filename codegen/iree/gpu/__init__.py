"""Compute shaders for Vulkan and Metal, through IREE and SPIR-V."""
