"""Run `check-model`: find which scaling, framing and order of classes suit a model, and save them."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pandas as pd
import yaml

from faceaudit.cli.audits import faces_entry
from faceaudit.cli.models import any_spec, classes_of, is_model_file, model_entries
from faceaudit.cli.options import Options, given
from faceaudit.config import parse_study
from faceaudit.data.bands import as_numbers
from faceaudit.data.dataset import Dataset
from faceaudit.data.fetch.downloads import download
from faceaudit.data.formats.names import column_name
from faceaudit.data.identities import person_codes
from faceaudit.data.images.detect import Detector
from faceaudit.data.images.framing import size_text
from faceaudit.data.images.samples import Framing, crops_by_framing
from faceaudit.data.labels import class_numbers
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.models.catalogue import CATALOGUE, UnknownScaling
from faceaudit.models.diagnosis.judges import AgeJudge, ClassJudge, Judge, PairJudge
from faceaudit.models.diagnosis.shapes import shape_fault
from faceaudit.models.diagnosis.trial import ALMOST_AS_GOOD, USUAL_SCALINGS, Trial, Trials
from faceaudit.models.ensemble import Ensemble
from faceaudit.models.entry import Model, model_spec, own_classes
from faceaudit.models.given import load_estimator, load_given
from faceaudit.models.inference.arrays import Runner
from faceaudit.models.inference.runtime import choose_device, prepare
from faceaudit.models.spec import Preprocessing
from faceaudit.plan.plan import Plan
from faceaudit.steps.data import Faces

_WORKS_BADLY = 0.25


def check_model(options: Options) -> None:
    """Print how the model does with each usual scaling, and in each framing with the best; and save that set-up."""
    _check_options(options)
    entries = model_entries(options | {"model": [options["model"]]})
    [entry], classes = entries.values(), classes_of(entries, options["classes"]) if options["target"] else []
    model, spec = Model.model_validate(entry | given(options, "threshold")), any_spec(entry)
    classes = list(own_classes(model, spec) or classes) if classes else []
    dataset, device = _read_faces(options), choose_device(options["device"] or "auto")
    judge = _judge(dataset.faces, classes, options)
    crops = _crops(dataset, judge, spec.preprocessing, options)

    sys.path.insert(0, model.folder)
    if model.model in CATALOGUE and not model.weights:
        spec = spec.model_copy(update={"weights": str(download(model.model))})
    runner: Runner
    if classes:
        ensemble = Ensemble.given(spec, classes, device, next(iter(crops.values()))).runner()
        runner = lambda pixels: ensemble(pixels)[:, 0]  # noqa: E731
    elif isinstance(judge, AgeJudge):
        runner = prepare(load_estimator(spec, judge.ages), device)
    elif fault := shape_fault(network := load_given(spec)):
        raise UserError(" ".join(fault))
    else:
        runner = prepare(network, device)
    trials = Trials(runner, spec.preprocessing, crops, judge, device)

    finalists = trials.finalists()
    good = [trial for trial in finalists if trial.result.quality >= ALMOST_AS_GOOD * finalists[0].result.quality]
    framing = min(good or finalists, key=lambda trial: trial.framing != trials.framing).framing
    ranked = sorted((trials.run(scaling, framing) for scaling in USUAL_SCALINGS), key=lambda one: -one.result.quality)
    with suppress(
        UnknownScaling
    ):  # A sample is too small to overrule a model's own scaling, unless it does so clearly.
        model_spec(model)
        own = trials.run(trials.scaling._replace(name="its own"), framing)
        ranked.insert(int(ranked[0].result.clearly_beats(own.result)), own)
    others = [trials.run(ranked[0].scaling, other) for other in crops if other != framing]
    _show(ranked, others, trials.framing, classes, judge)
    best = ranked[0]
    cut = (trial.framing.crop for trial in (best, *sorted(others, key=lambda one: -one.result.quality)))
    crop = next(filter(None, cut), spec.preprocessing.crop)
    remarks = _doubts(best, [*ranked[1:], *others])
    remarks += _about_the_data(best.framing, trials.framing, crop) if options["save"] else []
    for line in remarks:
        click.echo(line)

    if file := options["save"]:
        found = f"On {len(judge.rows)} faces its {judge.measure} is {best.result.error:.1%}."
        _save(
            file,
            entry
            | given(options, "threshold")
            | _keys(best, spec.preprocessing.model_copy(update={"crop": crop}), classes),
            [found, *remarks],
        )
        click.echo(f"Saved {file}. {found}")


def _check_options(options: Options) -> None:
    if options["ages"] and options["target"]:
        raise UserError("--ages is for an age estimator and --target for a classifier; give one")
    if options["classes"] and not options["target"]:
        raise UserError("a classifier needs --target, the column that it predicts")
    if options["threshold"] is not None and (options["target"] or options["ages"] or not options["save"]):
        raise UserError("--threshold is only saved with a verifier; give it with --save and without --target")
    if options["save"] and not is_model_file(options["save"].name):
        raise UserError(f"--model would not take {options['save']}; give --save a name that ends in .yaml")


def _read_faces(options: Options) -> Dataset:
    """Return the data set as an audit would read it."""
    name, entry = faces_entry(options["faces"])
    task = {"datasets": {name: ["unused"]}, "models": {"unused": {"model": "sface"}}}
    study = {"output": ".", "datasets": {name: entry | {"attributes": options["people"]}}, "verification": task}
    return Faces.of(Plan(parse_study(study, "the options")), name).read()


def _judge(faces: pd.DataFrame, classes: list[str], options: Options) -> Judge:
    if classes:
        labels = class_numbers(faces, column_name(options["target"]), classes, options["faces"])
        return ClassJudge(labels, person_codes(faces))
    if options["ages"]:
        return AgeJudge(as_numbers(faces, column_name(options["ages"]), options["faces"]), person_codes(faces))
    judge = PairJudge(person_codes(faces))
    if not len(judge.rows):
        raise UserError(
            "an embedding is checked on people with several images, and the table has too few; "
            "for a classifier, give --target and --classes, and for an age estimator --ages"
        )
    return judge


def _crops(dataset: Dataset, judge: Judge, preprocessing: Preprocessing, options: Options) -> dict[Framing, np.ndarray]:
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


def _show(ranked: list[Trial], others: list[Trial], given: Framing, classes: list[str], judge: Judge) -> None:
    (quality, error), faces = judge.headings, len(judge.rows)
    click.echo(f"On {faces} faces:\n\n{quality:>10} {error:>7}  {'Scaling':<19}Options")
    for trial in (*ranked, *others):
        if others and trial is others[0]:
            click.echo("\nIn other framings:")
        options = trial.options(None, given, classes)
        click.echo(f"{trial.result.quality:10.3f} {trial.result.error:7.1%}  {trial.scaling.name:<19}{options}")
    click.echo(f"\nBest: {ranked[0].options(None, given, classes)}")


def _doubts(best: Trial, others: Sequence[Trial]) -> list[str]:
    if not best.result.error <= _WORKS_BADLY:
        return ["Even the best set-up works badly. Check the weights, the size, the output and the labels."]
    if best.scaling.name != "its own" and any(
        one.result.quality > ALMOST_AS_GOOD * best.result.quality for one in others
    ):
        return ["Another is almost as good, so this sample does not settle it. See the model's documentation."]
    return []


def _about_the_data(best: Framing, given: Framing, crop: str) -> list[str]:
    """Return what a model's file cannot hold of a framing, since it belongs to the faces."""
    if best.crop is None:
        return [f"These images did best uncut: audit them with --aligned. For other photos, crop '{crop}' is a guess."]
    return ["These images need cutting: audit them with --no-aligned."] * (given.crop is None) + [
        "These images did best without the table's landmarks: remove those columns."
    ] * best.redetected


def _keys(best: Trial, preprocessing: Preprocessing, classes: list[str]) -> Options:
    """Return a set-up as the keys of a model's entry."""
    sizes = given({"size": preprocessing.size, "centre": preprocessing.centre}, "size", "centre")
    return {
        "color": best.scaling.color,
        "mean": list(best.scaling.mean),
        "std": list(best.scaling.std),
        **{key: size if isinstance(size, int) else size_text(size) for key, size in sizes.items()},
        "crop": preprocessing.crop,
        "resize": preprocessing.resize,
    } | ({"classes": [classes[number] for number in best.result.order]} if best.result.order else {})


def _save(file: Path, entry: Options, comments: list[str]) -> None:
    """Write a model's file. Paths inside its folder start there, so that the folder can be moved."""
    inside = re.compile(f"(^|:){re.escape(str(file.absolute().parent))}(?=/|$)")
    entry |= {key: inside.sub(r"\1.", entry[key], count=1) for key in ("model", "weights", "folder") if key in entry}
    text = "".join(f"# {line}\n" for line in comments)
    content = (text + yaml.safe_dump(entry, sort_keys=False, default_flow_style=None, allow_unicode=True)).encode()
    if file.exists() and file.read_bytes() != content:
        raise UserError(
            f"{file} exists and holds something else, so nothing is saved; delete it, or choose another name"
        )
    with atomic(file) as scratch:
        scratch.write_bytes(content)
