"""`vmap` and `grad`. Each traces a function, and records its ops again by the rules for them."""
