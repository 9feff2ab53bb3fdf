"""Define what the steps that run or train a network share, and keep trained models until their replacements exist."""

from __future__ import annotations

import json
import logging
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceaudit.data.fetch.sources import restore_cache_folder
from faceaudit.files import link
from faceaudit.models.catalogue import is_function
from faceaudit.models.spec import ModelSpec
from faceaudit.plan.plan import Plan
from faceaudit.steps.base import Step

if TYPE_CHECKING:
    import torch

    from faceaudit.models.inference.arrays import Device
    from faceaudit.steps.job import Job

logger = logging.getLogger(__name__)

EARLIER = "earlier"
"""The folder, inside a training's own, that holds the outputs which it is about to replace."""
INHERITED = "inherited"
"""The same for progress that a release without versions saved."""


class NetworkStep(Step):
    """A step that loads one network.

    Attributes:
        folder: Where a user's own module is imported from.
        revision: The user's mark for changes that no file shows.
    """

    server = "training"

    model: str
    spec: ModelSpec
    folder: str
    revision: str | None = None
    seed: int = 0

    @staticmethod
    def network(plan: Plan, task: str, model: str) -> dict[str, Any]:
        """Return the fields that name a network."""
        network = plan.networks[task][model]
        if is_function(network.spec.architecture) and network.entry.size is None:
            _warn_of_size(network.spec.architecture)
        return {
            "model": model,
            "spec": network.spec,
            "folder": network.entry.folder,
            "revision": network.entry.revision,
        }

    def start(self, job: Job) -> torch.device:
        """Seed torch, take the job's threads, and return its device."""
        import torch

        from faceaudit.models.inference.runtime import choose_device

        device = choose_device(job.device)
        torch.set_num_threads(job.threads)
        torch.manual_seed(self.seed)
        sys.path.insert(0, str(Path(self.folder).resolve()))
        job.facts["device"] = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        return device

    def start_inference(self, job: Job) -> Device:
        """Return the job's device as `start` does, but without torch for a given ONNX model on the CPU."""
        from faceaudit.models.inference.arrays import Host
        from faceaudit.models.inference.runtime import means_cpu

        if self.spec.architecture != "onnx" or job.inputs.get("trained") or not means_cpu(job.device):
            return self.start(job)
        job.facts["device"] = "cpu"
        return Host(job.threads)


class Training(NetworkStep):
    """A step that trains. Its outputs include `weights`, and `curves`, without which the weights count as outdated."""

    dataset: str

    def needs_training(self, job: Job) -> bool:
        """Put the earlier weights back, and return False if they are still the result of these settings and data."""
        restore(job.outputs, job.folder, "weights")
        if (curves := job.folder / EARLIER / "curves").exists() and self._made(curves, job):
            logger.warning("%s is kept as it was trained, since its settings and data are the same", self.model)
            restore(job.outputs, job.folder, *job.outputs)
            return False
        if self.version == 1 and (inherited := job.folder / INHERITED).exists() and not job.state.exists():
            inherited.rename(job.state)  # A checkpoint itself refuses other settings or data.
        return True

    def _made(self, curves: Path, job: Job) -> bool:
        """Return whether this step made a table of curves from the job's inputs, new crops of the same faces aside."""
        from faceaudit.storage import read_provenance

        made, version = read_provenance(curves), version_of(curves)
        ignored = set(map(str, job.inputs["crops"] + ([] if version else job.inputs["detector"])))
        then, now = (
            {key: hashes[key] for key in hashes.keys() - ignored} for hashes in (made["inputs"], job.causes["inputs"])
        )
        if (version or "1") != self.code() or then != now:
            return False
        return self.model_validate(json.loads(restore_cache_folder(json.dumps(made["settings"])))) == self


@cache
def _warn_of_size(function: str) -> None:
    logger.warning("%s has no 'size' in the study, so it gets 112x112. Give the size that it was trained at.", function)


def version_of(table: Path) -> str | None:
    """Return the version of the step that wrote a table, or None if a digest of 16 digits stands in its place."""
    from faceaudit.storage import read_provenance

    version = read_provenance(table)["code"].partition("+")[0]
    return version if len(version) < 16 else None


def set_aside(outputs: Mapping[str, Sequence[Path]], folder: Path, *, reusable: bool) -> None:
    """Keep a finished training's outputs in its own folder, since Snakemake deletes them before the job starts."""
    shutil.rmtree(folder / EARLIER, ignore_errors=True)
    for name in sorted(outputs, key="curves".__eq__) if reusable else ["weights"]:
        link(outputs[name][0], folder / EARLIER / name)


def restore(outputs: Mapping[str, Sequence[Path]], folder: Path, *names: str) -> None:
    """Put back those of the named outputs that were set aside."""
    for name in names:
        if (folder / EARLIER / name).exists():
            link(folder / EARLIER / name, outputs[name][0])
