"""Read what Snakemake offers no public interface for. No other module does, and only spent timers are changed.

This is why pyproject.toml gives Snakemake an upper bound.
"""

import base64
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faceaudit.errors import UserError
from faceaudit.files import atomic

FOLDER = Path(".snakemake")
_RECORDS, _KEPT = FOLDER / "metadata", FOLDER / "metadata-before-faceaudit-0.3"
_RECORD_FORMAT = 6


@dataclass(frozen=True)
class PlannedJob:
    """A job in Snakemake's graph.

    Attributes:
        due: Whether this run is going to run it.
        changed: For a job that is due, whether its parameters differ from those that made its outputs.
    """

    rule: str
    inputs: list[Path]
    outputs: dict[str, list[Path]]
    due: bool
    forced: bool
    changed: bool

    @property
    def files(self) -> list[Path]:
        """All its outputs."""
        return [file for files in self.outputs.values() for file in files]


class Invocation:
    """One run of Snakemake. Its options, from `targets` on, are known only once it calls an input function."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.study_files = list(map(str, dict.fromkeys(workflow.configfiles)))
        self.is_main: bool = workflow.is_main_process  # and not the Snakemake that starts a job on a cluster's node

    @property
    def targets(self) -> set[str]:
        return set(self._workflow.dag_settings.targets)

    @property
    def forces_all(self) -> bool:
        return self._workflow.dag_settings.forceall and not self.touches

    @property
    def forces_some(self) -> bool:
        return self.forces_all or bool(self._workflow.dag_settings.forcerun)

    @property
    def touches(self) -> bool:
        return self._workflow.touch

    @property
    def locks(self) -> bool:
        return self._workflow.execution_settings.lock

    def jobs(self) -> list[PlannedJob]:
        """Return all jobs behind the targets, due or not."""
        dag = self._workflow.dag
        return [
            PlannedJob(
                job.name,
                list(map(Path, job.input)),
                {name: list(map(Path, files)) for name, files in by_name(job.output).items()},
                dag.needrun(job),
                dag.reason(job).forced,
                dag.needrun(job) and bool(self._workflow.persistence.params_changed(job)),
            )
            for job in dag.jobs
        ]

    def requests(self) -> dict[str, dict[str, Any]]:
        """Return the threads and resources of each rule that would go to a cluster, even in a dry run."""
        jobs = {job.name: job for job in getattr(self._workflow.dag, "jobs", ()) if job.output}
        return {
            rule: {**dict(job.resources.items()), "threads": job.threads}
            for rule, job in jobs.items()
            if rule not in self._workflow._localrules
        }

    @property
    def slurm_run(self) -> str | None:
        """The name that all this run's jobs have in Slurm, if it submits any."""
        return getattr(getattr(self._workflow.scheduler, "_executor", None), "run_uuid", None)

    def awaited(self) -> set[Any]:
        """Return the jobs that are under way, or none if any runs on this machine or on another Slurm cluster."""
        jobs, elsewhere = set(self._workflow.scheduler.running), ("cluster", "clusters", "slurm_cluster")
        return set() if any(job.is_local or any(map(job.resources.get, elsewhere)) for job in jobs) else jobs


def cancel_wake_ups() -> None:
    """Cancel the timers with which the scheduler wakes itself, for which Python would wait a second at its exit."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer) and thread.function.__module__.startswith("snakemake.scheduling"):
            thread.cancel()


def by_name(files: Any) -> dict[str, list[str]]:
    """Return a job's named inputs or outputs as lists of paths."""
    return {name: [str(value)] if isinstance(value, str) else list(map(str, value)) for name, value in files.items()}


@dataclass
class Record:
    """What Snakemake remembers about one output: the `fields` rule, input, log, params and code, among others."""

    file: Path
    fields: dict[str, Any]

    @property
    def output(self) -> str:
        """The output, whose name Snakemake encodes and cuts into folders."""
        return base64.urlsafe_b64decode("".join(self.file.relative_to(_RECORDS).parts).replace("@", "")).decode()

    def rewrite(self, parameter: str, **fields: Any) -> None:
        """Give the record another parameter and other fields, and keep a copy of it as it was."""
        if self.fields["record_format_version"] != _RECORD_FORMAT:
            raise UserError(f"{self.file} has a format that faceaudit cannot upgrade. Nothing was deleted.")
        for file, values in (
            (_KEPT / self.file.relative_to(_RECORDS), self.fields),
            (self.file, self.fields | fields | {"params": [repr(parameter)]}),
        ):
            with atomic(file, ".partial") as scratch:
                scratch.write_text(json.dumps(values))


def records(*, rewritten: bool = False) -> Iterator[Record]:
    """Yield Snakemake's records, or the `rewritten` ones as they were, but none that a kill cut short."""
    folder = _KEPT if rewritten else _RECORDS
    for file in sorted(folder.rglob("[!.]*")):
        if file.is_file() and (text := file.read_text()).endswith("}"):
            yield Record(_RECORDS / file.relative_to(folder), json.loads(text))
