"""Making other people's text safe to show. Names come from drivers, captures and remote hosts."""

from __future__ import annotations

import re

# Control characters steer a terminal, and XML forbids them, as it does a lone surrogate (an
# undecodable byte) and the last two code points. The rest reverse the text that follows them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)


def printable(text: str) -> str:
    """Keeps line feeds and tabs."""
    return _UNPRINTABLE.sub("?", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def shorten(text: str, most_bytes: int) -> str:
    """Counts bytes of UTF-8, as the programs that cut a status line do."""
    encoded = text.encode()
    if len(encoded) <= most_bytes:
        return text
    return encoded[: most_bytes - 3].decode(errors="ignore").rstrip() + "..."


def markup(text: str) -> str:
    """For an element or a quoted attribute of HTML or XML, in ASCII so any locale carries it."""
    from html import escape

    return escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
