"""Open the tables of a finished audit, and name their rows in Markdown."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from faceaudit import storage
from faceaudit.config import AUDITS
from faceaudit.driver.folder import INCOMPLETE
from faceaudit.errors import UserError
from faceaudit.metrics.catalogue import METRICS, with_failures

RUN = ["task", "dataset", "model", "seed"]


@dataclass
class Finished:
    """The output folder of a whole audit. With a `mitigation`, its errors are those under that method."""

    folder: Path
    mitigation: str | None = None

    def __post_init__(self) -> None:
        if (self.folder / INCOMPLETE).exists():
            raise UserError(f"{self.folder} holds no whole audit; finish its run first")

    def table(self, name: str) -> pd.DataFrame:
        """Return one of its tables."""
        if not (file := self.folder / f"tables/{name}.parquet").exists():
            raise UserError(f"{file} does not exist; give the output folder of an audit by faceaudit 0.3 or later")
        return storage.read(file)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Its measures, where a rate that is judged with its failures has that value under its plain name."""
        gated = dict.fromkeys(next(iter(audit.tables)) for audit in AUDITS.values() if audit.gated)
        names = [name for name in gated if (self.folder / f"tables/{name}.parquet").exists()]
        rows = pd.concat([self.table(name).assign(table=name) for name in names or ["metrics"]], ignore_index=True)
        if self.mitigation:
            replaced = (rows["table"] == "metrics") & rows["operating_point"].notna() & (rows["metric"] != "tar")
            rows = pd.concat([rows[~replaced], self._mitigated().assign(table="metrics")], ignore_index=True)
        plain = rows["metric"].map({with_failures(name): name for name in METRICS if with_failures(name) != name})
        counted = rows[plain.notna()].assign(metric=plain.dropna())
        keys = [*RUN, "by", "group", "metric", "operating_point", *_added(rows)]
        values = ["value", "low", "high"]
        judged = rows.drop(columns=values).merge(counted[keys + values], on=keys)
        return pd.concat([judged, rows]).drop_duplicates(keys).reset_index(drop=True)

    def _mitigated(self) -> pd.DataFrame:
        if not (self.folder / "tables/mitigation.parquet").exists():
            raise UserError(f"{self.folder} was audited without --mitigate")
        rows = self.table("mitigation")
        chosen = rows[rows["method"] == self.mitigation]
        if set(chosen["by"]) != set(rows["by"]):
            whole = [name for name, by in rows.groupby("method")["by"] if set(by) == set(rows["by"])]
            raise UserError(
                f"{self.folder} has no method '{self.mitigation}' for all its groupings, only {', '.join(whole)}"
            )
        if chosen["fitted_by"].nunique() > 1:
            raise UserError(f"'{self.mitigation}' has other thresholds for each grouping; audit by the one to deploy")
        return chosen.drop(columns=["method", "fitted_by"])

    def where(self, row: Any) -> str:
        """Return whom a row is about, with its model and data set where the audit has several."""
        whom = "overall" if row.by == "all" else f"by {code(row.by)}"
        if row.group != "all":
            whom = f"for {code(row.group)} ({whom})"
        whom += f" at {row.operating_point}" if getattr(row, "metric", None) == "tar" else ""
        added = {name: getattr(row, name, None) for name in _added(self.metrics) if name != "table"}
        return (
            whom
            + self.run(row)
            + "".join(f", {name} {code(value)}" for name, value in added.items() if pd.notna(value))
        )

    def run(self, row: Any) -> str:
        """Return the model, seed and data set of a row, as far as the audit has several."""
        words = {"model": "with", "seed": "at seed", "dataset": "on"}
        several = [name for name in words if self.metrics[name].nunique() > 1 and pd.notna(getattr(row, name))]
        return "".join(f" {words[name]} {code(getattr(row, name))}" for name in several)


def _added(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if name not in storage.declared_columns("metrics")]


def code(text: object) -> str:
    """Return a user's text as a Markdown code span, in which nothing is markup."""
    text = f"{text:g}" if isinstance(text, float) else str(text)
    return f"`{' '.join(text.replace('`', chr(39)).split())}`"
