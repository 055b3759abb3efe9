"""Two runs, result by result: what changed, and whether the change is more than noise."""

from __future__ import annotations

from typing import Any

from nkctl.checks.baseline import allowing_for_placement
from nkctl.checks.bounds import Bounds, judge_attempt
from nkctl.checks.identity import why_not_comparable
from nkctl.checks.population import capabilities_of, devices_of
from nkctl.checks.saved import Run

Entry = dict[str, Any]

_SHOWN = ("status", "cause", "value", "low", "high")


def differences(first: Run, second: Run, tolerance: float) -> list[Entry]:
    """One entry for each result of either run. A `change` is the second's against the first's."""
    before, after = ({(e["device"], e["id"]): e for e in run["results"]} for run in (first, second))
    entries = []
    for key in {**before, **after}:
        a, b = before.get(key), after.get(key)
        example = a or after[key]
        entry = {
            **{name: example.get(name) for name in ("device", "id", "probe", "dtype", "unit")},
            "first": a and {name: a.get(name) for name in _SHOWN},
            "second": b and {name: b.get(name) for name in _SHOWN},
            **dict.fromkeys(("change", "change_low", "change_high", "significant")),
        }
        if all(side["status"] == "unsupported" for side in (a, b) if side):
            entry |= {"outcome": "unsupported", "reason": example.get("reason")}
        elif a is None or b is None:
            reason = f"only in the {'first' if a else 'second'} run"
            entry |= {"outcome": "unpaired", "reason": reason}
        elif a["status"] != "ok" or b["status"] != "ok":
            entry |= _unmeasured(a, b)
        else:
            entry |= _measured(a, b, why_not_comparable(first, a, second, b), tolerance)
        entries.append(entry)
    return entries


def _unmeasured(a: Entry, b: Entry) -> Entry:
    reasons = [
        f"{entry['status']} in the {which} run: {entry.get('reason') or 'no reason was given'}"
        for which, entry in (("first", a), ("second", b))
        if entry["status"] != "ok"
    ]
    return {"outcome": "not-comparable", "reason": "; ".join(reasons)}


def _measured(a: Entry, b: Entry, obstacle: str | None, tolerance: float) -> Entry:
    if obstacle:
        return {"outcome": "not-comparable", "reason": obstacle}
    change = b["value"] / a["value"] - 1
    # Samples within a run drift together, so a test that took them as independent would call
    # nearly every difference real. Asking the two intervals to be apart is the cautious test.
    low, high = b["low"] / a["high"] - 1, b["high"] / a["low"] - 1
    if any(len(entry.get("samples") or ()) == 1 for entry in (a, b)):
        outcome, reason = "unclear", "one sample cannot show a difference"
    elif abs(change) <= tolerance:
        outcome, reason = "same", f"within {100 * tolerance:g}%"
    elif low <= 0 <= high:
        outcome, reason = "unclear", "the 95% intervals overlap"
    elif _is_explained(a, b) or _is_explained(b, a):
        outcome, reason = "unclear", "other work, or where its CPUs lay, can explain the slower run"
    else:
        outcome = "faster" if (change < 0) == (a["unit"] == "s") else "slower"
        reason = "the 95% intervals are apart"
    return {
        "change": change,
        "change_low": low,
        "change_high": high,
        "significant": outcome in ("faster", "slower"),
        "outcome": outcome,
        "reason": reason,
    }


def _is_explained(entry: Entry, other: Entry) -> bool:
    """Whether `entry` is the slower, by no more than the disturbances that it saw can cost."""
    bounds = Bounds(other["value"], other["value"])
    return judge_attempt(allowing_for_placement(entry, other), bounds).cause == "contention"


def device_changes(first: Run, second: Run) -> list[Entry]:
    """Devices and capabilities that only one of the runs has."""
    before, after = ({d["id"]: d for d in devices_of(run)} for run in (first, second))
    changes = []
    for device in {**before, **after}:
        a, b = before.get(device), after.get(device)
        if a is None or b is None:
            name = (a or after[device])["name"]
            words = [f"{name} is only in the {'first' if a else 'second'} run"]
        else:
            words = [f"{a['name']} became {b['name']}"] if a["name"] != b["name"] else []
            for verb, had, has in (("lost", a, b), ("gained", b, a)):
                if names := [n for n in capabilities_of(had) if n not in capabilities_of(has)]:
                    words.append(f"{verb} {', '.join(names)}")
        if words:
            changes.append({"device": device, "change": "; ".join(words)})
    return changes
