"""The real `nkctl caps` as other CPUs, under QEMU."""

import json

import pytest

from nkctl.backends.cpu.detect import host_architecture
from tests.capabilities.samples import detected
from tests.emulation import emulated_json

pytestmark = pytest.mark.skipif(host_architecture() != "x86_64", reason="needs an x86-64 host")

NEON = "NEON NEONHALF NEONBFDOT NEONFHM NEONSDOT"
SVE = "SVE SVEHALF SVESDOT SVEBFDOT SVE2"
MODELS = [
    ("x86_64", "qemu64", ""),
    ("x86_64", "Nehalem", ""),
    ("x86_64", "SandyBridge", ""),
    ("x86_64", "Haswell", "HASWELL"),
    ("x86_64", "Haswell,-xsave", ""),
    ("x86_64", "Haswell,-avx", ""),
    ("x86_64", "Haswell,-fma", ""),
    ("x86_64", "Haswell,-bmi2", ""),
    ("x86_64", "Haswell,-f16c", ""),
    ("x86_64", "Haswell,level=4", ""),
    ("x86_64", "Skylake-Server", "HASWELL"),
    ("x86_64", "max", "HASWELL"),
    ("aarch64", "cortex-a53", "NEON"),
    ("aarch64", "neoverse-n1", "NEON NEONHALF NEONSDOT"),
    ("aarch64", "a64fx", "NEON NEONHALF SVE SVEHALF"),
    ("aarch64", "max", f"{NEON} {SVE} SME SMEF64"),
    ("aarch64", "max,sme=off", f"{NEON} {SVE}"),
    ("aarch64", "max,sve=off", NEON),
    ("ppc64le", "power8", ""),
    ("ppc64le", "power9", "POWERVSX"),
]


@pytest.mark.parametrize(("architecture", "model", "expected"), MODELS)
def test_detection_and_the_replay_of_its_dump(architecture, model, expected):
    report = emulated_json(architecture, model, "caps", "--dump")
    [device] = report["devices"]
    assert device["architecture"] == architecture
    assert device["detected"]["names"] == ["SERIAL", *expected.split()]
    assert device["enabled"] == device["detected"]
    assert (device["unknown"], report["warnings"]) == ([], [])
    assert detected(json.dumps(report)).split() == device["detected"]["names"]
