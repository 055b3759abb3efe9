"""Any report as runs and findings, so that every format tells the same story of what passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from nkctl.data.errors import ExitCode
from nkctl.data.report import Report
from nkctl.formats.text import one_line
from nkctl.formats.views.bench import figure
from nkctl.formats.views.checks import outcome_of

Entry = dict[str, Any]

# A finding's outcome, worst first, and the word that counts it.
OUTCOMES = {
    "fail": "failed",
    "inconclusive": "inconclusive",
    "warn": "warned",
    "skipped": "skipped",
    "pass": "passed",
}
# `ok` is a run that ended well and in which nothing was judged; `error` could not run.
VERDICTS = ("interrupted", "fail", "error", "inconclusive", "pass", "ok")

_RANKS = {outcome: rank for rank, outcome in enumerate(OUTCOMES)}
_STATUS_OUTCOMES = {"ok": "pass", "pass": "pass", "unsupported": "skipped"}
_EXIT_VERDICTS = {
    ExitCode.OK: "ok",
    ExitCode.FAILED: "fail",
    ExitCode.INCONCLUSIVE: "inconclusive",
    ExitCode.INTERRUPTED: "interrupted",
}


class Run(NamedTuple):
    """One machine's part of a report. A lost host has no `document`."""

    host: str
    document: Entry
    status: str = "ok"
    reason: str | None = None

    def entries(self, key: str) -> list[Entry]:
        listed = self.document.get(key)
        return listed if isinstance(listed, list) else []


class Finding(NamedTuple):
    """One thing that passed or did not. `group` is `check`, `result`, `host` or `run`."""

    host: str
    group: str
    device: str
    name: str
    outcome: str
    reason: str
    result: str | None = None
    cause: str | None = None

    @property
    def rank(self) -> int:
        return _RANKS[self.outcome]

    def subject(self, with_host: bool) -> str:
        """What it is about, without repeating a place that the name already gives."""
        places = [self.host if with_host else "", self.device]
        named = self.name.replace(",", " ").split()
        return " ".join([*(place for place in places if place and place not in named), self.name])


def host_of(report: Report) -> str:
    return str(report.to_json()["host"] or "")


def spans_hosts(report: Report) -> bool:
    """Whether it was made with `--hosts`."""
    hosts = report.body.get("hosts")
    return isinstance(hosts, list) and all("report" in host for host in hosts)


def runs_of(report: Report) -> list[Run]:
    if not spans_hosts(report):
        return [Run(host_of(report), report.body)]
    return [
        Run(host["name"], host["report"] or {}, host["status"], host["reason"])
        for host in report.body["hosts"]
    ]


def verdict_of_run(run: Run) -> str:
    if run.status != "ok":
        return "fail"
    if run.document.get("interrupted"):
        return "interrupted"
    if stated := run.document.get("verdict"):
        return str(stated)
    outcomes = {finding.outcome for finding in _findings_of_run(run)}
    if "fail" in outcomes:
        return "fail"
    return "inconclusive" if outcomes == {"skipped"} else "ok"


def verdict_of(report: Report) -> str:
    """One of `VERDICTS`: the worst that the exit code, the body or a lost host says."""
    verdicts = [_EXIT_VERDICTS.get(report.exit_code, "error"), report.body.get("verdict") or "ok"]
    if report.body.get("interrupted"):
        verdicts.append("interrupted")
    if any(run.status != "ok" for run in runs_of(report)):
        verdicts.append("fail")
    return min(verdicts, key=VERDICTS.index)


def findings_of(report: Report) -> list[Finding]:
    """In the report's order. A run that did not pass always has a finding that says why."""
    findings = [finding for run in runs_of(report) for finding in _findings_of_run(run)]
    if spans_hosts(report):
        known = set(findings)
        central = _checks(Run("", report.body))
        findings += [finding for finding in central if finding not in known]
    if unexplained := _finding_about_the_whole(report, findings):
        findings.insert(0, unexplained)
    return list(_with_distinct_names(findings))


def problems(findings: Iterable[Finding]) -> list[Finding]:
    """Those that failed, were inconclusive or warned, the worst first."""
    found = (finding for finding in findings if finding.rank < _RANKS["skipped"])
    return sorted(found, key=lambda finding: finding.rank)


def tally(findings: Iterable[Finding]) -> str:
    """Such as `1 failed, 7 passed, 3 measured`. A figure that nothing judged has not passed."""
    counts = Counter(
        "measured" if (f.group, f.outcome) == ("result", "pass") else OUTCOMES[f.outcome]
        for f in findings
        if f.group != "run"
    )
    words = (*OUTCOMES.values(), "measured")
    return ", ".join(f"{counts[word]} {word}" for word in words if counts[word])


def _findings_of_run(run: Run) -> Iterator[Finding]:
    if run.status != "ok":
        yield Finding(run.host, "host", "", run.status, "fail", run.reason or "it gave no report")
    checks = list(_checks(run))
    yield from checks
    worst = worst_by_result(checks)
    for entry in run.entries("results"):
        finding = _of_result(run.host, entry)
        check = worst.get((run.host, finding.device, finding.name))
        # A check speaks for its result, which must not stand beside it as a second, passing case.
        if check is None or check.rank > finding.rank:
            yield finding


def worst_by_result(findings: Iterable[Finding]) -> dict[tuple[str, str, str], Finding]:
    """The worst check of each result, by host, device and result id."""
    checks = sorted((f for f in findings if f.group == "check"), key=lambda f: -f.rank)
    return {(f.host, f.device, f.result): f for f in checks if f.result}


def _checks(run: Run) -> Iterator[Finding]:
    for check in (*run.entries("requirements"), *run.entries("checks")):
        if "verdict" in check:
            outcome = outcome_of(check)
        else:
            outcome = _STATUS_OUTCOMES.get(check["status"], "fail")
        yield Finding(
            check.get("host") or run.host,
            "check",
            check.get("source") or check.get("device") or "",
            check["name"],
            outcome,
            check.get("reason") or check.get("detail") or "",
            check.get("result"),
            check.get("cause"),
        )


def _of_result(host: str, entry: Entry) -> Finding:
    outcome = _STATUS_OUTCOMES.get(entry["status"], "fail")
    if outcome == "pass":
        reason = figure(entry, entry["value"])
    else:
        reason = entry["reason"] or entry["status"]
    return Finding(host, "result", entry["device"], entry["id"], outcome, reason, entry["id"])


def _finding_about_the_whole(report: Report, findings: list[Finding]) -> Finding | None:
    verdict = verdict_of(report)
    outcomes = {finding.outcome for finding in findings}
    # --inconclusive fail makes a failed run of inconclusive checks.
    explained = verdict in outcomes or (verdict == "fail" and "inconclusive" in outcomes)
    if verdict in ("pass", "ok") or explained:
        return None
    skipped = next((finding for finding in findings if finding.outcome == "skipped"), None)
    if verdict == "interrupted":
        reason = "interrupted before it had finished"
    elif "error" in report.body:
        reason = report.body["error"]["message"]
    elif verdict == "inconclusive" and skipped:
        reason = f"{skipped.subject(spans_hosts(report))} was skipped: {skipped.reason}"
    else:
        # A command adds the warning that says why it gave up after all others.
        reason = report.warnings[-1] if report.warnings else f"exit code {int(report.exit_code)}"
    outcome = "fail" if verdict == "fail" else "inconclusive"
    host = "" if spans_hosts(report) else host_of(report)
    return Finding(host, "run", "", "run", outcome, reason)


def _with_distinct_names(findings: list[Finding]) -> Iterator[Finding]:
    """A CI server keeps one test of each name, and Prometheus refuses a repeated series."""
    seen: Counter[tuple[str, ...]] = Counter()
    for finding in findings:
        key = (finding.host, finding.group, one_line(finding.device), one_line(finding.name))
        seen[key] += 1
        yield finding._replace(name=f"{finding.name} #{seen[key]}") if seen[key] > 1 else finding
