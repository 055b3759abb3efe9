"""Every kernel that nkctl can generate, by architecture. `caps` imports this, so it is light."""

from __future__ import annotations

from importlib import import_module

from nkctl.backends.cpu.codegen.instruction import Instruction, MemoryUnit
from nkctl.capabilities.flag import NO_CAPABILITIES, Capability

# Each is a module here, with `INSTRUCTIONS` and `MEMORY_UNITS`.
ARCHITECTURES = ("x86_64", "aarch64", "riscv64", "ppc64le", "loongarch64", "wasm32")


def instructions(architecture: str) -> tuple[Instruction, ...]:
    known = architecture in ARCHITECTURES
    return import_module(f"{__package__}.{architecture}").INSTRUCTIONS if known else ()


def memory_units(architecture: str) -> tuple[MemoryUnit, ...]:
    known = architecture in ARCHITECTURES
    return import_module(f"{__package__}.{architecture}").MEMORY_UNITS if known else ()


def compiled_capabilities(architecture: str) -> Capability:
    """The bits that have a kernel of their own instructions."""
    mask = NO_CAPABILITIES
    for instruction in instructions(architecture):
        mask |= instruction.capability
    return mask
