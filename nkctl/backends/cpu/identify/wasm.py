"""Asking a WebAssembly engine what it runs, by having it validate one tiny module a feature."""

from __future__ import annotations

from importlib import import_module

from nkctl.capabilities.snapshot import Snapshot

_A_VECTOR = "4100 fd0f"  # i32.const 0; i8x16.splat
_INSTRUCTIONS = {
    "simd128": _A_VECTOR,
    "relaxed-simd": _A_VECTOR + _A_VECTOR + "fd8002",  # i8x16.relaxed_swizzle
}


def trial_module(feature: str) -> bytes:
    """A module with one function, `() -> v128`, that uses the feature."""
    header_type_and_function = bytes.fromhex("0061736d 01000000  0105 01 60 00 01 7b  0302 01 00")
    body = bytes.fromhex(f"00 {_INSTRUCTIONS[feature]} 0b")
    return header_type_and_function + bytes((0x0A, len(body) + 2, 1, len(body))) + body


def read_snapshot(architecture: str) -> Snapshot:
    try:
        # Pyodide's bridge to the engine. WASI has none.
        js = import_module("js")
    except ImportError:
        return Snapshot(architecture)
    accepted = [
        feature
        for feature in _INSTRUCTIONS
        if js.WebAssembly.validate(js.Uint8Array.new(list(trial_module(feature))))
    ]
    return Snapshot(architecture, "WebAssembly engine", flags=frozenset(accepted))
