import numpy as np
import pytest
import torch
from torch.nn import functional as F

from faceaudit.errors import UserError
from faceaudit.models.base import FaceModel, probe_images
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.arrays import as_batch
from faceaudit.models.load import build_classifier, load_trained, save_model
from faceaudit.training import classifier, features
from faceaudit.training.classifier import train_classifiers
from faceaudit.training.search import Recipe, best_recipe
from faceaudit.training.settings import LossWeights, Schedule, Search
from tests.training import jobs

LOSSES = {
    "CE": LossWeights(),
    "T": LossWeights(triplet=1),
    "A": LossWeights(arcface=1),
    "Cos": LossWeights(cosface=1),
    "A+T+Cos": jobs.EVERYTHING,
}


def scores(model, rows, noise=30):
    crops, labels = map(torch.from_numpy, jobs.planted(2, 200, model.preprocessing.size, noise))
    with torch.no_grad():
        logits = model(as_batch(crops[rows]))
    return F.cross_entropy(logits, labels[rows]).item(), (logits.argmax(1) == labels[rows]).double().mean().item()


def tiny_vit():
    return resolve("vit_face", options={"depth": 1, "dim": 16, "heads": 2, "pool": "mean"}, size=jobs.SIZE)


def test_every_loss_learns_and_each_gives_another_model(tmp_path):
    results = jobs.classifiers(tmp_path, LOSSES, epochs=6)
    assert [result.loss for result in results] == list(LOSSES)
    assert min(scores(result.model, slice(90, 200))[1] for result in results) > 0.95
    # The losses share their start and batches, so one that did nothing would leave a distance of exactly zero.
    weights = torch.stack([torch.nn.utils.parameters_to_vector(result.model.parameters()) for result in results])
    assert torch.pdist(weights.detach()).min() > 1e-3 * weights[0].norm()


def test_losses_share_their_start_and_batches(tmp_path, steps):
    plain, nearly_plain = jobs.classifiers(tmp_path, {"CE": LossWeights(), "A": LossWeights(arcface=1e-12)})
    torch.testing.assert_close(steps[:12], steps[12:], atol=0, rtol=0)
    torch.testing.assert_close(plain.model.state_dict(), nearly_plain.model.state_dict())


def test_the_best_validation_epoch_is_kept(tmp_path):
    (result,) = jobs.classifiers(tmp_path, {"CE": LossWeights()}, noise=600, epochs=12, precision="float32")
    best = result.curves.sort_values(["validation_accuracy", "validation_loss"], ascending=[False, True]).iloc[0]
    assert result.chosen["epoch"] == best.epoch < 12
    assert result.validation_accuracy == best.validation_accuracy
    expected = best.validation_loss, best.validation_accuracy
    assert scores(result.model, slice(69, 90), noise=600) == pytest.approx(expected, abs=1e-5)


def test_a_frozen_encoder_sees_each_image_once(tmp_path, monkeypatch):
    seen, forward = [], FaceModel.forward

    def counted(model, pixels):
        seen.extend(image.byte().numpy().tobytes() for image in pixels)
        return forward(model, pixels)

    monkeypatch.setattr(FaceModel, "forward", counted)
    monkeypatch.setattr(features, "SHARD_ROWS", 32)
    options = {"spec": tiny_vit(), "frozen": True, "search": Search(trials=2, epochs=1), "precision": "float32"}
    first, second = jobs.classifiers(tmp_path, **options)
    images = [image.numpy().tobytes() for image in as_batch(torch.from_numpy(jobs.planted(2, 90)[0]))]
    assert [seen.count(image) for image in images] == [0] * 5 + [1] * 85

    next(tmp_path.glob("features-*/32.npy")).unlink()
    jobs.classifiers(tmp_path, **options)
    assert [seen.count(image) for image in images[5:]] == [1] * 32 + [2] * 32 + [1] * 21

    torch.manual_seed(0)
    start = build_classifier(tiny_vit(), ["a", "b"], frozen=True)
    assert first.model.encoder is second.model.encoder
    torch.testing.assert_close(first.model.encoder.state_dict(), start.encoder.state_dict(), atol=0, rtol=0)
    assert not torch.equal(first.model.neck[0].weight, start.neck[0].weight)
    kept = second.curves.iloc[second.chosen["epoch"] - 1]
    assert scores(second.model, slice(69, 90))[0] == pytest.approx(kept.validation_loss, abs=1e-4)


def test_a_search_mends_a_bad_rate_and_retraces_its_steps(tmp_path, steps, capfd):
    def run(folder, trials):
        options = {"optimizer": "sgd", "learning_rate": 5e-4, "search": Search(trials=trials, epochs=3), "noise": 60}
        return jobs.classifiers(tmp_path / folder, {"T": LossWeights(triplet=0.5)}, **options)[0]

    given, searched = run("given", 0), run("searched", 7)
    assert given.chosen == {"learning_rate": 5e-4, "triplet": 0.5, "arcface": 0, "cosface": 0, "epoch": 3}
    assert searched.validation_accuracy > given.validation_accuracy
    assert searched.curves.learning_rate[0] == searched.chosen["learning_rate"] > 5e-4
    assert searched.chosen["triplet"] != 0.5
    assert searched.chosen["arcface"] == 0
    assert capfd.readouterr() == ("", "")

    assert run("again", 7).chosen == searched.chosen
    steps.clear()
    assert run("searched", 7).chosen == searched.chosen
    assert not steps


def test_a_search_finds_a_planted_optimum_and_changes_nothing_else():
    spec = resolve("lbfc", options={"residual": True, "alpha": 0.9})
    given, epochs = Recipe(spec, Schedule(learning_rate=0.1, epochs=100), jobs.EVERYTHING), set()

    def score(recipe):
        epochs.add(recipe.schedule.epochs)
        return -abs(recipe.spec.options["alpha"] - 0.3)

    best = best_recipe(given, Search(trials=20, epochs=7, over=("alpha",)), score, seed=0)
    assert best.spec.options == {"residual": True, "alpha": pytest.approx(0.3, abs=0.05)}
    assert best[1:] == given[1:]
    assert epochs == {7}


def test_a_search_outlives_trials_that_diverge(tmp_path):
    options = {"search": Search(trials=2, epochs=1), "optimizer": "sgd", "learning_rate": 1e30}
    with pytest.raises(UserError, match=r"^CE: the loss became"):
        jobs.classifiers(tmp_path, **options)
    assert [torch.load(path)["state"] for path in tmp_path.glob("score-*.pt")] == [0, 0]


def test_a_searched_alpha_is_the_one_that_is_trained_and_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(classifier, "best_recipe", lambda recipe, *_: recipe.with_values({"alpha": 0.8}))
    spec = resolve("lbfc", options={"width": 6, "residual": True, "alpha": 0.3}, size=64)
    (result,) = jobs.classifiers(tmp_path, {"CE": LossWeights()}, spec=spec, epochs=1)
    assert result.spec.options["alpha"] == result.chosen["alpha"] == 0.8
    save_model(result.model, result.spec, tmp_path / "model.safetensors", {})
    assert scores(load_trained(tmp_path / "model.safetensors"), slice(20)) == scores(result.model, slice(20))


@pytest.mark.parametrize(
    ("classes", "is_validation", "message"),
    [
        ("ab", [0, 0, 0, 0], "no image is left for validation"),
        ("ab", [0, 1, 0, 1], "no training image has the class 'b'"),
        ("a", [0, 0, 0, 1], "at least two classes"),
    ],
)
def test_an_impossible_split_is_named(tmp_path, classes, is_validation, message):
    crops, labels = jobs.planted(2, 4)
    arguments = crops, np.arange(4), labels, is_validation, Schedule(learning_rate=0.1, epochs=1), LOSSES, Search()
    with pytest.raises(UserError, match=message):
        next(
            train_classifiers(
                jobs.small_spec(), classes, *arguments, frozen=False, seed=0, device="cpu", state=tmp_path
            )
        )


@pytest.mark.parametrize("hidden", [False, True])
def test_on_a_frozen_encoder_a_metric_loss_trains_the_hidden_layer(tmp_path, hidden):
    losses = {"CE": LossWeights(), "T": LossWeights(triplet=1)}
    plain, triplet = jobs.classifiers(tmp_path, losses, spec=jobs.small_spec(), frozen=True, hidden=hidden, epochs=1)
    assert torch.equal(plain.model.head.weight, triplet.model.head.weight) != hidden
    save_model(triplet.model, triplet.spec, tmp_path / "model.safetensors", {})
    images = probe_images(jobs.SIZE)
    torch.testing.assert_close(load_trained(tmp_path / "model.safetensors")(images), triplet.model(images))
