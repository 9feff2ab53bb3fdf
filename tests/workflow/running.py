"""Running the workflow as a user does, and reading what it says."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import yaml

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def run(folder, program, *arguments, ok=True, env=None, path=None):
    """Run a program of this environment, and return all that it printed. It imports first from `path`."""
    if path:
        env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(path), os.environ.get("PYTHONPATH")]))}
    done = subprocess.run(
        [BIN / program, *map(str, arguments)],
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )
    assert (done.returncode == 0) == ok, done.stdout[-3000:]
    return done.stdout


def checkout(folder, study=None):
    """Copy the workflow into a folder, as in a clone, with `study` as its config.yaml."""
    for name in ("workflow", "envs", "profiles"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("Snakefile", "config.yaml", "slurm"):
        shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    if study:
        (folder / "config.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder


def snakemake(folder, *arguments, **options):
    return run(folder, "snakemake", *arguments, "--profile", "profiles/local", **options)


def jobs(output):
    """How many jobs of each rule Snakemake planned."""
    table = output.rpartition("Job stats:")[2].partition("\ntotal")[0] if "Job stats:" in output else ""
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE) if rule != "all"}


def table(results, name):
    return pd.read_parquet(results / "tables" / f"{name}.parquet")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_all(process):
    """Kill a run and all its jobs at once, as a power cut would, and wait for it."""
    for victim in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    process.wait()


def require(available, reason):
    """Skip a test for want of a program, but never in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def small_study(epochs):
    """One small verifier, trained and audited on drawn faces."""
    network = {"model": "iresnet18", "size": 32, "options": {"width": 4, "blocks": [1, 1, 1, 1], "embedding": 16}}
    schedule = {"learning_rate": 0.05, "epochs": epochs, "batch_size": 16}
    return {
        "output": "results",
        "device": "cpu",
        "threads": 1,
        "datasets": {
            "drawn": {"reader": "synthetic", "options": {"people": 12, "images": 4}},
            "others": {"reader": "synthetic", "options": {"people": 12, "images": 4, "first": 100}},
        },
        "verification": {
            "datasets": {"drawn": ["texture"]},
            "training": {"dataset": "others", "network": network, "schedule": schedule},
        },
        "statistics": {"fmr": 0.05, "resamples": 100},
    }


def both_tasks():
    """The small study, with two small classifiers beside its verifier."""
    network = {"model": "lbfc", "size": 64, "crop": "arcface", "options": {"width": 6}}
    row = {
        "network": network,
        "schedule": {"learning_rate": 0.01, "epochs": 1},
        "losses": {"CE": {}, "T": {"triplet": 1}},
    }
    training = {"dataset": "others", "twin": False, "architectures": {"small": row}}
    task = {"target": "gender", "classes": ["female", "male"], "datasets": {"drawn": ["gender"]}, "training": training}
    return small_study(epochs=6) | {"classification": task}


def weights(results, times=False):
    """The content of each trained model's file, and if asked for its time, by its name."""
    files = sorted((results / "models").rglob("[!.]*.safetensors"))
    return {
        str(file.relative_to(results / "models")): (file.read_bytes(), times and file.stat().st_mtime_ns)
        for file in files
    }
