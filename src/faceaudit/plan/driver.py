"""The little that the rules need to know of Snakemake itself."""

import atexit
import gc
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from faceaudit.config import parse_study
from faceaudit.data.fetch.sources import portable
from faceaudit.errors import UserError
from faceaudit.jobs import warm
from faceaudit.plan import folder, guards
from faceaudit.plan.code import code_digest
from faceaudit.plan.plan import Plan
from faceaudit.settings import Settings
from faceaudit.stopping import stop_on_signals


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with a user's mistake in its own words, where Snakemake would print a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint."""
    return "|".join(map(re.escape, names)) or "(?!)"


class Driver:
    """One invocation of Snakemake on one study."""

    def __init__(self, config: dict[str, Any], workflow: Any) -> None:
        self.workflow = workflow
        # Collecting garbage among Snakemake's libraries, now and at the exit, would take a sixth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        with plain_errors():
            self.plan = Plan(parse_study(config, ", ".join(map(str, dict.fromkeys(workflow.configfiles)))))
        # Jobs say `python`, not its path, so that a conda environment can replace it.
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        if workflow.remote_exec:  # A cluster job must work within its allocation, even on the node that submitted it.
            os.environ.pop(warm.FOLDER, None)
        else:
            stop_on_signals()

    @cached_property
    def stamps(self) -> dict[str, dict[str, Any]]:
        targets = self.workflow.dag_settings.targets
        quick = bool(targets) and all(Path(target).parent.name in ("figures", "tables") for target in targets)
        with plain_errors():
            return {name: item.stamp(quick=quick) for name, item in self.plan.inputs.items() if not item.downloaded}

    @cached_property
    def _witness(self) -> guards.Witness:
        return guards.Witness(self.plan, self.stamps)

    def inputs(self, function: Callable[..., Any]) -> Callable[[Any], Any]:
        """A rule's input function. The first call is the earliest moment at which Snakemake knows its options."""

        def files(wildcards: Any) -> Any:
            if self.workflow.is_main_process and not self.workflow.dag_settings.forceall:
                with plain_errors():
                    self._witness.check()
            return function(**wildcards)

        return files

    def stamp(self, wildcards: Any) -> str:
        return json.dumps(self.stamps[wildcards.name])

    def order(
        self, job: str, settings: Callable[..., dict[str, Any]] = dict, *, pinned: bool = False
    ) -> Callable[[Any], str]:
        """The parameter that Snakemake watches: a job's name, its slice of the study, and a digest of its code.

        Args:
            pinned: The result is fixed by a checksum, whatever the code.
        """

        def text(wildcards: Any) -> str:
            values = settings(**wildcards)
            # These modules are loaded by name.
            modules = [f"faceaudit.jobs.{job}", f"faceaudit.data.readers.{values.get('reader')}"]
            modules.append(f"faceaudit.report.figures.{values.get('kind', '').partition('.')[0]}")
            order = {"name": job, "code": "" if pinned else code_digest(*modules), "settings": values}
            return portable(json.dumps(order, default=Settings.model_dump, ensure_ascii=False))

        return text

    def files(self, wildcards: Any, input: Any, output: Any, threads: int, resources: Any) -> str:
        """The parameter that it does not watch, because it takes `input`: the files, and where the job runs."""
        study = self.plan.study
        inputs, outputs = (
            {name: [str(files)] if isinstance(files, str) else list(map(str, files)) for name, files in named.items()}
            for named in (input, output)
        )
        state = Path(self.plan.at.work, "state", hashlib.sha256(str(output[0]).encode()).hexdigest()[:16])
        context = {
            "device": study.device,
            "threads": threads,
            "gpus": resources.get("gpu", 0),
            "mirrors": study.mirrors,
        }
        return json.dumps({"inputs": inputs, "outputs": outputs, "context": context | {"state": str(state)}})

    def start(self, products: list[str]) -> None:
        """Run the guards, once Snakemake knows its jobs and before it starts one."""
        stop_on_signals()  # again, since Snakemake's scheduler has taken SIGTERM over
        # --touch only marks the results as current, as after an upgrade. It needs no input, and must remove nothing.
        jobs = [] if self.workflow.touch else list(self.workflow.dag.needrun_jobs())
        # The report quotes the stamps without needing what they stand for.
        needed = {str(file) for job in jobs if job.name != "report" for file in (*job.input, *job.output)}
        with plain_errors():
            guards.require_inputs(self.plan, needed)
            trainings = [job for job in jobs if job.name.startswith("train_")]
            reason = self.workflow.dag.reason
            guards.protect_trained_models(Path(job.output.curves) for job in trainings if not reason(job).forced)
            guards.protect_inputs(self.plan, [*products, *(str(file) for job in jobs for file in job.output)])
            folder.claim(output := Path(self.plan.study.output))
            # Some cluster file systems have no locks. There, Snakemake's own must serve.
            held = os.environ.get(folder.LOCKED) or folder.lock(output) is not None
            if not held and not self.workflow.execution_settings.lock:
                raise UserError(f"{output.resolve()} cannot be locked; run Snakemake without --nolock")
            whole = set(self.workflow.dag_settings.targets) <= {"all"} and not self.workflow.touch
            if whole:
                guards.remove_leftovers(self.plan, products)
            if any(job.name == "report" for job in jobs):  # If this run fails, no outdated report must remain.
                folder.mark_incomplete(output)
                Path(self.plan.at.report).unlink(missing_ok=True)
            self._witness.sign(afresh=whole and self.workflow.dag_settings.forceall)
        self._hurry([job.name for job in jobs if job.is_local and job.name not in ("stamp", "all")])

    def finish(self) -> None:
        """Mark the output folder as whole, if the run that has just succeeded made the report."""
        if Path(self.plan.at.report).exists() and set(self.workflow.dag_settings.targets) <= {
            "all",
            self.plan.at.report,
        }:
            folder.mark_complete(Path(self.plan.study.output))

    def _hurry(self, local_jobs: list[str]) -> None:
        if len(local_jobs) > 2 and not self.workflow.deployment_settings.deployment_method:
            warm.start_servers(local_jobs)
        # The default limit on submissions spares a cluster. Elsewhere its timer only delays the exit by a second.
        limit = self.workflow.scheduling_settings.max_jobs_per_timespan
        if self.workflow.local_exec and limit and (limit.max_jobs, limit.timespan) == (100, 1):
            self.workflow.scheduler.job_rate_limiter = None
