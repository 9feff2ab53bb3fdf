"""Describe what Snakemake watches in a packaged study's costly jobs.

The jobs are listed in a process of their own, since loading the workflow changes signal handlers and the environment.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.workflow.running import CHECKOUT, checkout

PLANS = Path(__file__).parent / "plans"
STUDIES = {
    "papers": "config.yaml",
    "demo": "workflow/studies/demo.yaml",
    "open": "workflow/studies/open.yaml",
    "replication": "workflow/studies/replication.yaml",
}
COSTLY = ("stamp", "download", "detector", "draw", "faces", "split", "crops", "train_", "embed", "explain_", "predict")
COSTLY += ("attribute",)
"""How the names start of the rules that are costly, or whose rerun makes costly ones rerun."""


def list_jobs(study):
    """Return the rules' names and the costly jobs of a dry run in the working directory."""
    from snakemake.api import SnakemakeApi
    from snakemake.settings.types import ConfigSettings, ResourceSettings

    with SnakemakeApi() as api:
        loaded = api.workflow(ResourceSettings(cores=1), config_settings=ConfigSettings(configfiles=[Path(study)]))
        loaded.dag().execute_workflow(executor="dryrun")
        jobs = list(loaded._workflow.dag.jobs)
        return sorted({job.name for job in jobs}), [
            {
                "rule": job.name,
                "params": sorted(map(str, job.non_derived_params)),
                "inputs": sorted(map(str, job.input)),
                "outputs": list(map(str, job.output)),
                "shell": job.rule.shellcmd,
                "wildcards": ",".join(value for _, value in sorted(job.wildcards.items())),
            }
            for job in jobs
            if job.name.startswith(COSTLY)
        ]


def plan_of(folder, name):
    """Return a study's plan: each of its lines, with the full text behind the line's digests."""
    environment = os.environ | {"FACEAUDIT_CACHE": str(folder / "cache")}
    environment["PYTHONPATH"] = os.pathsep.join([str(CHECKOUT), *filter(None, sys.path)])
    command = [sys.executable, "-m", "tests.golden.plan", STUDIES[name], "jobs.json"]
    done = subprocess.run(command, cwd=checkout(folder), env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    rules, jobs = json.loads((folder / "jobs.json").read_text())
    lines = [f"rule {rule}" for rule in rules] + sorted({f"shell {job['rule']}: {job['shell']}" for job in jobs})
    return dict.fromkeys(lines, "") | dict(sorted((_line(job), json.dumps(job)) for job in jobs))


def _line(job):
    parts = ("params", "inputs", "outputs")
    digests = (f"{part}={hashlib.sha256(json.dumps(job[part]).encode()).hexdigest()[:6]}" for part in parts)
    return " ".join(filter(None, [job["rule"], job["wildcards"], *digests]))


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(list_jobs(sys.argv[1])))
