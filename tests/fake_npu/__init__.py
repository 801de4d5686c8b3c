"""A made-up machine with an AMD NPU: its sysfs tree, its toolchain, and pyxrt."""
