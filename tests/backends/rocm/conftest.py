import pytest

from tests.backends.rocm.machine import Machine, build_libraries


@pytest.fixture(scope="session")
def stand_in_rocm(tmp_path_factory):
    return build_libraries(tmp_path_factory.mktemp("rocm"))


@pytest.fixture(scope="module")
def machine(tmp_path_factory, stand_in_rocm):
    machine = Machine(tmp_path_factory.mktemp("machine"), stand_in_rocm)
    with machine.in_this_process():
        yield machine
