"""The guarantees of streams: a table for each device, then the verdict."""

from __future__ import annotations

from typing import Any

from nkctl.formats.views import Block, Column, Table, Text, Tone

_TONES: dict[str, Tone] = {"pass": "good", "unsupported": "quiet", "fail": "bad", "timeout": "bad"}
_COLUMNS = (Column("check"), Column("result"), Column(""))


def view(body: dict[str, Any]) -> list[Block]:
    blocks: list[Block] = []
    for device in body["devices"]:
        rows = [_row(check) for check in body["checks"] if check["device"] == device["id"]]
        if rows:
            blocks.append(Table(f"{device['id']}  {device['name']}", _COLUMNS, rows))
    tones = [_TONES[check["status"]] for check in body["checks"]]
    counts = f"{tones.count('good')} passed, {tones.count('bad')} failed"
    if "quiet" in tones:
        counts += f", {tones.count('quiet')} could not be tried"
    return [*blocks, Text(f"{body['verdict']}: {counts}", _TONES.get(body["verdict"], "warn"))]


def _row(check: dict[str, Any]) -> list[str | Text]:
    tone = _TONES[check["status"]]
    words = Text(check["reason"], tone) if check["reason"] else check["guarantee"]
    return [check["name"], Text(check["status"], tone), words]
