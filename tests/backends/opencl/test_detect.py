import subprocess
import sys

import pytest

from nkctl import Capability
from nkctl.backends import registry
from nkctl.backends.opencl import detect
from nkctl.backends.survey import DeviceInfo, Survey
from tests.devices import TWO_POCL_DEVICES, real_device
from tests.support import nkctl_json, program, run_nkctl


def opencl_backend(report):
    return next(backend for backend in report["backends"] if backend["name"] == "opencl")


def vendors_with(folder, on_load):
    """A folder of OpenCL drivers that holds one, which runs the C statement `on_load`."""
    source = folder / "driver.c"
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
        f"__attribute__((constructor)) static void load(void) {{ {on_load} }}\n"
    )
    library = folder / "driver.so"
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    (folder / "driver.icd").write_text(f"{library}\n")
    return {"OCL_ICD_VENDORS": str(folder)}


def test_the_survey_reads_what_pyopencl_reads():
    device = real_device("opencl")
    native, fields = device.context.devices[0], registry.inventory(device.info)
    assert device.name == native.name.strip()
    assert fields["memory_bytes"] == pytest.approx(native.global_mem_size, rel=0.5)
    assert fields["platform"] == native.platform.name
    assert fields["vendor"] == native.vendor.strip()
    assert fields["driver_version"] == native.driver_version.strip()
    assert fields["compute_units"] == native.max_compute_units
    assert fields["local_memory_bytes"] == native.local_mem_size
    assert fields["clock_hz"] == pytest.approx(native.max_clock_frequency * 10**6, rel=0.9)
    assert fields["f64"] == bool(native.double_fp_config)
    assert device.limits.largest_group == native.max_work_group_size
    assert device.dialect.arithmetic["f32"].lanes == native.native_vector_width_float
    assert device.dialect.arithmetic["i64"].lanes == native.native_vector_width_long


def test_caps_and_devices_list_each_device():
    real_device("opencl")
    caps = nkctl_json("caps", "-d", "opencl", env=TWO_POCL_DEVICES)
    assert [device["id"] for device in caps["devices"]][:2] == ["opencl:0", "opencl:1"]
    assert caps["devices"][0]["enabled"]["names"] == ["OPENCL"]
    [listed] = nkctl_json("devices", "-d", "opencl:0")["devices"]
    assert listed["memory_bytes"] > 0


def test_a_duplicate_is_left_out_of_the_default_bench():
    if real_device("opencl").info.duplicate_of != "cpu:0":
        pytest.skip("the first OpenCL device is not the CPU")
    report = nkctl_json("bench", "launch", "--quick")
    assert "opencl:0" not in {result["device"] for result in report["results"]}


def test_a_disabled_device_is_listed_and_not_used():
    real_device("opencl")
    env = {"NKCTL_DISABLE": "opencl"}
    [device] = nkctl_json("caps", "-d", "opencl:0", env=env)["devices"]
    assert (device["detected"]["names"], device["enabled"]["names"]) == (["OPENCL"], [])
    done = run_nkctl("stream", "check", "-d", "opencl:0", env=env)
    assert done.returncode == 4 and "NKCTL_DISABLE" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Linux registers drivers in a folder")
class TestDrivers:
    def test_with_none_caps_says_so_and_loads_nothing(self, tmp_path):
        env = {"OCL_ICD_VENDORS": str(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}
        assert "no OpenCL driver" in opencl_backend(nkctl_json("caps", env=env))["reason"]
        imported = run_nkctl("caps", "--json", env=env).stderr
        assert "nkctl.backends.registry" in imported
        for heavy in ("numpy", "pyopencl", "opencl.loader", "llvmlite", "rich"):
            assert heavy not in imported
        assert run_nkctl("caps", "-d", "opencl:0", env=env).returncode == 4

    def test_one_that_crashes_is_a_reason(self, tmp_path):
        real_device("opencl")
        report = nkctl_json("caps", env=vendors_with(tmp_path, 'puts("noise"); abort();'))
        assert report["devices"][0]["id"] == "cpu:0"
        assert opencl_backend(report)["count"] == 0
        assert "SIGABRT" in opencl_backend(report)["reason"]

    def test_one_that_is_no_driver_is_a_reason(self, tmp_path):
        real_device("opencl")
        report = nkctl_json("caps", env=vendors_with(tmp_path, ""))
        assert "could be loaded" in opencl_backend(report)["reason"]

    def test_one_that_hangs_is_a_reason(self, tmp_path, monkeypatch):
        real_device("opencl")
        monkeypatch.setenv("OCL_ICD_VENDORS", vendors_with(tmp_path, "sleep(60);").popitem()[1])
        monkeypatch.setattr(detect, "DEADLINE_SECONDS", 1.0)
        assert detect.listing.__wrapped__() == (
            [],
            ["an OpenCL driver is broken: no answer within 1 s"],
        )

    def test_caps_of_the_cpu_loads_none(self, tmp_path):
        real_device("opencl")
        mark = tmp_path / "loaded"
        env = vendors_with(tmp_path, f'fopen("{mark}", "w");')
        nkctl_json("caps", "-d", "cpu", env=env)
        assert not mark.exists()
        nkctl_json("caps", env=env)
        assert mark.exists()


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    real_device("opencl")
    monkeypatch.setattr(detect, "_pyopencl_folder", lambda: None)
    assert "pip install 'nkctl[opencl]'" in detect.listing.__wrapped__().problems[0]


def test_cards_pair_with_native_ones_and_an_unusable_one_is_listed(monkeypatch):
    usable = {"type": "gpu", "board_name": None, "available": 1, "compiler_available": 1}
    found = [
        {**usable, "name": "Card"},
        {**usable, "name": "Other", "compiler_available": 0},
        {**usable, "name": "gfx1", "board_name": "Card"},
        {**usable, "name": "Card"},
    ]
    masks = [Capability.CUDA] * 3
    cards = tuple(DeviceInfo("cuda", ordinal, "Card", *masks) for ordinal in range(2))
    monkeypatch.setattr(detect, "listing", lambda: detect.Listing(found, []))
    monkeypatch.setattr(registry, "survey", lambda name: Survey(name, cards * (name == "cuda")))
    survey = detect.survey()
    assert [each.duplicate_of for each in survey.devices] == ["cuda:0", None, "cuda:1", None]
    assert [bool(each.enabled) for each in survey.devices] == [True, False, True, True]
    assert survey.warnings == ("opencl:1 cannot run kernels: its driver has no compiler",)
