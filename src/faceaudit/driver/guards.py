"""Check a planned run before its first job: its inputs, its columns, and what it would replace or mark as current."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from faceaudit.driver.internals import PlannedJob, records
from faceaudit.errors import UserError
from faceaudit.files import content_hash
from faceaudit.plan.inputs import FAILED
from faceaudit.plan.plan import Plan
from faceaudit.steps.crops import Crops
from faceaudit.steps.data import Faces, Groups
from faceaudit.steps.measures import Measure
from faceaudit.steps.networks import version_of

_RETRAIN = "train_verifier train_classifiers"


def require_inputs(plan: Plan, due: Sequence[PlannedJob]) -> None:
    """Stop, listing every input that the due jobs need and that is missing and cannot be downloaded."""
    # The provenance quotes the stamps without needing what they stand for.
    needed = {file for job in due if job.rule != "provenance" for file in (*job.inputs, *job.files)}
    absent = [item for item in plan.inputs.values() if Path(item.file) in needed and not item.present]
    if missing := {item.instructions: item.what for item in absent if not item.downloaded}:
        listed = "".join(f"\n- {what}: {how}" for how, what in missing.items())
        cure = "To run whatever is available, set 'missing: skip' in the study, or add --config missing=skip."
        if all(item.recorded for item in absent if not item.downloaded):
            cure = "Earlier results were made from them, so put them back or take them out of the study."
        raise UserError(f"This run needs {len(missing)} input(s) that are missing:{listed}\n{cure}")

    # What was downloaded once may since have been removed from the cache.
    stamps = {Path(item.file) for item in absent} | needed.intersection(plan.layout.work.glob("detectors/*.json"))
    for stamp in filter(Path.exists, stamps):
        if source := json.loads(stamp.read_bytes()).get("source"):
            from faceaudit.data.fetch.downloads import download

            download(source, mirror=plan.study.mirrors.get(source))


def check_columns(plan: Plan, audited: Iterable[tuple[str, str]]) -> None:
    """Make the first jobs' checks of some tasks and data sets now, so that a typo costs no finished result."""
    for task, dataset in audited:
        if task == "scores":
            Measure.of(plan, task, task, dataset).results({})
        elif Path((faces := Faces.of(plan, dataset)).path).exists():
            Groups.of(plan, task, dataset).count(faces.read().faces)


def protect_inputs(plan: Plan, outputs: Iterable[Path]) -> None:
    """Stop a run that would write over one of its own inputs."""
    written = {file.resolve() for file in outputs}
    for item in plan.inputs.values():
        path = Path(item.path or "").resolve()
        if item.path and not written.isdisjoint([path, *path.parents]):
            raise UserError(f"this run would write over {item.path}, {item.what}; move it out of the output folder")


def protect_earlier_models(replaced: Iterable[PlannedJob]) -> None:
    """Stop a run that would train models again only because their records could not be upgraded."""
    for job in replaced:
        [curves] = job.outputs["curves"]
        if (
            not job.forced
            and not version_of(curves)
            and str(curves) not in (old.output for old in records(rewritten=True))
        ):
            raise UserError(
                f"An earlier faceaudit trained {job.outputs['weights'][0]}, and Snakemake's records of that are not in "
                f".snakemake/metadata/, where they can be upgraded. To train it again, add --forcerun {_RETRAIN}."
            )


def after_failed_downloads(plan: Plan) -> Iterable[str]:
    """Yield how to go on without the inputs whose download has failed in this run, if the study can."""
    if failed := [item for item in plan.inputs.values() if item.failed]:
        with suppress(UserError):
            Plan(plan.study.model_copy(update={"missing": "skip"}))
            skips = plan.study.missing == "skip" or all(item.optional for item in failed)
            yield (
                f"Could not download {' and '.join(item.what for item in failed)}. To get all other results, run the "
                f"same command {'again' if skips else 'with --config missing=skip'}."
            )


def notices(plan: Plan, jobs: Sequence[PlannedJob], replaced: Sequence[PlannedJob]) -> Iterable[str]:
    """Yield what the user must know first: what is left out or replaced, and which crops predate a correction."""
    yield from (f"This run leaves out {what}. {how}" for what, how in plan.left_out.items() if how.startswith(FAILED))
    remade = {file for job in jobs if job.due and job.rule != "crops" for file in job.files}
    kept = [job for job in replaced if not job.forced and remade.isdisjoint(job.inputs) and not any(outdated([job]))]
    if names := ", ".join(str(job.outputs["weights"][0]) for job in replaced if job not in kept):
        spared = "" if all(job.forced for job in replaced) else ", or for good if its settings and data prove the same"
        yield f"This run replaces trained models: {names}. Each stays until its replacement exists{spared}."
    trained_on = {file for job in kept for file in job.inputs}
    earlier = {
        table.parent.name
        for job in jobs
        for table in job.outputs.get("crops", ())
        if (table in trained_on if job.due else table.exists() and version_of(table) != str(Crops.version))
    }
    if earlier and any(job.rule == "report" for job in jobs):
        yield (
            f"Crops have been corrected since those of {', '.join(sorted(earlier))} were cut. Models that were trained "
            "on them stay as they are, and so do crops that cannot or need not be cut again. To redo all, add "
            f"--forcerun faces {_RETRAIN}."
        )


def outdated(due: Iterable[PlannedJob]) -> Iterable[str]:
    """Yield what keeps the outputs of some jobs from being current, other than the times of files."""
    from faceaudit.storage import read_provenance

    for job in due:
        yield from (f"{file} is missing" for file in job.files if not file.exists())
        if job.changed:
            yield f"{job.files[0]} was made from other settings or inputs, or by an earlier version"
        for table in [file for file in job.files if file.suffix == ".parquet" and file.exists()][:1]:
            hashes = read_provenance(table)["inputs"]
            for file in filter(Path.exists, job.inputs):
                recut = job.rule.startswith("train_") and file.parent.parent.name == "crops"
                known = [digest for name, digest in hashes.items() if f"/{file}".endswith(f"/{name}")]
                if known and not recut and content_hash(file) not in known:
                    yield f"{file} has changed since {table} was made"
