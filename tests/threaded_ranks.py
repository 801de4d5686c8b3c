"""Ranks as threads of this process, with the part of MPI that a group uses."""

import contextvars
import queue
import threading
from itertools import product

from samebits.runtime.ranks.group import Group


class _Sent:
    def Test(self):
        return True


class _Receipt:
    def __init__(self, box, into, seconds):
        self.box, self.into, self.seconds, self.is_done = box, into, seconds, False

    def Test(self):
        if not self.is_done:
            try:
                data = self.box.get(timeout=self.seconds)
            except queue.Empty:
                return False
            self.into[: len(data)], self.is_done = data, True
        return True

    def Cancel(self):
        self.is_done = True


class Channel:
    """`sent` has the length of each message."""

    def __init__(self, boxes, rank):
        self.boxes, self.rank, self.sent = boxes, rank, []

    def Isend(self, buf, dest, tag):
        self.sent.append(len(buf))
        self.boxes[self.rank, dest, tag].put(buf.copy())
        return _Sent()

    def Irecv(self, buf, source, tag):
        # Blocking spares the interpreter's lock. Notices, which have the other tag, are only polled.
        return _Receipt(self.boxes[source, self.rank, tag], buf, 0.02 if tag == 1 else 0)


def outcomes(ranks, function):
    """What `function(comm)` returned or raised on each rank."""
    # Made on demand, a box could be made by both its threads at once, and lose a message.
    boxes = {key: queue.SimpleQueue() for key in product(range(ranks), range(ranks), (1, 2))}
    results = [None] * ranks

    def run(rank):
        group = Group(Channel(boxes, rank), rank, ranks)
        try:
            results[rank] = function(group)
        except BaseException as error:
            results[rank] = error
        group.leave()

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(run, rank), daemon=True)
        for rank in range(ranks)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(240)
        assert not thread.is_alive(), "a rank hangs"
    return results


def on_ranks(ranks, function):
    results = outcomes(ranks, function)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
