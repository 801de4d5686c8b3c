"""`optimize=1`, the first recipe. It is frozen: docs/recipes.md states it, and digests guard it."""
