"""Ask Slurm whether it would take the jobs that a profile makes of a study."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faceaudit.driver import slurm
from faceaudit.errors import UserError
from faceaudit.preflight.findings import Finding

Request = Mapping[str, Any]

_OPTIONS = {
    "slurm_partition": "partition",
    "slurm_account": "account",
    "qos": "qos",
    "constraint": "constraint",
    "clusters": "clusters",
    "gres": "gres",
    "nodes": "nodes",
    "threads": "cpus-per-task",
    "mem_mb": "mem",
    "runtime": "time",
}


def planned_requests(arguments: Sequence[str]) -> dict[str, Request]:
    """Return the resources of each rule that goes to the cluster, from a dry run of Snakemake with these arguments."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "requests.json")
        command = [
            sys.executable,
            "-m",
            "snakemake",
            "--dry-run",
            "--cores=4096",
            *arguments,
        ]  # or threads are cut to 1
        done = subprocess.run(command, env=os.environ | {slurm.REQUESTS: str(file)}, capture_output=True, text=True)
        if done.returncode:
            raise UserError(f"Snakemake cannot plan the run:\n{(done.stdout + done.stderr)[-1500:].strip()}")
        return json.loads(file.read_bytes())


def options(request: Request) -> list[str]:
    """Return the options of sbatch and srun for a rule's resources."""
    given = [f"--{option}={request[name]}" for name, option in _OPTIONS.items() if request.get(name)]
    if request.get("gpu") or request.get("gpu_model"):
        given.append(f"--gpus={':'.join(map(str, filter(None, [request.get('gpu_model'), request.get('gpu', 1)])))}")
    return [*given, *shlex.split(request.get("slurm_extra", ""))]


def check_requests(requests: Mapping[str, Request]) -> Iterator[Finding]:
    """Yield whether Slurm would take each distinct request. Nothing is submitted."""
    rules: dict[tuple[str, ...], list[str]] = {}
    for rule, request in sorted(requests.items()):
        rules.setdefault(tuple(options(request)), []).append(rule)
    for asked, names in rules.items():
        answer = slurm.ask("sbatch", "--test-only", *asked, "--wrap=true")
        start = re.search(r"to start at (\S+)", answer.stderr)
        if answer.returncode:
            cause = " ".join(answer.stderr.split())
            yield Finding("FAIL", ", ".join(names), f"Slurm refuses {' '.join(asked)} ({cause}); change the profile")
        else:
            yield Finding("ok", ", ".join(names), " ".join(asked) + (f" could start at {start[1]}" if start else ""))
