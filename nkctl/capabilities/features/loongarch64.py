"""LoongArch's one feature, from AT_HWCAP or Linux's flags."""

from __future__ import annotations

from nkctl.capabilities.snapshot import Finding, Snapshot, bit_finding, word_finding

LINUX_WORDS = frozenset(("cpucfg", "lasx"))


def find(snapshot: Snapshot, feature: str) -> Finding:
    if snapshot.hwcap is not None:
        return bit_finding(snapshot.hwcap, 5, "AT_HWCAP")
    return word_finding(snapshot, "lasx")
