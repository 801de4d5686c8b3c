"""The CPU backend: hand-scheduled vector MLIR, compiled by IREE."""
