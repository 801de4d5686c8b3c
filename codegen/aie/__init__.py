"""AMD's Ryzen AI NPUs: designs in the `aie` dialect, as IRON programs with C++ kernels."""
