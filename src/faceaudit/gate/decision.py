"""Gather what fails a gate and what leaves it undecided, and say so in a few lines of Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faceaudit.errors import UserError
from faceaudit.gate.audit import Finished, code
from faceaudit.gate.baseline import regressions
from faceaudit.gate.limits import Limit
from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.uncertainty.comparisons import NOT_COMPARABLE, WORSE
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS, TOO_LITTLE_DATA
from faceaudit.report.wording import times

PASSED, FAILED, UNDECIDED = 0, 1, 3
_MOST_LINES = {"Fails": 4, "Undecided": 3}


@dataclass
class Decision:
    """What a gate found.

    Attributes:
        failures: For each check, a line on each thing that fails it.
        doubts: A line on each thing that the data cannot decide.
    """

    failures: dict[str, list[str]]
    doubts: list[str]
    strict: bool

    @property
    def status(self) -> int:
        """The exit status."""
        return FAILED if any(self.failures.values()) else UNDECIDED if self.strict and self.doubts else PASSED

    def markdown(self) -> str:
        """Return the outcome, the worst of each kind of failure and doubt, and the checks that were made."""
        heading = {PASSED: "passed", FAILED: "failed", UNDECIDED: "undecided"}[self.status]
        if self.status == PASSED and self.doubts:
            heading += f", with {len(self.doubts)} undecided"
        lines = [f"### faceaudit gate: {heading}", ""]
        for mark, found in [*(("Fails", found) for found in self.failures.values()), ("Undecided", self.doubts)]:
            shown = found if len(found) <= _MOST_LINES[mark] else found[: _MOST_LINES[mark] - 1]
            lines += [f"- **{mark}:** {line}" for line in shown]
            lines += [f"- **{mark}:** {len(found) - len(shown)} more of this kind."] * (len(shown) < len(found))
        return "\n".join([*lines, *[""] * bool(lines[-1]), f"Checked: {', '.join(self.failures)}."])


def decide(
    folder: Path,
    *,
    baseline: Path | None = None,
    limits: Sequence[Limit] = (),
    mitigation: str | None = None,
    strict: bool = False,
) -> Decision:
    """Return whether the audit in a folder passes.

    It fails on a broken set-up, on a group that exceeds the tolerance, on a value beyond one of the `limits`, and on a
    rate that is significantly worse than the first model's or than in the `baseline` audit.
    With `strict`, it also must leave nothing undecided.
    With a `mitigation`, the two errors are those under that method.

    Raises:
        UserError: If a folder holds no whole audit, or the two cannot be compared.
    """
    if mitigation and baseline:
        raise UserError("a baseline is compared with the model as it is, so give --baseline or --mitigation")
    audit = Finished(folder, mitigation)
    judged = audit.metrics[audit.metrics["metric"].map(lambda name: bool(METRICS[name].error))]
    exceeding = judged[judged["verdict"] == EXCEEDS].sort_values("ratio_low", ascending=False, kind="stable")
    failures = {
        "the set-up": [_broken(audit, row) for row in audit.table("setup").itertuples()],
        "the gaps between groups" + f" under {code(mitigation)}" * bool(mitigation): [
            _exceeds(audit, row) for row in exceeding.itertuples()
        ],
    }
    if len(compared := audit.table("comparison").dropna(subset="verdict")):
        worse = compared[(compared["verdict"] == WORSE) & compared["metric"].isin(judged["metric"])]
        failures["each model against the first"] = [
            f"{row.metric} {audit.where(row)} is worse than with {code(row.reference)}." for row in worse.itertuples()
        ] + [
            f"{code(model)} has other pairs than the first model, so the two cannot be compared."
            for model in compared.loc[compared["verdict"] == NOT_COMPARABLE, "model"].unique()
        ]
    doubts = [f"The audit left out {code(what)}." for what in audit.table("inputs").dropna(subset="missing")["input"]]
    if limits:
        checked = [found for limit in limits for found in limit.check(audit)]
        failures["the limits"] = [line for fails, line in checked if fails]
        doubts += [line for fails, line in checked if not fails]
    if baseline:
        failures["the baseline"] = list(regressions(audit, Finished(baseline)))
    undecided = judged[judged["verdict"] == TOO_LITTLE_DATA].sort_values("ratio_low", ascending=False, kind="stable")
    doubts += [f"{row.metric} {audit.where(row)} has too little data for a verdict." for row in undecided.itertuples()]
    return Decision(failures, doubts, strict)


def _broken(audit: Finished, row: Any) -> str:
    return f"The set-up is broken{audit.run(row)}: {code(row.problem)}"


def _exceeds(audit: Finished, row: Any) -> str:
    ratio = times(row.ratio, row.ratio_low, row.ratio_high, f"that for {code(row.reference_group)}")
    return f"The {METRICS[row.metric].error} {audit.where(row)} exceeds the tolerance: {ratio}."
