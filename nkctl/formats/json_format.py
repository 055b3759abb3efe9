"""A report as one JSON object, in ASCII so that any locale can carry it."""

from __future__ import annotations

import json

from nkctl.data.report import Report
from nkctl.formats import Screen


def render(report: Report, screen: Screen) -> str:
    return json.dumps(report.to_json(), indent=2, allow_nan=False) + "\n"
