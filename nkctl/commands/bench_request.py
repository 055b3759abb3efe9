"""From the words of `nkctl bench` to a Request, refusing any that would be ignored."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nkctl.capabilities.flag import parse_capability
from nkctl.data.dtypes import dtype_name
from nkctl.data.errors import UsageError
from nkctl.data.names import look_up, split_list
from nkctl.data.units import parse_bytes
from nkctl.probes.cases import Request, Tile, case_of
from nkctl.probes.catalogue import DEFAULT_SET, PROBES
from nkctl.probes.modes import MemoryAccess, ThroughputMode


def read_request(
    probe_names: Sequence[str],
    mode_texts: Sequence[str],
    dtypes: Sequence[str],
    capabilities: Sequence[str],
    tile: str | None,
    accumulator: str | None,
    accesses: Sequence[str],
    sizes: Sequence[str],
) -> Request:
    """With no probe or mode named, the request has none; the caller supplies its default."""
    known = {name: name for name in PROBES}
    probes = [look_up(name.replace("_", "-"), known, "probe") for name in split_list(probe_names)]
    modes = [ThroughputMode.from_json(text) for text in mode_texts]
    given = {
        "dtype": dtypes,
        "capability": capabilities,
        "tile": tile,
        "accumulator": accumulator,
        "access": accesses,
        "bytes": sizes,
    }
    # A mode is complete but for its tier.
    taken = {"capability" for mode in modes if "capability" in PROBES[case_of(mode).probe].options}
    taken.update(*(PROBES[name].options for name in (probes if probes or modes else DEFAULT_SET)))
    for option, value in given.items():
        if value and option not in taken:
            takers = ", ".join(name for name, probe in PROBES.items() if option in probe.options)
            raise UsageError(
                f"--{option} applies to none of the probes asked for, only to {takers}"
            )
    if "memory-working-set" in probes and not sizes:
        raise UsageError("memory-working-set needs a size, such as --bytes 1MiB")
    tier_names = split_list(capabilities)
    return Request(
        probes=list(dict.fromkeys(probes)),
        modes=modes,
        dtypes=list(dict.fromkeys(map(dtype_name, split_list(dtypes)))),
        tiers=list(dict.fromkeys(parse_capability(n) for n in tier_names if n.lower() != "all")),
        every_tier=any(name.lower() == "all" for name in tier_names),
        tile=None if tile is None else _read_tile(tile),
        accumulator=None if accumulator is None else dtype_name(accumulator),
        accesses=list(dict.fromkeys(map(MemoryAccess, split_list(accesses)))),
        # A comma between two digits may be a thousands mark, which `parse_bytes` refuses.
        sizes=[parse_bytes(s) for text in sizes for s in re.split(r"(?<![0-9]),", text)],
    )


def _read_tile(text: str) -> Tile:
    match = re.fullmatch(r"\s*x\s*".join([r"([1-9][0-9]{0,5})"] * 3), text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is not a tile; write MxNxK, such as 16x16x32")
    return int(match[1]), int(match[2]), int(match[3])
