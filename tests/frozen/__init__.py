"""
The released bits. An entry of tests/data/frozen.json may be added, and is never changed.

`python -m tests.frozen --add` records the entries that are missing.
"""

import json
from pathlib import Path

PATH = Path(__file__).parent.parent / "data" / "frozen.json"
FROZEN = json.loads(PATH.read_text())


def save(sections):
    """An entry takes one line, so that a diff shows what it touches."""
    parts = []
    for section, entries in sorted(sections.items()):
        lines = (f"  {json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries))
        parts.append(f" {json.dumps(section)}: {{\n" + ",\n".join(lines) + "\n }")
    PATH.write_text("{\n" + ",\n".join(parts) + "\n}\n")
