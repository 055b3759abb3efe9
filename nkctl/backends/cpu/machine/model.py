"""The layout of a machine, the same on every OS, and the choices that follow from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple


class Processor(NamedTuple):
    """One hardware thread. `core` and `package` are unique across the machine."""

    id: int
    core: int
    package: int = 0
    # 0 for the fastest kind of core, and higher for each slower kind.
    speed_rank: int = 0


class Cache(NamedTuple):
    level: int
    kind: str
    bytes: int
    cpus: frozenset[int]


class NumaNode(NamedTuple):
    id: int
    cpus: frozenset[int]
    memory_bytes: int | None


class Limits(NamedTuple):
    """The tightest limits of this process's control groups and all their parents."""

    cpu_quota: float | None = None
    memory_bytes: int | None = None
    # The limit less what the group already holds and could not give back.
    memory_free_bytes: int | None = None


class Machine(NamedTuple):
    processors: tuple[Processor, ...]
    affinity: frozenset[int]
    caches: tuple[Cache, ...] = ()
    numa_nodes: tuple[NumaNode, ...] = ()
    memory_bytes: int | None = None
    available_bytes: int | None = None
    limits: Limits = Limits()
    hypervisor: str | None = None

    @property
    def usable_threads(self) -> int:
        """A fraction of a CPU's quota cannot keep another thread running, so it rounds down."""
        quota = self.limits.cpu_quota
        return len(self.affinity) if quota is None else max(1, min(len(self.affinity), int(quota)))

    @property
    def usable_memory_bytes(self) -> int | None:
        """What could be allocated now without swapping or being killed."""
        known = [
            size
            for size in (self.available_bytes, self.limits.memory_free_bytes)
            if size is not None
        ]
        return min(known, default=None)

    def allowed(self) -> list[Processor]:
        """The allowed processors: one thread of each core, fast cores first, then siblings."""
        seen: Counter[int] = Counter()
        ranked = []
        for processor in self.processors:
            if processor.id in self.affinity:
                ranked.append((seen[processor.core], processor.speed_rank, processor))
                seen[processor.core] += 1
        return [processor for _, _, processor in sorted(ranked)]

    def usable_cores(self) -> list[Processor]:
        """One processor of each core that affinity and quota let this process keep busy."""
        allowed = self.allowed()
        return allowed[: min(len({each.core for each in allowed}), self.usable_threads)]

    def last_level_cache_bytes(self, cpus: Iterable[int]) -> int | None:
        """The sum of the outermost caches of `cpus`."""
        outermost = set()
        for cpu in cpus:
            own = [c for c in self.caches if cpu in c.cpus and c.kind != "instruction"]
            if not own:
                return None
            outermost.add(max(own, key=lambda cache: cache.level))
        return sum(cache.bytes for cache in outermost)
