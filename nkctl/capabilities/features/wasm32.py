"""WebAssembly features: those whose instructions the engine accepted in a module."""

from __future__ import annotations

from nkctl.capabilities.snapshot import Finding, Snapshot


def find(snapshot: Snapshot, feature: str) -> Finding:
    if snapshot.flags is None:
        return Finding(None, "the engine cannot be asked to validate a module")
    valid = feature in snapshot.flags
    return Finding(valid, f"the engine {'accepts' if valid else 'rejects'} a module that uses it")
