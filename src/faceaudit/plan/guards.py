"""Checks between planning and the first job: on the output folder, and on the inputs that the planned jobs need."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from faceaudit.config import CIRCUMSTANCES
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.plan.plan import Plan


def require_inputs(plan: Plan, needed: set[str]) -> None:
    """Stop, listing every input that the planned jobs need and that is missing and cannot be downloaded."""
    absent = [item for item in plan.inputs.values() if item.file in needed and not item.present]
    if missing := {item.instructions: item.what for item in absent if not item.downloaded}:
        listed = "".join(f"\n- {what}: {how}" for how, what in missing.items())
        cure = "To run whatever is available, set 'missing: skip' in the study, or add --config missing=skip."
        if all(item.recorded for item in absent if not item.downloaded):
            cure = (
                "Earlier results were made from them, so put them back or take them out of the study. If only "
                "faceaudit has changed, one run with --touch keeps those results as they are."
            )
        raise UserError(f"This run needs {len(missing)} input(s) that are missing:{listed}\n{cure}")

    # What was downloaded once may since have been removed from the cache.
    stamps = {item.file for item in absent} | needed & {plan.at.detector.format(dataset=name) for name in plan.datasets}
    for stamp in filter(Path.exists, map(Path, stamps)):
        if source := json.loads(stamp.read_bytes()).get("source"):
            from faceaudit.data.fetch.downloads import download

            download(source, mirror=plan.study.mirrors.get(source))


def protect_inputs(plan: Plan, outputs: Iterable[str]) -> None:
    """Stop a run that would write over one of its own inputs."""
    written = {Path(file).resolve() for file in outputs}
    for item in plan.inputs.values():
        path = Path(item.path or "").resolve()
        if item.path and not written.isdisjoint([path, *path.parents]):
            raise UserError(f"this run would write over {item.path}, {item.what}; move it out of the output folder")


def protect_trained_models(records: Iterable[Path]) -> None:
    """Stop a run that would replace models which another release trained, given each training's file of curves."""
    for record in filter(Path.exists, records):
        from faceaudit.storage import read_provenance

        provenance = read_provenance(record)
        if (release := provenance["versions"]["faceaudit"]) != version("faceaudit"):
            raise UserError(
                f"This run would train '{provenance['settings']['model']}' again, and delete what faceaudit {release} "
                "trained. To keep the trained models, run once with --touch and the settings as they were. To replace "
                "them, add --forcerun train_verifier train_classifiers."
            )


def remove_leftovers(plan: Plan, products: list[str]) -> None:
    """Delete the tables and figures that an earlier version of the study made, and that this one does not."""
    record = Path(plan.at.work, "products.json")
    names = [str(Path(file).relative_to(plan.study.output)) for file in products]
    for name in set(json.loads(record.read_bytes()) if record.exists() else ()) - set(names):
        if Path(name).parent.name in ("tables", "figures"):
            Path(plan.study.output, name).unlink(missing_ok=True)
    with atomic(record) as scratch:
        scratch.write_text(json.dumps(names))


class Witness:
    """Notices results that have lost Snakemake's records, from which alone it learns that a setting has changed.

    The results and `.snakemake/` share a token. Without it, the study must be the one that made the results.
    """

    def __init__(self, plan: Plan, stamps: dict[str, dict]) -> None:
        self.file = Path(plan.at.work, "witness.json")
        study = plan.study.model_dump_json(exclude=CIRCUMSTANCES)
        self.digest = hashlib.sha256((study + json.dumps(stamps)).encode()).hexdigest()
        self.seen = json.loads(self.file.read_bytes()) if self.file.exists() else None

    @property
    def orphaned(self) -> bool:
        return self.seen is not None and not Path(".snakemake", self.seen["token"]).exists()

    def check(self) -> None:
        if self.seen and self.orphaned and self.seen["digest"] != self.digest:
            raise UserError(
                f"The study or its inputs have changed since {self.file.parents[1]} was made, and .snakemake/, which "
                "tells what that affects, is gone. Restore it, choose another output folder, or add --forceall."
            )

    def sign(self, *, afresh: bool) -> None:
        if self.orphaned and not afresh:
            return
        token = self.seen["token"] if self.seen else f"faceaudit-{uuid.uuid4().hex}"
        Path(".snakemake", token).touch()
        with atomic(self.file) as scratch:
            scratch.write_text(json.dumps({"token": token, "digest": self.digest}))
