"""A Mac, made of the stand-ins for PyObjC."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nkctl.backends import registry
from nkctl.backends.metal import detect
from tests.support import REPOSITORY

DOUBLE = str(Path(__file__).parent / "double")
# An Intel GPU, which Metal lists first here, and two of Apple's.
GPUS = "2002 1007 1010"
_COMMAND = f"""
import sys
sys.path.insert(0, {DOUBLE!r})
from nkctl.backends.metal import detect
detect.macos_version = lambda: 15
from nkctl.cli import main
main()
"""


@contextlib.contextmanager
def stand_in_mac(macos=15, gpus=GPUS):
    if sys.platform != "linux":
        pytest.skip("the stand-in would be mixed up with the real Metal, or lack a compiler")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(DOUBLE)
        patch.setenv("FAKE_METAL_GPUS", gpus)
        patch.setattr(detect, "macos_version", lambda: macos)
        _forget()
        try:
            yield patch
        finally:
            _forget()


def _forget():
    detect.listing.cache_clear()
    registry.survey.cache_clear()
    registry._drivers.pop("metal", None)


def run_on_mac(*arguments):
    return subprocess.run(
        [sys.executable, "-c", _COMMAND, *map(str, arguments)],
        env={**os.environ, "FAKE_METAL_GPUS": GPUS},
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        timeout=120,
    )
