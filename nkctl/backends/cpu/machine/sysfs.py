"""Linux's small text files, any of which a container or an old kernel may lack."""

from __future__ import annotations

import re
from pathlib import Path


def read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def read_number(path: Path) -> int | None:
    text = read(path)
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else None


def read_cpu_list(path: Path) -> frozenset[int]:
    """The ids in a list such as `0-3,8`."""
    ranges = re.findall(r"([0-9]+)(?:-([0-9]+))?", read(path))
    return frozenset(cpu for low, high in ranges for cpu in range(int(low), int(high or low) + 1))


def named_number(text: str, name: str) -> int | None:
    """The number after `name` in a file such as meminfo, in bytes if it is given in kB."""
    found = re.search(rf"(?:^|\s){name}:?\s+([0-9]+)( kB)?", text)
    return int(found[1]) * (1024 if found[2] else 1) if found else None
