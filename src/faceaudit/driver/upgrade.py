"""Carry a study over from a release whose jobs had a digest of their code, where steps now have a version.

Snakemake's records of each training, and of all that it was made from, are rewritten once into today's form. Every
other record stays as it is, so the audits are redone. No result is changed.
"""

import json
import os
import re
from ast import literal_eval
from dataclasses import replace
from pathlib import Path

from faceaudit.data.fetch.sources import cache_path, restore_cache_folder
from faceaudit.driver.internals import Record, records
from faceaudit.plan.plan import Plan
from faceaudit.steps.networks import INHERITED
from faceaudit.steps.registry import STEPS

COMMAND = "python -m faceaudit.jobs {params.step:q} {params.files:q} {log:q}"
"""Every rule's shell text. Snakemake reruns a job whose text has changed."""
_OLD_COMMAND = COMMAND.replace("params.step", "params.order")


def upgrade(plan: Plan) -> None:
    """Rewrite the records of what stays, and hand saved progress on. Doing it twice changes nothing."""
    work, logs = plan.layout.work, f"{plan.layout.output / 'logs'}/"  # One study's output may lie inside another's.
    own = {record.output: record for record in records() if "".join(record.fields["log"] or ()).startswith(logs)}
    for folder in work.glob("state/*/"):
        if not (folder / INHERITED).exists() and (saved := list(folder.glob("[0-9a-f]" * 16))):
            max(saved, key=os.path.getmtime).rename(folder / INHERITED)
    for item in plan.inputs.values():  # A model was known by sizes and times. If those are the same, so is its content.
        if (
            item.model
            and item.present
            and not item.alias.exists()
            and item.recorded == replace(item, model=False).stamp()
        ):
            item.alias.write_text(json.dumps([item.stamp(), item.recorded]))

    waiting, behind = _to_keep(plan, own), set()
    while waiting:
        if (record := own.get(waiting.pop())) and record.fields["log"][0] not in behind:
            behind.add(record.fields["log"][0])  # All outputs of a job share its log.
            waiting += record.fields["input"]
    recut = {str(file) for file in _to_recut(plan)}
    for name, record in own.items():
        if record.fields["code"] == _OLD_COMMAND and record.fields["log"][0] in behind and name not in recut:
            _translate(record, own)


def _to_keep(plan: Plan, own: dict[str, Record]) -> list[str]:
    """Return the trained models, the data of trainings that have begun, and crops whose photos are gone."""
    kept = [name for name, record in own.items() if record.fields["rule"].startswith("train_")]
    begun = kept or any(plan.layout.work.glob(f"state/*/{INHERITED}"))
    for dataset, crop in plan.stores():
        trained_on = dataset in map(plan.training_set, plan.networks)
        if (trained_on and begun) or not _has_photos(plan, dataset):
            kept += [
                str(plan.layout.work / name) for name in (f"crops/{dataset}/{crop}.npy", f"split/{dataset}.parquet")
            ]
    return kept


def _to_recut(plan: Plan) -> list[Path]:
    """Return the audited crops to cut again: those from photos that are there, unless a training still reads them."""
    curves = {task: plan.training_files("work/curves/{}.parquet", task) for task in plan.networks}
    in_use = {plan.training_set(task) for task, files in curves.items() if not all(map(os.path.exists, files))}
    return [
        plan.layout.work / f"crops/{dataset}/{network.crop}{suffix}"
        for task, dataset in plan.audited_sets("verification", "classification")
        if dataset not in in_use and _has_photos(plan, dataset) and not _is_aligned(plan, dataset)
        for network in plan.networks_on(task, dataset).values()
        for suffix in (".npy", ".parquet")
    ]


def _is_aligned(plan: Plan, dataset: str) -> bool:
    from faceaudit.storage import read_provenance

    faces = plan.layout.work / f"faces/{dataset}.parquet"
    return faces.exists() and read_provenance(faces)["aligned"]


def _has_photos(plan: Plan, dataset: str) -> bool:
    given = plan.inputs.get(f"data-{dataset}")
    return not given or given.present or given.downloaded


def _translate(record: Record, own: dict[str, Record]) -> None:
    # What the earlier default detector found stays, so it must not look as if another were asked for.
    text = re.sub(r"(?<=cache>/)yunet-\w+\.onnx", cache_path("yunet").name, literal_eval(record.fields["params"][0]))
    name, settings = map(json.loads(restore_cache_folder(text)).get, ("name", "settings"))
    step = STEPS[name].model_validate({"options": settings} if name == "draw" else settings)
    inputs = set(record.fields["input"])
    if name.startswith("train_"):  # A user's own detector has become a direct input.
        sources = (file for source in inputs & own.keys() for file in own[source].fields["input"])
        inputs |= {file for file in sources if file.endswith("work/inputs/detector.json")}
    record.rewrite(step.as_json(code="1"), code=COMMAND, input=sorted(inputs), software_stack_hash=None)
