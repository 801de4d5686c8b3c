"""Backends: from kernel IR to source text, and from that to binaries. They need no device."""
