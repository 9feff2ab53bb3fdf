"""A release must not rerun users' costly jobs by accident, such as by a new key or a reworded command."""

import re

import pytest

from tests.golden.plan import PLANS, STUDIES, plan_of
from tests.workflow.running import checkout, run

CHANGED = """\
The plan of {study} has changed. Unless a line only names a new rule or job, this would rerun users' jobs.

Gone ({gone_count}):
{gone}

New ({new_count}):
{new}

A new key avoids that if it defaults to None, which is left out of the text that Snakemake watches. Keep the names of
keys, rules and files, and the shell text, as they are. If the rerun is meant, as with a new version or an edited
study, delete tests/golden/plans/{name}.txt and run `python -m tests.golden`."""

# Snakemake's Slurm plugin loads pandas first, so a list of the loaded modules could not tell whether faceaudit does.
WATCHED_SNAKEMAKE = """
import builtins
from snakemake.cli import main

def watched(name, globals=None, *rest, plain=builtins.__import__, **named):
    if (importer := str((globals or {}).get("__name__"))).startswith("faceaudit"):
        print(f"{importer} imports {name}")
    return plain(name, globals, *rest, **named)

builtins.__import__ = watched
main()
"""


@pytest.mark.parametrize("name", STUDIES)
def test_no_costly_job_would_rerun(name, tmp_path):
    if not (file := PLANS / f"{name}.txt").exists():
        pytest.fail(f"{file.name} is missing. Run `python -m tests.golden`, and commit it.", pytrace=False)
    stored, found = file.read_text().splitlines(), plan_of(tmp_path, name)
    gone = [line for line in stored if line not in found]
    new = [f"{line}\n    {text}".rstrip() for line, text in found.items() if line not in stored]
    if gone or new:
        shown = {"gone": "\n".join(gone[:5]), "gone_count": len(gone), "new": "\n".join(new[:5]), "new_count": len(new)}
        pytest.fail(CHANGED.format(study=STUDIES[name], name=name, **shown), pytrace=False)


def test_planning_imports_no_heavy_library(tmp_path):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "FACEAUDIT_CACHE": str(tmp_path / "cache")}
    arguments = "-c", WATCHED_SNAKEMAKE, "-n", "--profile", "profiles/local"
    output = run(checkout(tmp_path), "python", *arguments, env=environment)
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", output, re.MULTILINE))
    assert loaded & {"faceaudit", "torch", "matplotlib"} == {"faceaudit"}
    assert "faceaudit.config imports pydantic" in output
    assert re.findall(r"\S+ imports pandas", output) == []
