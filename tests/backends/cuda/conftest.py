import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import REPOSITORY, missing, program

DOUBLES = Path(__file__).parent / "doubles"


def nvidia_header(name):
    wheels = find_spec("nvidia")
    for folder in wheels.submodule_search_locations if wheels else ():
        for header in Path(folder).glob(f"*/include/{name}"):
            return header
    missing(f"no NVIDIA wheel with {name} is installed")


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """`machine("cc=90;cc=80")` is the environment of a process that has those made-up GPUs."""
    if sys.platform != "linux":
        pytest.skip("the stand-in drivers are built for Linux")
    folder = tmp_path_factory.mktemp("drivers")
    for library, header in (("libcuda", "cuda.h"), ("libnvidia-ml", "nvml.h")):
        options = ["-shared", "-fPIC", "-w", f"-I{nvidia_header(header).parent}"]
        output = folder / f"{library}.so.1"
        subprocess.run(
            [program("g++"), *options, DOUBLES / f"{library}.cpp", "-o", output], check=True
        )

    def environment(gpus, **more):
        return {
            "LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
            "PYTHONPATH": f"{DOUBLES}:{REPOSITORY}",
            "FAKE_GPUS": gpus,
            **more,
        }

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        yield environment
