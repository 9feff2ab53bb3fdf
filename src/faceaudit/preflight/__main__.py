"""Run `python -m faceaudit.preflight STUDY SIZES GPUS` where the networks will run, and print JSON for each."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

import torch

from faceaudit.config import Study
from faceaudit.errors import UserError
from faceaudit.models.inference.runtime import choose_device
from faceaudit.plan.plan import Plan
from faceaudit.preflight.estimate import Speed
from faceaudit.preflight.findings import Finding, failure
from faceaudit.preflight.inputs import Size
from faceaudit.preflight.trials import try_network


def try_all(plan: Plan, sizes: dict[str, list[int]], gpus: int) -> Iterator[tuple[Finding, list[str], Speed | None]]:
    """Yield a finding for the device, and one for each distinct network with the `TASK/NAME`s that it stands for."""
    try:
        device = choose_device(plan.study.device)
    except UserError as error:
        yield failure("the device", error), [], None
        return
    threads = min(plan.study.threads, len(os.sched_getaffinity(0)))  # as Snakemake cuts them
    torch.set_num_threads(threads)
    card = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
    text = f"{card.name}, {card.total_memory / 1e9:.0f} GB" if card else f"the CPU, {threads} thread(s)"
    yield Finding("ok" if card or plan.study.device == "cpu" else "note", "the device", text), [], None

    absent = {item.file for item in plan.inputs.values() if not item.present}
    for task, networks in plan.networks.items():
        alike = list(plan.trained(task)) if task == "verification" else []
        size = Size(*sizes.get(plan.training_set(task) or "", (0, 0)))
        for name, network in networks.items():
            if name in alike[1:] or absent.intersection(network.stamps):
                continue
            try:
                speed = try_network(plan, task, network, device, size, gpus)
            except Exception as error:
                yield failure(f"network '{name}'", error), [], None
            else:
                names = [f"{task}/{each}" for each in (alike if name in alike else [name])]
                yield Finding("ok", f"network '{name}'", speed.describe()), names, speed


if __name__ == "__main__":
    results = sys.stdout
    with redirect_stdout(sys.stderr):  # A user's model may print.
        for result in try_all(Plan(Study.model_validate_json(sys.argv[1])), json.loads(sys.argv[2]), int(sys.argv[3])):
            print(json.dumps(result), file=results, flush=True)
