"""`bench --emit`: a probe's source or machine code for a named target. It runs nothing."""

from __future__ import annotations

from nkctl.backends.cpu.detect import cpu_capabilities_enabled
from nkctl.capabilities.flag import Capability
from nkctl.capabilities.rules import RULES
from nkctl.data.names import look_up
from nkctl.data.report import Report
from nkctl.probes.cases import Request
from nkctl.probes.host.listing import listing

_CPU_TIERS = {str(tier.name): tier for tier in (Capability.SERIAL, *RULES)}


def emit_kernels(request: Request, form: str, target: str | None) -> Report:
    """`form` is `source` or `asm`. With no target it is this CPU."""
    tier = look_up(target, _CPU_TIERS, "target") if target is not None else None
    text = listing(request, tier, cpu_capabilities_enabled(), as_assembly=form == "asm")
    return Report("emit", {"target": tier.name if tier else None, "emit": form, "text": text})
