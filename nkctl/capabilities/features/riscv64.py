"""RISC-V features, from `riscv_hwprobe`, AT_HWCAP or the `isa` string."""

from __future__ import annotations

from nkctl.capabilities.snapshot import Finding, Snapshot, bit_finding, word_finding

# Bits of hwprobe's key 4. In the `isa` string each goes by its own name, in lower case.
_HWPROBE_BITS = {"V": 2, "Zvbb": 17, "Zvfh": 30, "Zvfbfwma": 54}
_HWCAP_V = 21
# The mvendorid and marchid of T-Head's C906, C910 and first C920.
_DRAFT_VECTOR_CORE = (0x5B7, 0)
_DRAFT_VECTOR_DESIGNS = ("thead,c906", "thead,c910")


def find(snapshot: Snapshot, feature: str) -> Finding:
    if feature == "V":
        if sign := _sign_of_the_draft(snapshot):
            return Finding(False, f"its vectors are the incompatible 0.7.1 draft: {sign}")
        if snapshot.hwcap is not None:
            # Unlike hwprobe, this is clear when the process is forbidden the vector unit.
            allowed = bit_finding(snapshot.hwcap, _HWCAP_V, "AT_HWCAP")
            if not allowed.present or snapshot.hwprobe is None:
                return allowed
    if snapshot.hwprobe is not None:
        return bit_finding(snapshot.hwprobe, _HWPROBE_BITS[feature], "hwprobe key 4")
    return word_finding(snapshot, feature.lower())


def _sign_of_the_draft(snapshot: Snapshot) -> str | None:
    """T-Head's vendor kernels show V, in `isa` and AT_HWCAP, where version 1.0 code faults."""
    if (snapshot.vector_version or "").startswith("0."):
        return f"cpu-vector is {snapshot.vector_version}"
    if _DRAFT_VECTOR_CORE in snapshot.core_ids:
        return "mvendorid is 0x5b7 and marchid is 0"
    if snapshot.name in _DRAFT_VECTOR_DESIGNS:
        return f"the core is {snapshot.name}"
    # Kernels stopped listing the privilege modes S and U before any chip had version 1.0.
    if {"v", "u"} <= (snapshot.flags or frozenset()):
        return "the isa string is a vendor kernel's, from before version 1.0"
    return None


def isa_words(isa: str) -> list[str]:
    """The extensions of a string such as `rv64imafdcv_zicsr_zvfh`, without their versions."""
    first, *named = isa.lower()[len("rv64") :].split("_")
    end = next((index for index, letter in enumerate(first) if letter in "xz"), len(first))
    words = [*first[:end], *(_unversioned(word) for word in (first[end:], *named))]
    return [word for word in words if word and not word.isdigit()]


def _unversioned(word: str) -> str:
    """`v` for `v1p0`. A draft such as `v0p7` keeps its version, and so matches no feature."""
    name, separator, minor = word.rpartition("p")
    is_ratified = separator and minor.isdigit() and name.endswith(tuple("123456789"))
    return name.rstrip("0123456789") if is_ratified else word
