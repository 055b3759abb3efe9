"""The suite of every back end, on the stand-in for HIP."""

import pytest

import nkctl
from tests.backends.test_contract import *  # noqa: F403


@pytest.fixture(scope="module")
def device(machine):
    return nkctl.get_device("rocm")
