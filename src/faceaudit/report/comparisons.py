"""Put the comparison of each model with its reference into plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.uncertainty.comparisons import BETTER, NOT_COMPARABLE, UNDECIDED, WORSE, is_one_fmr
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS
from faceaudit.report.findings import rates_for_groups
from faceaudit.report.runs import Row, Run, error_of, records
from faceaudit.report.wording import Sentence, listed, number

MIXED = "mixed"
_ONE_FMR = "To compare the models rather than their thresholds, audit them again without thresholds."


def comparisons(comparison: pd.DataFrame, runs: Sequence[Run]) -> Iterator[Sentence]:
    """Yield for each model whether it should replace its reference, and how they compare overall and for each group."""
    rows: dict[tuple[str, int | None], list[Row]] = {}
    for row in records(comparison.dropna(subset="verdict")):
        rows.setdefault((row["model"], row["seed"]), []).append(row)
    for run in runs:
        if own := rows.get((run.model, run.seed)):
            seeds = (other for other in runs if other.model == own[0]["reference"])
            yield from _Comparison(run, max(seeds, key=lambda other: other.seed == run.seed), own).sentences()


def _verdict(rows: Sequence[Row]) -> str:
    decided = {row["verdict"] for row in rows} - {UNDECIDED}
    return MIXED if len(decided) > 1 else decided.pop() if decided else UNDECIDED


@dataclass
class _Comparison:
    """A `new` run against an `old` one, with their judged `rows` of the comparison table."""

    new: Run
    old: Run
    rows: list[Row]

    def sentences(self) -> Iterator[Sentence]:
        if self.rows[0]["verdict"] == NOT_COMPARABLE:
            text = f"Replace {self.old.name} by {self.new.name}? They have scores for different pairs."
            advice = "Give every model a row for every pair, with an empty score where it failed."
            yield Sentence(text, UNDECIDED, "comparison", lead=True, advice=advice)
            return
        rates = [row for row in self.rows if METRICS[row["metric"]].error]
        yield self._answer(rates)
        for by in dict.fromkeys(row["by"] for row in rates):
            own = [row for row in rates if row["by"] == by]
            parts = [
                f"{verdict} in {self._named(some, own)}"
                for verdict in (WORSE, BETTER, UNDECIDED)
                if (some := [row for row in own if row["verdict"] == verdict])
            ]
            text = f"{'Overall' if by == 'all' else f'By {by}'}, {self.new.name} against {self.old.name} is "
            text += f"{'. It is '.join(parts)}."
            text += " Their false match rates are equal by construction." * (by == "all" and self._same_fmr)
            yield Sentence(text, _verdict(own), "comparison", [row for row in self.rows if row["by"] == by])

    @property
    def _points(self) -> list[str]:
        return [row["operating_point"] for run in (self.new, self.old) if (row := run.row("threshold"))]

    @property
    def _same_fmr(self) -> bool:
        """Whether both thresholds were fitted to one FMR. One given threshold is not as strict for two models."""
        return is_one_fmr(self._points)

    def _values(self, row: Row) -> str:
        found = (run.row(row["metric"], row["by"], row["group"]) for run in (self.new, self.old))
        judged = (run.judged(own) if own else None for run, own in zip((self.new, self.old), found, strict=True))
        return " against ".join(number(row["metric"], error_of(own) if own else None) for own in judged)

    def _named(self, rows: Sequence[Row], among: Sequence[Row]) -> str:
        """Return some rates of one grouping, with both models' values unless they are many and undecided."""
        if rows[0]["by"] != "all" and rows[0]["verdict"] == UNDECIDED:
            return rates_for_groups(self.new, rows, among)
        return listed(
            f"the {self.new.rate_name(row)}{f' for {group}' * (group != 'all')} ({self._values(row)})"
            for row in rows
            for group in [row["group"]]
        )

    def _where(self, rows: Sequence[Row]) -> str:
        """Return in short where some verdicts hold."""
        places: dict[str, list[Row]] = {}
        for row in sorted(rows, key=lambda row: (row["by"] != "all", row["metric"] == "accuracy")):
            places.setdefault(self.new.rate_name(row), []).append(row)
        (rate, own), *others = places.items()
        where = [f"overall ({self._values(row)})" for row in own if row["by"] == "all"]
        if groups := listed((row["group"] for row in own if row["by"] != "all"), 3):
            where.append(f"for {groups}")
        return f"the {rate} {' and '.join(where)}" + f", and also in the {listed(dict(others))}" * bool(others)

    def _answer(self, rates: Sequence[Row]) -> Sentence:
        worse, better = ([row for row in rates if row["verdict"] == verdict] for verdict in (WORSE, BETTER))
        verdict, open_ = _verdict(rates), len(rates) - len(worse) - len(better)
        by_threshold = {row["metric"] for row in worse + better} & {"fmr", "fnmr", "fpir", "fnir"}
        apart = bool(self._points and by_threshold) and not self._same_fmr
        behind = listed((row["group"] for row in self.new.rows if row["verdict"] == EXCEEDS), 3)
        if verdict == MIXED:
            answer = f"It is a trade-off: better in {self._where(better)}, but worse in {self._where(worse)}."
        elif verdict == WORSE:
            answer = f"{'Not at these thresholds' if apart else 'No'}: it is worse in {self._where(worse)}."
        elif verdict == BETTER:
            sure = not apart and any(row["by"] == "all" for row in better)
            answer = f"{'The data favour it' if sure else 'Perhaps'}: it is better in {self._where(better)}, "
            answer += "and nowhere shown to be worse."
            answer += f" But its own gap for {behind} exceeds the tolerance." * bool(behind)
        else:
            answer = "The data cannot tell: it is not shown to be better or worse, overall or for any group."
        if open_ and verdict != UNDECIDED:
            answer += f" {open_} of {len(rates)} rates {'is' if open_ == 1 else 'are'} undecided."
        if apart:
            points = " against ".join(dict.fromkeys(self._points))
            answer += f" They are not held to one target ({points}), so the thresholds may be the cause."
        overall = [row for row in self.rows if row["by"] == "all"]
        text = f"Replace {self.old.name} by {self.new.name}? {answer}"
        return Sentence(text, verdict, "comparison", overall, lead=True, weight=1, advice=_ONE_FMR * apart)
