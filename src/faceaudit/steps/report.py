"""Draw the figures, and write the model cards and the report."""

from __future__ import annotations

import json
from dataclasses import replace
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
_OPTIONAL = audits.own_kinds("setup", "notes", "failures", "headcounts", "band_spread")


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

    sources = tuple(
        f"report/{name}.py" for name in ("figures/style", "figures/labels", "colours", "wording", "grid", "runs")
    )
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
                        file=file.name,
                        description=description,
                        provenance=provenance,
                        loss=dict(settings["losses"])[file.stem] if path.is_dir() else settings["loss"],
                        tables=[
                            replace(group_table(rows, f"{dataset}, by {by}"), folded=False)
                            for (dataset, by), rows in groupings
                        ],
                    )
                    (folder / f"{model.replace('/', '_')}_seed-{settings['seed']}.html").write_text(page, "utf-8")


class Report(Step):
    """Write the report, one HTML file that needs nothing else, and its summary as JSON.

    Attributes:
        study: As JSON, which keeps the order of its keys.
        sections: Each task and data set.
        figures: The name, title, caption and section of each.
    """

    sources = (*_PAGES, "audits/*.py")
    server = "figures"

    study: str
    caveat: str | None = None
    sections: tuple[tuple[str, str], ...]
    figures: tuple[tuple[str, str, str, tuple[str, str] | None], ...]

    @classmethod
    def of(cls, plan: Plan, study: Study | None = None) -> Self:
        return cls(
            study=(study or plan.study).model_dump_json(exclude=CIRCUMSTANCES),
            caveat=plan.caveat,
            sections=tuple(plan.audited_sets()),
            figures=tuple((name, one.title, one.caption, one.section) for name, one in planned_figures(plan).items()),
        )

    def run(self, job: Job) -> None:
        self.write(job.inputs["tables"], job.inputs["figures"], job.output("report"), job.output("summary"))

    def write(self, files: list[Path], figures: list[Path], report: Path, summary_file: Path) -> None:
        """Write the report and the summary from the files of the tables and figures. It names those that it lacks."""
        from faceaudit import storage
        from faceaudit.report.page import Picture, Section, report_page
        from faceaudit.report.privacy import study_without_paths, without_paths
        from faceaudit.report.summary import Audited, summarise

        study, values = Study.model_validate_json(self.study), json.loads(self.study)
        facts = {path.stem: storage.read_provenance(path) for path in sorted(files, key=_by_number)}
        tables = {path.stem: storage.read(path) for path in files if path.stem != "resamples"}
        if not study.show_paths:
            values, tables = study_without_paths(values), {name: without_paths(name, tables[name]) for name in tables}
        kinds = {
            name: kind for part in self.sections for one in study.audits(*part) for name, kind in one.tables.items()
        }
        withheld = sorted(kinds.keys() - facts.keys() - {"resamples"})
        tables = {name: storage.empty(kind) for name, kind in (_OPTIONAL | kinds).items()} | tables

        drawn = {path.stem: path for path in figures}
        pictures: dict[tuple[str, str] | None, list[Picture]] = {section: [] for section in (*self.sections, None)}
        for name, title, caption, section in self.figures:
            if name in drawn:
                pictures[section].append(Picture(name, title, caption, drawn[name].read_bytes()))
        audited, sections, methods = [], [], dict[str, str]()
        for task, dataset in self.sections:
            own = {name: storage.rows_of(table, task, [dataset]) for name, table in tables.items() if "task" in table}
            chosen, by = study.audits(task, dataset), study.groupings(task)[dataset]
            title, main = (chosen[0].heading or f"{task.capitalize()} on {{}}").format(dataset), own[chosen[0].main]
            sentences = {audit.name: list(audit.findings(own, study.statistics)) for audit in chosen}
            audited.append(Audited(task, dataset, title, by, main, own["headcounts"], sentences))
            shown = [
                replace(table, title=f"{audit.name.capitalize()}: " * (audit is not chosen[0]) + table.title)
                for audit in chosen
                for table in audit.report_tables(own, by)
            ]
            sections.append(Section(audited[-1], pictures[task, dataset], shown))
            methods |= {heading: text for audit in chosen for heading, text in audit.method(own).items()}
        summary = summarise(
            audited,
            tables["setup"],
            title=study.title,
            caveat=self.caveat,
            date=facts["inputs"].get("date"),
            tolerance=study.statistics.tolerance,
        )
        page = report_page(
            summary,
            study=values,
            sections=sections,
            methods=methods,
            tables=tables,
            withheld=withheld,
            titles={name: made.get("title") for name, made in facts.items()},
            pictures=pictures[None],
        )
        as_json = json.dumps(summary, indent=1, ensure_ascii=False, allow_nan=False)
        for file, text in ((summary_file, f"{as_json}\n"), (report, page)):
            with atomic(file) as scratch:
                scratch.write_text(text, encoding="utf-8")


def _by_number(table: Path) -> tuple[bool, int, str]:
    """Return a table's place: the frequency paper's first, and `disparity_table_10` after `disparity_table_9`."""
    return not table.stem.startswith("frequency"), len(table.stem), table.stem
