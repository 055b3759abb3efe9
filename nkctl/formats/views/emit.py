"""A kernel's source or machine code."""

from __future__ import annotations

from typing import Any

from nkctl.formats.views import Block, Verbatim


def view(body: dict[str, Any]) -> list[Block]:
    return [Verbatim(body["text"])]
