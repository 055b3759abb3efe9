"""A stand-in for the one class of PyObjC's Foundation that nkctl uses."""

from types import SimpleNamespace

thermal_state = 0


class NSProcessInfo:
    @staticmethod
    def processInfo():
        return SimpleNamespace(thermalState=lambda: thermal_state)
