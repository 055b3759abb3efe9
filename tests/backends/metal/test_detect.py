import json
import os
import sys
from types import SimpleNamespace

import pytest

import nkctl
from nkctl import Capability
from nkctl.backends import registry
from nkctl.backends.metal import detect, loader
from tests.backends.metal.mac import run_on_mac, stand_in_mac

METAL, APPLE7 = Capability.METAL, Capability.APPLE7


def test_families_give_bits_and_a_low_power_gpu_comes_last():
    with stand_in_mac():
        assert nkctl.metal_count_devices() == 3
        wanted = [METAL | APPLE7, METAL | APPLE7, METAL]
        assert [nkctl.metal_capabilities_detected(ordinal) for ordinal in range(3)] == wanted
        assert [nkctl.metal_capabilities_enabled(ordinal) for ordinal in range(3)] == wanted
        assert nkctl.metal_capabilities_compiled() == METAL | APPLE7
        with pytest.raises(ValueError, match="the last is metal:2"):
            nkctl.stream_init_metal(3)


@pytest.mark.parametrize(
    ("mac", "reason"),
    [
        ({"macos": None}, "Metal needs macOS"),
        ({"macos": 10}, "too old"),
        ({"gpus": ""}, "Metal offers no device"),
        ({"gpus": "0"}, "SIGABRT"),
    ],
)
def test_no_devices_has_a_reason(mac, reason):
    with stand_in_mac(**mac):
        assert nkctl.metal_count_devices() == 0 and reason in registry.survey("metal").reason


def test_without_pyobjc_the_reason_is_the_command():
    with stand_in_mac() as patch:
        patch.setattr(detect, "find_spec", lambda name: None)
        assert registry.survey("metal").reason.endswith("pip install pyobjc-framework-Metal")
        assert not nkctl.metal_capabilities_compiled()


def test_the_version_of_macos_comes_from_the_kernel(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release="23.6.0"), raising=False)
    assert detect.macos_version() == 14


def test_cores_come_from_the_registry_or_are_unknown(monkeypatch):
    listing = '+-o AGXAcceleratorG14X\n    {\n      "gpu-core-count" = 38\n    }'
    for command, cores in (
        ((sys.executable, "-c", f"print({listing!r})"), 38),
        ((sys.executable, "-c", ""), None),
        (("/no/such/program",), None),
    ):
        monkeypatch.setattr(loader, "_IOREG", command)
        assert loader._apple_gpu_cores() == cores


def test_devices_lists_the_inventory(mac):
    first, _, intel = json.loads(run_on_mac("devices", "-d", "metal", "--json").stdout)["devices"]
    assert (first["name"], first["families"]) == ("Stand-in 1007", ["Apple7", "Mac2"])
    assert (first["memory_bytes"], first["compute_units"]) == (2**30, None)
    assert intel["low_power"] and intel["families"] == ["Mac2"]
