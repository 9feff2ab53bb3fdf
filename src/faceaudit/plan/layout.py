"""Name the files of a study that Python code looks for. The rules write out the rest."""

from collections.abc import Iterable
from pathlib import Path

from faceaudit.config import AUDITS
from faceaudit.schemas import SCHEMAS


class Layout:
    """Paths under a study's output folder."""

    def __init__(self, output: str) -> None:
        self.output = Path(output)
        self.work = self.output / "work"
        self.report = self.output / "report.html"
        self.summary = self.output / "summary.json"

    def stamp(self, name: str) -> str:
        """Return the file that stands for one of the user's inputs."""
        return str(self.work / f"inputs/{name}.json")

    def download(self, source: str) -> str:
        """Return the file that stands for a download."""
        return str(self.work / f"downloads/{source}.json")

    def drawn(self, dataset: str) -> str:
        """Return the folder of a synthetic data set."""
        return str(self.work / f"drawn/{dataset}")

    def measure(self, table: str, task: str = "{task}", dataset: str = "{dataset}") -> str:
        """Return the file with one data set's part of a result table, by default with wildcards."""
        place = f"groups/{task}/{dataset}" if table == "groups" else f"measures/{task}/{dataset}/{table}"
        return str(self.work / f"{place}.parquet")

    def measures(self, table: str, audited: Iterable[tuple[str, str]]) -> list[str]:
        """Return the parts of a result table, for some tasks and data sets."""
        return [self.measure(table, task, dataset) for task, dataset in audited]

    def tables(self, names: Iterable[str], *more_formats: str) -> dict[str, list[str]]:
        """Return the files of some finished tables, by name. One that holds vectors has only Parquet."""
        kinds = {name: kind for audit in AUDITS.values() for name, kind in audit.tables.items()} | SCHEMAS
        formats = {name: [] if ":vector" in kinds.get(name, "") else ["csv", *more_formats] for name in names}
        return {
            name: [str(self.output / f"tables/{name}.{suffix}") for suffix in ("parquet", *others)]
            for name, others in formats.items()
        }
