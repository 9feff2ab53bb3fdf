"""The cases of corrupted probes: the pass, its audit, and the link with the frequency explanation."""

import numpy as np

from faceaudit.explain.conditions import CONDITIONS
from faceaudit.explain.corruptions import corrupted
from faceaudit.storage import vectors
from tests.golden import audits, networks
from tests.golden.cases import case, given, run, sketch, written


@case("corrupt", tolerance=networks.TRAINED)
def pixels():
    views = corrupted(networks.photos(112)[:2, :, 8:104], "loose", 3)
    return {f"{name} {severity}": sketch(view) for (name, severity), view in zip(CONDITIONS, views, strict=True)}


@case("corrupt", tolerance=networks.TRAINED)
def a_sample_of_probes():
    (spec, trained), faces = networks.verifier("trained"), np.delete(np.arange(48), 5)
    clean = vectors(np.random.default_rng(0).normal(size=(len(faces), networks.RESNET["embedding"])))
    inputs = networks.data_set(spec.preprocessing.size) | {"trained": list(trained)}
    inputs["embeddings"] = given("embeddings", {"face": faces, "embedding": clean, "mirrored": clean})
    settings = {"model": "net", "spec": spec, "folder": ".", "seed": 3, "probes": 8}
    return written(run("corrupt", settings, inputs, "corrupted"), "precision")


def stored():
    """Write a model's scores, clean and corrupted. Those of the south fall twice as far."""
    listed = audits.pairs()
    clean, cases = audits.scores(listed, 0), np.flatnonzero(listed["genuine"] | (listed.index % 4 == 0))
    probes, random = listed["a"].to_numpy()[cases], np.random.default_rng(1)
    falls = np.outer(1 + (audits.REGION[probes] == 1), np.linspace(0, 0.45, len(CONDITIONS)))
    scores = vectors(random.normal(clean[cases, None] * (1 - falls), 0.03).round(4))
    return audits.data_set(1) | {
        "pairs": given("pairs", listed, pairs="made"),
        "outputs": given("scores", {"score": clean, "score_mirrored": clean}),
        "corrupted": given("corrupted", {"case": cases, "probe": probes, "scores": scores}),
        "importance": given("importance", audits.importances("first", cases, audits.REGION[probes], 0)),
    }


@case("audit_corruptions", tolerance=audits.TOLERANCE)
def a_fragile_group():
    return audits.measure("corruptions", "verification", stored(), audits.VERIFIERS[:1])


@case("audit_blur", tolerance=audits.TOLERANCE)
def beside_the_bands():
    return audits.measure("blur", "verification", stored(), audits.VERIFIERS[:1], options={"width": 4})
