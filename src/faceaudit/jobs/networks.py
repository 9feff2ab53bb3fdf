"""What the jobs that run a network share."""

import sys
from pathlib import Path

import torch

from faceaudit.jobs.job import Job
from faceaudit.models.inference.runtime import choose_device
from faceaudit.models.spec import ModelSpec


def start(job: Job) -> tuple[ModelSpec, torch.device]:
    """Take the job's device and threads, and return the network that it is about."""
    device = choose_device(job.context["device"])
    torch.set_num_threads(job.context["threads"])
    torch.manual_seed(job.settings.get("seed", 0))
    sys.path.insert(0, str(Path(job.settings["folder"]).resolve()))
    job.facts |= {"device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"}
    return ModelSpec.model_validate(job.settings["spec"]), device
