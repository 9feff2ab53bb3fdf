"""Set the loss under blur beside the frequency explanation, in a study that has both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from faceaudit.audits.base import Audit, Figure, Subject
from faceaudit.audits.corruptions import corrupted_pairs
from faceaudit.explain.conditions import CONDITIONS, condition_words
from faceaudit.metrics.settings import Statistics

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence

_BLUR, _CYCLES = ("blur", 2), 8  # That blur halves the contrast of about so many cycles per image.


class BlurAudit(Audit):
    """Whether pairs and groups that rely on fine detail lose more under blur. `width` is that of a frequency band."""

    name = "blur"
    needs = ("outputs", "corrupted", "importance")
    tables: ClassVar = {"blur": "metrics"}
    statistics: ClassVar = {"resamples", "seed"}

    width: int

    @property
    def _first_band(self) -> int:
        return max(round(_CYCLES / self.width), 1)

    def measure(self, results: Results) -> Tables:
        import pandas as pd

        from faceaudit.metrics.findings import metrics_table
        from faceaudit.metrics.further.blur import blur_link
        from faceaudit.storage import matrix

        found = {}
        for run in results.runs:
            (pairs, scores), explained = corrupted_pairs(results, run), results.read("importance", run)
            shares = matrix(explained["importance"])[:, self._first_band :].sum(axis=1)
            detail = pd.Series(shares, explained["case"]).reindex(pairs.index).to_numpy()
            found[run.key] = blur_link(
                pairs, detail, scores[:, CONDITIONS.index(_BLUR)], results.by, results.statistics
            )
        return {"blur": metrics_table(found)}

    def figures(self, subject: Subject) -> Iterator[Figure]:
        caption = (
            "Each group's reliance on fine detail, and how far its genuine scores fall under blur, with 95% intervals. "
            "If the one explained the other, the points would rise to the right. A few groups can do so by chance."
        )
        yield Figure("blur", "report.figures.corruptions:blur", "Fine detail and blur", caption, ("blur",))

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        from faceaudit.report.corruptions import blur_findings
        from faceaudit.report.runs import sound_runs

        for name, rows in sound_runs(tables, self.main).items():
            yield from blur_findings(name, rows)

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterator[Table]:
        from faceaudit.report.sections import group_table

        for grouping in by:
            rows = tables["blur"][tables["blur"]["by"] == grouping]
            yield group_table(rows, f"fine detail and the loss under blur, by {grouping}", further=True)

    def method(self, tables: Tables) -> Mapping[str, str]:
        return {
            "Fine detail and blur": f"Fine detail is the bands above {self._first_band * self.width} cycles per image. "
            f"For genuine pairs, their share of importance is set against the fall in score under "
            f"{condition_words(*_BLUR)}, at equal clean scores. Groups are few, so the evidence is the correlation "
            "among the pairs within each. It shows whether the explanation foretells a loss, not what causes a gap."
        }
