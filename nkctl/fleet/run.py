"""Running one nkctl command on many hosts."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nkctl.fleet.answers import absent_row, read_reply
from nkctl.fleet.engine import Reply, run_everywhere
from nkctl.fleet.report import Row
from nkctl.fleet.transports import Transport


@dataclass(frozen=True)
class Fleet:
    """Which hosts, and how to reach them."""

    hosts: Sequence[str]
    transport: Transport
    # Shell text of the user's own, so that it can load a module or enter a container.
    remote_command: str
    seconds: float
    fanout: int


def ask_hosts(
    fleet: Fleet,
    kind: str,
    arguments: Sequence[str],
    progress: Callable[[int, int, str], None],
) -> tuple[list[Row], bool]:
    """A row for every host, in order, and whether an interrupt cut the asking short."""
    shell_command = f"{fleet.remote_command} {shlex.join([kind, '--json', *arguments])}"
    rows: dict[str, Row] = {}

    def on_reply(reply: Reply) -> None:
        row = read_reply(reply, kind, fleet.transport, fleet.seconds)
        if row["report"] or not reply.interrupted:
            rows[reply.host] = row
            progress(len(rows), len(fleet.hosts), "hosts")

    interrupted = False
    try:
        progress(0, len(fleet.hosts), "hosts")
        run_everywhere(
            fleet.hosts,
            lambda host: fleet.transport.command_line(host, shell_command, fleet.seconds),
            on_reply,
            seconds=fleet.seconds,
            fanout=fleet.fanout,
        )
    except KeyboardInterrupt:
        interrupted = True
    unanswered = "interrupted before it answered"
    return [rows.get(h) or absent_row(h, "error", unanswered) for h in fleet.hosts], interrupted
