"""The suite of every back end, on the stand-in for Metal."""

import pytest

import nkctl
from tests.backends.test_contract import *  # noqa: F403


@pytest.fixture(scope="module")
def device(mac):
    return nkctl.get_device("metal")
