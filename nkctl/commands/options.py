"""The options that every command shares, and the path from a report to the user."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from nkctl.commands.console import screen_of, write_message, write_result
from nkctl.data.errors import UsageError
from nkctl.data.names import look_up
from nkctl.data.report import Report
from nkctl.files.output import check_writable, write_atomically
from nkctl.formats import FORMATS, Screen, render

F = TypeVar("F", bound=Callable[..., Any])


def device_option(default: str = "all") -> Callable[[F], F]:
    """Adds `-d`, which arrives as `device_names`: empty when the user named none."""
    return click.option(
        "-d",
        "--device",
        "device_names",
        multiple=True,
        metavar="ID",
        help=f"A device such as cpu:0 or cuda:1, a back end, or all. Repeats. Default: {default}.",
    )


def emits_report(make_report: Callable[..., Report]) -> Callable[..., int]:
    """Turns a function that makes a report into a command with `--json`, `--format` and `-o`."""

    @click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
    @click.option("--format", "format_name", metavar="NAME", help=f"One of: {', '.join(FORMATS)}.")
    @click.option("-o", "--output", metavar="FILE", help="Write the result to FILE.")
    @functools.wraps(make_report)
    def command(as_json: bool, format_name: str | None, output: str | None, **options: Any) -> int:
        chosen = _choose_format(as_json, format_name, output)
        path = None if output == "-" else output
        if path is not None:
            check_writable(path)
        report = make_report(**options)
        emit(report, chosen, path)
        return report.exit_code

    return command


def _choose_format(as_json: bool, format_name: str | None, output: str | None) -> str:
    if format_name is None:
        return "json" if as_json or (output or "").lower().endswith(".json") else "table"
    chosen = look_up(format_name, {name: name for name in FORMATS}, "format")
    if as_json and chosen != "json":
        raise UsageError(f"--json and --format {chosen} ask for different things; give one")
    return chosen


def emit(report: Report, format_name: str, path: str | None = None) -> None:
    if path is None:
        write_result(render(report, format_name, screen_of(sys.stdout)))
    else:
        write_atomically(path, render(report, format_name, Screen()).encode(errors="replace"))
    for warning in report.warnings:
        write_message(f"warning: {warning}")
