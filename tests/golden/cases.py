"""Register the cases behind each golden result, summarise what they give, and compare it with what is stored.

A case feeds its step from fixed inputs, never from another step, so that a change fails only the step that it is in.
"""

import hashlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import torch

from faceaudit import storage
from faceaudit.config import AUDITS
from faceaudit.data.readers import READERS
from faceaudit.steps.job import Job
from faceaudit.steps.registry import STEPS

RESULTS = Path(__file__).parent / "results"
WORDING = {"note", "what", "examples", "problem", "cure", "reason", "repair"}
"""Columns of prose, which may be reworded under the same version. Only where they say something is pinned."""


class Case(NamedTuple):
    """A function that runs in an empty working directory and returns JSON data.

    Attributes:
        tolerance: How far a real number may move, as a share of the largest in its list.
        real: Whether the function takes the folder of real faces and models.
    """

    function: Callable
    tolerance: float
    real: bool

    def compute(self, folder, real_data=None):
        threads = torch.get_num_threads()
        with chdir(folder), mock.patch.object(sys, "path", list(sys.path)), torch.random.fork_rng(devices=[]):
            torch.set_num_threads(1)
            torch.manual_seed(0)
            try:
                with mock.patch.dict(os.environ, FACEAUDIT_CACHE=str(folder / "cache")):
                    return json.loads(json.dumps(self.function(real_data) if self.real else self.function()))
            finally:
                torch.set_num_threads(threads)


CASES = defaultdict(dict)
"""The cases by name, for each subject: a step's name, `reader_NAME` or `audit_NAME`."""


def case(subject, name=None, *, tolerance=1e-6, real=False):
    """Register a function as one case of a subject's golden result."""

    def register(function):
        CASES[subject][name or function.__name__] = Case(function, tolerance, real)
        return function

    return register


def version_of(subject):
    """Return a subject's version in the code, and where that is set."""
    kind, _, name = subject.partition("_")
    if kind == "reader":
        return READERS[name], f"READERS['{name}'] in faceaudit.data.readers"
    owner = AUDITS[name] if kind == "audit" else STEPS[subject]
    return owner.version, f"{owner.__name__}.version in {owner.__module__}"


def file_of(subject):
    return RESULTS / f"{subject}-v{version_of(subject)[0]}.json"


def superseded():
    """Return the stored files that belong to no current version."""
    return sorted(set(RESULTS.glob("*.json")) - set(map(file_of, CASES)))


def as_text(results):
    """Return a subject's results as JSON with one line for each part of a case, which keeps diffs readable."""

    def block(parts, indent, show):
        lines = ",\n".join(f"{indent} {json.dumps(key)}: {show(value)}" for key, value in parts.items())
        return f"{{\n{lines}\n{indent}}}"

    return block(results, "", lambda parts: block(parts, " ", lambda v: json.dumps(v, separators=(",", ":")))) + "\n"


def differences(found, stored, tolerance, where=""):
    """Yield a line for each place where two results differ."""
    if isinstance(found, dict) and isinstance(stored, dict):
        for key in stored | found:
            yield from differences(found.get(key, "absent"), stored.get(key, "absent"), tolerance, f"{where}/{key}")
    elif _are_reals(found) and _are_reals(stored) and len(found) == len(stored):
        if not np.abs(np.subtract(found, stored)).max() <= tolerance * np.abs(stored).max():
            yield f"{where}: {stored} became {found}"
    elif found != stored:
        yield f"{where}: {stored} became {found}"


def _are_reals(value):
    return isinstance(value, list) and bool(value) and all(isinstance(item, float) for item in value)


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]


def reals(values):
    """Return numbers in the form that is compared with a tolerance."""
    return [float(f"{value:.8g}") for value in np.ravel(values)]


def sketch(values):
    """Return the root mean square of an array and two projections of it, which any change or reordering moves."""
    values = np.asarray(values.detach() if torch.is_tensor(values) else values, float).ravel()
    finite = np.isfinite(values)
    known, places = np.where(finite, values, 0), np.arange(1, len(values) + 1)
    chirps = np.cos(np.outer([0.7, 1.9], places**2 % 1009))
    summary = reals(np.array([np.linalg.norm(known), *chirps @ known]) / len(values) ** 0.5)
    return summary if finite.all() else {"finite": summary, "others": digest(np.where(finite, 0, values).tolist())}


def column(values):
    """Return a sketch of real numbers or vectors, or else the first value and a digest of all."""
    if values.isna().all():
        return None
    if values.name in WORDING:
        return digest((values.fillna("") != "").tolist())
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.type is list:
        return sketch(storage.matrix(values))
    if pd.api.types.is_float_dtype(values):
        return sketch(values.to_numpy(float, na_value=np.nan))
    texts = [None if pd.isna(value) else str(value) for value in values]
    return texts[0] if len(set(texts)) == 1 else f"{texts[0]} ... {digest(texts)}"


def table(frame):
    """Summarise a table. Empty columns are left out, since a schema may gain one without a new version."""
    return {"rows": len(frame)} | {name: summary for name in frame if (summary := column(frame[name])) is not None}


def given(name, frame, kind=None, **facts):
    """Write an input table, and return it as a job's list of files."""
    path = Path(f"{name}.parquet")
    storage.write(path, pd.DataFrame(frame), kind or name, facts)
    return [path]


def run(name, settings, inputs, *tables, **outputs):
    """Run a step in this process, and return its job. It writes `tables`, and `outputs` under their given names."""
    step, folder = STEPS[name](**settings), Path("out").absolute()
    folder.mkdir(exist_ok=True)
    files = {table: [folder / f"{table}.parquet"] for table in tables} | {k: [folder / v] for k, v in outputs.items()}
    job = Job(name, step.code(), json.loads(step.as_json())["settings"], defaultdict(list, inputs), files, folder)
    step.run(job)
    return job


def written(job, *facts):
    """Summarise the tables that a job wrote, and the named facts about them."""
    files = {name: paths[0] for name, paths in job.outputs.items() if paths[0].suffix == ".parquet"}
    return {name: table(storage.read(file)) for name, file in files.items()} | {name: job.facts[name] for name in facts}
