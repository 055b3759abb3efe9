"""Saved reports of `nkctl bench`, read back and checked before anything relies on them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from nkctl.data.errors import InputError
from nkctl.files.text import read_text, source_name

Run = dict[str, Any]

_LIMIT_BYTES = 2**30
_SCHEMA = re.compile(r"nkctl\.([a-z-]+)/(\d{1,9})")
_HOW_TO_SAVE = "save one with: nkctl bench --json -o FILE"
_STATUSES = ("ok", "unsupported", "failed", "timeout")
_FIGURES = ("value", "low", "high")

# Exact types, so that true is no number. A field that may be null may be absent too.
_Kind = tuple[frozenset[type], str]
_NULL = type(None)
_TEXT: _Kind = (frozenset({str}), "text")
_LIST: _Kind = (frozenset({list}), "a list")
_MAYBE_TEXT: _Kind = (frozenset({str, _NULL}), "text or null")
_MAYBE_WHOLE: _Kind = (frozenset({int, _NULL}), "a whole number or null")
_MAYBE_NUMBER: _Kind = (frozenset({int, float, _NULL}), "a number or null")
_MAYBE_FLAG: _Kind = (frozenset({bool, _NULL}), "true, false or null")
_MAYBE_LIST: _Kind = (frozenset({list, _NULL}), "a list")
_MAYBE_OBJECT: _Kind = (frozenset({dict, _NULL}), "an object")

_RUN_FIELDS = {
    **dict.fromkeys(("host", "version", "started"), _MAYBE_TEXT),
    **dict.fromkeys(("quick", "interrupted"), _MAYBE_FLAG),
    **dict.fromkeys(("devices", "results"), _LIST),
    "warnings": _MAYBE_LIST,
}
_DEVICE_FIELDS = {"id": _TEXT, "name": _TEXT, "enabled": _MAYBE_OBJECT}
_NUMBERS = (*_FIGURES, "best", "limit", "clock_hz", "ops_per_cycle", "ops_count")
_RESULT_FIELDS = {
    **dict.fromkeys(("id", "device", "probe", "status", "unit"), _TEXT),
    **dict.fromkeys(("dtype", "capability", "instruction", "access"), _MAYBE_TEXT),
    **dict.fromkeys(("reason", "limit_basis"), _MAYBE_TEXT),
    **dict.fromkeys(("threads", "bytes", "method_version"), _MAYBE_WHOLE),
    **dict.fromkeys(_NUMBERS, _MAYBE_NUMBER),
    **dict.fromkeys(("settled", "verified"), _MAYBE_FLAG),
    "samples": _MAYBE_LIST,
    "method": _MAYBE_OBJECT,
}
_HOST_FIELDS = {"name": _TEXT, "status": _TEXT, "reason": _MAYBE_TEXT, "report": _MAYBE_OBJECT}


class _Flaw(Exception):
    """What is wrong, and where inside the report."""


def load_runs(path: str) -> list[Run]:
    """The one run in `path`, or the run of each host that answered, under the name it was asked by.

    Hosts that gave no report are left out; `load_report` keeps them.
    """
    report = load_report(path)
    if "hosts" not in report:
        return [report]
    runs = [{**row["report"], "host": row["name"]} for row in report["hosts"] if row.get("report")]
    if not runs:
        raise InputError(source_name(path), "has no results: none of its hosts gave a report")
    return runs


def load_report(path: str) -> dict[str, Any]:
    """A checked `nkctl.bench/1` report: one run, or `hosts` with a run or null for each."""
    source = source_name(path)
    report = parse_json(read_text(path, _LIMIT_BYTES), source)
    if not isinstance(report, dict) or "hosts" not in report:
        return check_run(report, source)
    try:
        check_schema(report, "bench", source)
        _check_fields(report, {"hosts": _LIST}, "")
        for index, row in enumerate(report["hosts"]):
            _check_fields(row, _HOST_FIELDS, f"hosts[{index}]")
            if row["status"] == "ok" or row.get("report") is not None:
                check_run(row.get("report"), f"{source}: host {row['name']}")
    except _Flaw as flaw:
        raise InputError(source, str(flaw)) from None
    if not report["hosts"]:
        raise InputError(source, "has no hosts")
    return report


def parse_json(text: str, source: str) -> Any:
    if not text or text.isspace():
        raise InputError(source, f"is empty; {_HOW_TO_SAVE}")

    def refuse(word: str) -> None:
        found = re.search(rf"[:,\[]\s*({word})\s*[,\]}}]", text)
        line = text.count("\n", 0, found.start(1)) + 1 if found else None
        raise InputError(source, f"{word} is not a figure; an unknown is null", line)

    try:
        return json.loads(text, parse_constant=refuse)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON: {error.msg}, at column {error.colno}"
        if not text.lstrip().startswith(("{", "[")):
            cause = f"is not JSON; {_HOW_TO_SAVE}"
        elif error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            cause = "is cut short: its JSON ends in the middle"
        raise InputError(source, cause, error.lineno) from None
    except RecursionError:
        raise InputError(source, "is nested too deeply to be a report") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(source, "holds a number with too many digits") from None


def check_schema(value: Any, kind: str, source: str) -> None:
    """That `value` is a report of the command `kind`, in the format that this nkctl reads."""
    schema = value.get("schema") if isinstance(value, dict) else None
    match = _SCHEMA.fullmatch(schema) if isinstance(schema, str) else None
    if match is None:
        raise InputError(source, f"is not a report of nkctl {kind}: it has no nkctl schema")
    if match[1] == "error":
        error = value.get("error")
        message = error.get("message") if isinstance(error, dict) else "no message"
        raise InputError(source, f"holds an error in place of results: {message}")
    if match[1] != kind:
        raise InputError(source, f"is a report of nkctl {match[1]}, not of nkctl {kind}")
    if match[2] != "1":
        cause = f"has the format {schema}, and this nkctl reads nkctl.{kind}/1; upgrade nkctl"
        raise InputError(source, cause)


def check_run(value: Any, source: str) -> Run:
    """`value` itself, once it is known to be one machine's run. Unknown fields stay."""
    check_schema(value, "bench", source)
    if "hosts" in value:
        raise InputError(source, "is a report of several hosts, where one run is needed")
    try:
        _check_fields(value, _RUN_FIELDS, "")
        _check_texts(value.get("warnings"), "warnings")
        _check_results(value["results"], _check_devices(value["devices"]))
    except _Flaw as flaw:
        raise InputError(source, str(flaw)) from None
    run: Run = value
    return run


def _check_devices(devices: list[Any]) -> set[str]:
    ids: set[str] = set()
    for index, device in enumerate(devices):
        place = f"devices[{index}]"
        _check_fields(device, _DEVICE_FIELDS, place)
        if device.get("enabled") is not None:
            _check_fields(device["enabled"], {"names": _LIST}, f"{place}.enabled")
            _check_texts(device["enabled"]["names"], f"{place}.enabled.names")
        if device["id"] in ids:
            raise _Flaw(f"{place} repeats the device {device['id']}")
        ids.add(device["id"])
    return ids


def _check_results(results: list[Any], device_ids: set[str]) -> None:
    if not results:
        raise _Flaw("has no results")
    seen = set()
    for index, entry in enumerate(results):
        place = f"results[{index}]"
        _check_fields(entry, _RESULT_FIELDS, place)
        if entry["status"] not in _STATUSES:
            known = ", ".join(_STATUSES)
            raise _Flaw(f"{place}.status must be one of {known}, not {_shown(entry['status'])}")
        if entry["device"] not in device_ids:
            raise _Flaw(f"{place}.device is {_shown(entry['device'])}, which is not in devices")
        key = (entry["device"], entry["id"])
        if key in seen:
            raise _Flaw(f"{place} repeats {entry['id']} on {entry['device']}")
        seen.add(key)
        _check_figures(entry, place)


def _check_figures(entry: dict[str, Any], place: str) -> None:
    for name in _NUMBERS:
        number = entry.get(name)
        if number is not None and not 0 <= number < 1e300:
            raise _Flaw(f"{place}.{name} must be a finite number from 0, not {_shown(number)}")
    for sample in entry.get("samples") or ():
        if type(sample) not in (float, int) or not 0 <= sample < math.inf:
            raise _Flaw(f"{place}.samples must hold seconds, not {_shown(sample)}")
    if entry["status"] != "ok":
        return
    for name in _FIGURES:
        if not entry.get(name):
            found = _shown(entry.get(name))
            raise _Flaw(f"{place}.{name} must be above 0 where status is ok, not {found}")
    if entry["low"] > entry["high"]:
        raise _Flaw(f"{place}.low is above {place}.high")


def _check_fields(value: Any, kinds: Mapping[str, _Kind], place: str) -> None:
    if type(value) is not dict:
        raise _Flaw(f"{place} must be an object, not {_shown(value)}")
    for name, (types, wanted) in kinds.items():
        if type(value.get(name)) not in types:
            where = f"{place}.{name}" if place else name
            if name not in value:
                raise _Flaw(f"{where} is missing")
            raise _Flaw(f"{where} must be {wanted}, not {_shown(value[name])}")


def _check_texts(items: list[Any] | None, place: str) -> None:
    for item in items or ():
        if type(item) is not str:
            raise _Flaw(f"{place} must hold text, not {_shown(item)}")


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value)
    return text if len(text) <= 40 else f"{text[:37]}..."
