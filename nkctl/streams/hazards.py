"""Finding the steps of a plan whose outcome depends on which stream happens to be faster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nkctl.streams.plan import Plan
from nkctl.streams.steps import Access, Step

_MOST_WARNINGS = 10


class Race(NamedTuple):
    """Two steps touch one range, at least one of them writes, and no wait orders them."""

    earlier: Step
    earlier_writes: bool
    later: Step
    # The later step's access, cut down to the elements that both touch.
    shared: Access


class _History:
    """The accesses to one buffer so far, as columns, so that long plans are quick to search."""

    def __init__(self, capacity: int) -> None:
        self._rows = np.zeros((5, capacity), np.int64)
        self._length = 0

    def add(self, access: Access, stream: int, position: int) -> None:
        self._rows[:, self._length] = access.start, access.stop, access.writes, stream, position
        self._length += 1

    def conflict(
        self, access: Access, seen: np.ndarray[tuple[int], np.dtype[np.int64]]
    ) -> tuple[int, Access] | None:
        """The position and access of the latest step that races with `access`."""
        start, stop, writes, stream, position = self._rows[:, : self._length]
        racing = (position > seen[stream]) & (start < access.stop) & (access.start < stop)
        found = np.flatnonzero(racing if access.writes else racing & (writes == 1))
        if not found.size:
            return None
        last = found[-1]
        other = Access(access.buffer, int(start[last]), int(stop[last]), bool(writes[last]))
        return int(position[last]), other


def find_races(plan: Plan) -> Iterator[Race]:
    index_of = {name: index for index, name in enumerate(plan.streams)}
    # Vector clocks: seen[a, b] is the last step of stream b that stream a is sure to follow.
    seen = np.full((len(index_of), len(index_of)), -1, np.int64)
    uses = Counter(access.buffer for step in plan.steps for access in step.accesses)
    histories = {buffer: _History(count) for buffer, count in uses.items()}
    for position, step in enumerate(plan.steps):
        stream = index_of[step.stream]
        for name in step.waits_for:
            seen[stream] = np.maximum(seen[stream], seen[index_of[name]])
        seen[stream, stream] = position
        for access in step.accesses:
            if access.start == access.stop:
                continue
            if conflict := histories[access.buffer].conflict(access, seen[stream]):
                earlier, other = conflict
                start, stop = max(access.start, other.start), min(access.stop, other.stop)
                shared = access._replace(start=start, stop=stop)
                yield Race(plan.steps[earlier], other.writes, step, shared)
            histories[access.buffer].add(access, stream, position)


def warnings_about(plan: Plan) -> list[str]:
    warnings = [*_idle_waits(plan), *map(_describe, find_races(plan))]
    if len(warnings) > _MOST_WARNINGS:
        return [*warnings[:_MOST_WARNINGS], f"and {len(warnings) - _MOST_WARNINGS} more like these"]
    return warnings


def _describe(race: Race) -> str:
    earlier, later, shared = race.earlier, race.later, race.shared
    verbs = {True: "writes", False: "reads"}
    return (
        f"{later.node.source}:{later.node.line}: a race: {later.stream} {verbs[shared.writes]} "
        f"{shared.buffer}[{shared.start}:{shared.stop}], which {earlier.stream} "
        f"{verbs[race.earlier_writes]} on line {earlier.node.line}, with no wait between them. "
        f"Put {{stream: {later.stream}, wait: {earlier.stream}}} before this step."
    )


def _idle_waits(plan: Plan) -> Iterator[str]:
    begun: set[str] = set()
    for step in plan.steps:
        for name in step.waits_for:
            place = f"{step.node.source}:{step.node.line}"
            if name == step.stream:
                yield f"{place}: this wait does nothing: {name} always follows its own steps"
            elif name not in begun:
                yield f"{place}: this wait does nothing: it covers only earlier steps of {name}"
        begun.add(step.stream)
