"""NVIDIA's targets by name, for `bench --emit`."""

from __future__ import annotations

from functools import partial

from nkctl.backends.contract.grid import GridTarget
from nkctl.backends.cuda import compiler
from nkctl.backends.cuda.chips import Chip
from nkctl.backends.cuda.dialect import CudaDialect
from nkctl.capabilities.flag import Capability

EXAMPLES = ("sm_75", "sm_80", "sm_89", "sm_90a", "sm_100", "sm_120")
_OF_GENERATION = {"ampere": "sm_80", "ada": "sm_89", "hopper": "sm_90a", "blackwell": "sm_100"}


def target_named(name: str) -> GridTarget | None:
    name = _OF_GENERATION.get(name, name)
    if not compiler.ARCHITECTURE.fullmatch(name):
        return None
    chip = Chip(int(name.removeprefix("sm_").rstrip("af")))
    enabled = chip.capabilities
    if name == "sm_90":
        enabled ^= Capability.HOPPER
    assemble = partial(compiler.assembly, architecture=name)
    return GridTarget(name, CudaDialect(chip, enabled), assemble)
