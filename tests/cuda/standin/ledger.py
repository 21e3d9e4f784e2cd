"""The stand-in's state: which device is current, and what the devices were asked to do."""

import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

DEVICES = 2
CAPACITY = 80 * 10**9


@dataclass
class Counts:
    """`bytes` are those of the arrays that each launch reads or writes, once each."""

    launches: Counter = field(default_factory=Counter)
    bytes: int = 0
    uploads: int = 0
    waits: list = field(default_factory=list)
    peak: int = 0


class Ledger:
    """With `dry`, kernels, products and FFTs are counted but not run."""

    def __init__(self):
        self.dry, self.held, self.open = False, 0, []

    @contextmanager
    def counting(self):
        counts = Counts(peak=self.held)
        self.open.append(counts)
        try:
            yield counts
        finally:
            self.open = [other for other in self.open if other is not counts]

    def launch(self, name, nbytes, times=1):
        for counts in self.open:
            counts.launches[name] += times
            counts.bytes += nbytes

    def upload(self):
        for counts in self.open:
            counts.uploads += 1

    def wait(self, cause):
        for counts in self.open:
            counts.waits.append(cause)

    def allocate(self, nbytes):
        self.held += nbytes
        for counts in self.open:
            counts.peak = max(counts.peak, self.held)


class Stream:
    """Work runs at once, but each stream knows how much of every other it has waited for."""

    def __init__(self, non_blocking=False):
        self.seen = Counter({self: 1})

    def __enter__(self):
        self._before, current.stream = current.stream, self
        return self

    def __exit__(self, *_):
        current.stream = self._before

    def record(self):
        event = self.seen.copy()
        self.seen[self] += 1
        return event

    def wait_event(self, event):
        self.seen |= event

    def follow(self, last_use=None):
        """This use of an array, which must be ordered after its last."""
        if last_use and self.seen[last_use[0]] < last_use[1]:
            raise RuntimeError("a race: another stream may still be using this array")
        return self, self.seen[self]


class _Current(threading.local):
    id, stream = 0, Stream()


ledger, current = Ledger(), _Current()


class Device:
    def __init__(self, device=None):
        self.id, self._before = current.id if device is None else device, []
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")

    def __enter__(self):
        self._before.append(current.id)
        current.id = self.id
        return self

    def __exit__(self, *_):
        current.id = self._before.pop()

    @property
    def mem_info(self):
        return CAPACITY - ledger.held, CAPACITY

    def synchronize(self):
        ledger.wait("synchronize")
