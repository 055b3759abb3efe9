"""A device's ceiling, as the fields of a result."""

from __future__ import annotations

from typing import Any

from nkctl.backends.contract.grid import Ceiling


def ceiling_fields(ceiling: Ceiling | None) -> dict[str, Any]:
    if ceiling is None:
        return {}
    share = ceiling.healthy_share
    return {
        "limit": ceiling.limit,
        "limit_basis": ceiling.basis,
        "healthy_min": None if share is None else share * ceiling.limit,
    }
