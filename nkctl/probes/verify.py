"""Proving capability bits by running their kernels, each in a child that may die of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from nkctl.backends.cpu.detect import cpu_capabilities_compiled
from nkctl.backends.isolation import ChildDiedError, ChildTimeoutError, call_in_child
from nkctl.backends.survey import DeviceInfo
from nkctl.capabilities.flag import Capability, bits_of
from nkctl.data.errors import NkctlError, WrongResultError

# A kernel takes milliseconds, but an emulator can take most of a minute to load its compiler.
_TIMEOUT_SECONDS = 120.0
_TRIALS = "nkctl.probes.host.trial"


def _load_trials() -> None:
    import_module(_TRIALS)


def _share_the_compiler() -> None:
    """Load NumPy and LLVM once for all the forks, if a first child survives doing so.

    NumPy itself faults on the oldest CPUs, and that must become rows, not the end of nkctl.
    """
    with contextlib.suppress(NkctlError):
        call_in_child(_load_trials, timeout=_TIMEOUT_SECONDS, fork=True)
        _load_trials()


def _prove_on_cpu(bit: Capability) -> list[str]:
    from nkctl.probes.host.trial import prove_capability

    return prove_capability(bit)


def verify_device(device: DeviceInfo) -> Iterator[dict[str, Any]]:
    """An entry of `checks` for each enabled bit."""
    if device.enabled != device.enabled & cpu_capabilities_compiled():
        return
    _share_the_compiler()
    for bit in bits_of(device.enabled):
        yield _verify(device, bit)


def _verify(device: DeviceInfo, bit: Capability) -> dict[str, Any]:
    instructions: list[str] = []
    try:
        instructions = call_in_child(_prove_on_cpu, bit, timeout=_TIMEOUT_SECONDS, fork=True)
        verdict, reason = "pass", None
    except (ChildDiedError, ChildTimeoutError, WrongResultError) as error:
        verdict, reason = "fail", str(error)
    except NkctlError as error:
        verdict, reason = "inconclusive", str(error)
    return {
        "name": bit.name,
        "device": device.id,
        "verdict": verdict,
        "reason": reason,
        "instructions": instructions,
    }
