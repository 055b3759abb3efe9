"""The guarantees of streams: a table for each device, then the verdict."""

from __future__ import annotations

from typing import Any

from nkctl.formats.views import Block, Column, Table, Text, Tone
from nkctl.formats.views.checks import OUTCOME_TONES

_TONES: dict[str, Tone] = {**OUTCOME_TONES, "skipped": "quiet"}
_COLUMNS = (Column("check"), Column("verdict"), Column(""))


def view(body: dict[str, Any]) -> list[Block]:
    blocks: list[Block] = []
    checks = [*body["checks"], *({**each, "verdict": "skipped"} for each in body["skipped"])]
    for device in body["devices"]:
        rows = [_row(check) for check in checks if check["device"] == device["id"]]
        if rows:
            blocks.append(Table(f"{device['id']}  {device['name']}", _COLUMNS, rows))
    verdicts = [check["verdict"] for check in checks]
    counts = f"{verdicts.count('pass')} passed, {verdicts.count('fail')} failed"
    if body["skipped"]:
        counts += f", {len(body['skipped'])} skipped"
    return [*blocks, Text(f"{body['verdict']}: {counts}", _TONES[body["verdict"]])]


def _row(check: dict[str, Any]) -> list[str | Text]:
    tone = _TONES[check["verdict"]]
    reason = Text(check["reason"], "plain" if check["verdict"] == "pass" else tone)
    return [check["name"], Text(check["verdict"], tone), reason]
