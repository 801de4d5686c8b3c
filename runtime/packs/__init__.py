"""Packs: their file, their binaries, and the test that those must pass on a device."""
