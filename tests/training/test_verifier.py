import logging

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from faceaudit.errors import UserError
from faceaudit.models.inference.arrays import as_batch
from faceaudit.models.load import load_model
from faceaudit.training import loop
from faceaudit.training.losses import random_centres
from faceaudit.training.settings import Margin, Schedule
from faceaudit.training.verifier import train_verifier
from tests.training import jobs


def nearest_neighbour_accuracy(model):
    crops, labels = jobs.planted(6, 126)
    with torch.no_grad():
        embeddings = F.normalize(model(as_batch(torch.from_numpy(crops))))
    return (labels[(embeddings[66:] @ embeddings[:66].T).argmax(1)] == labels[66:]).mean()


def test_the_loop_equals_a_plain_one(tmp_path, steps):
    model, curves = jobs.verifier(tmp_path, spec=jobs.small_spec(), precision="float32")

    torch.manual_seed(0)
    plain, centres, losses = load_model(jobs.small_spec()), random_centres(6, 16, seed=0).requires_grad_(), []
    optimizer = torch.optim.SGD([*plain.parameters(), centres], 0.02, momentum=0.9, weight_decay=5e-4)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [7])
    for batch in steps:
        crops = torch.stack([crop.fliplr() if flip else crop for crop, flip in zip(*batch[:2], strict=True)])
        angles = (F.normalize(plain(as_batch(crops))) @ F.normalize(centres).T).acos()
        margins = F.one_hot(batch.labels, 6) * (0.5 + 0.05 * batch.normal[:, None])
        loss = F.cross_entropy(64 * (angles + margins).cos(), batch.labels)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 5)
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())

    torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)
    assert list(curves) == ["epoch", "step", "loss", "learning_rate", "validation_loss", "validation_accuracy"]
    assert curves[["epoch", "step", "learning_rate"]].to_numpy().tolist() == [[1, 4, 0.02], [2, 8, 2e-3], [3, 12, 2e-3]]
    assert curves.loss.tolist() == pytest.approx(np.reshape(losses, (3, 4)).mean(1), rel=1e-3)


@pytest.mark.parametrize(("kind", "precision"), [("arc", "auto"), ("cos", "bfloat16"), ("arc", "float16")])
def test_it_learns_planted_identities(tmp_path, kind, precision):
    options = {"margin": Margin(kind=kind), "precision": precision, "epochs": 12, "drops": ()}
    model, curves = jobs.verifier(tmp_path, spec=jobs.small_spec(), **options)
    assert curves.loss.iloc[-1] < curves.loss.iloc[0] / 3
    assert curves.validation_accuracy.iloc[-1] == 1
    assert nearest_neighbour_accuracy(model) > 0.95
    assert not model.training
    assert all(weight.dtype == torch.float32 and weight.is_contiguous() for weight in model.parameters())


@pytest.mark.parametrize(
    "change",
    [{"learning_rate": 0.01}, {"seed": 1}, {"margin": Margin(std=0)}, {"crops": jobs.planted(6, 66, noise=10)[0]}],
    ids=lambda change: next(iter(change)),
)
def test_state_of_other_settings_is_not_resumed(tmp_path, steps, caplog, change):
    jobs.verifier(tmp_path, spec=jobs.small_spec(), epochs=1)
    jobs.verifier(tmp_path, spec=jobs.small_spec(), epochs=1)
    assert len(steps) == 4
    jobs.verifier(tmp_path, spec=jobs.small_spec(), epochs=1, **change)
    assert len(steps) == 8
    assert "other settings" in caplog.text


@pytest.mark.parametrize("interval", ["0", "60"])
def test_a_non_finite_loss_stops_it_and_is_never_saved(tmp_path, monkeypatch, steps, interval):
    monkeypatch.setenv("FACEAUDIT_CHECKPOINT_SECONDS", interval)
    monkeypatch.setattr(loop, "STEPS_BETWEEN_CHECKS", 5)
    with pytest.raises(UserError, match=r"loss became nan by step \d+; lower learning_rate"):
        jobs.verifier(tmp_path, spec=jobs.small_spec(), learning_rate=1e30, batch_size=2)
    assert len(steps) <= 5
    saved = [torch.load(path)["state"]["learner"]["loss_sum"] for path in tmp_path.glob("*.pt")]
    assert [bool(loss.isfinite()) for loss in saved] == ([True] if interval == "0" else [])


def test_a_log_gives_the_time_left(tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        jobs.verifier(tmp_path, spec=jobs.small_spec())
    assert "epoch 3 of 3" in caplog.messages[-1]
    assert caplog.messages[-1].endswith("00:00 left")


def test_mistakes_are_named(tmp_path, monkeypatch):
    crops, rows, schedule = jobs.planted(2, 4)[0], np.arange(4), Schedule(learning_rate=0.1, epochs=1)
    for people in ([0, 0, 0, 0], [0, 1, 2, 3]):
        with pytest.raises(UserError, match="at least two people, and some with several images"):
            train_verifier(
                jobs.small_spec(), crops, rows, people, schedule, Margin(), seed=0, device="cpu", state=tmp_path
            )
    monkeypatch.setenv("FACEAUDIT_CHECKPOINT_SECONDS", "1min")
    with pytest.raises(UserError, match="FACEAUDIT_CHECKPOINT_SECONDS is '1min'"):
        jobs.verifier(tmp_path)
