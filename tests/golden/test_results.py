"""A job reruns when its version goes up, and not when its code changes. These tests notice a changed result."""

import json

import pytest

from faceaudit.config import AUDITS
from faceaudit.data.readers import READERS
from faceaudit.models.catalogue import ARCHITECTURES
from faceaudit.steps.registry import STEPS
from tests.golden.cases import differences, file_of, sketch, superseded, version_of
from tests.golden.catalogue import CASES, networks

EXCUSED = {
    "download": "its settings name the checksums of what it fetches",
    "detector": "its settings name the checksum of what it fetches",
} | {name: "it reruns on any edit of its sources" for name, step in STEPS.items() if step.sources}

CHANGED = """\
The result of {subject} has changed, and users would keep their old one:

{lines}

If that is a mistake, mend the code. If not, raise {place} to {next}, then run `python -m tests.golden`.
Only if you changed the case and not faceaudit, delete {file} and run that command."""


@pytest.mark.parametrize(("subject", "name"), [(subject, name) for subject in CASES for name in CASES[subject]])
def test_the_result_is_that_of_its_version(subject, name, tmp_path, request):
    file, case, (version, place) = file_of(subject), CASES[subject][name], version_of(subject)
    if not file.exists():
        pytest.fail(f"{file.name} is missing. Run `python -m tests.golden`, and commit it.", pytrace=False)
    stored = json.loads(file.read_text())
    if name not in stored:
        cure = "Once its other cases pass, delete it and run `python -m tests.golden`."
        pytest.fail(f"{file.name} lacks the case '{name}'. {cure}", pytrace=False)
    found = case.compute(tmp_path, request.getfixturevalue("real_data") if case.real else None)
    if lines := "\n".join(differences(found, stored[name], case.tolerance, name)):
        message = CHANGED.format(subject=subject, lines=lines, place=place, next=version + 1, file=file.name)
        pytest.fail(message, pytrace=False)


def test_every_step_reader_and_audit_has_a_golden_result_or_an_excuse():
    subjects = {*STEPS, *(f"reader_{name}" for name in READERS), *(f"audit_{name}" for name in AUDITS)}
    assert subjects - set(EXCUSED) == set(CASES), "Add a case in tests/golden, then run `python -m tests.golden`."
    assert set(EXCUSED) <= set(STEPS)


def test_every_architecture_has_a_case():
    assert {name.split()[0] for name in (*networks.VERIFIERS, *networks.CLASSIFIERS)} == set(ARCHITECTURES)


def test_no_result_of_a_superseded_version_is_left():
    assert not superseded(), "Run `python -m tests.golden`, which deletes them."


@pytest.mark.parametrize(
    ("values", "same"),
    [([1, 2, 3.000001], True), ([1, 2, 3.01], False), ([2, 1, 3], False), ([1, 2, float("nan")], False)],
)
def test_a_sketch_forgives_only_rounding(values, same):
    assert same != any(differences(sketch(values), sketch([1, 2, 3]), 1e-5))
