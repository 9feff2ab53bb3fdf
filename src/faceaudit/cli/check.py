"""`check-model`: which preprocessing suits a model."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from faceaudit.cli.audits import faces_entry, model_entry, target
from faceaudit.config import Model
from faceaudit.data.crops import write_crops
from faceaudit.data.downloads import download
from faceaudit.data.labels import class_numbers
from faceaudit.data.names import column_name
from faceaudit.data.readers import read_dataset
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE
from faceaudit.models.ensemble import Ensemble
from faceaudit.models.load import load_model
from faceaudit.models.runtime import choose_device, prepare
from faceaudit.models.trial import Trial, class_judge, pair_judge, try_preprocessings
from faceaudit.plan.plan import model_spec

_PEOPLE, _IMAGES, _LABELLED_FACES = 30, 3, 300


def check_model(options: dict[str, Any]) -> None:
    if (options["target"] is None) != (options["classes"] is None):
        raise UserError("a classifier needs both --target and --classes")
    entry, model = faces_entry(options["faces"])[1], Model(**model_entry(options)[1], color="rgb", mean=0, std=1)  # type: ignore[arg-type]
    dataset, device = read_dataset(entry["reader"], Path(entry["path"])), choose_device(options["device"])
    faces = dataset.faces.sample(frac=1, random_state=0)
    if options["target"]:
        classes = target(options)["classes"]
        faces = faces.assign(_label=class_numbers(faces, column_name(options["target"]), classes, options["faces"]))
        faces = faces[faces["_label"] >= 0].head(_LABELLED_FACES)
    else:
        faces = _some_people(faces)

    sys.path.insert(0, model.folder)
    spec = model_spec(model, str(download(model.model)) if model.model in CATALOGUE and not model.weights else None)
    with TemporaryDirectory() as folder:
        store = Path(folder, "crops.npy")
        found = write_crops(
            faces.reset_index(drop=True),
            dataset.root,
            store,
            **spec.preprocessing.model_dump(include={"crop", "size", "resize"}),
            aligned=options["aligned"] or dataset.aligned,
            detector=lambda: Path(options["detector"] or download("yunet")),
            threads=torch.get_num_threads(),
        )
        usable = (found["status"] == "ok").to_numpy()
        faces, crops = faces[usable], np.load(store)[usable]
    if usable.mean() < 0.5:
        raise UserError(
            f"only {usable.sum()} of {len(usable)} images show a face; if they are finished crops, use --aligned"
        )

    if options["target"]:
        run = Ensemble([load_model(spec)], classes, device).runner()
        trials = try_preprocessings(
            lambda pixels: run(pixels)[:, 0], crops, class_judge(faces["_label"].to_numpy()), device
        )
    else:
        trials = try_preprocessings(prepare(load_model(spec), device), crops, pair_judge(faces["identity"]), device)
    ranked = sorted(tqdm(trials, "Trying", 12, leave=False, disable=None), key=lambda trial: -trial.quality)
    _show(ranked, len(faces), *(("True class", "Errors") if options["target"] else ("Separation", "EER")))


def _some_people(faces: pd.DataFrame) -> pd.DataFrame:
    repeated = faces.loc[faces["identity"].duplicated() & faces["identity"].notna(), "identity"].unique()
    if len(repeated) < 2:
        raise UserError(
            "an embedding is checked on people with several images, and the table has too few; "
            "for a classifier, give --target and --classes"
        )
    return faces[faces["identity"].isin(repeated[:_PEOPLE])].groupby("identity").head(_IMAGES)


def _flags(trial: Trial) -> str:
    mean, std = (",".join(f"{value:g}" for value in values) for values in (trial.mean, trial.std))
    return f"--color {trial.color} --mean {mean} --std {std}"


def _show(ranked: list[Trial], faces: int, quality: str, error: str) -> None:
    click.echo(f"On {faces} faces, best first:\n\n{quality:>10} {error:>7}  {'Scaling':<19}Options")
    for trial in ranked:
        click.echo(f"{trial.quality:10.3f} {trial.error:7.1%}  {trial.name:<19}{_flags(trial)}")
    click.echo(f"\nBest: {_flags(ranked[0])}")
    if ranked[0].error > 0.25:
        click.echo("Even that works badly. Check --crop, --aligned and the order of any classes.")
    elif ranked[1].quality > 0.97 * ranked[0].quality:
        click.echo("The next is almost as good, so this sample does not settle it. See the model's documentation.")
