"""Draw the figures, and write the model cards and the report."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from faceaudit.audits import base as audits
from faceaudit.config import CIRCUMSTANCES, Study
from faceaudit.files import atomic
from faceaudit.papers.products import grid_figures, with_frequency_numbers
from faceaudit.plan.figures import audit_figures, training_figures
from faceaudit.plan.plan import Plan
from faceaudit.steps.base import Step, source_of, version_with_sources

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.steps.job import Job

_PAGES = ("steps/report.py", "report/*.py", "report/templates/*", "metrics/catalogue.py")


@cache
def planned_figures(plan: Plan) -> dict[str, audits.Figure]:
    """Return every figure of a study by name, in the report's order."""
    figures = [
        figure
        for task, dataset in plan.audited_sets()
        for by in plan.audited[task][dataset]
        for figure in with_frequency_numbers(plan, audit_figures(plan, task, dataset, by))
    ]
    return {figure.name: figure for figure in (*figures, *grid_figures(plan), *training_figures(plan))}


class Figure(Step):
    """Draw one figure."""

    sources = ("report/figures/style.py", "report/colours.py", "report/wording.py", "report/grid.py")
    server = "figures"

    draw: str
    title: str
    options: dict[str, Any]
    caveat: str | None = None

    @classmethod
    def of(cls, plan: Plan, name: str) -> Self:
        figure = planned_figures(plan)[name]
        return cls(draw=figure.draw, title=figure.title, options=figure.options, caveat=plan.caveat)

    def code(self) -> str:
        return version_with_sources(self.version, *self.sources, source_of(self.draw.partition(":")[0]))

    def run(self, job: Job) -> None:
        self.write({name: job.read_all(name) for name in job.inputs}, job.output("png"), job.output("pdf"))

    def write(self, tables: dict[str, pd.DataFrame], png: Path, pdf: Path) -> None:
        """Draw the figure from its tables, and save it."""
        from faceaudit.report.figures.style import save

        save(resolve_name(f"faceaudit.{self.draw}")(**tables, **self.options), self.title, self.caveat, png, pdf)


class Cards(Step):
    """Write a model card (Mitchell et al., 2019) for each trained model."""

    sources = _PAGES
    server = "figures"

    caveat: str | None = None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(caveat=plan.caveat)

    def run(self, job: Job) -> None:
        from faceaudit.models.description import read_description
        from faceaudit.report.page import render
        from faceaudit.report.sections import group_table

        metrics, folder = job.read_all("metrics"), job.output("folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path in job.inputs["weights"]:
            for file in sorted(path.glob("[!.]*.safetensors")) if path.is_dir() else [path]:
                description = read_description(file)
                assert description is not None
                provenance = json.loads(description.metadata["provenance"])
                settings = provenance["settings"]
                model = f"{settings['model']}/{file.stem}" if path.is_dir() else settings["model"]
                own = metrics[(metrics["model"] == model) & (metrics["seed"] == settings["seed"])]
                if len(own):  # A twin is trained only to measure the shift between seeds.
                    groupings = own[own["by"] != "all"].groupby(["dataset", "by"], sort=False)
                    page = render(
                        "card.html",
                        title=f"Model card: {model}, seed {settings['seed']}",
                        caveat=self.caveat,
                        file=file,
                        description=description,
                        provenance=provenance,
                        loss=dict(settings["losses"])[file.stem] if path.is_dir() else settings["loss"],
                        tables=[group_table(rows, f"{dataset}, by {by}") for (dataset, by), rows in groupings],
                    )
                    (folder / f"{model.replace('/', '_')}_seed-{settings['seed']}.html").write_text(page, "utf-8")


class Report(Step):
    """Write the report: one HTML file that needs nothing else.

    Attributes:
        study: As JSON, which keeps the order of its keys.
        sections: Each task and data set.
        figures: The title, caption and section of each.
    """

    sources = (*_PAGES, "audits/*.py")
    server = "figures"

    study: str
    caveat: str | None = None
    sections: tuple[tuple[str, str], ...]
    figures: tuple[tuple[str, str, tuple[str, str] | None], ...]

    @classmethod
    def of(cls, plan: Plan, study: Study | None = None) -> Self:
        return cls(
            study=(study or plan.study).model_dump_json(exclude=CIRCUMSTANCES),
            caveat=plan.caveat,
            sections=tuple(plan.audited_sets()),
            figures=tuple((figure.title, figure.caption, figure.section) for figure in planned_figures(plan).values()),
        )

    def run(self, job: Job) -> None:
        self.write(job.inputs["tables"], job.inputs["figures"], job.output("report"))

    def write(self, files: list[Path], figures: list[Path], report: Path) -> None:
        """Write the report from the files of the tables and figures."""
        from faceaudit import storage
        from faceaudit.report.page import Picture, Section, report_page

        study, tables = Study.model_validate_json(self.study), {p.stem: storage.read(p) for p in files}
        pictures: dict[tuple[str, str] | None, list[Picture]] = {section: [] for section in (*self.sections, None)}
        for path, (title, caption, section) in zip(figures, self.figures, strict=True):
            pictures[section].append(Picture(path.stem, title, caption, path.read_bytes()))
        sections = []
        methods: dict[str, str] = {}
        for task, dataset in self.sections:
            own = {name: storage.rows_of(table, task, [dataset]) for name, table in tables.items() if "task" in table}
            chosen, by = study.audits(task, dataset), study.groupings(task)[dataset]
            findings = [sentence for audit in chosen for sentence in audit.findings(own, study.statistics)]
            shown = [table for audit in chosen for table in audit.report_tables(own, by)]
            sections.append(Section(task, dataset, findings, pictures[task, dataset], shown))
            methods = {heading: text for audit in chosen for heading, text in audit.method().items()} | methods
        page = report_page(
            study=json.loads(self.study),
            caveat=self.caveat,
            sections=sections,
            methods=methods,
            tables=tables,
            titles={path.stem: storage.read_provenance(path).get("title") for path in sorted(files, key=_by_number)},
            pictures=pictures[None],
        )
        with atomic(report) as scratch:
            scratch.write_text(page, encoding="utf-8")


def _by_number(table: Path) -> tuple[bool, int, str]:
    """Return a table's place: the frequency paper's first, and `disparity_table_10` after `disparity_table_9`."""
    return not table.stem.startswith("frequency"), len(table.stem), table.stem
