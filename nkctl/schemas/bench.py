"""The outputs of `nkctl bench`, and the result that every command which measures gives."""

from __future__ import annotations

from nkctl.schemas.common import (
    DEVICE_FIELDS,
    DEVICE_ID,
    INTERRUPTED,
    JUDGEMENT_FIELDS,
    PROBLEM,
    QUICK,
    UNUSABLE,
    VERDICT,
    here_or_on_hosts,
    mask,
    report,
)
from nkctl.schemas.vocabulary import (
    choice,
    described,
    either,
    flag,
    list_of,
    maybe,
    number,
    open_record,
    record,
    shared,
    text,
    texts,
    whole,
)

_CORE = record(
    {
        "cpu": whole("The OS's number for the hardware thread."),
        "core": whole("The core that it belongs to."),
        "speed_rank": whole("0 is the fastest type of core."),
        "value": number("Its median rate."),
        "low": number("The lower end of the median's 95% interval."),
        "high": number("The upper end."),
        "clock_hz": number("Its measured clock."),
    }
)
_DISTURBANCE = record(
    {
        "cause": text("A code, such as run-queue or steal."),
        "text": text("The same, in words."),
        "could_cost": number("The largest share of the true speed that it can have taken."),
    }
)
RESULT_FIELDS = {
    "id": text("Stable, and unique on its device, such as compute-direct.f32."),
    "device": DEVICE_ID,
    "probe": text("The first part of the id."),
    "mode": maybe(
        either("The ThroughputMode; null for nkctl's own probes.", text(), {"type": "object"})
    ),
    "dtype": maybe(text("The element type, such as f32.")),
    "capability": maybe(text("The tier that ran.")),
    "instruction": maybe(text("The instruction that did the work.")),
    "threads": maybe(whole("How many ran it.")),
    "access": maybe(text("read, write or copy.")),
    "bytes": maybe(whole("The bytes moved in one pass.")),
    "status": choice(("ok", "unsupported", "failed", "timeout"), "Only ok has figures."),
    "reason": maybe(text("Why there are no figures.")),
    "cause": maybe(text("The same as a code, such as no-memory, wrong-result or hang.")),
    "value": maybe(number("The median.")),
    "best": maybe(number("The best sample.")),
    "low": maybe(number("The lower end of the median's 95% interval.")),
    "high": maybe(number("The upper end.")),
    "unit": choice(("op/s", "B/s", "s"), "That of the figures."),
    "ops_count": maybe(number("The operations, bytes or launches of one pass.")),
    "samples": list_of(number(), "The seconds a pass, in each sample."),
    "settled": maybe(flag("The interval became narrow before the time for sampling ran out.")),
    "verified": flag("The output was compared with the right answer."),
    "limit": maybe(number("The hardware's theoretical ceiling.")),
    "limit_basis": maybe(text("How the limit was derived.")),
    "healthy_min": maybe(number("The least that sound hardware gives.")),
    "clock_hz": maybe(number("The clock while it ran.")),
    "ops_per_cycle": maybe(number("One thread's operations in each cycle.")),
    "method_version": whole("Rises when a probe's old figures stop comparing with its new ones."),
    "method": open_record({}, description="What the probe chose. Its fields may change."),
    "cores": list_of(shared("core", _CORE), "Each thread's own rate, where they share nothing."),
    "core_to_core_seconds": maybe(number("The time for a cache line to pass between the cores.")),
    "disturbances": list_of(shared("disturbance", _DISTURBANCE), "Other work that was seen."),
    "attempts": list_of(
        {"$ref": "#/$defs/result"}, "Earlier measurements, oldest first, if a gate repeated it."
    ),
}
RESULT = shared("result", record(RESULT_FIELDS, description="One figure, or why there is none."))

_CONDITION = {
    "throttling": texts("Reasons for a lower clock that mean trouble."),
    "limited_by": texts("Reasons for a lower clock that are usual under load."),
    "ecc_corrected": whole("Memory errors that were corrected."),
    "ecc_uncorrected": whole("Memory errors that were not."),
    "pcie_width": whole("The lanes in use."),
    "pcie_max_width": whole("The lanes that the card and slot allow."),
    "base_clock_hz": number("The rated clock."),
}
_DEVICE = record(
    {**DEVICE_FIELDS, "enabled": mask("Its enabled capabilities.")},
    {
        "memory_bytes": maybe(whole("Its memory.")),
        "duplicate_of": maybe(text("The id of the same hardware under its native back end.")),
        "condition": record({}, _CONDITION, "What the hardware told of itself during the run."),
        "error": maybe(described(PROBLEM, "Why it could not be measured.")),
    },
    "A fleet's baseline gives only the required fields.",
)
_RUN = report(
    "bench",
    {
        "started": maybe(text("In ISO 8601; null in a fleet's baseline.", format="date-time")),
        "quick": QUICK,
        "interrupted": INTERRUPTED,
        "devices": list_of(_DEVICE, "The devices that were selected."),
        "results": list_of(RESULT, "One for each case on each device."),
    },
    {
        "selection": texts("What -d named."),
        "unusable": UNUSABLE,
        "unanswered": texts("The probes that were named, and have no supported case."),
        "fleet": record(
            {"runs": whole("How many runs it is the median of.")},
            description="Marks a baseline from nkctl compare --save-baseline.",
        ),
        "verdict": described(VERDICT, "With --health, --check or --baseline."),
        "inconclusive_as": maybe(choice(("pass", "fail"), "What --inconclusive said.")),
        "checks": list_of(record(JUDGEMENT_FIELDS), "What the verdict rests on."),
    },
)
BENCH = here_or_on_hosts("bench", _RUN)

EMIT = report(
    "emit",
    {
        "target": maybe(text("What the code is for; null for this CPU.")),
        "emit": choice(("source", "asm"), "Its form."),
        "text": text("The code."),
    },
    {"kernel": text("From kernel show: the kernel's name.")},
)
