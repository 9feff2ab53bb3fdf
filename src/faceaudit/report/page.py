"""Assembling the report."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import pandas as pd
import yaml

from faceaudit.metrics.settings import Statistics
from faceaudit.report.captions import caption
from faceaudit.report.colours import colours
from faceaudit.report.findings import findings
from faceaudit.report.sections import Table, across_table, comparison_table, group_table, plain_table
from faceaudit.storage import empty

_TASKS = {"verification": "Verification on {}", "classification": "Classification on {}", "scores": "Scores in {}"}
_MOST_FAILURES = 20


@dataclass(frozen=True)
class Picture:
    name: str
    kind: str
    title: str
    audit: list[str] | None
    png: bytes

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"

    @property
    def width(self) -> int:
        """In CSS pixels, so that lettering has one size in all figures."""
        return round(int.from_bytes(self.png[16:20]) * 0.62)

    @property
    def caption(self) -> str:
        return caption(self.kind)


def render(template: str, **values: Any) -> str:
    """Fill in a template. Every value is escaped."""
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
    audits: Sequence[Mapping[str, Any]],
    left_out: Mapping[str, str],
    tables: Mapping[str, pd.DataFrame],
    titles: Mapping[str, str | None],
    pictures: Sequence[Picture],
    runs: Sequence[Mapping[str, Any]],
    stamps: Mapping[str, Mapping[str, Any]],
    versions: Mapping[str, str],
) -> str:
    """Return the report as HTML.

    Args:
        audits: The `task`, `dataset`, `by` and `models` of each section.
        titles: For each table, its title if it is one of the papers'.
        runs: The provenance of each model's results.
        stamps: The fingerprint of each input.
    """
    metrics = tables["metrics"]
    failures, spread = tables.get("failures", empty("failures")), tables.get("band_spread", empty("band_spread"))
    unexplained = spread.query("by == 'all' and pairs == 'all' and band == 0 and left_out > 0")
    omissions = [
        plain_table(pd.DataFrame(left_out.items(), columns=["input", "how to add it"]), "Inputs that were not there"),
        plain_table(
            failures.head(_MOST_FAILURES),
            f"Images that gave no crop ({len(failures):,}; all are in tables/failures.csv)",
        ),
        plain_table(
            _ungrouped(metrics), "Faces or pairs that count in no group: without a label, or across two groups"
        ),
        plain_table(tables.get("notes", empty("notes")), "Notes on the labels, photos and pairs"),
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
        faults=tables["setup"].drop_duplicates(["model", "dataset", "problem"]).to_dict("records"),
        sections=[_section(audit, study, tables, pictures) for audit in audits],
        pictures=[picture for picture in pictures if picture.audit is None],
        claims=plain_table(tables["claims"], "The papers' claims, tested on this run") if "claims" in tables else None,
        paper_tables=[plain_table(tables[name], title) for name, title in titles.items() if title],
        omissions=[table for table in omissions if table.rows],
        independent=list(metrics.loc[metrics["note"].str.contains("independen", na=False), "dataset"].unique()),
        pairs=any(audit["task"] != "classification" for audit in audits),
        explained="frequency" in tables,
        provenance=[table for table in _provenance(runs, stamps) if table.rows],
        versions={**versions, **{name: number for run in runs for name, number in run["versions"].items()}},
    )


def _section(
    audit: Mapping[str, Any], study: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], pictures: Sequence[Picture]
) -> dict[str, Any]:
    task, dataset = audit["task"], audit["dataset"]

    def own(name: str, by: str | None = None) -> pd.DataFrame:
        table = tables.get(name, empty(name))
        table = table[(table["dataset"] == dataset) & ((table["by"] == by) if by else True)]
        if "model" in table and audit["models"]:
            table = table[table["model"].str.replace(r"/.*", "", regex=True).isin(audit["models"])]
        return table

    main: list[Table] = []
    further: list[Table] = []
    for by in audit["by"]:
        metrics = own("metrics", by)
        tints = colours([*own("groups", by)["group"], *metrics.loc[metrics["group"] != "all", "group"]])
        main.append(group_table(metrics, f"Each group, by {by}", tints))
        further.append(across_table(metrics, own("even_model", by), f"Measures across the groups, by {by}"))
        further.append(group_table(metrics, f"Further measures of each group, by {by}", tints, curves=True))
    further.append(comparison_table(own("comparison"), "Differences between models, on the same resamples"))
    return {
        "title": _TASKS[task].format(dataset),
        "findings": list(findings(own("metrics"), own("band_tests"), Statistics(**study["statistics"]))),
        "pictures": [picture for picture in pictures if picture.audit == [task, dataset]],
        "tables": main,
        "further": [table for table in further if table.rows],
    }


def _ungrouped(metrics: pd.DataFrame) -> pd.DataFrame:
    keys = ["dataset", "model", "seed"]
    pooled = metrics[(metrics["group"] == "all") & metrics["metric"].isin(["fmr", "fnmr", "accuracy_with_failures"])]
    of_pairs = pooled["operating_point"].notna()
    pooled = pooled[of_pairs | ~of_pairs.groupby([pooled["dataset"], pooled["model"]]).transform("any")]
    totals = pooled.groupby([*keys, "by"], sort=False, dropna=False, as_index=False)["total"].sum()
    totals["of"] = totals.groupby(keys, dropna=False)["total"].transform("max")
    totals["count"] = totals["of"] - totals["total"]
    return (
        totals.loc[totals["count"] > 0, ["dataset", "by", "count", "of"]]
        .drop_duplicates(["dataset", "by"])
        .convert_dtypes()
    )


def _provenance(runs: Sequence[Mapping[str, Any]], stamps: Mapping[str, Mapping[str, Any]]) -> list[Table]:
    inputs = [
        (name, stamp.get("path") or "pinned download", stamp.get("files"), stamp.get("fingerprint", "")[:16])
        for name, stamp in stamps.items()
    ]
    jobs = [(run["settings"]["model"], run["job"], run["device"], run["precision"], run["code"]) for run in runs]
    return [
        plain_table(pd.DataFrame(inputs, columns=["input", "path", "files", "fingerprint"]).convert_dtypes(), "Inputs"),
        plain_table(
            pd.DataFrame(dict.fromkeys(jobs).keys(), columns=["model", "job", "device", "precision", "code"]),
            "Model runs",
        ),
    ]
