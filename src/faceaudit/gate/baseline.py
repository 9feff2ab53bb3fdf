"""Find the rates that are worse than in an earlier audit of the same cases, on the same resamples."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import pandas as pd

from faceaudit.errors import UserError
from faceaudit.gate.audit import RUN, Finished
from faceaudit.metrics.uncertainty.comparisons import WORSE, changes, is_one_fmr, stored_rates
from faceaudit.report.wording import number


def regressions(audit: Finished, baseline: Finished) -> Iterator[str]:
    """Yield a line for each rate that got significantly worse, the largest change first.

    Raises:
        UserError: If the two audits cannot be compared.
    """
    if audit.folder.resolve() == baseline.folder.resolve():
        raise UserError("the audit and its baseline are one folder; keep the earlier audit under another name")
    if len(baseline.table("setup")):
        raise UserError(f"a set-up in {baseline.folder} is broken, so it cannot serve as a baseline")
    earlier, runs = _runs(baseline), _runs(audit)
    for ours in runs:
        theirs = _counterpart(ours, earlier, f"{audit.folder} and {baseline.folder} are not comparable")
        now, before = stored_rates(ours.rates), stored_rates(theirs.rates)
        verdicts = changes(now, before, one_fmr=is_one_fmr([ours.terms["operating points"]]), comparisons=len(runs))
        worse = [key for key, verdict in verdicts.items() if verdict == WORSE]
        for key in sorted(worse, key=lambda key: -abs(now[key].value - before[key].value)):
            where = audit.where(SimpleNamespace(**vars(ours), by=key.by, group=key.group))
            old, new = (number(key.metric, rates[key].value) for rates in (before, now))
            yield f"{key.metric} {where} is worse than in the baseline: {new}, from {old}."


def _runs(audit: Finished) -> list[Any]:
    """Return each model on each data set: its name, its `rates`, and what must agree with the baseline's."""
    points, runs = audit.metrics.query("metric == 'threshold'"), []
    for values, rates in audit.table("resamples").groupby(RUN, sort=False, dropna=False):
        run = SimpleNamespace(**dict(zip(RUN, values, strict=True)), rates=rates)
        own = points.query("task == @run.task and dataset == @run.dataset and model == @run.model")["operating_point"]
        # Each model may have a threshold of its own, but a target that has moved would pass for a change in the model.
        point = "a given threshold" if own.str.startswith("threshold").any() else next(iter(own), "")
        run.terms = {
            "tasks": "verification" if run.task == "scores" else run.task,
            "groupings": ", ".join(sorted(set(rates["by"]) - {"all"})),
            "cases": rates["cases"].iloc[0],
            "operating points": point,
        }
        runs.append(run)
    return runs


def _counterpart(ours: Any, earlier: list[Any], refusal: str) -> Any:
    """Return the baseline's run on the same terms: its only one, or the one of the same name."""
    for term, value in ours.terms.items():
        found = sorted({run.terms[term] for run in earlier})
        if not (earlier := [run for run in earlier if run.terms[term] == value]):
            cause = f"their {term} differ ({value}, and {' or '.join(found)} in the baseline)"
            if term == "cases":
                cause = "their faces, pairs or labels differ, or their statistics.seed or statistics.resamples"
            raise UserError(f"{refusal}: {cause}. Run both with the same data and options")
    named = [run for run in earlier if run.model == ours.model and (run.seed == ours.seed or pd.isna(run.seed))]
    if len(earlier) > 1 and not named:
        names = ", ".join(dict.fromkeys(run.model for run in earlier))
        raise UserError(f"{refusal}: the baseline has several models ({names}), and none is called {ours.model}")
    return (named or earlier)[0]
