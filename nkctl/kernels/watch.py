"""Waiting until a kernel file, or a file that it names, is saved again."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Iterator

from nkctl.data.errors import InputError
from nkctl.files.document import Node, read_document

_POLL_SECONDS = 0.05
_FILE_KEYS = ("file", "source_file", "header_file", "reference")

Stamps = dict[str, tuple[int, int, int] | None]


def _named_files(node: Node) -> Iterator[str]:
    for key, value in node.entries().items() if node.is_mapping else ():
        if key in _FILE_KEYS and value.is_scalar and not value.is_null:
            yield value.path()
        yield from _named_files(value)


def _stamp(path: str) -> tuple[int, int, int] | None:
    # A reference or an archive has `:name` after its path.
    for candidate in (path, path.rpartition(":")[0]):
        with contextlib.suppress(OSError):
            status = os.stat(candidate)
            return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def stamps_of(path: str, others: Iterable[str]) -> Stamps:
    """Taken before a run, so that a save during it is not missed."""
    stamps = {each: _stamp(each) for each in (path, *others)}
    with contextlib.suppress(InputError):
        stamps |= {each: _stamp(each) for each in _named_files(read_document(path))}
    return stamps


def wait_for_change(stamps: Stamps) -> None:
    """An editor may save in several steps, so this also waits until the files are still."""
    last = stamps
    while True:
        time.sleep(_POLL_SECONDS)
        now = {path: _stamp(path) for path in stamps}
        if now != stamps and now == last:
            return
        last = now
