"""Start the packaged workflow."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import yaml

from faceaudit.config import Study, parse_study
from faceaudit.driver.folder import LOCKED, QUIET, mark_complete
from faceaudit.errors import EXPLAINED, KILLED, UserError, shortage
from faceaudit.jobs import warm
from faceaudit.progress import Progress
from faceaudit.report.terminal import announce
from faceaudit.stopping import STOPPED

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the workflow; an editable install finds it in its checkout.
PIPELINE = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
# Collecting garbage takes a tenth of Snakemake's start.
_SNAKEMAKE = "import gc; gc.set_threshold(100_000); from snakemake.cli import main; main()"


def init(folder: Path, study: str) -> Path:
    """Copy a packaged study and the Slurm profile into a folder, and return the study's file."""
    target, profile = folder / "study.yaml", folder / "slurm" / "config.yaml"
    if target.exists():
        raise UserError(f"{target} exists already; edit it, or choose another folder")
    profile.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(PIPELINE / ("config.yaml" if study == "papers" else f"workflow/studies/{study}.yaml"), target)
    if not profile.exists():
        shutil.copyfile(PIPELINE / "profiles/slurm/config.yaml", profile)
    return target


def read_study(file: Path) -> Study:
    """Return the study in a YAML file."""
    try:
        return parse_study(yaml.safe_load(file.read_bytes()), str(file))
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None


def study_arguments(file: Path) -> list[str]:
    """Return the arguments with which Snakemake runs the packaged workflow on a study file."""
    return ["--snakefile", str(PIPELINE / "Snakefile"), "--configfile", str(file.absolute())]


def run(
    file: Path,
    options: Sequence[str] = (),
    *,
    lock: int | None = None,
    folder: Path | None = None,
    cores: int | None = None,
) -> bool:
    """Run a study in its own folder, and return whether every model got its verdicts.

    With `options` Snakemake speaks for itself, and ends the process; without, only the jobs speak.

    Args:
        lock: The descriptor with which the caller holds the output folder, if it does.
        folder: Where to run instead.
        cores: How many of the processor's to use, if not all.
    """
    folder = folder or file.parent
    study, arguments = read_study(file), [*options, *study_arguments(file)]
    if not any(option.partition("=")[0] in ("--profile", "--workflow-profile") for option in options):
        arguments += ["--profile", str(PIPELINE / "profiles/local")]
    arguments += ["--cores", str(cores)] if cores else []
    if options:
        from snakemake.cli import main

        os.chdir(folder)
        sys.exit(main(arguments))  # In this process, so that on a signal it can cancel its cluster jobs.
    report = folder / study.output / "report.html"
    if not report.exists():  # There is work to do, and its libraries can load while Snakemake does.
        warm.start_servers(["tables", "figures", *["training"] * study.trains_on_cpu()], str(folder))
    _run_quietly([sys.executable, "-c", _SNAKEMAKE, *arguments], folder, lock)
    mark_complete(report.parent)
    faults = announce(report.with_name("summary.json"))["faults"]
    click.echo(report)
    return all(fault["judged"] for fault in faults)


def demo() -> None:
    """Run the demo in the working directory, as `make demo` does."""
    run(PIPELINE / "workflow/studies/demo.yaml", folder=Path())


def _run_quietly(command: list[str], folder: Path, lock: int | None) -> None:
    said = []
    # Snakemake shares the lock, which thus lasts as long as either of us.
    shared: dict[str, Any] = {"env": os.environ | {QUIET: "1"}}
    if lock is not None:
        shared = {"env": shared["env"] | {LOCKED: "1"}, "pass_fds": [lock]}
    with (
        subprocess.Popen(
            command, cwd=folder, stdout=2, stderr=subprocess.PIPE, text=True, errors="replace", **shared
        ) as snakemake,
        Progress(desc="Auditing", unit="job", disable=None, leave=False, position=1) as progress,
    ):
        for line in snakemake.stderr or ():
            said.append(line)
            if steps := re.match(r"(\d+) of (\d+) steps", line):
                progress.total = int(steps[2])
                progress.update(int(steps[1]) - progress.n)
    if snakemake.returncode:
        click.echo(_cause("".join(said), snakemake.returncode), err=True, nl=False)
        sys.exit(1)


def _cause(said: str, status: int) -> str:
    """Return what the user still needs to hear of a failed run, given all that Snakemake said."""
    if STOPPED in said:
        return f"{STOPPED}\n"
    if line := KILLED if status < 0 else shortage(said):
        return f"Error: {line}\n"
    if "Error in rule" in said and f"non-zero exit status {EXPLAINED}" in said:
        return ""
    return said[max(said.find("Error: "), 0) if "\nError: " in f"\n{said}" else 0 :]
