"""Digests, samples and expectations of shares. Weights are integers, which ranks add exactly."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
from blake3 import blake3

from samebits.frontend.array import Array
from samebits.frontend.dynamic.programs import HALVES
from samebits.frontend.dynamic.states import require_weight, running_sums
from samebits.frontend.evaluate import buffer_of, leaf
from samebits.frontend.sharded import exchange, programs
from samebits.frontend.sharded.shares import Shares
from samebits.ir.formats import WEIGHT_BITS
from samebits.ir.reference.scalars import mulhi
from samebits.ir.types import I64, U8, U64, Data
from samebits.runtime import machine, settings

# A shot finds its block by the blocks' weights, which are under 2% of a share, and then its place.
BLOCK = 128
_BLOCKS_AT_ONCE = 4096


def stream(shares: Shares, words: Array, consume: Callable[[Data], object]) -> None:
    """On rank 0, `consume` gets the whole state's bytes in order, each chunk only for that call."""
    group, buffer = shares.group, buffer_of(words.node)
    incoming = np.empty(min(exchange.MESSAGE_BYTES, buffer.nbytes), U8)
    starts = range(0, buffer.nbytes, len(incoming))
    for chunk in buffer.chunks() if group.rank == 0 else ():
        consume(chunk)
    with group.transferring():
        for start in starts if group.rank else ():
            group.transfer(buffer.read(start, start + len(incoming)), 0, None, 0)
        for source in range(1, group.size) if group.rank == 0 else ():
            for _ in starts:
                group.transfer(None, source, incoming, source)
                consume(incoming)


def digest(shares: Shares, words: Array) -> str:
    hasher = blake3(
        max_threads=1 if shares.group.rank else settings.threads() or machine.processors()
    )
    stream(shares, words, lambda chunk: hasher.update(chunk.data))
    return str(shares.group.gather(hasher.hexdigest())[0])


def _weight(shares: Shares, words: Array) -> int:
    run = partial(programs.BLOCK_WEIGHTS, words, len(words))
    return int(np.asarray(shares.call("weight", run))[0])


def halves(shares: Shares, words: Array, qubit: int) -> tuple[int, int]:
    """The whole state's weights where the qubit is 0, and where it is 1."""
    if qubit < shares.local:
        sums = shares.call("halves", partial(HALVES, words, np.array(1 << qubit, I64)))
        own = [int(np.asarray(half)) for half in sums]
    else:
        weight = _weight(shares, words)
        own = [0, weight] if shares.rows.start >> qubit & 1 else [weight, 0]
    zeros, ones = map(sum, zip(*shares.group.gather(own)))
    require_weight(zeros + ones)
    return zeros, ones


def _places(shares: Shares, words: Array, blocks: Data, left: Data, block: int) -> Data:
    """For each shot, the first place in its block where the weights add up to more than `left`."""
    order, places = np.argsort(blocks), np.empty(len(blocks), I64)
    found, firsts, rows = np.unique(blocks[order], return_index=True, return_inverse=True)
    firsts, count = np.append(firsts, len(blocks)), min(_BLOCKS_AT_ONCE, len(words) // block)
    for start in range(0, len(found), count):
        some = found[start : start + count]
        run = partial(programs.WEIGHTS_WITHIN, words, np.pad(some, (0, count - len(some))), block)
        running = np.cumsum(np.asarray(shares.call("weights", run))[: len(some)])
        before = np.append(np.uint64(0), running[block - 1 :: block])
        shots = slice(firsts[start], firsts[start + len(some)])
        thresholds = left[order[shots]] + before[rows[shots] - start]
        places[order[shots]] = np.searchsorted(running, thresholds, side="right") % block
    return places


def sample(shares: Shares, words: Array, draws: Data) -> Data:
    """A basis index for each draw. Every rank has the same draws, and finds those in its share."""
    group, block = shares.group, min(BLOCK, len(words))
    sums = np.asarray(shares.call("blocks", lambda: programs.BLOCK_WEIGHTS(words, block)))
    running, total = running_sums(sums)
    bounds = [0, *accumulate(group.gather(total))]
    require_weight(bounds[-1])
    thresholds = mulhi(draws, np.array(bounds[-1], U64))
    owners = np.searchsorted(np.array(bounds[1:], U64), thresholds, side="right")
    left = thresholds[owners == group.rank] - np.uint64(bounds[group.rank])
    blocks = np.searchsorted(running, left, side="right").astype(I64)
    places = _places(shares, words, blocks, left - (running[blocks] - sums[blocks]), block)
    own = (shares.rows.start + blocks * block + places).astype("<i8")
    indices = np.empty(len(draws), I64)
    every = b"".join(group.gather_bytes(own.tobytes()))
    indices[np.argsort(owners, kind="stable")] = np.frombuffer(every, "<i8")
    return indices


def _dots(shares: Shares, words: Array, others: Array, start: int, flips: int, signs: int) -> int:
    """A string's sum over the amplitudes that it pairs with `others`, which begin at `start`."""
    inner, turns = len(others) - 1, (flips & signs).bit_count()
    first = (start ^ flips & ~inner) & len(words) - 1
    string = np.array([first, flips & inner, signs & inner, turns & 1], I64)
    total = int(np.asarray(shares.call("dots", lambda: programs.DOTS(words, others, string))))
    # Y is i X Z. The partner's index gives the sign, and each two turns give another.
    negations = (shares.rows.start + first & signs).bit_count() + turns + turns // 2
    return -total if negations & 1 else total


def expectations(shares: Shares, words: Array, masks: Data) -> Data:
    """One for each row of `pauli_masks`. Strings that flip the same ranks share a transfer."""
    group, buffer, strings = shares.group, buffer_of(words.node), masks.tolist()
    require_weight(sum(group.gather(_weight(shares, words))))
    by_partner: dict[int, list[int]] = defaultdict(list)
    for term, (flips, _) in enumerate(strings):
        by_partner[group.rank ^ flips >> shares.local].append(term)
    totals = [0] * len(strings)
    for term in by_partner.pop(group.rank, ()):
        totals[term] = _dots(shares, words, words, 0, *strings[term])
    incoming = np.empty(min(4 * exchange.MESSAGE_BYTES, buffer.nbytes), U8)
    for partner, terms in by_partner.items():
        for start in range(0, buffer.nbytes, len(incoming)):
            outgoing = buffer.read(start, start + len(incoming))
            with group.transferring():
                group.transfer(outgoing, partner, incoming, partner)
            others = Array(leaf(incoming.view(words.dtype).reshape(-1, 2), shares.device))
            first = start // len(incoming) * len(others)
            for term in terms:
                totals[term] += _dots(shares, words, others, first, *strings[term])
    sums = np.array([sum(parts) % (1 << 64) for parts in zip(*group.gather(totals))], U64)
    return np.array([float(total) * 2.0**-WEIGHT_BITS for total in sums.view(I64).tolist()])
