"""Run `check`: find in a minute what would stop a study's run hours later."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile

import click

from faceaudit.cli.workflow import read_study, study_arguments
from faceaudit.driver.slurm import count_gpus
from faceaudit.errors import UserError, shortage
from faceaudit.plan.plan import Plan
from faceaudit.preflight import cluster
from faceaudit.preflight.estimate import Speed, estimate
from faceaudit.preflight.findings import Finding, failure
from faceaudit.preflight.inputs import Size, check_inputs

# The networks are tried with the resources of the first of these rules that the study has.
_RULES = ("train_verifier", "train_classifiers", "embed", "predict")
_MINUTES = 15


def check(file: Path, profile: str | None, wait: int) -> bool:
    """Print a line for each input, request and network of a study, and return whether all are sound."""
    study, arguments = read_study(file), study_arguments(file)
    os.chdir(file.parent)
    failures = 0
    for finding in _findings(Plan(study), [*arguments, "--profile", profile] if profile else None, wait):
        failures += finding.status == "FAIL"
        click.echo(f"{finding.status:<5}{finding.what}: {finding.text}")
    click.echo(f"\n{failures} check(s) failed." if failures else "\nNo check failed.")
    return not failures


def _findings(plan: Plan, arguments: list[str] | None, wait: int) -> Iterator[Finding]:
    sizes: dict[str, Size] = {}
    speeds: dict[str, Speed] = {}
    yield from check_inputs(plan, sizes)
    try:
        requests = cluster.planned_requests(arguments) if arguments else {}
    except UserError as error:
        yield failure("the profile", error)
        return
    yield from cluster.check_requests(requests)
    if plan.stores():
        request = next((requests[rule] for rule in _RULES if rule in requests), None)
        yield from _try_networks(plan, sizes, request, wait, speeds)
        yield from estimate(plan, sizes, speeds)


def _try_networks(
    plan: Plan, sizes: Mapping[str, Size], request: cluster.Request | None, wait: int, speeds: dict[str, Speed]
) -> Iterator[Finding]:
    """Yield the findings of a process that tries the networks, on a node if there is a `request`, and fill `speeds`."""
    gpus = max(1, count_gpus(request or {}))
    command = [sys.executable, "-m", "faceaudit.preflight", plan.study.model_dump_json(), json.dumps(sizes), str(gpus)]
    if request:
        asked = cluster.options({**request, "runtime": min(request.get("runtime", _MINUTES), _MINUTES)})
        command = ["srun", *asked, "--ntasks=1", "--job-name=faceaudit-check", f"--immediate={wait}", *command]
    with TemporaryFile("w+", errors="replace") as said:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=said)
        except OSError as error:
            yield failure("the networks", error)
            return
        with process:
            for line in (
                line for line in process.stdout or () if line.startswith(b'[["')
            ):  # A site may greet its jobs.
                finding, names, speed = json.loads(line)
                speeds |= {name: Speed(*speed) for name in names}
                yield Finding(*finding)
        if process.returncode:
            said.seek(0)
            lines = ["crashed or was killed"] if process.returncode < 0 else said.read().strip().splitlines()
            cause = " ".join(lines[-2:])
            cure = " If the cluster is only busy, raise --wait." if "Unable to allocate" in cause else ""
            yield Finding("FAIL", "the networks", shortage(cause) or f"their trial did not finish ({cause}).{cure}")
