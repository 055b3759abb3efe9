"""The made-up device: contexts, memory, and streams that run on threads.

It is stricter than CUDA where that shows a mistake: freeing memory does not wait for the device.
"""

import itertools
import threading
import time
from collections import deque

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, INVALID_HANDLE = 1, 2, 201, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, PEERS_ALREADY = 500, 600, 700, 704
FIRST_CONTEXT = 1 << 40
MEMORY_BYTES = 512 * 2**20

thread = threading.local()
# Streams, events, modules and functions, by handle.
objects = {}
# By address: the context (None for pinned memory) and the bytes.
allocations = {}
peers = set()
# A fault is sticky: every later wait reports it.
faults = []
_handles = itertools.count(1 << 41, 16)


class StatusError(RuntimeError):
    def __init__(self, status):
        self.status = status
        super().__init__(f"status {status}")


def context(error):
    """Where CUDA would silently make a context on device 0, this refuses."""
    if not getattr(thread, "context", 0):
        raise error(INVALID_CONTEXT)
    return thread.context


def add(thing, error):
    thing.context, handle = context(error), next(_handles)
    objects[handle] = thing
    return handle


def find(handle, kind, error):
    if not isinstance(objects.get(handle), kind):
        raise error(INVALID_HANDLE)
    return objects[handle]


def allocation_at(address, size=1):
    """The start of the allocation that holds a range, or None for pageable memory."""
    for start, (_, block) in list(allocations.items()):
        if start <= address < start + block.size:
            assert address + size <= start + block.size, "a copy runs past its allocation"
            return start
    return None


class Stream:
    def __init__(self):
        self._work, self._lock, self.busy = deque(), threading.Lock(), False

    def queue(self, work, uses=()):
        """`uses` are allocations, which must outlive the work."""
        with self._lock:
            self._work.append((work, {start: allocations[start] for start in uses}))
            if not self.busy:
                self.busy = True
                threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        while True:
            with self._lock:
                if not self._work:
                    self.busy = False
                    return
                work, uses = self._work.popleft()
            if any(allocations.get(start) is not block for start, block in uses.items()):
                faults.append(ILLEGAL_ADDRESS)
            work()


class Event:
    """Each recording is a new moment, and a wait is for the latest one so far."""

    def __init__(self):
        self.reached, self.time = None, None

    def record(self, stream):
        self.reached = reached = threading.Event()

        def reach():
            self.time = time.perf_counter()
            reached.set()

        # An idle device takes the time at once, and not when a thread gets its turn.
        stream.queue(reach) if stream.busy else reach()
