"""Proving capability bits by running their kernels, each in a child that may die of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from nkctl.backends import registry
from nkctl.backends.isolation import ChildDiedError, ChildTimeoutError, call_in_child
from nkctl.backends.survey import DeviceInfo
from nkctl.capabilities.flag import Capability, bits_of
from nkctl.data.errors import NkctlError, UnavailableError, UnsupportedError, WrongResultError

# A kernel takes milliseconds, but an emulator can take most of a minute to load its compiler.
_TIMEOUT_SECONDS = 120.0

Check = dict[str, Any]
# Given a device's id and a bit, it runs that bit's kernels and gives their instructions.
Proof = Callable[[str, Capability], list[str]]


def verify_cpu(device: DeviceInfo) -> Iterator[Check]:
    """An entry of `checks` for each enabled bit. The children are forks, to stay in an emulator."""
    # NumPy and LLVM are loaded once for all the forks, but only if a first child survives that:
    # NumPy itself faults on the oldest CPUs, which must become rows and not the end of nkctl.
    with contextlib.suppress(NkctlError):
        call_in_child(_load_compiler, timeout=_TIMEOUT_SECONDS, fork=True)
        _load_compiler()
    for bit in bits_of(device.enabled):
        yield _check(device, bit, _prove_on_cpu, fork=True)


def verify_accelerator(device: DeviceInfo) -> Iterator[Check]:
    """The same for any other device. Drivers do not survive a fork."""
    for bit in bits_of(device.enabled):
        yield _check(device, bit, _prove_on_accelerator, fork=False)


def _check(device: DeviceInfo, bit: Capability, prove: Proof, fork: bool) -> Check:
    instructions: list[str] = []
    try:
        instructions = call_in_child(
            _attempt, prove, device.id, bit, timeout=_TIMEOUT_SECONDS, fork=fork
        )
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


def _attempt(prove: Proof, device_id: str, bit: Capability) -> list[str]:
    """A missing library says nothing of the hardware, and must not read as a crash."""
    try:
        return prove(device_id, bit)
    except NkctlError:
        raise
    except Exception as error:
        raise UnavailableError(f"it could not be tried: {type(error).__name__}: {error}") from None


def _load_compiler() -> None:
    import_module("nkctl.probes.host.trial")


def _prove_on_cpu(device_id: str, bit: Capability) -> list[str]:
    from nkctl.probes.host.trial import prove_capability

    return prove_capability(bit)


def _prove_on_accelerator(device_id: str, bit: Capability) -> list[str]:
    """One checked pass of each compute probe that the bit brings."""
    from nkctl.probes.runner import open_suite
    from nkctl.probes.workload import Case, Settings

    ran = []
    device = registry.device_named(device_id)
    with contextlib.closing(open_suite(device, Settings(quick=True))) as suite:
        direct = [dtype for dtype, tiers in suite.compute_tiers().items() if bit in tiers]
        shapes = [shape for shape in suite.matrix_shapes() if shape.capability == bit]
        cases = [Case("compute-direct", dtype, bit) for dtype in direct]
        cases += [Case("compute-cmma", shape.dtype, bit, shape.config) for shape in shapes]
        for case in cases:
            with contextlib.closing(suite.prepare(case)) as workload:
                workload.run(1)
                workload.verify()
                ran.append(workload.details().get("instruction") or f"{case.probe}.{case.dtype}")
    if not ran:
        raise UnsupportedError(f"nkctl has no {bit.name} kernel for this device")
    return list(dict.fromkeys(ran))
