"""Load-to-use latency: one thread follows pointers through its lines in a random order."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nkctl.backends.cpu.codegen.chains import LOADS_A_PASS, chase_source
from nkctl.backends.cpu.codegen.memory import LINE_BYTES
from nkctl.backends.cpu.jit import NativeModule, load_ir
from nkctl.backends.cpu.pages import (
    Words,
    address_of,
    aligned_zeros,
    allocate_words,
    huge_page_fraction,
)
from nkctl.backends.cpu.team import Call, Team
from nkctl.data.errors import WrongResultError
from nkctl.probes.workload import Workload

_LINE_WORDS = LINE_BYTES // 8


def chase_bytes(nbytes: int) -> int:
    """The lines, and the three 8-byte tables a line that laying out their order takes."""
    return nbytes + 3 * nbytes // _LINE_WORDS


def link_lines(words: Words, spacing: int, seed: int) -> NDArray[np.int64]:
    """Link every `spacing`th word into one cycle, with no pattern for a prefetcher to find.

    Gives the addresses in the order that a chase visits them.
    """
    order = np.random.default_rng(seed).permutation(words.size // spacing)
    addresses = order * (8 * spacing)
    addresses += address_of(words)
    words[::spacing][order] = np.roll(addresses, -1).view(np.uint64)
    return addresses


@functools.cache
def chase_module() -> NativeModule:
    return load_ir(chase_source())


class LatencyWorkload(Workload):
    ops_count = LOADS_A_PASS
    unit = "s"

    def __init__(self, team: Team, nbytes: int, fits_in_caches: bool) -> None:
        self._team, self._module = team, chase_module()
        self._lines = nbytes // LINE_BYTES
        self._place = aligned_zeros(8).view(np.uint64)
        self._loads = 0
        team.on_each(lambda member: self._lay_out(), 1)
        if fits_in_caches:
            self.run(-(-self._lines // LOADS_A_PASS))

    def _lay_out(self) -> None:
        self._words = allocate_words(self._lines * LINE_BYTES)
        self._addresses = link_lines(self._words, _LINE_WORDS, seed=self._lines)
        self._place[0] = self._addresses[0]

    def run(self, passes: int) -> float:
        seconds = self._team.run([Call(self._module, self._place, passes)]).seconds
        self._loads += passes * LOADS_A_PASS
        self.verify()
        return seconds

    def verify(self) -> None:
        if int(self._place[0]) != int(self._addresses[self._loads % self._lines]):
            raise WrongResultError(f"the chase ended at the wrong line on CPU {self._team.cpus[0]}")

    def details(self) -> dict[str, Any]:
        method = {"huge_page_fraction": huge_page_fraction([self._words])}
        return {"capability": "SERIAL", "threads": 1, "method": method}
