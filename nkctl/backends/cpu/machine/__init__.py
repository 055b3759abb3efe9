"""What the OS says of the processors and memory, and how much of them this process may use."""

from __future__ import annotations

import sys

from nkctl.backends.cpu.machine.model import Machine


def read_machine() -> Machine:
    """Read afresh each time, because affinity, limits and free memory change."""
    if sys.platform == "win32":
        from nkctl.backends.cpu.machine.windows import read_windows

        return read_windows()
    if sys.platform == "darwin":
        from nkctl.backends.cpu.machine.macos import read_macos

        return read_macos()
    from nkctl.backends.cpu.machine.linux import read_linux

    return read_linux()
