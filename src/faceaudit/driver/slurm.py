"""Ask Slurm about a run's jobs: why one failed, and whether Snakemake waits for any that will never report."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

REQUESTS = "FACEAUDIT_REQUESTS"
"""The environment variable that names a file in which a dry run leaves the resources of its cluster rules."""
PATIENCE = "FACEAUDIT_SLURM_PATIENCE"
"""The environment variable for how many seconds Snakemake may take to notice that its jobs have ended."""
_DEFAULT_PATIENCE = 600  # It looks every 180 s at least, and then waits up to a minute for files.
_LOOKS = 20  # within that time

_INTERRUPTED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "NODE_FAIL", "TIMEOUT"}  # Preemption costs no attempt.
_ENDED = _INTERRUPTED | {"COMPLETED", "FAILED", "OUT_OF_MEMORY", "PREEMPTED"}
_USUAL_WAITS = {"None", "Priority", "Resources", "BeginTime"}


class Queued(NamedTuple):
    """A job that Slurm remembers. Snakemake writes its rule and wildcards in the `comment`."""

    number: str
    state: str
    reason: str
    comment: str


def count_gpus(resources: Mapping[str, Any]) -> int:
    """Return how many GPUs a job asks for, as `gpu: N` or as `gres: gpu[:TYPE][:N]`."""
    if gres := re.fullmatch(r"gpu(?::[^:]+)??(?::(\d+))?", str(resources.get("gres"))):
        return int(gres[1] or 1)
    return int(resources.get("gpu") or 0)


def ask(*command: str) -> subprocess.CompletedProcess[str]:
    """Return the outcome of one of Slurm's commands, which has failed if it is missing or takes over a minute."""
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def queue(run: str) -> list[Queued] | None:
    """Return the jobs that have the name of a run, or None if the controller does not answer."""
    answer = ask("squeue", "--noheader", "--states=all", "--format=%i|%T|%r|%k", f"--name={run}")
    rows = (line.split("|", 3) for line in answer.stdout.splitlines())
    return None if answer.returncode else [Queued(*row) for row in rows if len(row) == 4]


class Interruptions:
    """The attempts that Slurm ended for another reason than memory. Slurm itself forgets them within minutes."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}

    def count(self, run: str, rule: str, wildcards: Iterable[str]) -> int:
        """Return how many attempts of one job were interrupted."""
        self._seen |= {job.number: job.comment for job in queue(run) or () if job.state in _INTERRUPTED}
        comment = "_wildcards_".join(filter(None, [f"rule_{rule}", "_".join(wildcards).replace("/", "_")]))
        return list(self._seen.values()).count(comment)


class Watch:
    """A second look at a run's jobs.

    Snakemake's plugin waits for ever for a job that was preempted and not requeued, that ended and was forgotten
    between two of its looks, or that was under way when the controller failed to answer it.

    Args:
        awaited: Returns the jobs that Snakemake waits for, or none if any of them is not in this cluster's queue.
    """

    def __init__(self, run: str, awaited: Callable[[], Collection[Hashable]]) -> None:
        self.run, self.awaited = run, awaited
        self.patience = float(os.environ.get(PATIENCE) or _DEFAULT_PATIENCE)
        self._preempted: set[str] = set()
        self._refused: set[str] = set()
        self._held: set[Queued] = set()
        self._idle: tuple[Collection[Hashable], float] | None = None
        self._silent_since: float | None = None

    def start(self) -> None:
        """Keep looking in the background, and stop the run as SIGTERM does once it is stuck."""

        def watch() -> None:
            while not self.is_stuck(time.monotonic()):
                time.sleep(self.patience / _LOOKS)
            _say("Snakemake has lost track of its cluster jobs: it still waits, and Slurm has none of them left.")
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()

    def is_stuck(self, now: float) -> bool:
        """Requeue what was preempted, report an outage, and return whether Snakemake has long waited for nothing."""
        jobs = queue(self.run)
        self._report_outage(jobs is None, now)
        if jobs is not None:
            self._requeue({job.number for job in jobs if job.state == "PREEMPTED"})
            self._report_held({job for job in jobs if job.state == "PENDING" and job.reason not in _USUAL_WAITS})
        awaited = self.awaited()
        if jobs is None or not awaited or any(job.state not in _ENDED for job in jobs):
            self._idle = None
        elif self._idle is None or self._idle[0] != awaited:
            self._idle = awaited, now
        return self._idle is not None and now - self._idle[1] >= self.patience

    def _report_outage(self, down: bool, now: float) -> None:
        if down and (self._silent_since is None or now - self._silent_since >= self.patience):
            _say("Slurm's controller does not answer. The run waits for it; jobs that have started go on.")
            self._silent_since = now
        elif not down and self._silent_since is not None:
            _say("Slurm's controller answers again.")
            self._silent_since = None

    def _report_held(self, held: set[Queued]) -> None:
        """Say once why a job does not start. One that asks for more than its partition allows never will."""
        for job in sorted(held - self._held):
            _say(
                f"Slurm job {job.number} ({job.comment}) waits because of {job.reason}. If that will not pass, stop "
                "the run, change the profile and run the same command."
            )
        self._held |= held

    def _requeue(self, preempted: set[str]) -> None:
        """Requeue the jobs that were already preempted at the last look, and so will not be requeued by Slurm."""
        for number in (preempted & self._preempted) - self._refused:
            if (answer := ask("scontrol", "requeue", number)).returncode:
                self._refused.add(number)
                _say(f"Slurm job {number} was preempted and cannot be requeued: {answer.stderr.strip()}")
            else:
                _say(f"Slurm job {number} was preempted. It is in the queue again, and will go on where it was.")
        self._preempted = preempted


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
