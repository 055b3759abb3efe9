"""AMD targets for `bench --emit`, which need no ROCm."""

from __future__ import annotations

from functools import partial

from nkctl.backends.contract.grid import GridTarget
from nkctl.backends.rocm import compiler
from nkctl.backends.rocm.dialect import HipDialect

EXAMPLES = ("gfx90a", "gfx942", "gfx1100")


def target_named(name: str) -> GridTarget | None:
    if not compiler.ARCHITECTURE.fullmatch(name):
        return None
    return GridTarget(name, HipDialect(name), partial(compiler.assembly, architecture=name))
