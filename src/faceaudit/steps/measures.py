"""Run one audit on the stored results of one data set."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from faceaudit.audits.run import Run
from faceaudit.config import AUDITS
from faceaudit.metrics.settings import Statistics
from faceaudit.plan.plan import Plan
from faceaudit.settings import canonical
from faceaudit.steps.base import Step, source_of, version_with_sources

if TYPE_CHECKING:
    from faceaudit.audits.results import Results
    from faceaudit.steps.job import Job

logger = logging.getLogger(__name__)


class Measure(Step):
    """Run the `audit` of that name with its `options`, on the models' outputs or on the file of `scores`."""

    sources = ("metrics/**/*.py", "audits/results.py", "data/bands.py", "data/scores/*.py")

    audit: str
    options: dict[str, Any]
    task: str
    dataset: str
    by: tuple[str, ...]
    statistics: Statistics
    runs: tuple[Run, ...]
    target: str | None = None
    classes: tuple[str, ...] = ()
    edges: dict[str, tuple[float, ...]] | None = None
    scores: str | None = None
    distance: bool = False
    attributes: str | None = None
    failed: float | None = None

    @classmethod
    def of(cls, plan: Plan, audit: str, task: str, dataset: str) -> Self:
        networks, dataset = plan.models_on(task, dataset), dataset.partition("@")[0]
        chosen = next(each for each in plan.study.audits(task, dataset) if each.name == audit)
        file = plan.study.scores[dataset] if task == "scores" else None
        runs = [
            Run(
                model=model,
                seed=seed,
                network=number,
                twin=seed is not None and seed == network.twin,
                threshold=network.threshold,
            )
            for number, network in enumerate(networks.values())
            for model, seed in network.members()
        ]
        return cls(
            audit=audit,
            options=canonical(chosen),
            task=task,
            dataset=dataset,
            by=plan.audited[task][dataset],
            statistics=Statistics(**plan.study.statistics.model_dump(include=chosen.statistics)),
            runs=tuple(sorted(runs, key=lambda run: run.model != plan.study.reference)),
            **plan.target(task),
            edges=plan.study.edges(task, dataset),
            **({"scores": file.path, **file.model_dump(include={"distance", "attributes", "failed"})} if file else {}),
        )

    def code(self) -> str:
        audit = AUDITS[self.audit]
        return version_with_sources(f"{self.version}.{audit.version}", *self.sources, source_of(audit.__module__))

    def results(self, files: dict[str, list[Path]]) -> Results:
        """Return what the audit reads."""
        from faceaudit.audits.results import Results, ScoreResults

        if self.scores:
            people = Path(self.attributes) if self.attributes else None
            return ScoreResults(
                Path(self.scores),
                self.by,
                self.statistics,
                distance=self.distance,
                people=people,
                failed=self.failed,
                edges=self.edges,
            )
        numeric = list(AUDITS[self.audit](**self.options).numbers())
        return Results(
            self.by, self.statistics, self.runs, files, self.target, self.classes, edges=self.edges, numeric=numeric
        )

    def run(self, job: Job) -> None:
        from faceaudit.storage import declared_columns

        audit, results = AUDITS[self.audit](**self.options), self.results(job.inputs)
        results.threads = job.threads
        tables = audit.measure(results)
        names = {run.key: run.model for run in results.runs_and_twins}
        seeds = {run.key: run.seed for run in results.runs_and_twins}
        for name, kind in audit.tables.items():
            table = tables[name]
            added = {column: table[column].map(names) for column in ("model", "reference") if column in table}
            if "model" in table:
                added["seed"] = table["model"].map(seeds).astype("Int64")
            if "independent" in declared_columns(kind):
                added["independent"] = results.independent
            if "cases" in declared_columns(kind):
                added["cases"] = table["model"].map({run.key: results.cases(run) for run in results.runs})
            job.write(name, table.assign(**added, dataset=self.dataset, task=self.task), kind=kind)
        for note in tables["notes"].itertuples() if "notes" in tables else ():
            logger.warning("%s: %s (%s); see work/notes.csv", self.dataset, note.what, f"{note.count:,}")
