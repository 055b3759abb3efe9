"""From a report to text. Nothing here measures, queries a device or writes."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from nkctl.data.report import Report

# Each format is the module `<name>_format`, with one function, `render`.
FORMATS = ("table", "json")


class Screen(NamedTuple):
    """What the place that will show the text can do."""

    width: int = 100
    colour: bool = False
    unicode: bool = True


def render(report: Report, format_name: str, screen: Screen) -> str:
    text: str = import_module(f"nkctl.formats.{format_name}_format").render(report, screen)
    return text
