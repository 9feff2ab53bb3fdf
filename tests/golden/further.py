"""The cases of mitigation, photo quality, identification and age estimation."""

import numpy as np

from faceaudit.storage import vectors
from tests.golden import networks
from tests.golden.audits import (
    FACES,
    FAILED,
    PERSON,
    REGION,
    ROW,
    TOLERANCE,
    VERIFIERS,
    data_set,
    measure,
    pairs,
    scores,
)
from tests.golden.cases import case, given, run, written

AGES = 14 + PERSON * 7 % 40


def embeddings(seed):
    random = np.random.default_rng(seed)
    people = random.standard_normal((PERSON.max() + 1, 16))[PERSON] + np.outer(REGION == 2, [2] + [0] * 15)
    rows = (people + random.normal(0, 0.7, people.shape)).round(2)[~FAILED]
    return given(
        f"embeddings{seed}", {"face": ROW[~FAILED], "embedding": vectors(rows), "mirrored": None}, "embeddings"
    )


def verified():
    listed = pairs()
    outputs = given("scores", {"score": scores(listed, 0), "score_mirrored": None})
    return data_set(1) | {"pairs": given("pairs", listed, pairs="made"), "outputs": outputs}


@case("audit_mitigation", tolerance=TOLERANCE)
def by_region():
    inputs = verified() | {"embeddings": embeddings(0)}
    return measure("mitigation", "verification", inputs, VERIFIERS[:1], statistics={"fmr": 0.05})


@case("audit_quality", tolerance=TOLERANCE)
def of_pairs():
    names = ("brightness", "exposure", "sharpness", "face_size", "pose")
    values = np.random.default_rng(1).normal(REGION / 2, 1, (len(names), len(ROW))).round(3)
    inputs = verified() | {"quality": given("photo_quality", dict(zip(names, values, strict=True)))}
    return measure("quality", "verification", inputs, VERIFIERS[:1], statistics={"fmr": 0.05})


@case("audit_identification", tolerance=TOLERANCE)
def dealt():
    files = embeddings(0) + embeddings(1)
    return measure("identification", "identification", data_set(2) | {"outputs": files, "embeddings": files}, VERIFIERS)


@case("audit_age", tolerance=TOLERANCE)
def two_estimators():
    inputs = data_set(2) | {"faces": given("faces", FACES.assign(age=AGES.astype(str))), "outputs": []}
    for seed in range(2):
        estimates = np.random.default_rng(seed).normal(8 + 0.8 * AGES, 3 + 2 * REGION).round(1)
        inputs["outputs"] += given(
            f"estimates{seed}", {"face": ROW[~FAILED], "estimate": estimates[~FAILED]}, "estimates"
        )
    return measure("age", "age", inputs, VERIFIERS, options={"target": "age"})


@case("estimate_ages", tolerance=networks.ONE_PASS)
def scores_of_ages():
    inputs = networks.data_set(32)
    faces = FACES[:48].assign(path=[f"{row}.png" for row in range(48)], age=[None, *["15"] * 47])
    inputs["faces"] = given("set", faces, "faces", root="./", aligned=True)
    settings = {"model": "net", "spec": networks.onnx_model(), "folder": ".", "detector": networks.NO_DETECTOR}
    return written(run("estimate_ages", settings | {"dataset": "set", "target": "age"}, inputs, "estimates"))
