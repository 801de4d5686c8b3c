"""The CUDA backend: CUDA C++, built by NVRTC or, for emulation, by the host's compiler."""
