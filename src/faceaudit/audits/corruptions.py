"""Corrupt one photo of each pair, and show who loses most at the threshold that clean photos set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from pydantic import PositiveInt

from faceaudit.audits.base import Audit, Figure, Subject
from faceaudit.explain.conditions import CLEAN, CONDITIONS, CORRUPTIONS, MOST_PAIRS
from faceaudit.metrics.settings import Statistics

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.audits.run import Run
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence


class CorruptionsAudit(Audit):
    """Both errors of each group under each corruption, and who is the more fragile.

    Attributes:
        probes: How many faces are corrupted at most. Each goes through the model once for every condition.
    """

    name = "corruptions"
    gated = True
    needs = ("outputs", "corrupted")
    tables: ClassVar = {"corruptions": "metrics corruption:text severity:int"}

    probes: PositiveInt = 4000

    def measure(self, results: Results) -> Tables:
        import pandas as pd

        from faceaudit.metrics.findings import metrics_table
        from faceaudit.metrics.further.corruptions import Robustness
        from faceaudit.metrics.verifier import VerifierAudit

        parts, fmr = [], None
        for run in results.runs:
            statistics = results.statistics_of(run)
            # The clean audit, on all pairs, says what the threshold is and whether the set-up is broken.
            clean = VerifierAudit(
                results.pairs(run), None, results.by, statistics, fmr, results.fault(run), extras=False
            )
            key = next(key for key in clean.findings if key.metric == "threshold")
            (pairs, scores), fmr = corrupted_pairs(results, run), clean.fmr
            robustness = Robustness(pairs, results.by, statistics, clean.findings[key].value, key.operating_point)
            found = {CLEAN: robustness.clean}
            for condition, own in zip(CONDITIONS, scores.T, strict=True):
                found[condition] = robustness.measure(own)
                if not clean.fault or statistics.audit_anyway:
                    found[condition] = robustness.judge(found[condition], len(CONDITIONS))
            parts += [
                metrics_table({run.key: findings}).assign(corruption=name, severity=severity)
                for (name, severity), findings in found.items()
            ]
        return {"corruptions": pd.concat(parts, ignore_index=True)}

    def figures(self, subject: Subject) -> Iterator[Figure]:
        caption = (
            "How often each group's pairs of one person are rejected when one photo is corrupted, at the clean "
            "threshold. Bars are 95% intervals. A ring marks a group that loses more than the tolerance allows, even "
            "from equal clean scores."
        )
        yield Figure("corruptions", "report.figures.corruptions:rejections", "Corruptions", caption, ("corruptions",))

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        from faceaudit.report.corruptions import findings
        from faceaudit.report.runs import sound_runs

        for name, rows in sound_runs(tables, self.main, self.tables[self.main]).items():
            yield from findings(name, rows, _pairs(tables["metrics"], "fnmr_with_failures"), statistics.tolerance)

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterator[Table]:
        from faceaudit.report.corruptions import condition_table
        from faceaudit.report.runs import rows_by_run

        runs = rows_by_run(tables[self.main], self.tables[self.main])
        for grouping in by:
            yield condition_table(runs, grouping, "fnmr", f"false non-matches, by {grouping}")
            yield condition_table(runs, grouping, "matches_lost", f"matches lost from equal scores, by {grouping}")
            yield condition_table(runs, grouping, "fmr", f"false matches, by {grouping}")

    def method(self, tables: Tables) -> Mapping[str, str]:
        strengths = "; ".join(
            f"{kind.words} {', '.join(f'{value:g}' for value in kind.strengths)} ({kind.unit})"
            for kind in CORRUPTIONS.values()
        )
        own, whole = tables[self.main], tables["metrics"]
        counts = (
            f"{_pairs(own, 'fnmr'):,} of {_pairs(whole, 'fnmr_with_failures'):,} genuine and {_pairs(own, 'fmr'):,} of "
            f"{_pairs(whole, 'fmr'):,} impostor pairs. Clean rates are given for the same pairs."
        )
        return {
            "Corruptions": "One face of a pair, drawn by lot, is corrupted after cropping, so the detector is not "
            f"tested. The threshold stays as on clean photos. At most {self.probes:,} faces are corrupted, spread over "
            f"the people, in at most {MOST_PAIRS:,} pairs of each kind. The three severities, scaled "
            f"to the face from a crop of 112 px, are: {strengths}.",
            "Verdicts under corruptions": "A group whose clean scores are lower loses more matches to the same damage. "
            "So each group's clean matches are first moved, rank by rank, to the scores of all groups together, and "
            "the corrupted scores follow by their regression slope. The verdict is on the share that is then lost, "
            f"and the {len(CONDITIONS)} conditions share its chance of error. None is given where no match or most are "
            "lost, or against a group whose higher clean scores make up for its loss.",
            **{f"Corrupted pairs of {dataset}": counts for dataset in own["dataset"].unique()},
        }


def corrupted_pairs(results: Results, run: Run) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the pairs that were corrupted and count for error rates, and their scores (pairs, conditions)."""
    from faceaudit.storage import matrix

    stored = results.read("corrupted", run)
    pairs = results.pairs(run).iloc[stored["case"]]
    return pairs[pairs["for_rates"]], matrix(stored["scores"])[pairs["for_rates"].to_numpy()]


def _pairs(table: pd.DataFrame, metric: str) -> int:
    """Return on how many pairs a rate rests overall, for the model that has the most."""
    return int(max(table.loc[(table["by"] == "all") & (table["metric"] == metric), "total"].dropna(), default=0))
