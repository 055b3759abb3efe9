"""Load-to-use latency: one thread follows pointers through its lines in a random order."""

from __future__ import annotations

from typing import Any

import numpy as np

from nkctl.backends.cpu.codegen.chains import LOADS_A_PASS, chase_source
from nkctl.backends.cpu.codegen.memory import LINE_BYTES
from nkctl.backends.cpu.jit import load_ir
from nkctl.backends.cpu.pages import address_of, aligned_zeros, allocate_words, huge_page_fraction
from nkctl.backends.cpu.team import Call, Team
from nkctl.data.errors import WrongResultError
from nkctl.probes.workload import Workload

_LINE_WORDS = LINE_BYTES // 8


def chase_bytes(nbytes: int) -> int:
    """The lines, and the three 8-byte tables a line that laying out their order takes."""
    return nbytes + 3 * nbytes // _LINE_WORDS


class LatencyWorkload(Workload):
    ops_count = LOADS_A_PASS
    unit = "s"

    def __init__(self, team: Team, nbytes: int, fits_in_caches: bool) -> None:
        self._team, self._module = team, load_ir(chase_source())
        self._lines = nbytes // LINE_BYTES
        self._place = aligned_zeros(8).view(np.uint64)
        self._loads = 0
        team.on_each(lambda member: self._lay_out(), 1)
        if fits_in_caches:
            self.run(-(-self._lines // LOADS_A_PASS))

    def _lay_out(self) -> None:
        """One cycle through every line, with no pattern for a prefetcher to find."""
        self._words = allocate_words(self._lines * LINE_BYTES)
        self._order = np.random.default_rng(self._lines).permutation(self._lines)
        addresses = self._order * LINE_BYTES
        addresses += address_of(self._words)
        self._words[::_LINE_WORDS][self._order] = np.roll(addresses, -1).view(np.uint64)
        self._place[0] = addresses[0]

    def run(self, passes: int) -> float:
        seconds = self._team.run([Call(self._module, self._place, passes)]).seconds
        self._loads += passes * LOADS_A_PASS
        self.verify()
        return seconds

    def verify(self) -> None:
        line = int(self._order[self._loads % self._lines])
        if int(self._place[0]) != address_of(self._words) + line * LINE_BYTES:
            raise WrongResultError(f"the chase ended at the wrong line on CPU {self._team.cpus[0]}")

    def details(self) -> dict[str, Any]:
        method = {"huge_page_fraction": huge_page_fraction([self._words])}
        return {"capability": "SERIAL", "threads": 1, "method": method}
