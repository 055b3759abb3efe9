import pytest

from tests.backends.metal.mac import stand_in_mac


@pytest.fixture(scope="module")
def mac():
    with stand_in_mac():
        yield
