"""A judged report's checks, the worst first, and then its verdict."""

from __future__ import annotations

from collections import Counter
from typing import Any

from nkctl.formats.views import Block, Column, Table, Text, Tone

Entry = dict[str, Any]

# Worst first. `warn` is a check that did not pass and whose severity leaves the verdict alone.
OUTCOME_TONES: dict[str, Tone] = {
    "fail": "bad",
    "inconclusive": "warn",
    "warn": "warn",
    "pass": "good",
}
_COUNTED_AS = {"fail": "failed", "inconclusive": "inconclusive", "warn": "warned", "pass": "passed"}


def outcome_of(check: Entry) -> str:
    verdict: str = check["verdict"]
    return "warn" if verdict != "pass" and check.get("severity") == "warn" else verdict


def check_blocks(body: Entry) -> list[Block]:
    """Nothing, for a report that was not judged."""
    order = list(OUTCOME_TONES)
    checks = sorted(body.get("checks") or [], key=lambda check: order.index(outcome_of(check)))
    blocks: list[Block] = [_table(checks)] if checks else []
    if body.get("verdict"):
        blocks.append(Text(_verdict_line(body, checks), OUTCOME_TONES[body["verdict"]]))
    return blocks


def _table(checks: list[Entry]) -> Table:
    several_devices = len({check.get("device") for check in checks} - {None}) > 1
    headings = ["verdict", *["device"] * several_devices, "check", "why"]
    rows: list[list[str | Text]] = [
        [
            Text(outcome_of(check), OUTCOME_TONES[outcome_of(check)]),
            *[check.get("device") or ""] * several_devices,
            check["name"],
            Text(check["reason"] or "", "quiet" if check["verdict"] == "pass" else "plain"),
        ]
        for check in checks
    ]
    return Table("Checks", [Column(heading) for heading in headings], rows)


def _verdict_line(body: Entry, checks: list[Entry]) -> str:
    counts = Counter(outcome_of(check) for check in checks)
    tally = ", ".join(f"{count} {_COUNTED_AS[outcome]}" for outcome, count in counts.items())
    line = f"{body['verdict']}: {tally or 'nothing was checked'}"
    if body.get("inconclusive_as") and counts["inconclusive"]:
        line += f" (with --inconclusive {body['inconclusive_as']})"
    return line
