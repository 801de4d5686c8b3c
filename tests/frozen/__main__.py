"""It has a process of its own, as one that remembers programs would not use their ops again."""

import gc
import os
import sys

from tests.frozen import FROZEN, digests, save

# `--quick` saves a third of the time.
MIDDLE_WIDTHS = ("int16", "int32", "uint8", "uint16", "uint32")

if __name__ == "__main__":
    os.environ["SAMEBITS_DEVICE"] = "interpreter"
    gc.set_threshold(200_000)
    unused = digests.watch_tables()
    skipped = MIDDLE_WIDTHS if sys.argv[1:] == ["--quick"] else ()
    found = digests.compute(skipped)
    if sys.argv[1:] == ["--add"]:
        for section, entries in found.items():
            for name, entry in entries.items():
                FROZEN[section][name] = entry | FROZEN[section].get(name, {})
        save(FROZEN)
    problems = [*digests.problems(FROZEN, found, skipped)]
    problems += [f"no case in tests/frozen reaches the op {name}" for name in sorted(unused)]
    sys.exit("\n".join(problems) or 0)
