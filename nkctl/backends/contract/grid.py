"""What a GPU-shaped device tells the probes: its size, and how to spell a kernel for it.

The probes' kernels are written once, in the C that OpenCL, CUDA, HIP and Metal share. A dialect
supplies the rest.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nkctl.backends.contract.devices import Device
from nkctl.capabilities.flag import Capability


class GridLimits(NamedTuple):
    # Multiprocessors, compute units or cores.
    compute_units: int
    largest_group: int
    memory_bytes: int
    largest_buffer_bytes: int
    # All of the last-level cache, or None where the driver cannot be trusted to say.
    cache_bytes: int | None
    # A core runs a group's threads one after another, as a CPU driver does, not side by side.
    threads_take_turns: bool


class Parameter(NamedTuple):
    """A kernel's parameter: a buffer that it reads, one that it writes, or a scalar."""

    name: str
    type_name: str
    role: Literal["in", "out", "value"] = "value"


class Arithmetic(NamedTuple):
    """The device's fastest multiply-add in one element type."""

    type_name: str
    lanes: int
    # An expression for `{a} * {b} + {c}`. Integers wrap, so `type_name` is unsigned for them.
    multiply_add: str
    # What results call it.
    instruction: str
    capability: Capability


class Dialect(ABC):
    """A kernel language. Its prelude defines `u32` and `line`."""

    # Comes first in every program. `line` is the vector of u32 that one load moves best; it has
    # `+` and `*`, and `splat(x)` makes one from a u32.
    prelude: str
    line_bytes: int
    # For each element type that compute-direct can run.
    arithmetic: dict[str, Arithmetic]

    @abstractmethod
    def kernel(self, name: str, parameters: Sequence[Parameter], body: str) -> str:
        """An entry point. `body` sees the u32s `worker`, its index in the grid, and `workers`."""

    def program(self, name: str, parameters: Sequence[Parameter], body: str) -> str:
        return f"{self.prelude}\n\n{self.kernel(name, parameters, body)}\n"

    def why_no_arithmetic(self, dtype: str) -> str:
        return f"the device has no {dtype} arithmetic"


class GridDevice(Device):
    """A device that runs grids of thread groups, and is measured by `nkctl.probes.grid`."""

    probe_family = "grid"
    limits: GridLimits
    dialect: Dialect
