"""Give the rules their parameters, and run the guards when Snakemake plans, starts and ends a run."""

import atexit
import gc
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from faceaudit.config import parse_study
from faceaudit.driver import folder, guards, slurm
from faceaudit.driver.internals import Invocation, PlannedJob, by_name, cancel_wake_ups
from faceaudit.driver.metadata import EDITED, MetadataGuard
from faceaudit.driver.upgrade import upgrade
from faceaudit.errors import UserError
from faceaudit.jobs import warm
from faceaudit.plan.plan import Plan
from faceaudit.report.terminal import announce
from faceaudit.steps.base import Step
from faceaudit.steps.networks import restore, set_aside
from faceaudit.stopping import stop_on_signals


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with a user's mistake in its own words, where Snakemake would print a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")


class Driver:
    """One invocation of Snakemake on one study."""

    @plain_errors()
    def __init__(self, config: dict[str, Any], workflow: Any) -> None:
        # Collecting garbage among Snakemake's libraries, now and at the exit, would take a sixth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Jobs say `python`, not its path, so that a conda environment can replace it.
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.snakemake = Invocation(workflow)
        self.plan = Plan(parse_study(config, ", ".join(self.snakemake.study_files)))
        self.metadata, self.checked = MetadataGuard(self.plan), not self.snakemake.is_main
        self.interruptions = slurm.Interruptions()
        if not self.snakemake.is_main:  # A cluster job must work within its allocation, even on the submitting node.
            os.environ.pop(warm.FOLDER, None)
            return
        stop_on_signals()
        if file := os.environ.get(slurm.REQUESTS):
            atexit.register(lambda: Path(file).write_text(json.dumps(self.snakemake.requests(), default=str)))
        if self.metadata.predates_versions:
            upgrade(self.plan)

    @cached_property
    def stamps(self) -> dict[str, dict[str, Any]]:
        """The fingerprint of each of the user's inputs."""
        targets = self.snakemake.targets
        quick = bool(targets) and all(Path(target).parent.name in ("figures", "tables") for target in targets)
        with plain_errors():
            return {name: item.stamp(quick=quick) for name, item in self.plan.inputs.items() if not item.downloaded}

    def settings_of(self, step: type[Step], **fixed: str) -> Callable[[Any], str]:
        """Return the parameter that holds a step's version and settings. A change in it reruns the rule."""
        return lambda wildcards: step.of(self.plan, **wildcards, **fixed).as_json()

    def named_files(self, step: type[Step]) -> Callable[..., str]:
        """Return the parameter that holds a job's paths, device and threads. It takes `input`, so it reruns nothing."""

        def text(wildcards: Any, input: Any, output: Any, threads: int, resources: Any) -> str:
            files = {"inputs": by_name(input), "outputs": by_name(output), "folder": str(self._own_folder(output[0]))}
            study, gpus = self.plan.study, slurm.count_gpus(resources)
            how = {"device": study.device, "threads": threads, "gpus": gpus, "mirrors": study.mirrors}
            # Any other study's networks load torch after the fork, if they need it, so CUDA starts in no server.
            server = "tables" if step.server == "training" and not study.trains_on_cpu() else step.server
            return json.dumps(files | how | {"server": server})

        return text

    def memory(self, amount: int) -> Callable[..., int]:
        """Return the resource that grows by `amount` with each failure, but for a time-out or another interruption."""

        def megabytes(wildcards: Any, attempt: int, rulename: str) -> int:
            if not self.snakemake.is_main:  # On a node, the request has been made.
                return amount
            run = self.snakemake.slurm_run if attempt > 1 else None
            return amount * max(1, attempt - (self.interruptions.count(run, rulename, wildcards) if run else 0))

        return megabytes

    @plain_errors()
    def check(self) -> None:
        """Stop if results may be stale without Snakemake knowing. Input functions call this."""
        if self.checked:
            return
        self.checked = True
        if not self.snakemake.forces_all:
            self.metadata.check(self.stamps)
        if self.snakemake.touches:
            self.metadata.accept_edits()
        elif self.metadata.edited and not self.snakemake.forces_some:
            raise UserError(EDITED)

    @plain_errors()
    def start(self) -> None:
        """Run the guards and clear the way, once Snakemake knows its jobs and before it starts one."""
        stop_on_signals()  # again, since Snakemake's scheduler has taken SIGTERM over
        self.jobs, layout = self.snakemake.jobs(), self.plan.layout
        due, files = [job for job in self.jobs if job.due], [file for job in self.jobs for file in job.files]
        trainings = [job for job in self.jobs if job.rule.startswith("train_")]
        trained = [job for job in trainings if all(map(Path.exists, job.files))]
        replaced = [job for job in trained if job.due]
        if self.snakemake.touches:
            self._check_touch(due)
        else:
            self._check_run(due, trained)
        guards.protect_inputs(self.plan, files)
        folder.claim(layout.output)
        # Some cluster file systems have no locks. There, Snakemake's own serves, unless the profile turns it off.
        if not (os.environ.get(folder.LOCKED) or folder.lock(layout.output) is not None or self.snakemake.locks):
            print(f"{layout.output} cannot be locked, so start no other run in it before this one ends.", flush=True)
        self.ledger = folder.Ledger(layout.output, (file for file in files if not file.is_relative_to(layout.work)))
        self.whole = any(job.rule == "report" for job in self.jobs) and not self.snakemake.touches
        if self.snakemake.touches:
            return

        for notice in guards.notices(self.plan, self.jobs, replaced):
            print(notice, flush=True)
        self.metadata.save(self.stamps, afresh=self.whole and self.snakemake.forces_all)
        self.ledger.save(planned=True)
        atexit.register(self._leave, [job for job in trainings if job.due])
        self._remove_outdated(due, replaced)
        if len(due) > 3:
            draws = any(job.rule in ("figure", "report") for job in due)
            trains = (
                self.plan.study.trains_on_cpu() and not self.snakemake.slurm_run and any(job.due for job in trainings)
            )
            warm.start_servers(["tables", *["figures"] * draws, *["training"] * trains])
        if run := self.snakemake.slurm_run:
            slurm.Watch(run, self.snakemake.awaited).start()

    def fail(self) -> None:
        """Say which command goes on from a run in which some job has failed."""
        cancel_wake_ups()
        lines = list(guards.after_failed_downloads(self.plan))
        if not lines and self.snakemake.slurm_run:
            lines = ["Finished work is kept. If jobs ran out of time or Slurm was down, run the same command to go on."]
        for line in lines:
            print(line, flush=True)

    def finish(self) -> None:
        """Remove what no longer belongs to the study, mark the folder as whole and print the findings, if it is."""
        cancel_wake_ups()
        if self.whole:
            self.ledger.remove_leftovers()
            folder.remove_personal_data(self.plan.layout.work, {file for job in self.jobs for file in job.files})
            self.metadata.accept_edits()
            folder.mark_complete(self.plan.layout.output)
            if not os.environ.get(folder.QUIET):
                announce(self.plan.layout.summary)

    def _check_touch(self, due: Sequence[PlannedJob]) -> None:
        if self.metadata.predates_versions:
            print("Nothing was touched: after an upgrade, a plain run keeps the trained models and redoes the audits.")
            sys.exit(0)
        if reasons := sorted(set(guards.outdated(due)), key=len):
            listed = "".join(f"\n- {reason}" for reason in reasons[:10])
            raise UserError(f"--touch would pass outdated results off as current, so run without it:{listed}")

    def _check_run(self, due: Sequence[PlannedJob], trained: Sequence[PlannedJob]) -> None:
        guards.require_inputs(self.plan, due)
        guards.protect_earlier_models(job for job in trained if job.due)
        if self.metadata.edited and not all(job.forced for job in trained):
            raise UserError(EDITED)
        if self.plan.layout.report.exists() and not os.environ.get(folder.LOCKED):  # A command has checked by itself.
            tables = (table for job in due for table in job.outputs.get("groups", ()) if job.rule != "data_tables")
            guards.check_columns(self.plan, ((table.parent.name, table.stem) for table in tables))

    def _remove_outdated(self, due: Sequence[PlannedJob], replaced: Sequence[PlannedJob]) -> None:
        """Delete now what the due jobs will replace. After a failure, Snakemake could take it for current."""
        if any(job.rule == "report" for job in due):
            folder.mark_incomplete(self.plan.layout.output)
        for job in replaced:
            set_aside(job.outputs, self._own_folder(job.files[0]), reusable=not job.forced)
        for file in (file for job in due if job.rule != "crops" for file in job.files):
            if file.is_file() and (file.suffix not in (".safetensors", ".json") or file == self.plan.layout.summary):
                file.unlink()

    def _leave(self, trainings: Sequence[PlannedJob]) -> None:
        with suppress(OSError):  # such as a full disk, which has had its message
            for job in trainings:
                if not job.outputs["weights"][0].exists():
                    restore(job.outputs, self._own_folder(job.files[0]), "weights")
            self.ledger.save(planned=False)

    def _own_folder(self, first_output: object) -> Path:
        return self.plan.layout.work / "state" / hashlib.sha256(str(first_output).encode()).hexdigest()[:16]
