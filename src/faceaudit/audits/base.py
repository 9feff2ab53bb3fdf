"""Define what an audit is. Planning imports every audit, so they import pandas and the like inside their methods."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from faceaudit.metrics.settings import Statistics
from faceaudit.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.audits.results import Results
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence

    Tables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Figure:
    """A figure to draw.

    Attributes:
        draw: `MODULE:FUNCTION` inside faceaudit. The function takes the tables and `options` by name.
        caption: How to read the figure.
        tables: Which of an audit's tables it shows. The function also gets `groups`.
        grouped: Whether there is one for each grouping, whose function also gets `by`, or one for the data set.
        inputs: The files behind each table, which planning fills in.
        section: The task and data set whose section of the report shows it, if any.
    """

    name: str
    draw: str
    title: str
    caption: str
    tables: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    grouped: bool = True
    inputs: dict[str, list[str]] = field(default_factory=dict)
    section: tuple[str, str] | None = None


@dataclass(frozen=True)
class Subject:
    """What is known of an audit before it runs.

    Attributes:
        models: The first model of each network.
        variants: The trained verifiers that differ from the baseline in their training data.
    """

    task: str
    models: list[str]
    variants: list[str]
    statistics: Statistics


class Audit(Settings):
    """One way to judge models. Its fields are its keys in the study file.

    Attributes:
        name: Its rule is `measure_NAME`.
        heading: For a task's own audit, the title of its section, with braces for the data set.
        version: Goes up when an earlier result would be wrong or mean something else.
        needs: What it reads: `outputs` (scores, predictions or estimates), or what a rule writes for each model as
            `work/NEED/MODEL/DATASET.parquet`, such as `embeddings`.
        gated: Whether `faceaudit gate` checks its main table.
        threaded: Whether its job gets the study's `threads`, and not one.
        tables: The kind of each table that it writes, the main one first. A kind may add columns to a declared one,
            as in `metrics method:text`.
        statistics: The keys of `Statistics` that it uses, or None for all.
    """

    name: ClassVar[str]
    heading: ClassVar[str | None] = None
    version: ClassVar[int] = 1
    needs: ClassVar[tuple[str, ...]] = ("outputs",)
    gated: ClassVar[bool] = False
    threaded: ClassVar[bool] = False
    tables: ClassVar[Mapping[str, str]]
    statistics: ClassVar[set[str] | None] = None

    def numbers(self) -> Mapping[str, tuple[float, float] | None]:
        """Return the columns of the face table that it reads as numbers, with any range. They are checked first."""
        return {}

    def measure(self, results: Results) -> Tables:
        """Return its tables. Their `model` and `reference` columns hold the keys of runs."""
        raise NotImplementedError

    def figures(self, subject: Subject) -> Iterable[Figure]:
        """Return the figures to draw for each grouping: by default, each group's values in the main table."""
        caption = "Each point is one group's value, and its bar the 95% interval. The tick is the groups pooled."
        return [Figure(self.name, "report.figures.groups:values", self.name.capitalize(), caption, (self.main,))]

    def findings(self, tables: Tables, statistics: Statistics) -> Iterable[Sentence]:
        """Return its results on one data set in plain sentences, for the report, summary.json and the terminal.

        By default they are the verdicts of the main table, and of `comparison` if the audit writes one.
        """
        from faceaudit.report.comparisons import comparisons
        from faceaudit.report.findings import findings
        from faceaudit.report.runs import Run, sound_runs

        runs = [Run(name, rows) for name, rows in sound_runs(tables, self.main).items()]
        compared = comparisons(tables["comparison"], runs) if "comparison" in self.tables else ()
        return [*findings(runs, statistics.tolerance), *compared]

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterable[Table]:
        """Return its results on one data set as the report shows them: by default, the main table by grouping."""
        from faceaudit.report.sections import metric_tables

        own = {name: tables[name] for name in ("even_model", "comparison") if name in self.tables}
        return metric_tables(tables[self.main], tables["groups"], by, **own)

    def method(self, tables: Tables) -> Mapping[str, str]:
        """Return what it adds to the report's Method for one data set, by heading."""
        return {}

    @property
    def main(self) -> str:
        """The name of its main table. That of a task's own audit has the columns of `metrics`."""
        return next(iter(self.tables))


def own_kinds(*names: str) -> dict[str, str]:
    """Return `Audit.tables` for tables that each have a kind of their own name."""
    return {name: name for name in names}
