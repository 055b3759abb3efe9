"""caps, devices and bench as macOS runs them: with no fork, no affinity and no /proc."""

import pytest

from tests.support import nkctl_json

# Every interpreter that nkctl starts loads this first.
AS_MACOS = """
import os, subprocess, sys, sysconfig
import click, llvmlite.binding, numpy, rich.console
sysconfig.get_config_vars()
for name in ("fork", "sched_getaffinity", "sched_setaffinity"):
    delattr(os, name)
sys.platform = "darwin"

from nkctl.backends.cpu.identify import macos
SYSCTL = {"hw.logicalcpu": 2, "hw.physicalcpu": 2, "hw.l2cachesize": 2**20, "hw.memsize": 2**33}
macos.sysctl_bytes = lambda key: SYSCTL[key].to_bytes(8, "little") if key in SYSCTL else None
"""


@pytest.fixture(scope="module")
def on_macos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("macos")
    (folder / "sitecustomize.py").write_text(AS_MACOS)
    return lambda *arguments: nkctl_json(*arguments, env={"PYTHONPATH": str(folder)})


def test_caps_and_devices(on_macos):
    assert on_macos("caps", "-d", "cpu", "--verify")["verdict"] == "pass"
    [cpu] = on_macos("devices", "-d", "cpu")["devices"]
    assert (cpu["cores"], cpu["memory_bytes"]) == (2, 2**33)


def test_bench_runs_in_a_fresh_interpreter_and_says_that_it_cannot_pin(on_macos):
    probes = ("compute-direct", "memory", "launch", "--dtype", "f32")
    report = on_macos("bench", "-d", "cpu", "--quick", *probes)
    assert [entry["verified"] for entry in report["results"]] == [True] * 3
    assert any("does not pin" in warning for warning in report["warnings"])
