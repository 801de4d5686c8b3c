"""
Plans an evaluation: which nodes get a buffer, in which programs, and which buffers may be reused.

Who else holds a node or a buffer is read from Python's reference counts. A stray reference, such as
a debugger's, can only cost a buffer or a copy.
"""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any

from samebits.frontend.graph import Node, Several, in_order
from samebits.ir import ops
from samebits.ir.control import RESULT

# Compilers slow down on longer programs. A loop's programs repeat, so they are compiled once.
_LONGEST_SEGMENT = 1024
# Any other op takes a kernel of its own, which is as slow to compile as this many of those.
_FUSED = frozenset({ops.MAP, ops.VIEW, ops.GATHER, ops.CHECK, RESULT})
_KERNEL_LENGTH = 48
# Views that cannot be merged into one are stored at this depth, so that their chains stay short.
_DEEPEST_VIEW = 16
# Copying a smaller buffer takes less time than making its update safe from interrupts.
_WORTH_REUSING = 1 << 20


def _held_elsewhere(uses: dict[Node, int]) -> list[Node]:
    """The nodes with references other than from `uses` and from each other."""
    # One call reads all the counts, so that no other thread runs in between.
    counts = list(map(sys.getrefcount, uses))
    (own,) = map(sys.getrefcount, {object(): 0})
    return [node for (node, used), count in zip(uses.items(), counts) if count > used + own]


def _owns_buffer(node: Node) -> bool:
    """Whether nothing else can see the node's memory: no node, no NumPy view, no other library."""
    # The second reference is the argument.
    return node.buffer is not None and node.buffer.is_ours and sys.getrefcount(node.buffer) == 2


def is_only_holder(array: Any) -> bool:
    """Whether an array is the only way to its evaluated node, and to that node's memory."""
    return sys.getrefcount(array.node) == 2 and _owns_buffer(array.node)


def _stored_for(node: Node) -> Node | None:
    """The node that needs a buffer, if this one is to cost nothing later."""
    for _ in range(_DEEPEST_VIEW):
        if node.op is not ops.VIEW:
            break
        (node,) = node.inputs
    return node if node.inputs and type(node) is not Several else None


def _stored_for_result(node: Node, kept: Collection[Node]) -> Node | None:
    """A slice of a value that nobody holds is computed by itself."""
    source = node
    while source.op is ops.VIEW:
        (source,) = source.inputs
    if source.op is None or source.op is ops.CONSTANT:
        return None
    return node if source not in kept and node.type.size < source.type.size else source


def _landmark(node: Node) -> tuple[Any, ...]:
    assert node.op is not None
    fn = node.params[0][1] if node.op is ops.MAP else ""
    return node.place[1] if node.place else 0, node.op.name, str(fn)


def _cuts(order: Sequence[Node]) -> list[int]:
    """The last serial of each segment. Each ends at the same op of a loop's body, if it can."""
    lengths = list(accumulate(1 if node.op in _FUSED else _KERNEL_LENGTH for node in order))
    cuts, done = [], 0
    while lengths and lengths[-1] - done > _LONGEST_SEGMENT:
        half, full = (bisect_right(lengths, done + _LONGEST_SEGMENT // part) for part in (2, 1))
        last = min(range(full - 1, half - 1, -1), key=lambda position: _landmark(order[position]))
        # A loop and its results belong to one segment.
        whole = order[last].inputs[0] if order[last].op is RESULT else order[last]
        cuts.append(whole.last_serial if type(whole) is Several else whole.serial)
        done = lengths[last]
    return cuts


def plan(results: Sequence[Node], uses: dict[Node, int]) -> list[list[Node]]:
    """The nodes to store, in groups that each make one program. `uses` is the results' graph."""
    wanted = set(results)
    held = [node for node in _held_elsewhere(uses) if node not in wanted or not node.is_free]
    kept = set(filter(None, map(_stored_for, held)))
    kept |= set(filter(None, [_stored_for_result(node, kept) for node in results]))
    if len(uses) * _KERNEL_LENGTH <= _LONGEST_SEGMENT:
        return [in_order(kept)] if kept else []

    order = in_order(node for node in uses if node.inputs)
    cuts, segment = _cuts(order), 0
    for node in order:
        segment += segment < len(cuts) and node.serial > cuts[segment]
        for source in node.inputs if segment else ():
            if source.serial <= cuts[segment - 1] and (stored := _stored_for(source)):
                kept.add(stored)
    groups: list[list[Node]] = [[] for _ in range(len(cuts) + 1)]
    for node in in_order(kept):
        groups[bisect_left(cuts, node.serial)].append(node)
    return [group for group in groups if group]


def _is_large(node: Node) -> bool:
    return node.buffer is not None and node.buffer.nbytes >= _WORTH_REUSING


def reusable(outputs: Collection[Node], uses: dict[Node, int]) -> set[Node]:
    """The large evaluated nodes that nothing can reach once the outputs have their values."""
    # Work in place cannot be interrupted, and a loop may run for any length of time.
    if not any(map(_is_large, uses)) or Several in map(type, uses):
        return set()
    waiting = list(set(_held_elsewhere(uses)).difference(outputs))
    reached = {*waiting, *outputs}
    while waiting:
        sources = set(waiting.pop().inputs) - reached
        reached |= sources
        waiting += sources
    return {node for node in uses if _is_large(node) and node not in reached and _owns_buffer(node)}
