"""The GPU bits, and what each builds on."""

from __future__ import annotations

from nkctl.capabilities.flag import NO_CAPABILITIES, Capability
from nkctl.capabilities.settings import disabled_capabilities

# Each bit comes after the one that it builds on.
_BUILDS_ON = {
    Capability.CUDA: NO_CAPABILITIES,
    Capability.AMPERE: Capability.CUDA,
    Capability.ADA: Capability.AMPERE,
    Capability.HOPPER: Capability.AMPERE,
    Capability.BLACKWELL: Capability.AMPERE,
    Capability.ROCM: NO_CAPABILITIES,
    Capability.CDNA2: Capability.ROCM,
    Capability.CDNA3: Capability.CDNA2,
    Capability.RDNA3: Capability.ROCM,
    Capability.METAL: NO_CAPABILITIES,
    Capability.APPLE7: Capability.METAL,
}


def generations_of(family: Capability) -> Capability:
    """The bit CUDA, ROCM or METAL, with all that build on it."""
    mask = family
    for bit, base in _BUILDS_ON.items():
        if base & mask:
            mask |= bit
    return mask


def enabled_gpu_bits(detected: Capability, compiled: Capability) -> Capability:
    """The bits in both masks, less those that NKCTL_DISABLE names and those that build on them."""
    disabled, enabled = disabled_capabilities(), NO_CAPABILITIES
    for bit, base in _BUILDS_ON.items():
        if bit in detected & compiled and bit not in disabled and base in enabled:
            enabled |= bit
    return enabled
