"""Why a CPU bit is or is not enabled: the feature, prerequisite, OS state or setting."""

from __future__ import annotations

from typing import Any, NamedTuple

from nkctl.capabilities.decode import Cpu, find
from nkctl.capabilities.flag import Capability, bits_of, names_of
from nkctl.capabilities.rules import RULES, architecture_of, with_prerequisites


class Requirement(NamedTuple):
    """One feature that a bit needs, itself or through the prerequisite `capability`."""

    capability: str
    feature: str
    present: bool | None
    evidence: str


class Explanation(NamedTuple):
    # One of enabled, absent, unknown, disabled, refused and not-compiled.
    status: str
    reason: str
    requirements: tuple[Requirement, ...] = ()

    def to_json(self) -> dict[str, Any]:
        missing = (need.feature for need in self.requirements if need.present is False)
        return {
            "status": self.status,
            "reason": self.reason,
            "missing": list(dict.fromkeys(missing)),
            "features": [need._asdict() for need in self.requirements],
        }


def explain(cpu: Cpu, bit: Capability) -> Explanation:
    if bit == Capability.SERIAL and bit in cpu.enabled:
        return Explanation("enabled", "every CPU runs serial code")
    if architecture_of(bit) not in (None, cpu.architecture):
        reason = f"it is a bit of {architecture_of(bit)}, and this is {cpu.architecture}"
        return Explanation("absent", reason)
    requirements = tuple(
        Requirement(str(owner.name), feature, *find(cpu.cores, feature))
        for owner in bits_of(with_prerequisites(bit))
        if owner in RULES
        for feature in RULES[owner].features
    )
    return Explanation(*_decide(cpu, bit, requirements), requirements)


def _decide(cpu: Cpu, bit: Capability, requirements: tuple[Requirement, ...]) -> tuple[str, str]:
    if bit in cpu.enabled:
        return "enabled", "the CPU and the OS give all that it needs"
    if bit in cpu.unknown:
        return "unknown", f"cannot tell {_listed(bit, requirements, None)}"
    if bit not in cpu.detected:
        return "absent", f"missing {_listed(bit, requirements, False)}"
    if bit not in cpu.compiled:
        return "not-compiled", f"nkctl has no kernel for it on {cpu.architecture}"
    if bit in cpu.disabled:
        return "disabled", "it is detected, but NKCTL_DISABLE names it"
    if named := ", ".join(names_of(with_prerequisites(bit) & cpu.disabled)):
        return "disabled", f"it is detected, but NKCTL_DISABLE names its prerequisite {named}"
    return "refused", f"it is detected, but the OS refused the AMX tiles ({cpu.amx_refusal})"


def _listed(bit: Capability, requirements: tuple[Requirement, ...], present: bool | None) -> str:
    """The features in that state, by the bit that they belong to. A few get their evidence."""
    chosen = [need for need in requirements if need.present is present]
    groups: dict[str, list[str]] = {}
    for need in chosen:
        text = f"{need.feature} ({need.evidence})" if len(chosen) <= 2 else need.feature
        groups.setdefault(need.capability, []).append(text)
    return "; ".join(
        ", ".join(texts) + ("" if owner == bit.name else f" for its prerequisite {owner}")
        for owner, texts in groups.items()
    )
