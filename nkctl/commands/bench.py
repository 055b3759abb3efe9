"""`nkctl bench`."""

from __future__ import annotations

from typing import Any

import click

from nkctl.commands.options import device_option, emits_report
from nkctl.commands.plot_option import plots_report
from nkctl.data.errors import UsageError
from nkctl.data.report import Report
from nkctl.probes.catalogue import DEFAULT_SET, PROBES

_PROBE_LIST = "\n".join(
    f"  {name + ('*' if probe.in_default_set else ''):<20}{probe.summary}"
    for name, probe in PROBES.items()
)
_HELP = f"""Measure how fast each device really is. Every kernel's output is checked.

\b
Probes (* runs when none is named):
{_PROBE_LIST}

\b
Examples:
  nkctl bench --quick
  nkctl bench compute-direct --dtype f32 --capability all --threads 1
  nkctl bench memory-working-set --access read --bytes 1MiB
  nkctl bench compute-cmma --emit asm --target SAPPHIREAMX
"""


@click.command(help=_HELP, short_help="Measure compute, memory and launch speed.")
@click.argument("probe_names", nargs=-1, metavar="[PROBE]...")
@device_option()
@click.option("--dtype", "dtypes", multiple=True, metavar="TYPES", help="Such as f32,bf16.")
@click.option(
    "--capability",
    "capabilities",
    multiple=True,
    metavar="TIERS",
    help="Such as haswell,skylake; all compares every tier. Default: the best.",
)
@click.option("--tile", metavar="MxNxK", help="The matrix unit's tile.")
@click.option("--accumulator", metavar="TYPE", help="The type that the matrix unit sums in.")
@click.option(
    "--access",
    "accesses",
    multiple=True,
    metavar="KINDS",
    help="read (the default), write or copy.",
)
@click.option(
    "--bytes", "sizes", multiple=True, metavar="SIZES", help="Bytes a pass, such as 64KiB,1MiB."
)
@click.option("--mode", "mode_texts", multiple=True, metavar="JSON", help="A ThroughputMode.")
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="CPU threads. Default: one a usable core.",
)
@click.option("--quick", is_flag=True, help="Fewer samples, on the smallest pool that is cold.")
@click.option(
    "--emit",
    type=click.Choice(["source", "asm"], case_sensitive=False),
    help="Print the kernels, and run nothing.",
)
@click.option("--target", metavar="NAME", help="The capability to emit for. Default: this CPU.")
@emits_report
@plots_report
def bench(
    device_names: tuple[str, ...],
    threads: int | None,
    quick: bool,
    emit: str | None,
    target: str | None,
    **choices: Any,
) -> Report:
    from dataclasses import replace

    from nkctl.commands.bench_request import read_request

    request = read_request(**choices)
    if emit:
        from nkctl.probes.emit import emit_kernels

        if request.tiers or request.every_tier:
            raise UsageError("with --emit, name the tier with --target, not --capability")
        return emit_kernels(request, emit, target)
    if target is not None:
        raise UsageError("--target needs --emit; to measure one tier, use --capability")

    from nkctl.commands.progress import progress_bar
    from nkctl.probes.bench import run_bench
    from nkctl.probes.workload import Settings

    named = bool(request.probes or request.modes)
    if not named:
        request = replace(request, probes=DEFAULT_SET)
    with progress_bar() as progress:
        return run_bench(device_names, request, Settings(quick, threads), named, progress)
