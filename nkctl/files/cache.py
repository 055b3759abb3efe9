"""A disk cache of compiled code. It is only ever an aid: any trouble with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable, Sequence

from nkctl.files.output import OutputError, write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> str:
    chosen = os.environ.get("NKCTL_CACHE_DIR")
    if chosen:
        return chosen
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")
    elif sys.platform == "darwin":
        base = os.path.expanduser("~/Library/Caches")
    else:
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(base, "nkctl")


def cached(key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """What `build` gives, from disk if it is there. `key` is everything that decides the bytes.

    An entry starts with a digest of its key and content, so a damaged one is built again.
    Concurrent runs may each build it; the rename makes either copy whole.
    """
    name = hashlib.sha256(ascii(list(key)).encode()).hexdigest()
    path = os.path.join(cache_folder(), name)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        digest, content = file.read(_DIGEST_BYTES), file.read()
        if digest == _digest(name, content):
            return content
    content = build()
    with contextlib.suppress(OSError, OutputError):
        os.makedirs(cache_folder(), mode=0o700, exist_ok=True)
        write_atomically(path, _digest(name, content) + content)
    return content


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
