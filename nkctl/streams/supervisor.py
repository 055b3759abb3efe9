"""Running a job on each device in a child process, with a deadline.

The child notes each entry in a journal before and after working on it. So a hang, a crash or
Ctrl-C loses no finished entry, and the one that was under way can be named.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TextIO

from nkctl.backends import registry
from nkctl.backends.contract import Device
from nkctl.backends.isolation import ChildDiedError, ChildTimeoutError, call_in_child
from nkctl.backends.registry import Selection
from nkctl.backends.survey import DeviceInfo
from nkctl.data.errors import ExitCode, NkctlError, UsageError
from nkctl.probes.bench import Progress

Entry = dict[str, Any]


class Journal:
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def begin(self, entry: Entry) -> None:
        """`entry` is what to report, with a status and reason, if the child gets no further."""
        self._note("begun", entry)

    def finish(self, entry: Entry) -> None:
        self._note("finished", entry)

    def _note(self, stage: str, entry: Entry) -> None:
        self._file.write(json.dumps([stage, entry]) + "\n")
        self._file.flush()


# Given the device, the other chosen devices of its driver, and the journal. It must pickle.
Job = Callable[[Device, Sequence[Device], Journal], None]


@dataclass
class Outcome:
    devices: list[DeviceInfo]
    warnings: list[str]
    entries: list[Entry] = field(default_factory=list)
    interrupted: bool = False
    some_could_not_run: bool = False

    def exit_code(self, failed: str) -> ExitCode:
        if self.interrupted:
            return ExitCode.INTERRUPTED
        statuses = {entry["status"] for entry in self.entries}
        if statuses & {failed, "timeout"}:
            return ExitCode.FAILED
        if self.some_could_not_run:
            return ExitCode.CANNOT_RUN
        return ExitCode.OK if statuses - {"unsupported"} else ExitCode.INCONCLUSIVE

    def common_fields(self) -> dict[str, Any]:
        devices = [{"id": info.id, "name": info.name} for info in self.devices]
        return {"interrupted": self.interrupted, "devices": devices}


def run_on_each(
    job: Job, chosen: Selection, timeout: float, progress: Progress, failed: str
) -> Outcome:
    """`failed` is the status of an entry during which the child died."""
    devices = chosen.devices
    outcome = Outcome(devices, chosen.warnings)
    with tempfile.TemporaryDirectory(prefix="nkctl-", ignore_cleanup_errors=True) as folder:
        for index, info in enumerate(devices):
            progress(index, len(devices), info.id)
            path = os.path.join(folder, f"{index}.jsonl")
            others = [each.id for each in devices if each.backend == info.backend and each != info]
            trouble: BaseException | None = None
            try:
                call_in_child(_work, job, info.id, others, path, timeout=timeout)
            except UsageError:
                raise
            except (NkctlError, KeyboardInterrupt) as error:
                trouble = error
            finished, under_way = _read(path)
            outcome.entries += finished
            if isinstance(trouble, KeyboardInterrupt):
                outcome.interrupted = True
                outcome.warnings.append("interrupted; this is what had finished")
                break
            if under_way and isinstance(trouble, (ChildDiedError, ChildTimeoutError)):
                status = "timeout" if isinstance(trouble, ChildTimeoutError) else failed
                reason = f"{trouble}; nothing after this was tried"
                ending = {"status": status, "reason": reason, "cause": trouble.kind}
                outcome.entries.append({**under_way, **ending})
            elif trouble and len(devices) == 1 and not finished:
                raise NkctlError(f"{info.id} could not be used: {trouble}")
            elif trouble:
                outcome.some_could_not_run = True
                outcome.warnings.append(f"{info.id} could not be used: {trouble}")
    return outcome


def _work(job: Job, device_id: str, other_ids: list[str], path: str) -> None:
    with open(path, "w", encoding="ascii") as file:
        others = [registry.device_named(other) for other in other_ids]
        job(registry.device_named(device_id), others, Journal(file))


def _read(path: str) -> tuple[list[Entry], Entry | None]:
    if not os.path.exists(path):
        return [], None
    with open(path, encoding="ascii") as file:
        notes = [json.loads(line) for line in file if line.endswith("\n")]
    under_way = notes[-1][1] if notes and notes[-1][0] == "begun" else None
    return [entry for stage, entry in notes if stage == "finished"], under_way
