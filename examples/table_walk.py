"""
Fills a table of uint32 from a seed, and lets many lanes walk through it.

Each read decides where the lane reads next, so the work is bound by the memory's latency. The loop
becomes one kernel. The digest is the same on every device:

    python examples/table_walk.py [--device cuda] [--mib 1024] [--lanes 262144] [--seed 0]
"""

import argparse
import time

import samebits as sb

READS = 128
SPREAD, STIR = 0x9E3779B1, 0x85EBCA6B


def fill(seed, entries):
    return sb.random.bits(sb.random.key(seed), (entries,), sb.uint32)


def walk(table, lanes):
    """`lanes` has a different uint32 for each lane, and so does the result."""

    def step(_, state):
        a, b = state
        # The high half of the product maps every uint32 into the table, whatever its length.
        entry = table[sb.mulhi(a, len(table))]
        return sb.rotl(a * SPREAD, 13) ^ entry ^ b, sb.rotl(b, 7) + sb.mulhi(entry, STIR)

    a, b = sb.fori_loop(0, READS, step, (lanes * SPREAD, lanes))
    return a ^ b


def positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return number


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.strip().splitlines()[0])
    parser.add_argument("--device", help="by default, SAMEBITS_DEVICE or auto")
    parser.add_argument("--mib", type=positive, default=1024, help="the table's size")
    parser.add_argument("--lanes", type=positive, default=1 << 18)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.mib >= 1 << 14:
        parser.error("a uint32 cannot count the entries of 16384 MiB or more")

    table = sb.compile(fill, static="entries", device=options.device)(
        options.seed, options.mib << 18
    )
    lanes = sb.arange(options.lanes, dtype=sb.uint32, device=options.device)
    run = sb.compile(walk, device=options.device)
    # The first call compiles, and is checked against the interpreter.
    sb.eval(run(table, lanes))
    started = time.perf_counter()
    sb.eval(ends := run(table, lanes))
    rate = options.lanes * READS / (time.perf_counter() - started)
    print("device", ends.device)
    print("digest", sb.digest(ends))
    print(f"{rate / 1e6:,.0f} million dependent reads a second")


if __name__ == "__main__":
    main()
