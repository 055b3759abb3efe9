"""RISC-V features, from `riscv_hwprobe`, AT_HWCAP or the `isa` string."""

from __future__ import annotations

from nkctl.capabilities.snapshot import Finding, Snapshot, bit_finding, word_finding

# Bits of hwprobe's key 4. In the `isa` string each goes by its own name, in lower case.
_HWPROBE_BITS = {"V": 2, "Zvbb": 17, "Zvfh": 30, "Zvfbfwma": 54}
_HWCAP_V = 21
# The mvendorid and marchid of T-Head's C906, C910 and first C920.
_DRAFT_VECTOR_CORE = (0x5B7, 0)


def find(snapshot: Snapshot, feature: str) -> Finding:
    if feature == "V":
        version = snapshot.vector_version or ""
        if version.startswith("0.") or _DRAFT_VECTOR_CORE in snapshot.core_ids:
            return Finding(False, "these T-Head cores have the incompatible 0.7.1 draft at most")
        if snapshot.hwcap is not None:
            # Unlike hwprobe, this is clear when the process is forbidden the vector unit.
            allowed = bit_finding(snapshot.hwcap, _HWCAP_V, "AT_HWCAP")
            if not allowed.present or snapshot.hwprobe is None:
                return allowed
    if snapshot.hwprobe is not None:
        return bit_finding(snapshot.hwprobe, _HWPROBE_BITS[feature], "hwprobe key 4")
    return word_finding(snapshot, feature.lower())


def isa_words(isa: str) -> list[str]:
    """The extensions of a string such as `rv64imafdcv_zicsr_zvfh`, without their versions."""
    first, *named = isa.lower()[len("rv64") :].split("_")
    end = next((index for index, letter in enumerate(first) if letter in "xz"), len(first))
    words = [*first[:end], *(_unversioned(word) for word in (first[end:], *named))]
    return [word for word in words if word and not word.isdigit()]


def _unversioned(word: str) -> str:
    name, separator, minor = word.rpartition("p")
    has_version = separator and minor.isdigit() and name[-1:].isdigit()
    return name.rstrip("0123456789") if has_version else word
