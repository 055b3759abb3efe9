"""The typical machine of a fleet, written as an ordinary run for `nkctl bench --baseline`."""

from __future__ import annotations

from collections import Counter
from statistics import median
from typing import Any

from nkctl.capabilities.flag import Capability, mask_json
from nkctl.checks.population import Population, Series, describe_kind
from nkctl.data.errors import UnsupportedError
from nkctl.data.report import Report
from nkctl.probes.result import Result

# What says which measurement it was. One host's clock, limit and samples are not the fleet's.
_IDENTITY = (
    *("id", "probe", "mode", "dtype", "capability", "instruction", "threads", "access", "bytes"),
    *("ops_count", "verified", "method_version", "method"),
)


def fleet_baseline(population: Population) -> Report:
    """Each figure is the median over the commonest kind of machine, so outliers do not move it."""
    (models, runs), *others = population.kinds()
    chosen = set(runs)
    devices = population.layouts[runs[0]]
    typical: dict[str, list[dict[str, Any]]] = {model: [] for model in models}
    quick: Counter[bool] = Counter()
    for (model, _), subject in population.subjects.items():
        if model not in typical or not subject.series:
            continue
        choices = [
            (
                series,
                [i for i, m in enumerate(series.members) if population.members[m].run in chosen],
            )
            for series in subject.series.values()
        ]
        series, indices = max(choices, key=lambda choice: len(choice[1]))
        if indices:
            typical[model].append(_typical_result(series, indices))
            quick[series.quick] += 1
    if not quick:
        raise UnsupportedError("no baseline can be saved: these runs have no measured result")
    body = {
        "started": None,
        "quick": quick.most_common(1)[0][0],
        "interrupted": False,
        "fleet": {"runs": len(runs)},
        "devices": [
            {"id": device.id, "name": device.model, "enabled": _usual(population, device.model)}
            for device in devices
        ],
        "results": [{**entry, "device": d.id} for d in devices for entry in typical[d.model]],
    }
    left_out = sum(len(other_runs) for _, other_runs in others)
    warning = (
        f"the baseline is of the {len(runs)} with {describe_kind(models)}, "
        f"and leaves out {left_out} with other devices"
    )
    return Report("bench", body, [warning] if left_out else [], anonymous=True)


def _typical_result(series: Series, indices: list[int]) -> dict[str, Any]:
    value, low, high, distance = (
        median(figures[index] for index in indices)
        for figures in (series.values, series.lows, series.highs, series.distances)
    )
    unit = series.conditions.unit
    result = Result(
        id="",
        device="",
        probe="",
        status="ok",
        unit=unit,
        value=value,
        best=low if unit == "s" else high,
        low=low,
        high=high,
        core_to_core_seconds=distance or None,
    )
    return result.to_json() | {key: series.example.get(key) for key in _IDENTITY}


def _usual(population: Population, model: str) -> dict[str, object]:
    names = population.usual_capabilities(model)
    mask = sum(bit.value for name, bit in Capability.__members__.items() if name in names)
    return {**mask_json(mask), "names": names}
