"""Builds, caches and runs programs on devices."""
