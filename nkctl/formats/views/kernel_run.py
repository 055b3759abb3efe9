"""One run of a user's kernel: its outputs and its checks."""

from __future__ import annotations

from typing import Any

from nkctl.formats.views import Block, Column, Table, Text
from nkctl.formats.views.checks import check_blocks

_COLUMNS = (Column("output"), Column("type", expendable=1), Column("shape"), Column("values"))


def heading(body: dict[str, Any], with_settings: bool = True) -> str:
    """The kernel, its device and its settings."""
    [device] = body["devices"]
    title = f"{body['kernel']} on {device['id']}  {device['name']}"
    settings = [f"{name}={str(value).lower()}" for name, value in body["template"].items()]
    for key in ("grid", "threadgroup"):
        if body[key]:
            settings.append(f"{key}={'x'.join(map(str, body[key]))}")
    return f"{title}\n{' '.join(settings)}" if settings and with_settings else title


def view(body: dict[str, Any]) -> list[Block]:
    rows = [
        [output["name"], output["dtype"], str(output["shape"]), output["preview"]]
        for output in body["outputs"]
    ]
    blocks: list[Block] = [Text(heading(body), "strong")]
    if rows:
        blocks.append(Table("", _COLUMNS, rows))
    if body["saved"]:
        lines = [f"saved {each['output']} in {each['file']}" for each in body["saved"]]
        blocks.append(Text("\n".join(lines)))
    return [
        *blocks,
        *(check_blocks(body) or [Text("Nothing was checked: the file has no expect.", "quiet")]),
    ]
