"""Assemble the report."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd
import yaml

from faceaudit.report.findings import Sentence
from faceaudit.report.sections import Table, plain_table
from faceaudit.storage import empty

_TASKS = {"verification": "Verification on {}", "classification": "Classification on {}", "scores": "Scores in {}"}
_MOST_FAILURES = 20


@dataclass(frozen=True)
class Picture:
    """A figure as the report shows it."""

    name: str
    title: str
    caption: str
    png: bytes

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"

    @property
    def width(self) -> int:
        """In CSS pixels, so that lettering has one size in all figures."""
        return round(int.from_bytes(self.png[16:20]) * 0.62)


@dataclass(frozen=True)
class Section:
    """What the audits of one task say about one data set."""

    task: str
    dataset: str
    findings: Sequence[Sentence]
    pictures: Sequence[Picture]
    tables: Sequence[Table]

    @property
    def title(self) -> str:
        return _TASKS[self.task].format(self.dataset)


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
    return environment.get_template(template).render(values)


def report_page(
    *,
    study: Mapping[str, Any],
    caveat: str | None,
    sections: Sequence[Section],
    methods: Mapping[str, str],
    tables: Mapping[str, pd.DataFrame],
    titles: Mapping[str, str | None],
    pictures: Sequence[Picture],
) -> str:
    """Return the report as HTML.

    Args:
        methods: What the audits add to the Method, by heading.
        pictures: The figures that belong to no section.
        titles: For each table, its title if it is one of the papers'.
    """
    metrics, inputs, runs = tables["metrics"], tables["inputs"], tables["runs"]
    left_out = inputs.dropna(subset="missing")[["input", "missing"]].rename(columns={"missing": "how to add it"})
    withheld = ["tables/notes, on faults in the labels, photos and pairs"] * ("notes" not in tables)
    failures, spread = tables.get("failures", empty("failures")), tables.get("band_spread", empty("band_spread"))
    unexplained = spread.query("by == 'all' and pairs == 'all' and band == 0 and left_out > 0")
    omissions = [
        plain_table(left_out, "Inputs that were not there"),
        plain_table(
            failures.head(_MOST_FAILURES),
            f"Images that gave no crop ({len(failures):,}; all are in tables/failures.csv)",
        ),
        plain_table(
            _ungrouped(metrics), "Faces or pairs that count in no group: without a label, or across two groups"
        ),
        plain_table(pd.DataFrame({"table": withheld}), "Tables that were not passed on with the others"),
        plain_table(tables.get("notes", empty("notes")).drop(columns="task"), "Notes on the labels, photos and pairs"),
        plain_table(
            unexplained[["dataset", "model", "left_out"]].rename(columns={"left_out": "cases"}),
            "Cases without an importance, since no band changes their score",
        ),
    ]
    return render(
        "report.html",
        title=study["title"],
        study=study,
        caveat=caveat,
        faults=tables["setup"].drop_duplicates(["task", "model", "dataset", "problem"]).to_dict("records"),
        sections=sections,
        pictures=pictures,
        claims=plain_table(tables["claims"], "The papers' claims, tested on this run") if "claims" in tables else None,
        paper_tables=[plain_table(tables[name], title) for name, title in titles.items() if title],
        omissions=[table for table in omissions if table.rows],
        independent=list(metrics.loc[metrics["independent"], "dataset"].unique()),
        pairs=any(section.task != "classification" for section in sections),
        methods=methods,
        provenance=[table for table in _provenance(inputs, runs) if table.rows],
        versions={"faceaudit": version("faceaudit"), "pandas": pd.__version__}
        | {name: number for text in runs["libraries"] for name, number in json.loads(text).items()},
    )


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
    inputs = inputs.assign(path=inputs["path"].fillna("pinned download"), fingerprint=inputs["fingerprint"].str[:16])
    return [
        plain_table(inputs, "Inputs"),
        plain_table(runs.drop(columns="libraries").drop_duplicates(), "Model runs"),
    ]
