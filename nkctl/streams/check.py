"""`nkctl stream check`: every guarantee on every device, as one report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from nkctl.backends import registry
from nkctl.backends.contract import Device, DeviceError
from nkctl.data.errors import ExitCode, UnsupportedError, WrongResultError
from nkctl.data.report import Report
from nkctl.probes.bench import Progress
from nkctl.streams.guarantees import GUARANTEES, Guarantee, Trial
from nkctl.streams.stir import Stirrer
from nkctl.streams.supervisor import Entry, Journal, run_on_each

_VERDICTS = {ExitCode.OK: "pass", ExitCode.FAILED: "fail"}


def check_streams(device_names: Sequence[str], timeout: float, progress: Progress) -> Report:
    selection = registry.select(device_names)
    devices = [info for info in selection.devices if device_names or info.enabled]
    outcome = run_on_each(
        check_device, selection._replace(devices=devices), timeout, progress, failed="fail"
    )
    exit_code = outcome.exit_code(failed="fail")
    body = {
        **outcome.common_fields(),
        "verdict": _VERDICTS.get(exit_code, "inconclusive"),
        "checks": outcome.entries,
    }
    return Report("stream-check", body, outcome.warnings, exit_code)


def check_device(device: Device, others: Sequence[Device], journal: Journal) -> None:
    def attempt(name: str, promise: str, experiment: Callable[[], None]) -> bool:
        entry: Entry = {"device": device.id, "name": name, "guarantee": promise}
        journal.begin(entry)
        status, reason, cause = "pass", None, None
        try:
            experiment()
        except UnsupportedError as error:
            status, reason, cause = "unsupported", str(error), error.kind
        except (WrongResultError, DeviceError) as error:
            status, reason, cause = "fail", str(error), error.kind
        journal.finish({**entry, "status": status, "reason": reason, "cause": cause})
        return status == "pass"

    def try_guarantee(guarantee: Guarantee) -> None:
        trial = Trial(stirrer, others)
        with trial.cleanup:
            guarantee.experiment(trial)

    stirrer = Stirrer(device)
    # Every other experiment relies on this kernel.
    if attempt("launch", "A kernel runs, and gives the right result.", stirrer.prepare):
        for guarantee in GUARANTEES:
            attempt(guarantee.name, guarantee.promise, partial(try_guarantee, guarantee))
