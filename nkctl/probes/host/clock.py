"""The core clock, measured: a chain of one-cycle operations takes as many cycles as it is long."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nkctl.backends.cpu.codegen.chains import CLOCK_CYCLES_A_PASS, clock_source
from nkctl.backends.cpu.jit import NativeModule, load_ir
from nkctl.backends.cpu.pages import aligned_zeros
from nkctl.backends.cpu.team import Call, Team
from nkctl.data.errors import WrongResultError
from nkctl.probes.workload import Workload

_START, _ADD, _XOR = 0x9E37_79B9_7F4A_7C15, 0xBF58_476D_1CE4_E5B9, 0x94D0_49BB_1331_11EB
_CHECKED_PASSES = 5


@functools.cache
def _module() -> NativeModule:
    return load_ir(clock_source())


def clock_calls(team: Team, passes: int) -> list[Call]:
    calls = [Call(_module(), aligned_zeros(24).view(np.uint64), passes) for _ in team.cpus]
    for call in calls:
        call.data[:] = np.array([_START, _ADD, _XOR], np.uint64)
    return calls


def clocks_of(seconds: Sequence[float], passes: int) -> list[float]:
    return [passes * CLOCK_CYCLES_A_PASS / max(own, 1e-9) for own in seconds]


def check_clock(team: Team) -> None:
    expected = _START
    for _ in range(_CHECKED_PASSES * CLOCK_CYCLES_A_PASS // 2):
        expected = (expected + _ADD) % 2**64 ^ _XOR
    calls = clock_calls(team, _CHECKED_PASSES)
    team.run(calls)
    for cpu, call in zip(team.cpus, calls, strict=True):
        if int(call.data[0]) != expected:
            raise WrongResultError(f"the clock's chain gave a wrong answer on CPU {cpu}")


class ClockWorkload(Workload):
    """The clock of the slowest core, while all of the team's cores are busy."""

    ops_count = CLOCK_CYCLES_A_PASS
    unit = "op/s"

    def __init__(self, team: Team) -> None:
        self._team = team

    def run(self, passes: int) -> float:
        return max(self._team.run(clock_calls(self._team, passes)).each)

    def verify(self) -> None:
        check_clock(self._team)

    def details(self) -> dict[str, Any]:
        return {"capability": "SERIAL", "instruction": "add+xor", "threads": len(self._team)}
