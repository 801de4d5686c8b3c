"""How the ranks on one machine divide its processors, its memory and its cards."""

import os
import socket
from dataclasses import dataclass

from samebits.ir.errors import TooLargeError
from samebits.runtime import host, machine, placement
from samebits.runtime.device import ALWAYS_FITS, Device
from samebits.runtime.devices import AUTO, auto_names, device_name, open_device
from samebits.runtime.plugins import Name
from samebits.runtime.ranks.group import Group

# One process, too, leaves a smaller state to `auto`, which then picks no card.
_WORTH_PLACING = 1 << 20


@dataclass(frozen=True)
class Node:
    """This rank is number `rank` of the machine's `ranks`. `processors` are its fair part."""

    rank: int = 0
    ranks: int = 1
    processors: int = 1


@dataclass(frozen=True)
class Placed:
    """With no `device`, each program is left to `auto`. `passed_over` is as in `Evidence`."""

    device: str | None
    passed_over: tuple[tuple[str, str], ...] = ()


def node_of(group: Group) -> Node:
    """Ranks that the launcher has bound to processors of their own keep all of those."""
    affinity = getattr(os, "sched_getaffinity", None)
    own = affinity(0) if affinity else set(range(os.cpu_count() or 1))
    name = socket.gethostname()
    every = group.gather([name, f"{sum(1 << processor for processor in own):x}"])
    beside = {rank: int(mask, 16) for rank, (other, mask) in enumerate(every) if other == name}
    rivals = sum(mask & beside[group.rank] != 0 for mask in beside.values())
    processors = min([len(own) // rivals, *(most // len(beside) for most in machine.quotas())])
    return Node(list(beside).index(group.rank), len(beside), max(processors, 1))


def _own_card(name: str, node: Node) -> str:
    """The family's cards go round the machine's ranks, which share them if there are too few."""
    cards = [card for card in auto_names(True) if Name.parse(card).family == name]
    return cards[node.rank % len(cards)] if cards else name


def device_for(asked: object, node: Node, nbytes: int, what: str) -> Placed:
    """A device with room for this rank's share."""

    def with_room(device: Device) -> Device:
        device.require_memory(nbytes, what)
        # The host's memory is only promised, so nothing else would notice before it runs out.
        together = nbytes * node.ranks
        if device.space == host.SPACE and node.ranks > 1 and together > ALWAYS_FITS:
            if together > (free := machine.free_memory(is_shared=True)):
                raise TooLargeError(
                    f"{what} needs {machine.describe_bytes(together)} for the {node.ranks} ranks "
                    f"on {socket.gethostname()}, which has {machine.describe_bytes(free)} free",
                    hint="spread the ranks over more machines",
                )
        return device

    name = device_name(asked)
    if name != AUTO:
        # "cuda:0" is spelled "cuda" too, but it names one card.
        is_family = asked in (None, name) and name == Name.parse(name).family != "cpu"
        return Placed(with_room(open_device(_own_card(name, node) if is_family else name)).name)
    if nbytes < _WORTH_PLACING:
        return Placed(None)
    families = dict.fromkeys(Name.parse(name).family for name in placement.candidates(nbytes))
    names = [_own_card(family, node) for family in families]
    device, passed_over = placement.first_that_works(names, with_room)
    return Placed(device.name, passed_over)
