"""The CPUs that work should run on."""

from __future__ import annotations

from nkctl.backends.cpu.machine import read_machine


def usable_cpus() -> list[int]:
    """One CPU id for each core that affinity and quota let this process keep busy."""
    return [processor.id for processor in read_machine().usable_cores()]
