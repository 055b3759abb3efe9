"""POWER features, from hwcaps, or from the processor's name where a capture has only that."""

from __future__ import annotations

from itertools import takewhile

from nkctl.capabilities.snapshot import Finding, Snapshot, bit_finding

_FIRST_GENERATION = {"VSX": 7, "ISA 3.0": 9}


def find(snapshot: Snapshot, feature: str) -> Finding:
    if snapshot.hwcap is not None and snapshot.hwcap2 is not None:
        if feature == "VSX":
            return bit_finding(snapshot.hwcap, 7, "AT_HWCAP")
        return bit_finding(snapshot.hwcap2, 23, "AT_HWCAP2")
    generation = generation_of(snapshot.name or "")
    if generation is None:
        return Finding(None, "the processor's generation is not recorded")
    # A partition in compatibility mode names the generation that it acts as.
    return Finding(generation >= _FIRST_GENERATION[feature], f"it runs as POWER{generation}")


def generation_of(name: str) -> int | None:
    """9 for `POWER9 (raw), altivec supported`."""
    digits = "".join(takewhile(str.isdecimal, name[len("power") : len("power") + 2]))
    return int(digits) if name.lower().startswith("power") and digits else None
