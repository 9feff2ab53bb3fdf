"""Run `report`: redraw every figure and the report from a study file and its tables, without faces or Snakemake."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import click
import pandas as pd

from faceaudit import storage
from faceaudit.cli.workflow import read_study
from faceaudit.config import TASK_AUDITS, Study
from faceaudit.driver.folder import INCOMPLETE, MARKER, lock
from faceaudit.errors import UserError
from faceaudit.models.entry import Model
from faceaudit.plan.plan import Plan
from faceaudit.report.terminal import announce
from faceaudit.steps.records import basis
from faceaudit.steps.report import Figure, Report, planned_figures


def redraw(file: Path) -> Path:
    """Redraw the results that lie beside a study file, or else in its output folder, and return the report's path."""
    study = read_study(file)
    folder = file.parent if (file.parent / "tables").is_dir() else file.parent / study.output
    plan = Plan(_without_model_files(study), left_out=_left_out(folder, study, file))
    if (folder / MARKER).exists():
        lock(folder)
    figures, tables = planned_figures(plan), sorted((folder / "tables").glob("[!.]*.parquet"))
    present = {table.stem for table in tables}
    needed = {"groups", "runs", *(study.audits(*audited)[0].main for audited in plan.audited_sets())}
    needed |= {"setup"} & plan.table_parts(*TASK_AUDITS).keys()
    if missing := sorted(needed - present):
        raise UserError(f"{folder / 'tables'} lacks {', '.join(f'{name}.parquet' for name in missing)}")
    if absent := sorted({table for figure in figures.values() for table in figure.inputs} - present):
        click.echo(f"{folder / 'tables'} lacks {', '.join(absent)}, whose figures are left out.", err=True)
    figures = {name: figure for name, figure in figures.items() if figure.inputs.keys() <= present}

    with ProcessPoolExecutor(min(len(os.sched_getaffinity(0)), 8), get_context("spawn")) as pool:
        drawings = [
            pool.submit(_draw, Figure.of(plan, name), figure.inputs, folder, name) for name, figure in figures.items()
        ]
        pictures = [drawing.result() for drawing in drawings]
    Report.of(plan, study).write(tables, pictures, folder / "report.html", folder / "summary.json")
    announce(folder / "summary.json")
    return folder / "report.html"


def _left_out(folder: Path, study: Study, file: Path) -> dict[str, str]:
    """Return the inputs that the run lacked, after checking that the tables are a whole run of this study."""
    record = folder / "tables/inputs.parquet"
    if (folder / INCOMPLETE).exists():
        raise UserError(f"{folder} holds no whole audit; finish its run first")
    if not record.exists():
        raise UserError(f"{record} does not exist; give a folder with study.yaml and tables/ of faceaudit 0.3 or later")
    made = storage.read_provenance(record)["settings"]["basis"]
    if changed := [key for key, value in basis(study).items() if made[key] != value]:
        raise UserError(f"{file} has other {changed[0]} than made the tables; put them back, or run the study again")
    return dict(storage.read(record).dropna(subset="missing")[["input", "missing"]].to_numpy())


def _without_model_files(study: Study) -> Study:
    """Return the study with a stand-in for each given model, of which the figures need only the name."""
    stand_in = Model(model="sface", weights="unused")
    tasks = {name: getattr(study, name) for name in ("verification", "classification", "age") if getattr(study, name)}
    changed = {
        name: task.model_copy(update={"models": dict.fromkeys(task.models, stand_in)}) for name, task in tasks.items()
    }
    return study.model_copy(update=changed)


def _draw(step: Figure, inputs: dict[str, list[str]], folder: Path, name: str) -> Path:
    png = folder / f"figures/{name}.png"
    tables = {table: _rows(_table(folder, table), table, list(map(Path, files))) for table, files in inputs.items()}
    step.write(tables, png, png.with_suffix(".pdf"))
    return png


@cache
def _table(folder: Path, name: str) -> pd.DataFrame:
    return storage.read(folder / f"tables/{name}.parquet")


def _rows(table: pd.DataFrame, name: str, parts: list[Path]) -> pd.DataFrame:
    """Return the rows of a finished table that came from some of its parts in `work/`."""
    if name == "curves":  # Only a classifier has a folder there, and a loss in its name.
        return table[table["model"].str.contains("/") == (parts[0].parent.name != "curves")]
    if "task" not in table:
        return table
    places = [part.with_suffix("") if name == "groups" else part.parent for part in parts]
    task, datasets = places[0].parent.name, [place.name.partition("@")[0] for place in places]
    return storage.rows_of(table, task, datasets)
