"""Commands that generate and check the maths functions. They are not part of the package."""
