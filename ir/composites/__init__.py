"""Functions written over the primitives. Every module here is loaded, to register its own."""
