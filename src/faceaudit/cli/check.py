"""Run `check-model`: find which scaling, framing and order of classes suit a model."""

import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from faceaudit.cli.audits import faces_entry
from faceaudit.cli.models import model_entries
from faceaudit.data.dataset import Dataset
from faceaudit.data.fetch.downloads import download
from faceaudit.data.formats.names import column_name
from faceaudit.data.identities import person_codes
from faceaudit.data.images.detect import Detector
from faceaudit.data.images.samples import Framing, crops_by_framing
from faceaudit.data.labels import class_numbers
from faceaudit.data.readers import read_dataset
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE
from faceaudit.models.diagnosis.judges import ClassJudge, Judge, PairJudge
from faceaudit.models.diagnosis.shapes import shape_fault
from faceaudit.models.diagnosis.trial import ALMOST_AS_GOOD, USUAL_SCALINGS, Trial, Trials
from faceaudit.models.ensemble import Ensemble
from faceaudit.models.entry import Model, model_spec
from faceaudit.models.inference.runtime import choose_device, prepare
from faceaudit.models.load import load_model
from faceaudit.models.spec import Preprocessing


def check_model(options: dict[str, Any]) -> None:
    """Print how the model does with each usual scaling, and in each framing with the best of them."""
    if (options["target"] is None) != (options["classes"] is None):
        raise UserError("a classifier needs both --target and --classes")
    [own] = model_entries(options | {"model": [options["model"]]}).values()
    entry, model = faces_entry(options["faces"])[1], Model.model_validate(own | {"color": "rgb", "mean": 0, "std": 1})
    dataset, device = read_dataset(entry["reader"], Path(entry["path"])), choose_device(options["device"] or "auto")
    classes = options["classes"] or []
    judge = _judge(dataset.faces, classes, options)

    sys.path.insert(0, model.folder)
    spec = model_spec(model, str(download(model.model)) if model.model in CATALOGUE and not model.weights else None)
    network = load_model(spec)
    if not classes and (fault := shape_fault(network)):
        raise UserError(" ".join(fault))
    ensemble = Ensemble([network], classes, device).runner() if classes else None
    runner = (lambda pixels: ensemble(pixels)[:, 0]) if ensemble else prepare(network, device)
    crops = _crops(dataset, judge, spec.preprocessing, options)
    trials = Trials(runner, spec.preprocessing, crops, judge, device)

    finalists = trials.finalists()
    good = [trial for trial in finalists if trial.result.quality >= ALMOST_AS_GOOD * finalists[0].result.quality]
    framing = min(good or finalists, key=lambda trial: trial.framing != trials.framing).framing
    ranked = sorted((trials.run(scaling, framing) for scaling in USUAL_SCALINGS), key=lambda one: -one.result.quality)
    others = [trials.run(ranked[0].scaling, other) for other in crops if other != framing]
    _show(ranked, others, trials.framing, classes, len(judge.rows))


def _judge(faces: pd.DataFrame, classes: list[str], options: dict[str, Any]) -> Judge:
    if classes:
        labels = class_numbers(faces, column_name(options["target"]), classes, options["faces"])
        return ClassJudge(labels, person_codes(faces))
    judge = PairJudge(person_codes(faces))
    if not len(judge.rows):
        raise UserError(
            "an embedding is checked on people with several images, and the table has too few; "
            "for a classifier, give --target and --classes"
        )
    return judge


def _crops(
    dataset: Dataset, judge: Judge, preprocessing: Preprocessing, options: dict[str, Any]
) -> dict[Framing, np.ndarray]:
    aligned = dataset.aligned if options["aligned"] is None else options["aligned"]
    given, faces = Framing(None if aligned else preprocessing.crop), dataset.faces.iloc[judge.rows]
    try:
        detector = Detector(Path(options["detector"] or download("yunet")))
    except UserError as error:
        if options["detector"] or not (aligned or "_x1" in faces):
            raise
        detector = None
        click.echo(f"Framings that need the detector are not tried. {error}", err=True)
    return crops_by_framing(faces, dataset.root, given, preprocessing.size, preprocessing.resize, detector)


def _show(ranked: list[Trial], others: list[Trial], given: Framing, classes: list[str], faces: int) -> None:
    quality, error = ("True class", "Errors") if classes else ("Separation", "EER")
    click.echo(f"On {faces} faces:\n\n{quality:>10} {error:>7}  {'Scaling':<19}Options")
    for trial in (*ranked, *others):
        if others and trial is others[0]:
            click.echo("\nIn other framings:")
        options = trial.options(None, given, classes)
        click.echo(f"{trial.result.quality:10.3f} {trial.result.error:7.1%}  {trial.scaling.name:<19}{options}")
    click.echo(f"\nBest: {ranked[0].options(None, given, classes)}")
    if not ranked[0].result.error <= 0.25:
        click.echo("Even that works badly. Check the weights, the size and the labels.")
    elif max(trial.result.quality for trial in (*ranked[1:], *others)) > ALMOST_AS_GOOD * ranked[0].result.quality:
        click.echo("Another is almost as good, so this sample does not settle it. See the model's documentation.")
