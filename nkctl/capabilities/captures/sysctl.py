"""The output of macOS's `sysctl -a`, or of any part of it."""

from __future__ import annotations

from nkctl.capabilities.captures.fields import read_fields
from nkctl.capabilities.features import x86_64
from nkctl.capabilities.snapshot import Snapshot

_PREFIXES = ("hw.optional.", "machdep.cpu.", x86_64.TRANSLATED)
_X86_WORDS = frozenset(map(x86_64.macos_word, x86_64.FEATURES))
# One of these comes after all the Arm features, so a listing without either has been cut.
_LAST_ARM_KEYS = ("hw.optional.arm64", "hw.optional.arm.caps")


def read_cores(text: str) -> list[Snapshot]:
    if not any(prefix in text for prefix in _PREFIXES):
        return []
    values, list_is_cut = {}, False
    for field in read_fields(text):
        if not field.key.startswith(_PREFIXES):
            continue
        if field.key.endswith("features"):
            values[field.key] = " ".join(field.words(_X86_WORDS))
            list_is_cut = field.is_unfinished
        elif field.value:
            values[field.key] = " ".join(field.value.split())
    name = values.get("machdep.cpu.brand_string")
    if _is_x86(values):
        if "Apple" in (name or ""):
            values = {x86_64.TRANSLATED: "1", **values}
        return [Snapshot("x86_64", name, flags_may_be_cut=list_is_cut, sysctl=values)]
    if any(key.startswith(("hw.optional.arm", "hw.optional.neon")) for key in values):
        is_cut = not any(key in values for key in _LAST_ARM_KEYS)
        return [Snapshot("aarch64", name, flags_may_be_cut=is_cut, sysctl=values)]
    return []


def _is_x86(values: dict[str, str]) -> bool:
    """Under Rosetta the Arm keys are there too, and describe the chip rather than the process."""
    if values.get(x86_64.TRANSLATED) == "0" and values.get("hw.optional.arm64") == "1":
        return False
    if "1" in (values.get(key) for key in (x86_64.TRANSLATED, "hw.optional.sse2")):
        return True
    return any(key in values for key in x86_64.FALLBACK_SYSCTL_KEYS)
