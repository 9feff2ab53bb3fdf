"""Run one architecture's classifiers on every data set, in float32, and measure how far their embeddings lie apart."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from faceaudit.jobs.classifiers import audited_faces, open_classifiers
from faceaudit.jobs.diagnosis import diagnose_classifier
from faceaudit.jobs.job import Job
from faceaudit.metrics.shift import embedding_shift
from faceaudit.models.base import FaceModel
from faceaudit.models.inference.passes import infer, require_finite
from faceaudit.models.outputs import log_probabilities
from faceaudit.storage import vectors


def run(job: Job) -> None:
    ensemble, names = open_classifiers(job)
    datasets, classes = job.settings["datasets"], len(job.settings["classes"])
    rows, labels = zip(*(audited_faces(job, index) for index in range(len(datasets))), strict=True)
    runner = ensemble.runner(passes=sum(map(len, rows)), embeddings=True)
    job.facts["precision"] = "float32"
    for index, dataset in enumerate(datasets):
        view = infer(
            lambda pixels: runner(pixels).transpose(0, 1),
            job.store(index),
            rows[index],
            views=len(names),
            device=ensemble.device,
            folder=job.state / dataset,
            title=f"{job.settings['model']} on {dataset}",
        )
        paths = job.read("faces", index)["path"].to_numpy()[rows[index]]
        frames = [_predictions(view, names, member, classes, paths) for member in range(len(names))]
        if not job.settings["runs"] and isinstance(model := ensemble.members[0], FaceModel):
            every = np.full(len(job.store(index)), -1)
            every[rows[index]], wrong = labels[index], view(0).argmax(axis=1) != labels[index]
            job.facts["fault"] = diagnose_classifier(
                job, index, lambda pixels: runner(pixels)[:, 0], model, every, wrong, ensemble.device
            )
        job.write("predictions", pd.concat([frame.assign(face=rows[index]) for frame in frames]), index)


def _predictions(
    view: Callable[[int], np.ndarray], names: list[tuple[str, int | None]], member: int, classes: int, paths: np.ndarray
) -> pd.DataFrame:
    (model, seed), outputs = names[member], view(member)
    require_finite(outputs, paths, model)
    frame = pd.DataFrame({"probabilities": vectors(np.exp(log_probabilities(outputs[:, :classes])))})
    # A loss is compared with the first loss of its seed, and a later seed's first loss with the first seed's.
    anchor = names.index((names[0][0], seed)) if model != names[0][0] else 0
    if anchor != member:
        frame["shift"], frame["aligned_shift"] = embedding_shift(view(anchor)[:, classes:], outputs[:, classes:])
    return frame.assign(model=model, seed=seed)
