"""Open the tables of a finished audit, and name their rows in Markdown."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from faceaudit import storage
from faceaudit.driver.folder import INCOMPLETE
from faceaudit.errors import UserError
from faceaudit.metrics.catalogue import METRICS, with_failures
from faceaudit.report.wording import percent

RUN = ["task", "dataset", "model", "seed"]


@dataclass
class Finished:
    """The output folder of an audit that ran to its end."""

    folder: Path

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
        rows = self.table("metrics")
        plain = rows["metric"].map({with_failures(name): name for name in METRICS if with_failures(name) != name})
        counted = rows[plain.notna()].assign(metric=plain.dropna())
        keys = [*RUN, "by", "group", "metric", "operating_point"]
        values = ["value", "low", "high"]
        judged = rows.drop(columns=values).merge(counted[keys + values], on=keys)
        return pd.concat([judged, rows]).drop_duplicates(keys).reset_index(drop=True)

    def where(self, row: Any) -> str:
        """Return whom a row is about, with its model and data set where the audit has several."""
        whom = "overall" if row.by == "all" else f"by {code(row.by)}"
        if row.group != "all":
            whom = f"for {code(row.group)} ({whom})"
        return whom + self.run(row)

    def run(self, row: Any) -> str:
        """Return the model, seed and data set of a row, as far as the audit has several."""
        words = {"model": "with", "seed": "at seed", "dataset": "on"}
        several = [name for name in words if self.metrics[name].nunique() > 1 and pd.notna(getattr(row, name))]
        return "".join(f" {words[name]} {code(getattr(row, name))}" for name in several)


def code(text: object) -> str:
    """Return a user's text as a Markdown code span, in which nothing is markup."""
    text = f"{text:g}" if isinstance(text, float) else str(text)
    return f"`{' '.join(text.replace('`', chr(39)).split())}`"


def amount(metric: str, value: float) -> str:
    """Return a value in its metric's unit."""
    return percent(value) if METRICS[metric].unit == "fraction" else f"{value:.4g}"
