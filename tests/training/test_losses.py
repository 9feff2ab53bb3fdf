import math

import pytest
import torch
from pytorch_metric_learning import distances, reducers
from pytorch_metric_learning import losses as peer
from torch import nn
from torch.nn import functional as F

from faceaudit.training.batches import Batch
from faceaudit.training.losses import ClassifierLoss, MarginLoss, draw_triplets, margin_logits, triplet_loss
from faceaudit.training.settings import LossWeights, Margin


def batch_of(labels):
    return Batch(None, None, labels, torch.randn(len(labels)), torch.rand(len(labels), 2))


def peer_triplet_loss(embeddings, labels, uniform):
    positives, negatives, usable = draw_triplets(labels, uniform)
    loss = peer.TripletMarginLoss(0.2, distance=distances.LpDistance(power=2), reducer=reducers.MeanReducer())
    return loss(embeddings, labels, (usable.nonzero()[:, 0], positives[usable], negatives[usable]))


@pytest.mark.parametrize("dimensions", [2, 32], ids=["angles past pi", "wide"])
@pytest.mark.parametrize("weights", [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0.9, 0.4, 1)], ids=str)
def test_values_and_gradients_equal_pytorch_metric_learning(weights, dimensions):
    torch.manual_seed(0)
    embeddings = torch.randn(40, dimensions, requires_grad=True)
    batch = batch_of(torch.cat([torch.randint(3, (39,)), torch.tensor([3])]))
    head = nn.Linear(dimensions, 4)
    criterion = ClassifierLoss(head, LossWeights(triplet=weights[0], arcface=weights[1], cosface=weights[2]), seed=1)
    ours = criterion(embeddings, batch)

    theirs = F.cross_entropy(head(embeddings), batch.labels)
    theirs = theirs + weights[0] * peer_triplet_loss(embeddings, batch.labels, batch.uniform)
    peers = {
        "arcface": (weights[1], peer.ArcFaceLoss(4, dimensions, margin=0.5, scale=64)),
        "cosface": (weights[2], peer.CosFaceLoss(4, dimensions, margin=0.35, scale=64)),
    }
    for name, ours_alone in criterion.margins.items():
        weight, loss = peers[name]
        loss.weight.data = ours_alone.centres.detach().clone()
        theirs = theirs + weight * loss(embeddings, batch.labels)

    torch.testing.assert_close(ours, theirs)
    our_gradients = torch.autograd.grad(ours, [embeddings, *(loss.centres for loss in criterion.margins.values())])
    their_gradients = torch.autograd.grad(theirs, [embeddings, *(peers[name][1].weight for name in criterion.margins)])
    for mine, other in zip(our_gradients, their_gradients, strict=True):
        assert (mine - other).norm() < 1e-3 * other.norm()


@pytest.mark.parametrize("kind", ["arc", "cos"])
def test_elastic_loss_follows_the_published_formula(kind):
    torch.manual_seed(0)
    embeddings, centres, batch = torch.randn(200, 3), torch.randn(5, 3), batch_of(torch.randint(5, (200,)))
    cosines = F.normalize(embeddings.double()) @ F.normalize(centres.double()).T
    margins = F.one_hot(batch.labels) * ({"arc": 0.5, "cos": 0.35}[kind] + 0.05 * batch.normal[:, None])
    logits = 64 * ((cosines.acos() + margins).cos() if kind == "arc" else cosines - margins)
    loss = MarginLoss(centres, Margin(kind=kind))(embeddings, batch)
    assert loss.item() == pytest.approx(F.cross_entropy(logits, batch.labels).item(), rel=1e-5)


@pytest.mark.parametrize("monotonic", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_are_finite_at_the_poles(dtype, monotonic):
    poles = [[1, -1], [-1, 1], [1 + 1e-6, 0], [-1 - 1e-6, 0], [1 - 6e-8, 0]]
    cosines, labels = torch.tensor(poles, dtype=dtype, requires_grad=True), torch.zeros(5, dtype=torch.long)
    logits = margin_logits(cosines, labels, torch.full((5,), 0.5), kind="arc", scale=64, monotonic=monotonic)
    F.cross_entropy(logits, labels).backward()
    assert logits.dtype == torch.float32
    assert logits[0, 0].item() == pytest.approx(64 * math.cos(0.5), abs=1e-4)
    assert cosines.grad.isfinite().all()


def test_triplets_are_drawn_evenly_from_the_right_classes():
    torch.manual_seed(0)
    labels = torch.tensor([0, 1, 0, 0, 1, 2])
    edges = [torch.zeros(6, 2), torch.full((6, 2), 1 - 2**-24)]
    draws = [draw_triplets(labels, uniform) for uniform in [*edges, *torch.rand(600, 6, 2)]]
    positives, negatives, usable = map(torch.stack, zip(*draws, strict=True))
    assert (usable == (labels != 2)).all()
    assert ((labels[positives] == labels) & (positives != torch.arange(6)))[usable].all()
    assert (labels[negatives] != labels).all()
    assert (positives[:, 0].bincount() / 602).tolist() == pytest.approx([0, 0, 1 / 2, 1 / 2], abs=0.07)
    assert (negatives[:, 0].bincount() / 602).tolist() == pytest.approx([0, 1 / 3, 0, 0, 1 / 3, 1 / 3], abs=0.07)


def test_a_batch_of_one_class_has_no_triplet_loss():
    embeddings = torch.randn(4, 3, requires_grad=True)
    loss = triplet_loss(embeddings, *draw_triplets(torch.zeros(4, dtype=torch.long), torch.rand(4, 2)))
    loss.backward()
    assert loss == 0
    assert not embeddings.grad.any()
