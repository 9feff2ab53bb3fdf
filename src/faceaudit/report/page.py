"""Assemble the report."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import jinja2
import pandas as pd
import yaml
from PIL import Image

from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.sections import Table, plain_table
from faceaudit.report.summary import Audited

_MOST_FAILURES = 20


@dataclass(frozen=True)
class Picture:
    """A figure as the report shows it."""

    name: str
    title: str
    caption: str
    png: bytes

    @property
    def heading(self) -> str:
        """Its title without the data set and the grouping."""
        return self.title.partition(": ")[0]

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"

    @property
    def width(self) -> int:
        """In CSS pixels, so that lettering has one size in all figures."""
        return round(int.from_bytes(self.png[16:20]) * 0.62)

    @cached_property
    def comment(self) -> dict[str, Any]:
        """The `key` to its labels and, if it has nothing to show, why it is `empty`."""
        return json.loads(Image.open(BytesIO(self.png)).info["Comment"])


@dataclass(frozen=True)
class Section:
    """The figures and tables of one task on one data set."""

    audited: Audited
    pictures: Sequence[Picture]
    tables: Sequence[Table]


class _Once(dict[str, int]):
    """Numbers texts as they come, so that a page prints each once."""

    def number(self, text: str) -> int:
        return self.setdefault(text, len(self) + 1)


def render(template: str, **values: Any) -> str:
    """Return a template filled in, with every value escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faceaudit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["yaml"] = lambda value: yaml.safe_dump(
        value, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    environment.globals |= {"footnotes": _Once(), "captions": _Once()}
    return environment.get_template(template).render(values)


def report_page(
    summary: Mapping[str, Any],
    *,
    study: Mapping[str, Any],
    sections: Sequence[Section],
    methods: Mapping[str, str],
    tables: Mapping[str, pd.DataFrame],
    withheld: Sequence[str],
    titles: Mapping[str, str | None],
    pictures: Sequence[Picture],
) -> str:
    """Return the report as HTML.

    Args:
        methods: What the audits add to the Method, by heading.
        withheld: The tables that the audits write, and that are not there.
        titles: For each table, its title if it is one of the papers'.
        pictures: The figures that belong to no section.
    """
    inputs, runs = tables["inputs"], tables["runs"]
    left_out = inputs.dropna(subset="missing")[["input", "missing"]].rename(columns={"missing": "how to add it"})
    unexplained = tables["band_spread"].query("by == 'all' and pairs == 'all' and band == 0 and left_out > 0")
    every = [*(picture for section in sections for picture in section.pictures), *pictures]
    blank = [(picture.title, picture.comment["empty"]) for picture in every if picture.comment["empty"]]
    omissions = [
        plain_table(left_out, "Inputs that were not there"),
        _failures(tables["failures"]),
        plain_table(
            pd.concat(_ungrouped(section.audited.metrics) for section in sections),
            "Faces or pairs that count in no group: without a label, or across two groups",
        ),
        plain_table(
            tables["notes"].drop(columns="task").dropna(axis=1, how="all"),
            "Notes on the labels, photos and pairs (work/notes.csv has examples)",
        ),
        plain_table(
            unexplained[["dataset", "model", "left_out"]].rename(columns={"left_out": "cases"}),
            "Cases without an importance, since no band changes their score",
        ),
        plain_table(pd.DataFrame({"table": withheld}), "Tables that were not passed on with the others"),
        plain_table(pd.DataFrame(blank, columns=["figure", "reason"]), "Figures with nothing to show"),
    ]
    shown = {metric for section in sections for table in section.tables for metric in table.metrics}
    return render(
        "report.html",
        title=summary["title"],
        caveat=summary["caveat"],
        summary=summary,
        study=study,
        sections=sections,
        pictures=pictures,
        claims=plain_table(tables["claims"], "The papers' claims, tested on this run") if "claims" in tables else None,
        paper_tables=[plain_table(tables[name], title) for name, title in titles.items() if title],
        omissions=[table for table in omissions if table.rows],
        measures=[metric for name, metric in METRICS.items() if name in shown],
        methods=methods,
        provenance=[table for table in _provenance(inputs, runs) if table.rows],
        versions={"faceaudit": summary["faceaudit"], "pandas": pd.__version__}
        | {name: number for text in runs["libraries"] for name, number in json.loads(text).items()},
    )


def _failures(failures: pd.DataFrame) -> Table:
    """Return the first images that gave no crop or, if they are not named, how many there are of each kind."""
    title = f"Images that gave no crop ({len(failures):,}; work/failures.csv lists them)"
    if failures["path"].notna().any():
        return plain_table(failures.head(_MOST_FAILURES), title)
    return plain_table(failures.groupby(["dataset", "status"], sort=False).size().reset_index(name="count"), title)


def _ungrouped(metrics: pd.DataFrame) -> pd.DataFrame:
    keys = ["task", "dataset", "model", "seed"]
    pooled = metrics[(metrics["group"] == "all") & metrics["metric"].isin(["fmr", "fnmr", "accuracy_with_failures"])]
    pooled = pooled[(pooled["task"] == "classification") == (pooled["metric"] == "accuracy_with_failures")]
    totals = pooled.groupby([*keys, "by"], sort=False, dropna=False, as_index=False)["total"].sum()
    totals["of"] = totals.groupby(keys, dropna=False)["total"].transform("max")
    totals["count"] = totals["of"] - totals["total"]
    return totals.loc[totals["count"] > 0, ["task", "dataset", "by", "count", "of"]].drop_duplicates(
        ["task", "dataset", "by"]
    )


def _provenance(inputs: pd.DataFrame, runs: pd.DataFrame) -> list[Table]:
    inputs = inputs[inputs["missing"].isna()].drop(columns="missing")
    paths = inputs["path"].fillna("pinned download") if inputs["path"].notna().any() else None
    inputs = inputs.assign(path=paths, fingerprint=inputs["fingerprint"].str[:16]).dropna(axis=1, how="all")
    return [
        plain_table(inputs, "Inputs"),
        plain_table(runs.drop(columns="libraries").drop_duplicates(), "Model runs"),
    ]
