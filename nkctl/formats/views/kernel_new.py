"""The files that `kernel new` wrote, and what to do next."""

from __future__ import annotations

import shlex
from typing import Any

from nkctl.formats.views import Block, Text, Verbatim


def view(body: dict[str, Any]) -> list[Block]:
    path = shlex.quote(body["files"][0])
    return [
        Text(f"Wrote {' and '.join(body['files'])}. Next:"),
        Verbatim(f"  nkctl kernel run {path} --watch\n  nkctl kernel bench {path}"),
    ]
