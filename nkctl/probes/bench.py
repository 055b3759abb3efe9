"""A whole run of `nkctl bench`: every case on every device, as one report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from typing import Any

from nkctl.backends import registry
from nkctl.backends.survey import DeviceInfo
from nkctl.capabilities.flag import mask_json
from nkctl.data.errors import ExitCode, UnavailableError
from nkctl.data.report import Report
from nkctl.probes.cases import Request, case_id, plan
from nkctl.probes.result import Result
from nkctl.probes.runner import open_suite, run_case
from nkctl.probes.workload import Settings, Suite

# Told the cases done, the cases in all, and what runs next.
Progress = Callable[[int, int, str], None]
# A median whose interval is wider than this on either side gets a warning.
_NOISY = 0.10


def run_bench(
    device_names: Sequence[str],
    request: Request,
    settings: Settings,
    named: bool,
    progress: Progress = lambda done, total, label: None,
) -> Report:
    """`named` says that the user chose the probes, so one that cannot run is not a pass."""
    selection = registry.select(device_names)
    infos = [info for info in selection.devices if device_names or not info.duplicate_of]
    started = datetime.now(timezone.utc).isoformat(timespec="seconds")
    results: list[Result] = []
    suites: list[Suite] = []
    exit_code, notes = ExitCode.OK, []
    try:
        with ExitStack() as stack:
            work = []
            for info in infos:
                try:
                    device = registry.device_named(info.id)
                    suite = stack.enter_context(closing(open_suite(device, settings)))
                except UnavailableError as error:
                    if len(infos) == 1:
                        raise
                    exit_code = ExitCode.CANNOT_RUN
                    notes.append(f"{info.id} could not be measured: {error}")
                    continue
                suites.append(suite)
                work.append((device, suite, plan(request, suite)))
            total = sum(len(cases) for _, _, cases in work)
            for device, suite, cases in work:
                for case in cases:
                    progress(len(results), total, f"{device.id} {case_id(case)}")
                    results.append(run_case(case, device, suite))
                suite.close()
        exit_code = _verdict(results, request, named) or exit_code
    except KeyboardInterrupt:
        exit_code = ExitCode.INTERRUPTED
        notes.append(f"interrupted; these are the {len(results)} results that had finished")
    body = {
        "started": started,
        "quick": settings.quick,
        "interrupted": exit_code == ExitCode.INTERRUPTED,
        "devices": [_describe(info) for info in infos],
        "results": [result.to_json() for result in results],
    }
    warnings = [*selection.warnings, *(w for suite in suites for w in suite.warnings)]
    return Report("bench", body, [*warnings, *_noise_warnings(results), *notes], exit_code)


def _describe(info: DeviceInfo) -> dict[str, Any]:
    return {"id": info.id, "name": info.name, "enabled": mask_json(info.enabled)}


def _verdict(results: Sequence[Result], request: Request, named: bool) -> ExitCode:
    if any(result.status in ("failed", "timeout") for result in results):
        return ExitCode.FAILED
    measured = [result for result in results if result.status == "ok"]
    unanswered = set(request.modes) - {result.mode for result in measured} or (
        named and set(request.probes) - {result.probe for result in measured}
    )
    return ExitCode.INCONCLUSIVE if unanswered or not measured else ExitCode.OK


def _noise_warnings(results: Sequence[Result]) -> list[str]:
    noisy = [
        f"{r.device} {r.id}"
        for r in results
        if r.value
        and r.low
        and r.high
        and max(r.high - r.value, r.value - r.low) > _NOISY * r.value
    ]
    if not noisy:
        return []
    listed = ", ".join(noisy[:4]) + (f" and {len(noisy) - 4} more" if len(noisy) > 4 else "")
    return [f"uncertain by more than {_NOISY:.0%}, as on a busy machine: {listed}"]
