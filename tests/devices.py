"""Devices for tests: the real ones, and stand-ins that break one promise each."""

import nkctl
from nkctl.backends import registry
from nkctl.backends.cpu.runtime import CpuDevice, CpuDriver, CpuKernel
from nkctl.backends.cpu.streams import CpuStream
from tests.support import missing

BACKENDS = ("cpu", "opencl")
TWO_POCL_DEVICES = {"POCL_DEVICES": "pthread pthread"}


def real_device(backend):
    found = registry.survey(backend)
    if not found.devices:
        missing(f"no {backend} device: {found.reason}")
    return nkctl.get_device(backend)


def python_kernel(device, function):
    """A CPU kernel that calls `function()` on the stream's thread."""
    return CpuKernel(device, "python", lambda pointers: function())


def stand_ins(stream_class=CpuStream, count=1):
    """CPU devices of a driver of their own, which can copy to each other."""

    class StandIn(CpuDevice):
        def create_stream(self):
            return stream_class(self)

        def copy_compatible(self, other):
            return other.driver is self.driver

    driver = CpuDriver()
    info = driver.get_devices()[0].info
    driver._devices = [StandIn(driver, info._replace(ordinal=n)) for n in range(count)]
    return driver.get_devices()


class UnorderedStream(CpuStream):
    """Copies and launches go to different threads, as to two engines with nothing between them."""

    def __init__(self, device):
        super().__init__(device)
        self._copy_engine = CpuStream(device)

    def _copy(self, *arguments):
        self._copy_engine._copy(*arguments)

    def _sync(self):
        super()._sync()
        self._copy_engine._sync()


class Notebook:
    """Stands in for the journal of `nkctl.streams.supervisor`."""

    def __init__(self):
        self.entries = []

    def begin(self, entry):
        pass

    def finish(self, entry):
        self.entries.append(entry)
